// Package saved is the file of `plan --save`: what was read from the engine and the clouds, and the settings that decide.
package saved

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const (
	// format goes up when a field changes its name or meaning. The fields have the names of the Go types that they hold.
	format  = 1
	largest = 256 << 20
)

// Plan is a saved plan.
type Plan struct {
	Format   int                 `json:"format"`
	Version  string              `json:"nodekeeper"` // of the binary that saved it
	Settings map[string][]string `json:"settings"`
	Swarm    *reconcile.Capture  `json:"swarm"`
	History  []store.Removal     `json:"history"`
}

// Write saves the plan, readable by its owner alone. It first takes out of the plan what decides nothing and could be a secret.
func (p *Plan) Write(path string) error {
	p.Format = format
	if workload := p.Swarm.Snapshot.Workload; workload != nil {
		scrub(workload)
	}
	data, err := json.MarshalIndent(p, "", " ")
	if err == nil && len(data) > largest {
		err = errTooLarge
	}
	if err == nil {
		if existing, statErr := os.Stat(path); statErr == nil && existing.Mode().IsRegular() {
			err = os.Chmod(path, 0o600) // WriteFile sets the mode only of a new file
		}
	}
	if err == nil {
		err = os.WriteFile(path, append(data, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("save the plan: %w", err)
	}
	return nil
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

var errTooLarge = errors.New("it is larger than 256 MiB")

// Read opens a saved plan.
func Read(path string) (*Plan, error) {
	data, err := readAll(path)
	if err != nil {
		return nil, err
	}
	return Parse(data)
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

// Parse refuses a field that it does not know, since a verdict might rest on it.
func Parse(data []byte) (*Plan, error) {
	var head struct {
		Format  int    `json:"format"`
		Version string `json:"nodekeeper"`
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return nil, fmt.Errorf("it is damaged, or not from `plan --save`: %w", err)
	case head.Format > format:
		return nil, fmt.Errorf("it has format %d, from the newer nodekeeper %.40q; upgrade this one", head.Format, head.Version)
	case head.Format < 1:
		return nil, errors.New("it has no format version, so it is not from `plan --save`")
	}
	decoder, plan := json.NewDecoder(bytes.NewReader(data)), &Plan{}
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(plan); err != nil {
		return nil, fmt.Errorf("it is damaged, or needs the nodekeeper %.40q that saved it: %w", head.Version, err)
	}
	if plan.Swarm == nil || plan.Swarm.Time.IsZero() {
		return nil, errors.New("it is damaged: it lacks the swarm, its time or the clouds")
	}
	return plan, nil
}
