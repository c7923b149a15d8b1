package swarm

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// SetReplicas gives a replicated service a count and some labels in one write, unless it has changed since that version.
// An empty value takes a label off.
func (c *Client) SetReplicas(ctx context.Context, id string, version uint64, replicas int, labels map[string]string) error {
	return c.call(ctx, fmt.Sprintf("scale service %s to %d", id, replicas), func(ctx context.Context) error {
		return c.rewriteSpec(ctx, id, version, func(service []byte) ([]byte, error) { return scaledSpec(service, replicas, labels) })
	})
}

func scaledSpec(service []byte, replicas int, labels map[string]string) ([]byte, error) {
	var whole struct{ Spec object }
	if err := json.Unmarshal(service, &whole); err != nil {
		return nil, err
	}
	var known struct {
		Spec struct {
			Labels map[string]string
			Mode   struct{ Replicated object }
		}
	}
	if err := json.Unmarshal(service, &known); err != nil {
		return nil, err
	}
	if known.Spec.Mode.Replicated == nil {
		return nil, fleet.ErrConflict
	}
	known.Spec.Mode.Replicated["Replicas"] = fmt.Append(nil, replicas)
	changed := map[string]any{"Mode": known.Spec.Mode, "Labels": fleet.Spec{Labels: known.Spec.Labels}.WithLabels(labels).Labels}
	spec := map[string]any{}
	for name, value := range whole.Spec {
		spec[name] = value
	}
	maps.Copy(spec, changed)
	return json.Marshal(spec)
}
