// Package recovery brings back a swarm that has lost its quorum for good: from a surviving manager, or else from a backup.
//
// Two swarms with one cluster id are worse than an hour with none. So Decide (decide.go) acts only on the cloud's proof that
// the old managers can never elect a leader (quorum.go), and only on the one machine that wins a claim in the store (claims.go).
// Recoverer reads the facts and takes the steps, and DockerHost carries them out on an engine.
package recovery

import (
	"net/netip"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// Order is who asks for a recovery, and how.
type Order struct {
	ByAgent bool
	// After is how long the swarm must have had no leader.
	After time.Duration
	// Vouched says that an operator, in place of the cloud, vouches that the other managers are gone.
	Vouched   bool
	From      string         // the backup to restore; empty for the newest that opens
	Advertise netip.AddrPort // zero lets the engine choose
}

// Place is this machine, as its cloud lists it.
type Place struct {
	Machine fleet.Voter // it has no Node
	// Unfit says why it may not recover the swarm, if it may not.
	Unfit string
}

// Fate is what the cloud says of one machine.
type Fate struct {
	Gone     bool   // by id: terminated or not found
	Evidence string // a sentence that an operator can check
	// Lookalikes are the machines that have its name or address, and so may have been given its disk.
	Lookalikes []fleet.Instance
	GoneSince  time.Time // when this process first had the proof
}

// Job is a recovery that has begun on this engine. It is kept on the engine until its last step is done.
type Job struct {
	Swarm      string         `json:"swarm"`
	Node       string         `json:"node"`
	Generation int            `json:"generation"`       // zero if it took no claim
	Backup     string         `json:"backup,omitempty"` // empty if the engine's own data is used
	Taken      time.Time      `json:"taken,omitzero"`
	Advertise  netip.AddrPort `json:"advertise,omitzero"`
	Machine    fleet.Voter    `json:"machine"`
	ByAgent    bool           `json:"by_agent"`
	Began      time.Time      `json:"began"`
	Peers      []fleet.Voter  `json:"raft,omitempty"` // the managers that the engine knew then
}

func (j *Job) restores() bool { return j.Backup != "" }

// Facts are all that a decision rests on.
type Facts struct {
	Order
	Now    time.Time
	Engine swarm.Membership
	Folder fleet.SwarmFolder
	Job    *Job
	Place  Place

	Swarm        string       // the cluster id to recover
	Record       *join.Record // nil with no join.secret
	RecordReadAt time.Time    // when that read began
	// LeaderlessSince is since when this process has seen no sign of a leader.
	LeaderlessSince time.Time

	StoreID    string
	Claim      *claim // the newest; nil if there is none
	Statements []statement
	Backup     *backup.Manifest // the newest that opens, or the one asked for; nil if there is none
	Fates      map[string]Fate  // by machine id
	// Answering are the addresses of other managers that accept a connection. Only an operator's word is checked against them.
	Answering []string
}

// otherIDs gives the ids of the managers other than this one, in order.
func (f *Facts) otherIDs(peers []fleet.Voter) (ids []string) {
	for _, peer := range peers {
		if peer.Node != f.Engine.NodeID {
			ids = append(ids, peer.Node)
		}
	}
	slices.Sort(ids)
	return ids
}

// othersHaveJoined reports whether a survivor's new cluster has gained managers, which could elect a leader without it.
// Its proof was about the old raft, so it does not cover a second forced cluster.
func (f *Facts) othersHaveJoined() bool {
	peers := f.otherIDs(f.Engine.Peers)
	return !f.Job.restores() && len(peers) > 0 && !slices.Equal(peers, f.otherIDs(f.Job.Peers))
}

func (f *Facts) hasLeader() bool { return f.Engine.ClusterID != "" }

// isSelf tells this machine and engine from another. Where no cloud names the machine, the hostname must do:
// an engine's id alone may have been copied with an image.
func (f *Facts) isSelf(c *claim) bool {
	if c.Machine.Instance != "" {
		return c.Machine.Instance == f.Place.Machine.Instance
	}
	return c.Engine == f.Engine.EngineID && c.Machine.Hostname == f.Engine.Hostname
}

// openClaim gives the claim of a recovery that has not published its join record yet, or nil.
func (f *Facts) openClaim() *claim {
	if f.Claim == nil || f.Claim.Generation <= f.Record.Generation {
		return nil
	}
	return f.Claim
}

// nextGeneration is the one that this machine would claim. The claims count too, since an older nodekeeper drops the record's.
func (f *Facts) nextGeneration() int {
	switch open := f.openClaim(); {
	case open == nil:
		return f.Record.Generation + 1
	case f.isSelf(open):
		return open.Generation
	default:
		return open.Generation + 1
	}
}
