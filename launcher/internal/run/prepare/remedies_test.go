package prepare

import (
	"slices"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/testkit/madeup"
)

func crashIn(function string) string {
	return "[a1:7] *** Process received signal ***\n[a1:7] Signal: Segmentation fault (11)\n[a1:7] [ 0] /opt/lib/libx.so(" + function + "+0x10)[0x7f01]\n"
}

func TestAComponentThatFailsGetsItsUsualRemediesAsGuesses(t *testing.T) {
	for output, want := range map[string]string{
		crashIn("pmix_value_load"):                                             "pmix-private-store",
		crashIn("hwloc_bitmap_or"):                                             "hwloc-no-gpu-probes",
		crashIn("ompi_coll_base_bcast"):                                        "openmpi-plain-collectives",
		"RuntimeError: tensorpipe/common/x.h:1 gave way\n":                     "tensorpipe-primary-interface",
		"[a1:7] PMIX ERROR: ERROR in file gds_ds12_lock_pthread.c at line 9\n": "pmix-private-store",
	} {
		_, cures := diagnose(t, jobWith(t, job.Facts{}), output)
		if !slices.ContainsFunc(cures[:min(3, len(cures))], func(c record.Cure) bool { return c.Name == want && c.Guess }) {
			t.Errorf("%q: got %v, want %s as a guess", output, namesOf(cures), want)
		}
	}
}

func TestTheProgramsOwnBugGetsNoUsualRemedy(t *testing.T) {
	for _, output := range []string{
		crashIn("assemble_matrix"),
		"a1:7:8 [0] misc/argcheck.cc:39 NCCL WARN Reduce : invalid root 7 (root should be in the 0..2 range)\n",
		"[a1:7] PMIX ERROR: ERROR in file gds_ds12_lock_pthread.c at line 9\nhello from rank 0\n",
	} {
		if _, cures := diagnose(t, jobWith(t, job.Facts{}), output); len(cures) > 0 {
			t.Errorf("%q: got %v", output, namesOf(cures))
		}
	}
}

func TestAHangAfterOpenMPIsRefusedReadGetsItsCureAsNoGuess(t *testing.T) {
	const output = "[a1:00700] Read -1, expected 65536, errno = 1\nnorm 1.5\nwrote out.dat\n"
	hung := madeup.Sample("Recv Recv")
	finding := judge.Judge(evidence.Evidence{Stage: evidence.GivenUp, Log: findingOf(t, output).Evidence.Log, Dump: evidence.NewDump(hung, hung)})
	j := jobWith(t, job.Facts{Libraries: []job.Library{{Name: "openmpi", Version: "4.1.4"}}})
	cures := j.Offers(Failure{Finding: finding, Number: 1, Output: output})
	if finding.Class != job.Hang || len(cures) == 0 || cures[0].Name != "openmpi4-no-single-copy" || cures[0].Guess {
		t.Errorf("class %s, and the cures %+v", finding.Class, cures)
	}
}

func TestEachUsualRemedyIsAProfile(t *testing.T) {
	catalog := jobWith(t, job.Facts{}).Catalog
	table := builtin.Decode[struct{ Component []struct{ Remedies []string } }]("knowledge/traces.toml")
	if len(table.Component) == 0 {
		t.Fatal("no component was read")
	}
	for _, component := range table.Component {
		for _, name := range component.Remedies {
			if _, err := catalog.Lookup(name); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestHowAnExcerptEnds(t *testing.T) {
	for output, want := range map[string]job.Class{
		"reader: opening the mesh failed: Permission denied\n":                              job.Application,
		"reader: opening the cache failed: Permission denied\nmesh read from the disk\n":    job.None,
		"MPID_nem_tcp_init(1)..: gethostbyname failed, a1 (errno 1)\n  what():  no ranks\n": job.Bootstrap,
	} {
		if class, _ := diagnose(t, jobWith(t, job.Facts{}), output); class != want {
			t.Errorf("%q: got %s, want %s", output, class, want)
		}
	}
}
