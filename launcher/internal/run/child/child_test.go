package child

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/report/ui"
)

// Under the name wrap, the test binary is the smallest supervisor: it launches
// its arguments, and again if they exit with tryAgain.
const tryAgain = 75

func TestMain(m *testing.M) {
	printer := ui.New(os.Stderr)
	status, served := ServeHelper(os.Args[1:], printer, func(string) {})
	if served {
		os.Exit(status)
	}
	if filepath.Base(os.Args[0]) == "wrap" {
		os.Exit(supervise(printer, os.Args[1:]))
	}
	m.Run()
}

func supervise(printer *ui.Printer, command []string) int {
	Protect(command)
	if os.Getenv("CRASH_EARLY") != "" {
		panic("a planted bug")
	}
	c := Open(printer, settings.Off, true)
	defer c.Close()
	mark := fmt.Sprint("mark-", os.Getpid())
	for attempt := 1; ; attempt++ {
		env := append(os.Environ(), fmt.Sprint("ATTEMPT=", attempt), "MARK="+mark)
		p, err := c.Start(Command{Args: command, Env: env, Mark: mark, Scan: func(string) Scanner { return &crashingScanner{} }})
		if err != nil {
			printer.Error(err)
			return StatusError
		}
		<-p.Drained
		if os.Getenv("SAY_PATHS") != "" {
			printer.Say("paths %s", strings.Join(c.OutputPaths(), " "))
		}
		if p.Status() != tryAgain || c.Cause() != 0 {
			return p.Status()
		}
		printer.Say("attempt %d failed", attempt)
		if err = c.RerunObstacle(); err == nil {
			err = c.RewindOutput("kept")
		}
		if err != nil {
			printer.Error(err)
			return tryAgain
		}
	}
}

// crashingScanner crashes the supervisor in the way that the job's output asks for.
type crashingScanner struct{ hoard [][]byte }

func (s *crashingScanner) Scan(data []byte, _ int) {
	text := string(data)
	switch {
	case strings.Contains(text, "please panic"):
		panic("a planted bug")
	case strings.Contains(text, "please run out of memory"):
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_AS, &limit)
		limit.Cur = 4 << 30
		_ = unix.Setrlimit(unix.RLIMIT_AS, &limit)
		s.hoard = append(s.hoard, make([]byte, 5<<30))
	}
}

func (*crashingScanner) Close() error { return nil }

type shellCase struct {
	line, want string
	// says is in the standard error.
	says string
}

// prelude has what the cases share. The job ./twice prints two rows, and fails on its first attempt.
const prelude = `printf '#!/bin/sh\necho row 1 of $ATTEMPT; eval "$1"; [ $ATTEMPT = 2 ] || exit 75; echo row 2\n' >twice; chmod +x twice
printf '#!/bin/sh\nuntil [ -e "$1" ]; do sleep 0.01; done\n' >await; chmod +x await
`

// runCases runs each line in bash, in a session and a folder of its own.
func runCases(t *testing.T, cases map[string]shellCase) {
	t.Parallel()
	self, _ := os.Executable()
	bin := t.TempDir()
	if err := os.Symlink(self, filepath.Join(bin, "wrap")); err != nil {
		t.Fatal(err)
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stdout, stderr strings.Builder
			// The last command keeps bash from replacing itself with the one before.
			cmd := exec.Command("bash", "-c", prelude+c.line+"\n:")
			cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &stdout, &stderr
			cmd.Env = []string{"PATH=" + bin + ":/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}
			cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			defer time.AfterFunc(time.Minute, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }).Stop()
			_ = cmd.Wait()
			if stdout.String() != c.want || !strings.Contains(stderr.String(), c.says) {
				t.Errorf("%s\nprinted %q, want %q; the standard error should have %q:\n%.3000s", c.line, &stdout, c.want, c.says, &stderr)
			}
		})
	}
}

const (
	lastAttempt  = "row 1 of 2\nrow 2\n"
	bothAttempts = "row 1 of 1\n" + lastAttempt
	noRerun      = "row 1 of 1\n75\n"
)

func TestAFileOfDataHoldsTheLastAttempt(t *testing.T) {
	runCases(t, map[string]shellCase{
		"own file":               {`wrap ./twice >out; cat out kept/stdout`, lastAttempt + "row 1 of 1\n", "moved to kept/stdout"},
		"appended to":            {`echo old >out; wrap ./twice >>out; cat out`, "old\n" + lastAttempt, ""},
		"in a block":             {`{ echo head; wrap ./twice; echo foot; } >out; cat out`, "head\n" + lastAttempt + "foot\n", ""},
		"in a script":            {`sh -c 'echo head; wrap ./twice; echo foot' >out; cat out`, "head\n" + lastAttempt + "foot\n", ""},
		"binary":                 {`wrap ./twice 'head -c 3M /dev/urandom' >out; wc -c <out`, "3145745\n", ""},
		"in a batch job":         {`ENVIRONMENT=BATCH bash -c 'wrap ./twice >out; { wrap ./twice; } >block; :' >log 2>err; cat out block`, lastAttempt + lastAttempt, ""},
		"late writer":            {`wrap ./twice '[ $ATTEMPT = 2 ] || { echo late & }' >out; grep -c row out`, "2\n", ""},
		"with its errors":        {`timeout 60 wrap ./twice 'printf dots' >out 2>&1; cut -c-27 out`, "rankwatch: attempt 1 failed\nrankwatch: the standard out\nrow 1 of 2\ndotsrow 2\n", ""},
		"with its errors, in sh": {`sh -c 'wrap ./twice >out 2>&1; :'; grep row out`, lastAttempt, ""},
		"another writer":         {`wrap ./twice 'until [ -s out ]; do :; done; echo other >>out' >>out; echo $?; cat out`, "75\nrow 1 of 1\nother\n", "holds other data too"},
		"overwritten":            {`seq 10 >out; wrap ./twice 1<>out; echo $?`, "75\n", "holds other data too"},
		"no run folder":          {`touch kept; wrap ./twice >out; echo $? >>out; cat out`, noRerun, "could not be moved"},
	})
}

func TestALogKeepsEveryAttempt(t *testing.T) {
	runCases(t, map[string]shellCase{
		"of the caller":     {`wrap ./twice`, bothAttempts, ""},
		"of a script":       {`sh -c 'wrap ./twice; :' >log 2>&1; grep row log`, bothAttempts, ""},
		"of a batch job":    {`ENVIRONMENT=BATCH bash -c 'wrap ./twice; :' >log 2>err; cat log`, bothAttempts, ""},
		"exec in batch job": {`ENVIRONMENT=BATCH wrap ./twice >log 2>&1; grep row log`, bothAttempts, ""},
		"of many jobs":      {`wrap ./twice '[ $ATTEMPT = 2 ] || echo another job >>log' >>log 2>&1; grep row log`, bothAttempts, ""},
		"tee":               {`wrap ./twice | tee log`, bothAttempts, ""},
		"exec to tee":       {`exec > >(tee log; :) 2>&1; wrap ./twice 'sleep 0.3' 2>err`, bothAttempts, ""},
		"end of a log":      {`wrap ./twice 2>&1 | tail -n 2`, lastAttempt, ""},
		"tee to a file":     {`wrap ./twice | tee log >copy; cat copy`, bothAttempts, ""},
		"filtered":          {`wrap ./twice 2>&1 | grep row | cat >log; cat log`, bothAttempts, ""},
		"discarded":         {`wrap ./twice >/dev/null; echo $?`, "0\n", ""},
		"paths":             {`SAY_PATHS=1 wrap sh -c 'echo; until [ -s b ]; do :; done' 2>err | tee a b >/dev/null; sed "s|$PWD/||g" err`, "rankwatch: paths a b err\n", ""},
	})
}

func TestAProgramThatReadsTheOutputGetsItOnce(t *testing.T) {
	// The pause lets the reader start.
	const job = `wrap ./twice 'sleep 0.3'`
	runCases(t, map[string]shellCase{
		"wc":                      {job + ` | wc -l; echo ${PIPESTATUS[0]}`, "1\n75\n", "wc has already read"},
		"tail of data":            {job + ` | tail -n 5`, "row 1 of 1\n", "tail has already read"},
		"behind tee":              {job + ` | tee log | wc -l`, "1\n", "wc has already read"},
		"with errors":             {job + ` 2>&1 | grep -c 'row 1'`, "1\n", ""},
		"cat to a file":           {job + ` | cat >out; cat out`, "row 1 of 1\n", "cat has already read"},
		"substitution":            {`x=$(` + job + `; exit $?); echo "$x"$'\n'$?`, noRerun, "bash has already read"},
		"a loop":                  {job + ` | while read -r x; do echo "$x"; done`, "row 1 of 1\n", "has already read"},
		"nothing yet":             {`wrap sh -c '[ $ATTEMPT = 2 ] || exit 75; seq 3' | wc -l`, "3\n", ""},
		"redirected to a program": {job + ` > >(wc -l >n; touch over); ./await over; cat n`, "1\n", "wc has already read"},
		"named pipe":              {`mkfifo p; wc -l <p & ` + job + ` >p; wait`, "1\n", "wc has already read"},
		"another pipe":            {job + ` >/dev/null >(gzip >out); echo $?`, "75\n", "gzip reads the output on /dev/fd/63"},
		"another file":            {`wrap ./twice 'echo x >&3' 3>out; echo $?`, noRerun, "through descriptor 3"},
		"a lock file":             {`wrap ./twice 9>lock`, bothAttempts, ""},
		"a saved log":             {`sh -c 'exec 3>&2; wrap ./twice "echo x >&3" 2>err; :' 2>log`, bothAttempts, ""},
	})
}

func TestEachAttemptGetsTheSameInputOrThereIsNoRerun(t *testing.T) {
	const sum = `wrap sh -c 'wc -l <&$0; [ $ATTEMPT = 2 ] || exit 75' `
	runCases(t, map[string]shellCase{
		"pipe":                {`seq 50000 | ` + sum + `0`, "50000\n50000\n", ""},
		"file":                {`seq 4 >in; { read x; ` + sum + `0; } <in`, "3\n3\n", ""},
		"another file":        {`seq 4 >in; ` + sum + `5 5<in`, "4\n4\n", ""},
		"no room to keep it":  {`seq 4 | TMPDIR=/missing ` + sum + `0`, "4\n", "standard input cannot be given again"},
		"substitution":        {`wrap sh -c 'wc -l <$0; exit 75' <(seq 100)`, "100\n", "/dev/fd/63 comes from a pipe"},
		"unnamed pipe":        {sum + `5 5< <(seq 3)`, "3\n", "/dev/fd/5 comes from a pipe"},
		"slow pipe":           {`wrap sh -c 'touch go; read x <&5; echo $x; exit 75' 5< <(./await go; echo 1; ./await over); touch over; wait $!`, "1\n", "/dev/fd/5 comes from a pipe"},
		"pipe still unread":   {`exec 5< <(seq 3); wait $!; wrap sh -c '[ $ATTEMPT = 2 ] || exit 75; wc -l </dev/fd/5'`, "3\n", ""},
		"named pipe":          {`mkfifo p; seq 3 >p & wrap sh -c 'wc -l <${0#*=}; exit 75' --input=p`, "3\n", "p is a named pipe"},
		"/dev/stdin":          {`seq 3 | wrap sh -c 'wc -l <$0; [ $ATTEMPT = 2 ] || exit 75' /dev/stdin`, "3\n3\n", ""},
		"reader left running": {`seq 200000 | { wrap sh -c 'exec 3<&0; read x; (./await go; wc -l <&3; touch over) &'; touch go; }; ./await over`, "199999\n", ""},
		"holder left running": {`seq 3 | { wrap sh -c 'exec 3<&0; read x; (./await go; touch over) &'; cat; }; touch go; ./await over`, "2\n3\n", ""},
	})
}

// counting reports how often a script and its child got a signal, once the file `over` exists.
const counting = `cat >count <<'END'
#!/bin/bash
n=0; trap 'n=$((n+1)); touch got' $1
if [ "$2" ]; then touch ready; else ./count $1 child & fi
until [ -e over ]; do read -rt 0.01 <>idle; done
until wait; do :; done; echo "${2:-script} $n"
END
chmod +x count; mkfifo idle
finish() { ./await got; sleep 0.5; touch over; wait $!; }
`

func TestEachSignalArrivesOnceWhereItWouldBare(t *testing.T) {
	cases := map[string]shellCase{
		"by timeout":      {counting + `timeout -s USR1 60 wrap ./count USR1 & ./await ready; kill -ALRM $!; finish`, "child 1\nscript 1\n", ""},
		"to each process": {counting + `wrap ./count TERM & ./await ready; sleep 0.2; kill $! $(cat /proc/$!/task/*/children); finish`, "child 0\nscript 1\n", ""},
		"stop": {`setsid wrap sh -c 'echo $$ >pid; exec ./await over' & until [ -s pid ]; do :; done; kill -STOP -$!
			until grep -q '^State:.[TD]' /proc/$(cat pid)/status; do :; done; kill -CONT -$!; touch over; wait $!; echo $?`, "0\n", ""},
		"a checkpoint behind a script": {`echo 'trap "n=\$((n+1))" TERM; touch ready; until [ $n ]; do sleep 0.01; done; sleep 0.5; echo saved after $n' >solver
			wrap sh -c 'bash solver; :' 2>&- & ./await ready; kill $!; wait $!; echo $?`, "saved after 1\n143\n", ""},
		"killed": {`wrap sh -c 'trap "touch over; exit" TERM; echo; while sleep 0.01; do :; done' >out & until [ -s out ]; do :; done; kill -KILL $!; ./await over; echo ended`, "ended\n", ""},
	}
	for _, name := range []string{"TERM", "USR2", "ABRT", "SEGV", "URG", "XCPU", "RTMIN", "RTMAX"} {
		cases[name] = shellCase{counting + `wrap ./count ` + name + ` & ./await ready; kill -` + name + ` $!; finish`, "child 0\nscript 1\n", ""}
	}
	for _, name := range []string{"TERM", "USR1", "RTMIN"} {
		cases[name+" to the group"] = shellCase{counting + `setsid wrap ./count ` + name + ` & ./await ready; sleep 0.2; kill -` + name + ` -$!; finish`, "child 1\nscript 1\n", ""}
	}
	runCases(t, cases)
}

func TestOutputThatCannotBeWrittenIsNoSuccess(t *testing.T) {
	runCases(t, map[string]shellCase{
		"file too large": {`ulimit -f 100; wrap head -c 200k /dev/zero >out; echo $? $(wc -c <out)`, "153 102400\n", ""},
		"job carries on": {`ulimit -f 100; wrap sh -c 'head -c 9M /dev/zero; echo after >&2; exit 3' >out; echo $?`, "3\n", "after"},
		"lost unnoticed": {`ulimit -f 100; trap '' XFSZ; wrap sh -c 'head -c 101k /dev/zero; true' >out; [ $? != 0 ] && echo failed`, "failed\n", ""},
	})
}

func TestTheJobOutlivesACrash(t *testing.T) {
	const awaitStandIn = `until grep -q "__rela[y]" /proc/$PPID/cmdline; do sleep 0.01; done`
	runCases(t, map[string]shellCase{
		"panic":             {`wrap sh -c 'echo please panic; ` + awaitStandIn + `; echo after; echo too >&2; exit 7'; echo $?`, "please panic\nafter\n7\n", "panic: a planted bug"},
		"out of memory":     {`wrap sh -c 'echo please run out of memory >&2; ` + awaitStandIn + `; echo after'; echo $?`, "after\n0\n", "the job runs on unwatched"},
		"before the launch": {`CRASH_EARLY=1 wrap sh -c 'echo ran; exit 7'; echo $?`, "ran\n7\n", "the job starts without it"},
		"in a flood":        {`{ seq 900000; echo please panic; seq 900000; } >data; wrap cat data | cmp - data && echo same`, "same\n", "has crashed"},
		"with input":        {`seq 50000 | wrap sh -c 'read x; echo please panic >&2; ` + awaitStandIn + `; wc -l'`, "49999\n", "has crashed"},
		"then a signal": {`wrap sh -c 'trap "exit 9" USR1; echo please panic >&2; while sleep 0.01; do :; done' 2>err &
			until grep -qs 'has crashed' err; do sleep 0.01; done; kill -USR1 $!; wait $!; echo $?`, "9\n", ""},
	})
}
