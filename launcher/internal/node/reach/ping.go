package reach

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pingTimeout leaves the kernel time to send a lost packet again.
	pingTimeout = 1500 * time.Millisecond
	// longestPing ends a ping that the kernel has not. Such a ping shows nothing, since this process may have been held up.
	longestPing = 5 * time.Second
	// closedPort is that of the discard service. Its refusal shows that a kernel runs, and troubles no program.
	closedPort = 9
	// daemonDelay spares a daemon the connection, and its log a line, wherever the closed port answers.
	daemonDelay     = 200 * time.Millisecond
	maxPingsAtOnce  = 256
	maxPingsPerHost = 4
)

// Ping is the result of asking a host's kernel for a TCP connection, which needs no privilege.
type Ping struct {
	// Addresses is empty if the name could not be resolved.
	Addresses []netip.Addr `json:",omitempty"`
	Answered  bool         `json:",omitempty"`
}

// PingAll pings hosts side by side. port may be zero. Hosts whose turn was cut short by ctx are left out.
func PingAll(ctx context.Context, hosts []string, port int) map[string]Ping {
	pings := make(map[string]Ping, len(hosts))
	var mu sync.Mutex
	var running sync.WaitGroup
	turns := make(chan struct{}, maxPingsAtOnce)
	for _, host := range hosts {
		turns <- struct{}{}
		running.Go(func() {
			result, valid := ping(ctx, host, port)
			<-turns
			mu.Lock()
			defer mu.Unlock()
			if valid && ctx.Err() == nil {
				pings[host] = result
			}
		})
	}
	running.Wait()
	return pings
}

// ping is not valid if this machine could not even send it, as when it has run out of files, or did not see how it ended.
func ping(ctx context.Context, host string, port int) (result Ping, valid bool) {
	lookup, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(lookup, "ip", host)
	ctx, cancel = context.WithCancel(ctx)
	defer cancel()
	outcomes, tries := make(chan error, 2*maxPingsPerHost), 0
	for _, address := range addresses[:min(len(addresses), maxPingsPerHost)] {
		result.Addresses = append(result.Addresses, address.Unmap())
		go func() { outcomes <- connect(ctx, address, closedPort, 0) }()
		tries++
		if port != 0 {
			go func() { outcomes <- connect(ctx, address, port, daemonDelay) }()
			tries++
		}
	}
	valid = true
	for range tries {
		err := <-outcomes
		switch {
		case err == nil || errors.Is(err, syscall.ECONNREFUSED):
			result.Answered = true
			return result, true
		case errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH):
		default:
			valid = false
		}
	}
	return result, valid
}

func connect(ctx context.Context, address netip.Addr, port int, delay time.Duration) error {
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	dialer := net.Dialer{Timeout: longestPing, Control: limitInKernel}
	connection, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(address.Unmap().String(), strconv.Itoa(port)))
	if err == nil {
		_ = connection.Close()
	}
	return err
}

// limitInKernel has the kernel time the ping. On a busy machine, a timer of this
// process could run out before it has read an answer that came at once.
func limitInKernel(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(pingTimeout.Milliseconds()))
		// A kernel that is too old to apply that while it connects gives up after its second try, at 3 s.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_SYNCNT, 1)
	})
}
