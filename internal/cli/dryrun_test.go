package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const engineWrites = "^(POST|DELETE)"

func TestDryRunSettingStopsEveryCommand(t *testing.T) {
	file := filepath.Join(t.TempDir(), "settings.yaml")
	if err := os.WriteFile(file, []byte("service: {dry_run: true}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for source, env := range map[string][2]string{
		file + ", line 1":            {"NODEKEEPER_CONFIG", file},
		"NODEKEEPER_SERVICE_DRY_RUN": {"NODEKEEPER_SERVICE_DRY_RUN", "true"},
	} {
		t.Run(env[0], func(t *testing.T) {
			s := newShell(t, 3)
			s.run(0, "cleanup") // so that release has labels to remove
			s.Kill(s.nodes[0])
			s.Advance(time.Minute)
			t.Setenv(env[0], env[1])
			before := s.engine.Count(engineWrites)
			for line, code := range map[string]int{
				"cleanup":                            0,
				"cleanup --wait 1s":                  0,
				"retire ip-10-1-0-5 --yes --wait 1s": exitUsage,
				"retire ip-10-1-0-5 --yes --wait 1s --cascade": exitUsage,
				"release": exitUsage,
				"pause":   exitUsage,
				"resume":  exitUsage,
			} {
				s.transcript.Reset()
				s.run(code, line)
				if said := s.transcript.String(); !strings.Contains(said, "service.dry_run is true ("+source+")") {
					t.Errorf("the setting is not named:\n%s", said)
				}
			}
			for _, line := range []string{"retire ip-10-1-0-5 --dry-run", "release --dry-run", "plan", "history"} {
				s.run(0, line)
			}
			if writes := s.engine.Count(engineWrites) - before + s.cloud.Count("Terminate"); writes > 0 {
				t.Errorf("there were %d writes", writes)
			}
		})
	}
}

func TestDryRunFlagOverridesTheSetting(t *testing.T) {
	s := newShell(t, 2)
	s.Kill(s.nodes[0])
	s.Advance(time.Minute)
	t.Setenv("NODEKEEPER_SERVICE_DRY_RUN", "true")
	if out := s.run(0, "cleanup --dry-run=false"); !strings.Contains(out, "Removed 1 node") {
		t.Error(out)
	}
}

func TestDryRunSettingStopsTheServiceAndIsInItsLog(t *testing.T) {
	s := newShell(t, 2)
	s.Kill(s.nodes[0])
	s.Advance(time.Minute)
	t.Setenv("NODEKEEPER_SERVICE_DRY_RUN", "true")
	t.Setenv("NODEKEEPER_SERVICE_LISTEN", "127.0.0.1:0")
	t.Setenv("NODEKEEPER_LOG_FORMAT", "json")
	ctx, stop := context.WithTimeout(t.Context(), time.Second)
	defer stop()
	var log strings.Builder
	code := run(ctx, []string{"run"}, nil, &log, &log)
	if writes := s.engine.Count(engineWrites); code != 0 || writes > 0 {
		t.Errorf("it exits %d after %d writes", code, writes)
	}
	for _, want := range []string{`"msg":"service.dry_run is true (NODEKEEPER_SERVICE_DRY_RUN)`, `"dry_run":true`} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
}
