package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// reloadTime is how long an engine has to read its settings again. It takes milliseconds.
	reloadTime = 5 * time.Second
	reloadPoll = 50 * time.Millisecond
)

// Daemon is the local Docker daemon, as root sees it.
type Daemon struct {
	ConfigFile string // its daemon.json
	Reload     func(ctx context.Context) error
	Labels     func(ctx context.Context) ([]string, error) // as the running engine has them
}

// LabelEngine gives the running engine the label nodekeeper.instance, with this machine's id.
//
// Docker takes labels only from its flags or its daemon.json. So the label is in that file for one reload, and then the
// operator's own file is put back. An id left there would be wrong on a machine made from this disk, and would keep
// an engine that also has a --label flag from starting.
func (a *Agent) LabelEngine(ctx context.Context, daemon Daemon) error {
	machine := a.identify(ctx)
	if machine == nil {
		return errors.New("cannot tell which machine this is")
	}
	label := fleet.LabelInstance + "=" + machine.ID
	if daemon.checkLabel(ctx, label) == nil {
		return nil
	}
	own, err := os.ReadFile(daemon.ConfigFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	labelled, err := withLabel(own, label)
	if err != nil {
		return fmt.Errorf("read %s: %w", daemon.ConfigFile, err)
	}
	if a.DryRun {
		a.Log.Info("dry run: would give the engine the label " + label)
		return nil
	}
	a.Log.Info("giving the engine the label " + label)
	return whileReplaced(daemon.ConfigFile, labelled, func() error { return daemon.reloadFor(ctx, label) })
}

func (d *Daemon) checkLabel(ctx context.Context, label string) error {
	labels, err := d.Labels(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(labels, label) {
		return fmt.Errorf("the engine did not take the label %s; it cannot if dockerd has the flag --label, or reads another file than %s", label, d.ConfigFile)
	}
	return nil
}

func (d *Daemon) reloadFor(ctx context.Context, label string) error {
	if err := d.Reload(ctx); err != nil {
		return fmt.Errorf("reload Docker: %w", err)
	}
	polls := backoff.WithMaxRetries(backoff.NewConstantBackOff(reloadPoll), uint64(reloadTime/reloadPoll))
	return backoff.Retry(func() error { return d.checkLabel(ctx, label) }, backoff.WithContext(polls, ctx))
}

// withLabel keeps every other setting and label of a daemon.json.
func withLabel(config []byte, label string) ([]byte, error) {
	settings := map[string]json.RawMessage{}
	var own struct{ Labels []string }
	// Docker allows a byte order mark, and an empty file.
	if config = bytes.TrimSpace(bytes.TrimPrefix(config, []byte("\ufeff"))); len(config) > 0 {
		if err := errors.Join(json.Unmarshal(config, &settings), json.Unmarshal(config, &own)); err != nil {
			return nil, err
		}
	}
	if settings == nil {
		return nil, errors.New("it holds no JSON object")
	}
	others := slices.DeleteFunc(own.Labels, func(other string) bool { return strings.HasPrefix(other, fleet.LabelInstance+"=") })
	labels, err := json.Marshal(append(others, label))
	if err != nil {
		return nil, err
	}
	settings["labels"] = labels
	return json.Marshal(settings)
}

// whileReplaced has the path hold other content during the work. The file itself is never written, only linked and renamed,
// so its owner and mode come back too, and the path holds a whole file at every moment.
func whileReplaced(path string, content []byte, work func() error) error {
	aside, staged := path+".nodekeeper-original", path+".nodekeeper-new"
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(aside)); err != nil { //nolint:gosec // Docker's own mode for that folder
		return err
	}
	putBack := func() error { return os.Rename(aside, path) }
	if err := os.Link(path, aside); errors.Is(err, fs.ErrNotExist) {
		putBack = func() error { return os.Remove(path) }
	} else if err != nil {
		return err
	}
	defer os.Remove(aside)
	if err := writeSynced(staged, content); err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	failure := work()
	if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, content) { //nolint:gosec // the caller names the file
		return failure // someone else has written or removed it meanwhile, and that stands
	}
	return errors.Join(failure, putBack())
}

// writeSynced keeps a power cut from leaving Docker half a file. Only root may read it, since daemon.json can hold a proxy's password.
func writeSynced(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) //nolint:gosec // the caller names the file
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}
