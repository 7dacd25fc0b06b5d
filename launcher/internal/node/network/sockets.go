package network

import (
	"encoding/binary"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/netlink"
)

// Connection is one TCP socket, as ss shows it.
type Connection struct {
	Inode         uint64
	Local, Remote netip.AddrPort
	// User is the id of the user who opened it.
	User int
	// Listening and Connecting are the two states in which there is no far end yet.
	Listening, Connecting bool
	// Carried counts the bytes that have arrived, in either direction.
	Carried uint64
	// Quiet is the time since it last sent or received data.
	Quiet time.Duration
	// Unacknowledged counts the bytes that were written and have not arrived.
	Unacknowledged uint32
	// Unanswered counts how often in a row the kernel has sent data or a probe again, at ever longer
	// intervals, without a word from the far end. A far end that only reads slowly does answer.
	Unanswered int
	// Overflowing is set for a listener that drops new connections, because too many wait to be accepted.
	Overflowing bool
}

// The kernel's inet_diag_req_v2 and inet_diag_msg.
type (
	inetRequest struct {
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		_                               [48]byte
	}
	inetMessage struct {
		Family, State, Timer, Tries          uint8
		LocalPort, RemotePort                [2]byte
		Local, Remote                        [16]byte
		_                                    [12]byte
		Expires, Unread, Unsent, User, Inode uint32
	}
)

// Connections lists the TCP sockets of this network namespace, by inode.
func Connections() (map[uint64]Connection, error) {
	const infoAttribute = 2 // INET_DIAG_INFO
	const allButClosed = ^uint32(1<<unix.BPF_TCP_TIME_WAIT | 1<<unix.BPF_TCP_CLOSE)
	connections := map[uint64]Connection{}
	add := func(data []byte) {
		var message inetMessage
		size, err := binary.Decode(data, binary.NativeEndian, &message)
		if err != nil || message.Inode == 0 {
			return
		}
		// The kernel's tcp_info may be longer or shorter than the one that Go knows, and has a gap that binary.Decode would miss.
		var info unix.TCPInfo
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&info)), unix.SizeofTCPInfo), netlink.Find(data[size:], infoAttribute))
		connections[uint64(message.Inode)] = Connection{
			Inode:  uint64(message.Inode),
			User:   int(message.User),
			Local:  endpoint(message.Family, message.Local, message.LocalPort),
			Remote: endpoint(message.Family, message.Remote, message.RemotePort),

			Listening: message.State == unix.BPF_TCP_LISTEN, Connecting: message.State == unix.BPF_TCP_SYN_SENT,
			Carried: info.Bytes_acked + info.Bytes_received, Unacknowledged: message.Unsent,
			Quiet:      time.Duration(min(info.Last_data_sent, info.Last_data_recv)) * time.Millisecond,
			Unanswered: unanswered(message, info),
			// For a listener, these two are the length of its queue and the limit.
			Overflowing: message.State == unix.BPF_TCP_LISTEN && message.Unread > message.Unsent,
		}
	}
	request := inetRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (infoAttribute - 1), States: allButClosed}
	if err := listSockets(request, add); err != nil {
		return nil, err
	}
	request.Family = unix.AF_INET6
	_ = listSockets(request, add) // fails where there is no IPv6
	return connections, nil
}

func unanswered(message inetMessage, info unix.TCPInfo) int {
	const resendTimer, millisecondsToAnswer = 1, 100
	// The kernel counts probes until any answer, but data until it is taken. A far end that is short of memory refuses it.
	answered := info.Last_ack_recv < info.Last_data_sent+millisecondsToAnswer
	if message.Timer == resendTimer && message.State != unix.BPF_TCP_SYN_SENT && answered {
		return 0
	}
	return int(message.Tries)
}

func endpoint(family uint8, address [16]byte, port [2]byte) netip.AddrPort {
	host := netip.AddrFrom16(address).Unmap()
	if family == unix.AF_INET {
		host = netip.AddrFrom4([4]byte(address[:4]))
	}
	return netip.AddrPortFrom(host, binary.BigEndian.Uint16(port[:]))
}

// LocalSocket is one Unix socket.
type LocalSocket struct {
	// Path is empty for a socket that has no name, as a client's usually has not.
	Path string
	// Peer is the inode of the other end, or zero.
	Peer      uint64
	Listening bool
}

// The kernel's unix_diag_req and unix_diag_msg.
type (
	unixRequest struct {
		Family              uint8
		_                   [3]byte
		States, Inode, Show uint32
		_                   [8]byte
	}
	unixMessage struct {
		Family, Type, State, _ uint8
		Inode                  uint32
		_                      [8]byte
	}
)

// LocalSockets lists the Unix sockets of this network namespace, by inode.
func LocalSockets() (map[uint64]LocalSocket, error) {
	const nameAttribute, peerAttribute = 0, 2
	sockets := map[uint64]LocalSocket{}
	request := unixRequest{Family: unix.AF_UNIX, States: ^uint32(0), Show: 1<<nameAttribute | 1<<peerAttribute}
	return sockets, listSockets(request, func(data []byte) {
		var message unixMessage
		size, err := binary.Decode(data, binary.NativeEndian, &message)
		if err != nil {
			return
		}
		socket := LocalSocket{
			Path: unix.ByteSliceToString(netlink.Find(data[size:], nameAttribute)), Listening: message.State == unix.BPF_TCP_LISTEN,
		}
		if peer := netlink.Find(data[size:], peerAttribute); len(peer) == 4 {
			socket.Peer = uint64(binary.NativeEndian.Uint32(peer))
		}
		sockets[uint64(message.Inode)] = socket
	})
}

// listSockets sends one request to the kernel's sock_diag, and hands on each answer.
func listSockets(request any, each func(data []byte)) error {
	encoded, _ := binary.Append(nil, binary.NativeEndian, request)
	for data, err := range netlink.Dump(unix.NETLINK_SOCK_DIAG, unix.SOCK_DIAG_BY_FAMILY, encoded) {
		if err != nil {
			return err
		}
		each(data)
	}
	return nil
}
