package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const writtenFormat = 1

// Written records the labels that nodekeeper gave a node for placing services, so that it changes no others.
// It is stored in LabelWritten.
type Written struct {
	Cloud     map[string]string `json:"cloud,omitempty"`     // from the machine and its group's tags
	Inherited map[string]string `json:"inherited,omitempty"` // from the machine's previous node
}

type storedWritten struct {
	Format int `json:"format"`
	Written
}

// Label is the record as the value of LabelWritten.
func (w Written) Label() string {
	text, _ := json.Marshal(storedWritten{Format: writtenFormat, Written: w}) //nolint:errchkjson // maps of strings always encode
	return string(text)
}

// Written reads the record. A node with none gives the zero value.
func (s Spec) Written() (Written, error) {
	label := s.Labels[LabelWritten]
	if label == "" {
		return Written{}, nil
	}
	var stored storedWritten
	switch err := json.Unmarshal([]byte(label), &stored); {
	case stored.Format > writtenFormat:
		return Written{}, fmt.Errorf("label %s has format %d, from a newer nodekeeper; upgrade this one", LabelWritten, stored.Format)
	case err != nil || stored.Format != writtenFormat:
		return Written{}, fmt.Errorf("label %s is damaged; once you take it off, the node's labels count as your own", LabelWritten)
	default:
		return stored.Written, nil
	}
}

// WriteLag is how far apart the time in a label and that of its write may be.
const WriteLag = 15 * time.Second

// LastChangeWasLabels reports whether the node's last change was nodekeeper's own write of labels, and so no sign of life.
func (n *Node) LastChangeWasLabels() bool {
	return slices.ContainsFunc([]string{LabelAdopted, LabelLabelled}, func(key string) bool {
		at, err := time.Parse(time.RFC3339, n.Labels[key])
		return err == nil && n.Updated.Sub(at).Abs() <= WriteLag
	})
}
