// Package join is the join record: what a machine needs to enter the swarm, kept in one cloud secret.
// The lease holder writes it, and the agents read it.
package join

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const format = 1

// Empty is the value that stands for none, since Key Vault has no secret without a value.
const Empty = `{"format": 1}`

// Secret is one secret of a cloud.
type Secret interface {
	// Read gives "" only for a secret that certainly exists and has no value.
	Read(ctx context.Context) (string, error)
	Write(ctx context.Context, value string) error
}

// Record is what the secret holds: a swarm's record, a founder's claim, or nothing.
type Record struct {
	Founder string `json:"founder,omitempty"` // the machine that is about to create the swarm

	Swarm    string    `json:"swarm,omitempty"`
	Owner    string    `json:"owner,omitempty"`
	Token    string    `json:"token,omitempty"` // the worker token. Never show it
	Managers []string  `json:"managers,omitempty"`
	Removed  []Removed `json:"removed,omitempty"`

	// The rest serves a recovery. An older nodekeeper reads past it, and drops it when it writes.
	Generation int           `json:"generation,omitempty"` // each recovery raises it
	Store      string        `json:"store,omitempty"`      // the id of backup.store
	Voters     []fleet.Voter `json:"voters,omitempty"`
	Restored   string        `json:"restored,omitempty"` // the node that a backup was restored as, until it is replaced
}

// Removed is a node that was removed while its machine exists.
type Removed struct {
	Node     string `json:"node"`
	Instance string `json:"instance"`
	Rejoin   bool   `json:"rejoin"`
}

type stored struct {
	Format int `json:"format"`
	Record
}

// Published reports whether this is a swarm's record.
func (r *Record) Published() bool { return r.Swarm != "" }

// HasManager reports whether any of the addresses is one of the record's managers.
func (r *Record) HasManager(addresses []string) bool {
	return slices.ContainsFunc(addresses, func(address string) bool { return slices.Contains(r.Managers, address) })
}

// Encode gives the secret's value.
func (r *Record) Encode() string {
	value, _ := json.Marshal(stored{Format: format, Record: *r}) //nolint:errchkjson // every field encodes, and the times are an engine's
	return string(value)
}

// Read reads the secret. Anything that is not plainly empty, a claim or a whole record is an error.
func Read(ctx context.Context, secret Secret) (*Record, error) {
	value, err := secret.Read(ctx)
	if err != nil {
		return nil, err
	}
	return Parse(value)
}

// Parse never quotes the value, which may hold a token, or another secret altogether.
func Parse(value string) (*Record, error) {
	if value == "" {
		return &Record{}, nil
	}
	data := []byte(strings.TrimPrefix(value, "\ufeff"))
	var read stored
	var fields map[string]json.RawMessage
	err := errors.Join(json.Unmarshal(data, &read), json.Unmarshal(data, &fields))
	isEmpty := len(fields) == 1
	isClaim := read.Founder != "" && !read.Published()
	isJoinable := read.Token != "" && len(read.Managers) > 0
	isWhole := read.Published() && read.Founder == "" && isJoinable
	switch {
	case read.Format > format:
		return nil, fmt.Errorf("its value has format %d, from a newer nodekeeper; upgrade this one", read.Format)
	case err != nil || read.Format != format:
		return nil, fmt.Errorf("its value is not a join record; check join.secret, or set the secret to %s", Empty)
	case isEmpty || isClaim || isWhole:
		return &read.Record, nil
	default:
		return nil, fmt.Errorf("its join record lacks the swarm, the token or the managers; set the secret to %s", Empty)
	}
}
