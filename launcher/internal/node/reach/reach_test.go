package reach

import (
	"context"
	"fmt"
	"os/exec"
	"testing"
	"time"
)

func TestOnlyEstablishedConnectionsAreRead(t *testing.T) {
	got := parseConnections(`  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 01004D0A:0400 02004D0A:9C40 01 00000000:00000000 00:00000000 00000000  4242        0 771 1 0
   1: 01004D0A:0400 03004D0A:9C40 08 00000000:00000000 00:00000000 00000000  4242        0 772 1 0
   2: 0000000000000000FFFF000001004E0A:0400 0000000000000000FFFF000002004E0A:9C40 01 0:0 00:0 0 7 0 773 1 0
   3: 000000FD000000000000000001000000:0400 000000FD000000000000000002000000:9C40 01 0:0 00:0 0 7 0 774 1 0
   4: cut short`)
	var lines []string
	for _, c := range got {
		lines = append(lines, fmt.Sprint(c.remote, c.user, " ", c.socket))
	}
	if want := "[10.77.0.2 4242 socket:[771] 10.78.0.2 7 socket:[773] fd00::2 7 socket:[774]]"; fmt.Sprint(lines) != want {
		t.Error(lines)
	}
}

func TestAPingThatWasCutShortSaysNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if pings := PingAll(ctx, []string{"127.0.0.1"}, 0); len(pings) != 0 {
		t.Error(pings)
	}
}

func TestAHostThatAnswersIsNotTimedOutWhileThisProcessGetsNoCPU(t *testing.T) {
	var hosts []string
	for i := range maxPingsAtOnce - 2 {
		hosts = append(hosts, fmt.Sprint("127.0.0.", i+1))
	}
	script := fmt.Sprintf("kill -STOP $PPID; sleep %g; kill -CONT $PPID", (longestPing + 200*time.Millisecond).Seconds())
	resumed := make(chan error, 1)
	go func() { resumed <- exec.Command("sh", "-c", script).Run() }()
	for len(resumed) == 0 {
		for host, ping := range PingAll(t.Context(), hosts, 0) {
			if len(ping.Addresses) > 0 && !ping.Answered {
				t.Fatalf("%s is taken for silent", host)
			}
		}
	}
	if err := <-resumed; err != nil {
		t.Fatal(err)
	}
}
