// Package saved is the file of `plan --save`: what was read from the engine and the clouds, and the settings that decide.
package saved

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const (
	// format goes up when a field changes its name or meaning.
	format  = 2
	largest = 256 << 20
)

var errTooLarge = errors.New("it is larger than 256 MiB")

// Plan is a saved plan.
type Plan struct {
	Version  string // of the binary that saved it
	Settings map[string][]string
	Swarm    *reconcile.Capture
	History  []store.Removal
}

func planObject(p *Plan) object {
	return object{
		"format":     new(format),
		"nodekeeper": &p.Version,
		"settings":   &p.Settings,
		"swarm":      swarmObject(p.Swarm),
		"clouds":     list(&p.Swarm.Snapshot.Surveys, surveyObject),
		"history":    list(&p.History, removalObject, "id"),
	}
}

// Write saves the plan, readable by its owner alone. It gives the plan as whoever gets the file will read it.
func (p *Plan) Write(ctx context.Context, path string) (*Plan, error) {
	if workload := p.Swarm.Snapshot.Workload; workload != nil {
		scrub(workload)
	}
	data, err := json.MarshalIndent(planObject(p).encode(), "", " ")
	if err != nil {
		return nil, err
	}
	data = append(text.JSONForTerminal(data), '\n')
	if len(data) > largest {
		return nil, errTooLarge
	}
	written, err := Parse(ctx, data)
	if err != nil {
		return nil, err
	}
	if existing, err := os.Stat(path); err == nil && existing.Mode().IsRegular() {
		if err := os.Chmod(path, 0o600); err != nil { // WriteFile sets the mode only of a new file
			return nil, err
		}
	}
	return written, os.WriteFile(path, data, 0o600)
}

// scrub has no environment, command or secret to remove, since nodekeeper never keeps those. But a proxy's password is often
// in a service's labels, and the error of a task that has run may quote its command.
func scrub(workload *fleet.Workload) {
	for i := range workload.Services {
		maps.DeleteFunc(workload.Services[i].Labels, func(key, _ string) bool { return !strings.HasPrefix(key, "nodekeeper.") })
	}
	for i := range workload.Tasks {
		task := &workload.Tasks[i]
		if task.Addresses = nil; task.State != fleet.TaskPending && task.Err != "" {
			task.Err = "(not saved)"
		}
	}
}

// Read opens a saved plan.
func Read(ctx context.Context, path string) (*Plan, error) {
	data, err := readAll(path)
	if err != nil {
		return nil, err
	}
	return Parse(ctx, data)
}

func readAll(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // the operator names the file
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > largest {
		return nil, errTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, largest+1)) // a pipe has no size
	if len(data) > largest {
		return nil, errTooLarge
	}
	return data, err
}

// Parse reads a plan in any format so far.
func Parse(ctx context.Context, data []byte) (*Plan, error) {
	head, err := readHead(data)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Swarm: &reconcile.Capture{}}
	fields := planObject(plan)
	var tapes map[string]tape
	if head.Format == 1 {
		fields = format1Object(plan, &tapes)
	}
	if err := decode(data, fields); err != nil {
		return nil, fmt.Errorf("it is damaged, or needs the nodekeeper %.40q that saved it: %w", head.Version, err)
	}
	if plan.Swarm.Time.IsZero() || len(tapes)+len(plan.Swarm.Snapshot.Surveys) == 0 {
		return nil, errors.New("it is damaged: it lacks the swarm, its time or the clouds")
	}
	if head.Format == 1 {
		return plan, plan.convertTapes(ctx, tapes)
	}
	return plan, nil
}

// header is what every format has.
type header struct {
	Format  int    `json:"format"`
	Version string `json:"nodekeeper"`
}

func readHead(data []byte) (head header, err error) {
	switch err := json.Unmarshal(data, &head); {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return head, errors.New("it starts with a byte-order mark; save it as UTF-8 without one")
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		return head, errors.New("it is in UTF-16; save it as UTF-8")
	case err != nil:
		return head, fmt.Errorf("it is damaged, or not from `plan --save`: %w", err)
	case head.Format > format:
		return head, fmt.Errorf("it has format %d, from the newer nodekeeper %.40q; upgrade this one", head.Format, head.Version)
	case head.Format < 1:
		return head, errors.New("it has no format version, so it is not from `plan --save`")
	default:
		return head, nil
	}
}
