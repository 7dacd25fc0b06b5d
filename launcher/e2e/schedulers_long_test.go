//go:build long

package e2e

import (
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// qsub runs a script on three nodes of Grid Engine and waits for it. The job's output is the command's.
func qsub(s *rig.Session, options, script string) *rig.Job {
	s.T.Helper()
	s.Write("job.sh", "#!/bin/bash\nexport PATH="+strings.TrimPrefix(s.Env[0], "PATH=")+"\n"+script+"\necho $? >status\n")
	return s.Shell("rm -f status job.out; qsub -V -cwd -pe mpi 3 -j y -o job.out " + options +
		" job.sh || exit; until [ -s status ]; do sleep 0.1; done; cat job.out; exit $(<status)")
}

func TestSchedulerGridEngineWithSSHClosed(t *testing.T) {
	s := rig.GridEngine(t)
	qsub(s, "", "ssh -o BatchMode=yes n2 true").Exits(255).Says("Connection refused")

	qsub(s, "", "rankwatch --hang-after 3s "+s.Use(testlab.OpenMPI4)+" --bind-to none "+ring(t, testlab.OpenMPI4)+" 24000").
		Exits(0).Says("0-2 in MPI_Send at ring.c:", "stacks from 3 of 3 ranks on 3 nodes", "ring of 3 complete")
	run := s.Record("")
	equal(t, "outcome", run.Outcome, "recovered")
	equal(t, "first attempt", finding(run.Attempts[0].Diagnosis), "hang deadlock [] 3")

	qsub(s, "", "rankwatch --retries 0 --hang-after 3s "+s.Use(testlab.MPICH5)+" -n 3 "+scenarios(t, testlab.MPICH5)+" skip-collective").
		Exits(124).Says("stacks from 3 of 3 ranks on 3 nodes", `suspect: rank 1 on n\d`)

	qsub(s, "-l h_rt=70", "rankwatch --hang-after 6s "+s.Use(testlab.MPICH5)+" -n 3 sh -c 'until grep -q ends job.out; do sleep 3; done'").
		Exits(0).Says(lastMinute)
}

// withStandIns returns a session on a site that has closed ssh, and has some of the
// commands of testdata/standins/schedulers. They start real MPICH ranks on real nodes.
func withStandIns(t *testing.T, commands ...string) *rig.Session {
	s := rig.Cluster(t, 3)
	s.Use(testlab.MPICH5)
	for _, command := range append(commands, "daemon", "ssh") {
		s.Copy("testdata/standins/schedulers/" + command)
		s.Write("bin/"+command, s.Read(command))
	}
	return s
}

func insidePBS(s *rig.Session) {
	s.Write("nodefile", "login\nn1\nn2\n")
	s.Env = append(s.Env, "PBS_JOBID=77[2].server", "PBS_NODEFILE="+s.Path("nodefile"), "PBS_O_WORKDIR="+s.Dir, "PBS_ENVIRONMENT=PBS_BATCH")
}

// endsAHang runs a job in which rank 1 skips a collective. The session checks that no process is left.
func endsAHang(t *testing.T, s *rig.Session, launch, culpritNode string) {
	t.Helper()
	s.Shell("export RANKWATCH_RETRIES=0; "+launch+" "+scenarios(t, testlab.MPICH5)+" skip-collective").
		Exits(124).Says("stacks from 3 of 3 ranks on 3 nodes", "suspect: rank 1 on "+culpritNode).Lacks(lastMinute)
}

const lastMinute = "the allocation ends within a minute"

// knowsTheTimeLeft runs that job in an allocation of one minute.
func knowsTheTimeLeft(t *testing.T, s *rig.Session, launch string) {
	t.Helper()
	s.Shell("export RANKWATCH_RETRIES=0 STANDIN_MINUTES=1; touch nodefile; " + launch + " " + scenarios(t, testlab.MPICH5) + " skip-collective").
		Exits(124).Says(lastMinute)
}

func TestSchedulerFluxStandIn(t *testing.T) {
	s := withStandIns(t, "flux", "flux-job")
	const launch = "rankwatch --hang-after 2s flux run -N3"
	endsAHang(t, s, launch, "n2")
	knowsTheTimeLeft(t, s, launch)
}

func TestSchedulerLSFStandIn(t *testing.T) {
	s := withStandIns(t, "blaunch", "bjobs")
	s.Env = append(s.Env, "LSB_JOBID=77", "LSB_BATCH_JID=77", "LSB_JOBINDEX=0", "LSB_MCPU_HOSTS=login 1 n1 1 n2 1", "LSF_BINDIR="+s.Path("bin"))
	const launch = "rankwatch --hang-after 2s mpiexec -n 3"
	endsAHang(t, s, launch, "n1")
	equal(t, "job", s.Record("").JobID, "77")
	knowsTheTimeLeft(t, s, launch)
}

func TestSchedulerPBSStandIn(t *testing.T) {
	s := withStandIns(t, "pbs_tmrsh", "qstat")
	insidePBS(s)
	const launch = " --hang-after 2s mpiexec -launcher rsh -launcher-exec $PWD/bin/daemon -n 3"
	endsAHang(t, s, "rankwatch"+launch, "n1")
	endsAHang(t, s, "cp bin/rankwatch /tmp/only-here; /tmp/only-here"+launch, "n1")
	equal(t, "what agents wrote to the job's output", s.Read("job-output"), "")
	s.Shell("ls .cache/rankwatch").Exits(0).Lacks("callback")
	knowsTheTimeLeft(t, s, "rankwatch"+launch)
}

// strangers calls the run before each agent does: once with a false proof, and many times without a word.
const strangers = `#!/usr/bin/python3
import glob, json, os, socket, sys
invitation = json.load(open(glob.glob(".cache/rankwatch/callback-*/*")[0]))
host, port = invitation["Addresses"][0].rsplit(":", 1)
silent = [socket.create_connection((host, port)) for _ in range(100)]
liar = socket.create_connection((host, port))
liar.sendall(f"{sys.argv[1]} {sys.argv[-2]} nonce proof\n".encode())
with open("strangers", "a") as seen:
    print(host, port, "heard", liar.recv(100), "secret shown", invitation["Secret"] in str(sys.argv), file=seen)
for connection in silent:
    connection.set_inheritable(True)
os.execv("pbs_tmrsh", sys.argv)
`

func TestSchedulerCallBackLetsNoStrangerIn(t *testing.T) {
	s := withStandIns(t, "pbs_tmrsh", "qstat")
	insidePBS(s)
	s.Write("bin/pbs_tmrsh", strangers)
	endsAHang(t, s, "rankwatch --hang-after 2s mpiexec -launcher rsh -launcher-exec $PWD/bin/daemon -n 3", "n1")
	s.Shell("cut -d' ' -f3- strangers | sort -u").Says(`\Aheard b'' secret shown False\n\s*\z`)
	s.Shell("read -r host port _ <strangers; exec 3<>/dev/tcp/$host/$port").Exits(1).Says("Connection refused")
}

func TestSchedulerPALSStandIn(t *testing.T) {
	s := withStandIns(t, "aprun", "palscmd", "pbs_tmrsh", "qstat")
	insidePBS(s)
	const launch = "rankwatch --hang-after 2s aprun -n 3"
	endsAHang(t, s, launch, "n1")
	knowsTheTimeLeft(t, s, launch)
}

func TestSchedulerOfASitesOwn(t *testing.T) {
	s := withStandIns(t)
	s.Write(".config/rankwatch/schedulers/mill.toml", `[scheduler.mill]
inside = ["MILL_JOB"]
job = "MILL_JOB"
nodes = { text = "${MILL_NODES}" }
time_left = { text = "${STANDIN_MINUTES}", pattern = '(?P<minutes>\d+)' }
run = ["daemon", "{host}"]
through_shell = true
`)
	s.Env = append(s.Env, "MILL_JOB=5", "MILL_NODES=n[1-3]")
	const launch = "rankwatch --hang-after 2s mpiexec -launcher rsh -launcher-exec $PWD/bin/daemon -hosts n1,n2,n3"
	endsAHang(t, s, launch, "n2")
	knowsTheTimeLeft(t, s, launch)
}

func TestSchedulerWhoseCommandIsMissingFallsBackOnSSH(t *testing.T) {
	s := withStandIns(t, "qstat")
	insidePBS(s)
	endsAHang(t, s, "rm bin/ssh; rankwatch --hang-after 2s mpiexec -launcher rsh -launcher-exec $PWD/bin/daemon -n 3", "n1")
}
