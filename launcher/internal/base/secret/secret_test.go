package secret

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

type variables map[string]string

func TestVariables(t *testing.T) {
	for _, name := range []string{
		"HF_TOKEN", "WANDB_API_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "PGPASSWORD", "MYSQL_PWD", "SLURM_JWT",
		"GH_PAT", "SLACK_WEBHOOK_URL", "apiKey", "DB_PASS2", "SSHPASS",
	} {
		if got := Env(variables{name: "sesame"})[name]; got != Hidden {
			t.Errorf("%s is kept as %q", name, got)
		}
	}
	harmless := variables{
		"NCCL_IB_PKEY": "0x8001", "UCX_IB_PKEY": "auto", "PWD": "/home/me", "MAX_TOKEN": "4096", "TOKENIZERS_PARALLELISM": "false",
		"HF_TOKEN_PATH": "/home/me/t", "SSH_AUTH_SOCK": "/tmp/a", "OMPI_MCA_btl": "self,tcp", "HF_TOKEN": "", "USE_AUTH": "True",
		"OMPI_MCA_orte_hnp_uri": "1.0;tcp://10.0.0.1:4000", "NCCL_SOCKET_IFNAME": "=eth0",
	}
	if got := Env(harmless); !maps.Equal(got, harmless) {
		t.Errorf("got %v", got)
	}
}

func TestCommandLines(t *testing.T) {
	for _, line := range []string{
		"train.py|--hf-token|%|--lr|0.1", "train.py|--api_key=%", "train.py|+wandb.key=%", "mpirun|-x|HF_TOKEN=%|a.out",
		"mpiexec|-genv|HF_TOKEN|%|a.out", "env|PGPASSWORD=%|a.out", "a.out|--db|postgres://me:%@db/x", "srun|--export=ALL,HF_TOKEN=%",
		"bash|-c|export HF_TOKEN='%'; python t.py --password \"%\" --steps 5", `a.out|{"api_key": "%", "n": "1"}`,
		"curl|-H|Authorization: Bearer %", "train.py|--use-auth|--token|%", "train.py|--max-tokens|4096|--token-file|t.txt",
		"bash|-c|train --token $HF_TOKEN", "srun|-N2|--mpi=pmix|./secret|input",
	} {
		args := strings.Split(strings.ReplaceAll(line, "%", "open-sesame"), "|")
		got, want := strings.Join(Args(args), "|"), strings.ReplaceAll(line, "%", Hidden)
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOptionsThatOnlyTheirProgramMakesSecret(t *testing.T) {
	for _, line := range []string{
		"srun -u -p gpu curl -u me:% -o out", "/usr/bin/curl -sSLu me:%", "curl -ume:% --user=me:% --proxy-user me:%", "sshpass -p % ssh -p 2222 host",
		"sshpass -v -p% scp -p a b", "mysql -u me -p% db", "docker login -u me -p % host", "smbclient -U me%%", "wandb login %",
		"wget https://b.example/k?X-Amz-Signature=%&X-Amz-Expires=60", "get https://b.example/k?sv=2020&sig=%",
		"srun -u -p partition a.out -u a:b", "curl -u me host:80", "mysql -p database", "docker run -p 80:80 -u 1:1 image login", "curl -u me:$PASSWORD",
		"mkdir -p curl", "kill sig=11",
	} {
		fill := func(with string) string { return strings.NewReplacer("%%", "%"+with, "%", with).Replace(line) }
		given, want := fill("op3n-sesame"), fill(Hidden)
		if got := strings.Join(Args(strings.Fields(given)), " "); got != want {
			t.Errorf("as arguments: got %s, want %s", got, want)
		}
		const next = "; srun -p gpu -u a:b"
		if got := Text("+ " + given + next); got != "+ "+want+next || Text(got) != got {
			t.Errorf("as text: got %s, want %s", got, want)
		}
	}
	for _, line := range []string{`curl -u "me:%" x`, "sshpass -p '%' ssh", `Command '['curl', '-u', 'me:%']' failed`, "curl -s \\\n  -u me:%\n"} {
		got := Text(strings.ReplaceAll(line, "%", "op3n-sesame"))
		if got != strings.ReplaceAll(line, "%", Hidden) {
			t.Errorf("got %s", got)
		}
	}
}

func TestOutput(t *testing.T) {
	LearnEnv(variables{"A_TOKEN": "known-value", "B_TOKEN": "known-value-and-more", "SSH_KEY": "first line\nsecond line\n", "C_PASSWORD": "x"})
	LearnArgs([]string{"a.out", "--password", "from-the-arguments"})
	for line, want := range map[string]string{
		"0: using known-value-and-more, known-value":       "0: using %, %",
		"3: first line\n3: second line\n":                  "3: %\n3: %\n",
		"login with from-the-arguments failed":             "login with % failed",
		"got hf_" + strings.Repeat("a", 34) + ".":          "got %.",
		"Namespace(lr=0.1, hub_token='other one', seed=1)": "Namespace(lr=0.1, hub_token='%', seed=1)",
		"  api_key: other\n  password: other\n  lr: 0.1":   "  api_key: %\n  password: %\n  lr: 0.1",
	} {
		if got := Text(line); got != strings.ReplaceAll(want, "%", Hidden) {
			t.Errorf("%q becomes %q", line, got)
		}
	}
	for _, line := range []string{"KeyError: 'x'", "bad token: unexpected end", "exit x", "step 5 max_tokens=2048 key=3", "NCCL WARN rkey=0x1f00 vendor_err: 129"} {
		if got := Text(line); got != line {
			t.Errorf("%q becomes %q", line, got)
		}
	}
	if got := string(Tail([]byte("n-value-and-more\nknown-value"))); got != Hidden+"\n"+Hidden {
		t.Errorf("a tail that starts inside a credential: %q", got)
	}
}

func FuzzKnownCredentialNeverSurvives(f *testing.F) {
	const credential = "0pen-5esame"
	LearnEnv(variables{"HF_TOKEN": credential})
	f.Add(`--token \"`, `\`)
	f.Add(`curl' -u \"`, `\`)
	f.Add("password='", "://a:b@")
	f.Fuzz(func(t *testing.T, before, after string) {
		s := before + credential + after
		if got := Text(s) + " " + string(Tail([]byte(s))); strings.Contains(got, credential) {
			t.Errorf("%q becomes %q", s, got)
		}
		args := []string{before, after, s}
		if got := Args(args); len(got) != 3 || !slices.Equal(args, []string{before, after, s}) {
			t.Errorf("%q becomes %q", args, got)
		}
	})
}

func TestSettingsAsProgramsPrintThem(t *testing.T) {
	for _, line := range []string{
		"token: %", "secret: %", "api_key = %", `password = "%"`, "PASSWORD: %", "password: \x1b[32m%\x1b[0m", "\x1b[1mkey\x1b[0m=%",
		"[rank0]: token: %", "3: db.password = %", `os.environ["HF_TOKEN"] = "%"`, `{"password":%,"n":1}`, `{\"token\": \"%\"}`,
		"AccountName=x;AccountKey=%", "GET /a?access_token=%&n=1", "  - hfToken: '%' # ours", "wandb_key\t=\t%\r\n",
	} {
		got, want := Text(strings.ReplaceAll(line, "%", "x7Kq9zPw2")), strings.ReplaceAll(line, "%", Hidden)
		if got != want || Text(got) != got {
			t.Errorf("got %q and then %q, want %q", got, Text(got), want)
		}
	}
	for line, want := range map[string]string{
		"password: correct horse battery\nlr: 1":                                    "password: %\nlr: 1",
		"-----BEGIN PRIVATE KEY-----\n" + strings.Repeat("QUJD\n", 20) + "-----END": "-----BEGIN PRIVATE KEY-----\n%\n-----END",
		"\x1b[31mhf_" + strings.Repeat("a", 34):                                     "\x1b[31m%",
	} {
		if got := Text(line); got != strings.ReplaceAll(want, "%", Hidden) {
			t.Errorf("%q becomes %q", line, got)
		}
	}
}

func TestProseAndSourceCodeStay(t *testing.T) {
	LearnEnv(variables{"AUTH_USER": "jsmith", "BASH_FUNC_module%%": `() { local key="default"; }`})
	for _, line := range []string{
		"/home/jsmith/default",
		"    key = self.k_proj(hidden)", "    if token == eos:", `Missing key: "layer1.weight"`, "pass: 3", "std::map<Key::id, int>::find",
		"a.toml: profile.a.env.DB_PASSWORD: must be text", "Permission denied (publickey,password).", "token =", "key: \x1b[",
	} {
		if got := Text(line); got != line {
			t.Errorf("%q becomes %q", line, got)
		}
	}
}

func TestKnownCredentialIsFoundWhenEscaped(t *testing.T) {
	LearnEnv(variables{"DB_PASSWORD": `it's "a&b"`})
	for _, line := range []string{`it's \"a&b\"`, `it'"'"'s "a&b"`, "it%27s+%22a%26b%22"} {
		if got := Text(line); got != Hidden {
			t.Errorf("%q becomes %q", line, got)
		}
	}
}

func TestValueReachesEveryTextAndChangesNoOriginal(t *testing.T) {
	type word string
	type Inner struct{ Note string }
	type outer struct {
		Inner
		Word    word
		Shared  []*Inner
		Pair    [2]string
		ByHost  map[string][]Inner
		Env     variables
		Origins map[string]string
		Command []string
		Any     any
		Raw     json.RawMessage
		Nothing *Inner
		private string
	}
	build := func(long, short string) outer {
		shared := &Inner{"a " + long}
		return outer{
			Inner: Inner{long}, Word: "deadlock", Shared: []*Inner{shared, nil, shared}, Pair: [2]string{"b", long},
			ByHost: map[string][]Inner{long: {{long}}}, Env: variables{"A_PASSWORD": short}, Origins: map[string]string{"A_PASSWORD": "--env"},
			Command: []string{"--password", short}, Any: []any{1, nil, Inner{long}}, Raw: json.RawMessage(`[12345678901234567890,"` + long + `"]`),
			private: "kept",
		}
	}
	LearnEnv(variables{"PASSWORD": "deadlock"})
	original := build("deadlock", "x")
	got := Value(original)
	if !reflect.DeepEqual(got, build(Hidden, Hidden)) || got.Shared[0] != got.Shared[2] {
		t.Errorf("got %+v", got)
	}
	if !reflect.DeepEqual(original, build("deadlock", "x")) {
		t.Errorf("the original became %+v", original)
	}
	if Value[any](nil) != nil {
		t.Error("nil did not stay nil")
	}
}

func BenchmarkText(b *testing.B) {
	line := "node17:4711:4790 [3] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 10.0.0.7<51234> with status=12 opcode=129"
	b.SetBytes(int64(len(line)))
	b.ReportAllocs()
	for b.Loop() {
		Text(line)
	}
}
