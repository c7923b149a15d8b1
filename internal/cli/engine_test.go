package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// useContext stores a context named prod, as the docker command would, and makes it the current one.
func useContext(t *testing.T, host string) (folder string) {
	t.Helper()
	folder = t.TempDir()
	t.Setenv("DOCKER_CONFIG", folder)
	meta := filepath.Join(folder, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte("prod"))))
	if err := errors.Join(
		os.MkdirAll(meta, 0o700),
		os.WriteFile(filepath.Join(meta, "meta.json"), fmt.Appendf(nil, `{"Name": "prod", "Endpoints": {"docker": {"Host": %q}}}`, host), 0o600),
		os.WriteFile(filepath.Join(folder, "config.json"), []byte(`{"currentContext": "prod"}`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return folder
}

func TestWhichEngineIsRead(t *testing.T) {
	s := newShell(t, 1)
	prod := standin.Engine(t, sim.New())
	folder := useContext(t, prod.URL)
	file := filepath.Join(t.TempDir(), "settings.yaml")
	if err := os.WriteFile(file, []byte("docker: {context: prod}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		env, line string
		want      *standin.Server // nil for exit 2
	}{
		"the flag beats DOCKER_HOST":       {"", "history --context prod", prod},
		"the file beats DOCKER_HOST":       {"", "history --config " + file, prod},
		"-H beats the file":                {"", "history --config " + file + " -H " + s.engine.URL, s.engine},
		"a variable beats the file":        {"NODEKEEPER_DOCKER_HOST=" + s.engine.URL, "history --config " + file, s.engine},
		"DOCKER_HOST beats DOCKER_CONTEXT": {"DOCKER_CONTEXT=prod", "history", s.engine},
		"DOCKER_CONTEXT":                   {"DOCKER_HOST= DOCKER_CONTEXT=prod", "history", prod},
		"both flags":                       {"", "history --context prod -H " + s.engine.URL, nil},
		"an empty flag":                    {"", "history --context=", nil},
		"no such context":                  {"", "history --context absent", nil},
		"the plugin's current context":     {"DOCKER_HOST=", "docker nodekeeper history", prod},
		"the plugin with DOCKER_HOST":      {"", "docker nodekeeper history", s.engine},
		"docker's own flags":               {"DOCKER_CONFIG=" + t.TempDir(), "docker -D --config " + folder + " -c prod nodekeeper history", prod},
		"docker's TLS flags":               {"", "docker --tlsverify nodekeeper history", nil},
	} {
		t.Run(name, func(t *testing.T) {
			(&standin.Server{Env: strings.Fields(c.env)}).Setenv(t)
			before := map[*standin.Server]int{prod: prod.Count(""), s.engine: s.engine.Count("")}
			start, args, out := run, strings.Fields(c.line), &strings.Builder{}
			if args[0] == "docker" {
				start, args = runPlugin, args[1:]
			}
			if code := start(t.Context(), args, nil, out, out); code != map[bool]int{true: exitUsage}[c.want == nil] {
				t.Errorf("exit %d: %s", code, out)
			}
			for engine, count := range before {
				if wasRead := engine.Count("") > count; wasRead != (engine == c.want) {
					t.Errorf("%s was read: %v", engine.URL, wasRead)
				}
			}
		})
	}
}

// This sends no request, since the engine would be the machine's own.
func TestTheCurrentContextCountsOnlyForThePlugin(t *testing.T) {
	t.Setenv("NODEKEEPER_CONFIG", os.DevNull)
	t.Setenv("DOCKER_HOST", "")
	t.Setenv("DOCKER_CONTEXT", "")
	useContext(t, "unix:///absent")
	command, _, _ := newRoot().Find([]string{"history"})
	command.SetContext(t.Context())
	s, err := openSession(command, noCloud)
	if err != nil {
		t.Fatal(err)
	}
	defer s.swarm.Close()
	if flags := strings.Join(s.dockerFlags(), " "); s.settings.DockerContext != "" || flags != "--context default" {
		t.Errorf("the context is %q, and a printed docker command has %q", s.settings.DockerContext, flags)
	}
}

func TestPrintedCommandsReachTheEngineThatWasRead(t *testing.T) {
	s := newShell(t, 1)
	folder := useContext(t, s.engine.URL)
	t.Setenv("DOCKER_HOST", "")
	if code := runPlugin(t.Context(), []string{"nodekeeper", "plan"}, nil, &s.transcript, &s.transcript); code != 0 {
		t.Fatalf("exit %d: %s", code, &s.transcript)
	}
	s.mustHaveSaid("DOCKER_CONFIG=" + folder + " docker nodekeeper cleanup --context prod")
	s.run(0, "cleanup --context prod")
	s.Do(func() { s.nodes[0].Labels[fleet.LabelOp] = "{" })
	s.run(0, "plan --context prod")
	s.mustHaveSaid("`docker --config " + folder + " --context prod node update --label-rm")
}

func TestUncheckedEngineGetsAWarning(t *testing.T) {
	s := newShell(t, 1)
	engine := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		fmt.Fprint(w, "[]")
	}))
	defer engine.Close()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("DOCKER_TLS", "1")
	const warning = "is not checked"
	s.run(0, "history")
	if strings.Contains(s.transcript.String(), warning) {
		t.Errorf("a local socket has no certificate to warn of:\n%s", &s.transcript)
	}
	s.run(0, "history -H tcp://"+engine.Listener.Addr().String())
	if !strings.Contains(s.transcript.String(), warning) {
		t.Errorf("there is no warning:\n%s", &s.transcript)
	}
}
