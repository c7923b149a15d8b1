package agent

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
)

// dockerd is a daemon that reads its file when it is reloaded.
type dockerd struct {
	file     string
	loaded   string
	refuses  bool // as one with a --label flag does
	onReload func()
}

func newDockerd(t *testing.T, config string) *dockerd {
	t.Helper()
	d := &dockerd{file: filepath.Join(t.TempDir(), "daemon.json"), loaded: "{}", onReload: func() {}}
	if config != "" {
		d.write(t, config)
	}
	return d
}

func (d *dockerd) write(t *testing.T, config string) {
	t.Helper()
	if err := os.WriteFile(d.file, []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
}

func (d *dockerd) reload(context.Context) error {
	config, err := os.ReadFile(d.file)
	if !d.refuses {
		d.loaded = string(config)
	}
	d.onReload()
	return err
}

func (d *dockerd) labels(context.Context) ([]string, error) {
	var config struct{ Labels []string }
	err := json.Unmarshal([]byte(d.loaded), &config)
	return config.Labels, err
}

func (d *dockerd) label(ctx context.Context, dryRun bool) error {
	a := &Agent{DryRun: dryRun, Log: slog.New(slog.DiscardHandler), Identify: func(context.Context) (*Machine, error) { return &Machine{ID: "i-new"}, nil }}
	return a.LabelEngine(ctx, Daemon{ConfigFile: d.file, Reload: d.reload, Labels: d.labels})
}

// folder gives the content of every file beside daemon.json, and of that one.
func (d *dockerd) folder() (content string) {
	paths, _ := filepath.Glob(filepath.Dir(d.file) + "/*")
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		content += string(text)
	}
	return content
}

func TestTheEngineIsLabelledAndItsFileStaysAsItWas(t *testing.T) {
	for own, want := range map[string]string{
		"":                                      `{"labels":["nodekeeper.instance=i-new"]}`,
		"\ufeff{ \"mtu\": 9007199254740993 }\n": `{"labels":["nodekeeper.instance=i-new"],"mtu":9007199254740993}`,
		`{"labels": ["nodekeeper.instance=i-of-the-image", "disk=ssd"]}`: `{"labels":["disk=ssd","nodekeeper.instance=i-new"]}`,
	} {
		d := newDockerd(t, own)
		if err := d.label(t.Context(), false); err != nil || d.loaded != want || d.folder() != own {
			t.Errorf("%q: %v; the engine has %s, and the disk %q", own, err, d.loaded, d.folder())
		}
		d.onReload = func() { t.Error("an engine that has the label was reloaded") }
		if err := d.label(t.Context(), false); err != nil {
			t.Error(err)
		}
	}
}

func TestAnEngineThatRefusesTheLabelKeepsItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDockerd(t, `{"debug": true}`)
		d.refuses = true
		if err := d.label(t.Context(), false); err == nil || !strings.Contains(err.Error(), "--label") || d.folder() != `{"debug": true}` {
			t.Errorf("%v, and the disk has %q", err, d.folder())
		}
	})
}

func TestABrokenFileOrADryRunReloadsNothing(t *testing.T) {
	for own, dryRun := range map[string]bool{`{"debug": `: false, `{"labels": "a=b"}`: false, `null`: false, `{}`: true} {
		d := newDockerd(t, own)
		if err := d.label(t.Context(), dryRun); (err == nil) != dryRun || d.loaded != "{}" || d.folder() != own {
			t.Errorf("%q: %v; the engine has %s, and the disk %q", own, err, d.loaded, d.folder())
		}
	}
}

func TestAFileThatIsWrittenDuringTheReloadStands(t *testing.T) {
	d := newDockerd(t, `{"debug": true}`)
	d.onReload = func() { d.write(t, `{"debug": false}`) }
	if err := d.label(t.Context(), false); err != nil || d.folder() != `{"debug": false}` {
		t.Errorf("%v, and the disk has %q", err, d.folder())
	}
}
