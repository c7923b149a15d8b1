package agent

import (
	"hash/fnv"
	"time"
)

// Leaving stops a worker's containers. So after a restore each waits for a time of its own, and they do not all stop at once.
// The least of it lets one whose managers' addresses were used again reconnect by itself.
const (
	leastRejoinDelay = 5 * time.Second
	rejoinSpread     = 25 * time.Second
)

// wasLeftByRestore finds a worker whose swarm was restored on other machines. Its engine never learns their addresses.
func (f *facts) wasLeftByRestore() bool {
	if f.record == nil || f.wasManager || f.engine.NodeID == "" {
		return false
	}
	isBehind := f.ofRecordsSwarm && f.record.Generation > 0 && !f.ofRecordsGeneration
	return isBehind && !f.record.SharesManager(f.engine.Peers)
}

func decideLeftByRestore(f *facts) decision {
	if left := rejoinDelay(f.instance) - f.now.Sub(f.behindSince); left > 0 {
		return decision{action: wait, reason: "the swarm was restored on other managers; waiting for this machine's turn to join it again", after: left}
	}
	return because(rejoin, "the swarm was restored on other managers")
}

func rejoinDelay(instance string) time.Duration {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(instance)) // a hash takes any write
	return leastRejoinDelay + time.Duration(hash.Sum32())*time.Millisecond%rejoinSpread
}

// isRestoredNode reports whether this node has the id of the dead manager whose backup was restored here.
func (f *facts) isRestoredNode() bool {
	return f.record != nil && f.record.Restored != "" && f.record.Restored == f.engine.NodeID
}

// decideDemoted waits for the record, since the engine stops being a manager a moment before raft has let it go.
func decideDemoted(f *facts) decision {
	if f.record.HasVoter(f.engine.NodeID) {
		return because(wait, "the restored node was demoted; waiting for the join record to show that")
	}
	return because(rejoin, "this node has the id of a dead manager, and the swarm no longer needs it")
}
