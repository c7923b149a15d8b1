package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	raftExitTime = 30 * time.Second
	raftExitPoll = 100 * time.Millisecond
	slowRead     = 5 * time.Second
	// nodeListLife is for how long the list of nodes is enough to remove one whose machine is gone.
	nodeListLife = 30 * time.Second
)

// planIsOld reports whether the plan's list of nodes is too old to remove one on.
func (p *pass) planIsOld() bool { return time.Since(p.plannedAt) > nodeListLife }

// withoutOutdatedBrakes leaves the removal of a failed node to the next round if the plan is old.
// The brake counts the other nodes, and a partition may have cut those off since.
func (p *pass) withoutOutdatedBrakes(verdicts []*policy.Verdict) []*policy.Verdict {
	return slices.DeleteFunc(verdicts, func(v *policy.Verdict) bool {
		outdated := v.Step == policy.StepRemove && v.Class == policy.Failed && p.planIsOld()
		p.again = p.again || outdated
		return outdated
	})
}

// withoutOutdatedRemovals lists the nodes again after a slow pass. Only a name or an address ties an unadopted node to its machine,
// so its removal is decided again if another node with that name or address has come up meanwhile.
func (p *pass) withoutOutdatedRemovals(ctx context.Context, verdicts []*policy.Verdict, judged []fleet.Node) []*policy.Verdict {
	removesUnadopted := func(v *policy.Verdict) bool { return v.Step == policy.StepRemove && !v.Node.Adopted() }
	if p.stopped() || !p.planIsOld() || !slices.ContainsFunc(verdicts, removesUnadopted) {
		return verdicts
	}
	current, err := p.config.Swarm.Nodes(ctx)
	if err != nil {
		if !isNormal(err) {
			p.report.fail(fmt.Errorf("list the nodes again before removing any: %w", err))
		}
		return slices.DeleteFunc(verdicts, removesUnadopted)
	}
	wasAlive := map[string]bool{}
	for i := range judged {
		wasAlive[judged[i].ID] = judged[i].MayBeAlive()
	}
	cameUp := slices.DeleteFunc(current, func(node fleet.Node) bool { return wasAlive[node.ID] || !node.MayBeAlive() })
	return slices.DeleteFunc(verdicts, func(v *policy.Verdict) bool {
		outdated := removesUnadopted(v) && slices.ContainsFunc(cameUp, func(other fleet.Node) bool {
			return other.ShortName() == v.Node.ShortName() || other.Address() == v.Node.Address()
		})
		p.again = p.again || outdated
		return outdated
	})
}

// remove never uses force, so that the engine itself refuses a node that has come back.
// It would not refuse one that is Unknown, so a node that could come back is read again just before.
// So is any node after a slow pass or a step under the lock, in which an operator may have labelled it to be ignored.
func (p *pass) remove(ctx context.Context, v *policy.Verdict) error {
	if v.Finding.MayComeBack() || v.Node.Role == fleet.Manager || p.planIsOld() {
		return p.removeIf(ctx, v, func(current *fleet.Node) bool { return current.Version == v.Node.Version })
	}
	return p.write(ctx, v, func(ctx context.Context) error { return p.deleteNode(ctx, v, false) })
}

// deleteNode sends the one request that removes a node, if that is on record. With no clear answer it looks whether the node is gone.
func (p *pass) deleteNode(ctx context.Context, v *policy.Verdict, force bool) error {
	if time.Since(p.ledger.intendedAt[v.Node.ID]) > store.IntentUse {
		return gate.ErrOutdated
	}
	err := p.config.Swarm.RemoveNode(ctx, v.Node.ID, force)
	if isNormal(err) {
		return err
	}
	if _, readErr := p.config.Swarm.Node(ctx, v.Node.ID); errors.Is(readErr, fleet.ErrNotFound) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger.uncertain[v.Node.ID] = p.removalOf(v)
	return err
}

// removeIf reads the node last of all, and removes it if it is out of raft and passes the test.
// A retired node that is still Ready is the one use of force.
func (p *pass) removeIf(ctx context.Context, v *policy.Verdict, test func(current *fleet.Node) bool) error {
	return p.write(ctx, v, func(ctx context.Context) error {
		asked := time.Now()
		current, err := p.config.Swarm.Node(ctx, v.Node.ID)
		if err != nil {
			return err
		}
		// A read that an election held up has outlived the checks that came before it.
		if current.InRaft() || !test(&current) || time.Since(asked) > slowRead {
			return gate.ErrOutdated
		}
		return p.deleteNode(ctx, v, v.Step == policy.StepForceRemove && current.State == fleet.NodeReady)
	})
}

// removeDemoted finishes a manager's removal in the same step as its demotion, which has restarted its grace.
func (p *pass) removeDemoted(ctx context.Context, v *policy.Verdict) error {
	current, err := p.awaitRaftExit(ctx, v.Node)
	if err != nil {
		return err
	}
	if current.State != fleet.NodeDown || current.Role != fleet.Worker || current.Ignored() {
		p.report.warn(fmt.Sprintf("%s changed just as it was demoted, and stays; to make it a manager again, run `docker node promote %s`", v.Node.DisplayName(), v.Node.ID))
		return gate.ErrOutdated
	}
	return p.removeIf(ctx, v, func(latest *fleet.Node) bool { return latest.State == fleet.NodeDown && !latest.Ignored() })
}

func (p *pass) removeRetired(ctx context.Context, v *policy.Verdict) error {
	return p.removeIf(ctx, v, func(current *fleet.Node) bool {
		return current.Labels[fleet.LabelOp] == v.Operation.Label() && current.Availability == fleet.Drained && current.Ignored() == v.Node.Ignored()
	})
}

// seeOutOfRaft holds the lock until a live manager has left. If that was the local one,
// this copy can write no more labels, so it answers the hook straight away.
func (p *pass) seeOutOfRaft(ctx context.Context, v *policy.Verdict) error {
	_, err := p.awaitRaftExit(ctx, v.Node)
	if v.Node.ID != p.snapshot.LocalID || err != nil && !errors.Is(err, fleet.ErrNotManager) {
		return err
	}
	p.report.localDemoted = true
	p.halted.Store(true)
	if !v.Finding.Machine.AwaitsHook {
		return nil
	}
	return p.gate.Do(context.WithoutCancel(ctx), gate.Write{Kind: gate.Unaided}, func(ctx context.Context) error {
		return p.answerHook(ctx, v.Finding.Machine, true)
	})
}

// awaitRaftExit polls through errors, since demoting the leader starts an election.
func (p *pass) awaitRaftExit(ctx context.Context, node *fleet.Node) (fleet.Node, error) {
	p.config.Progress("waiting for " + node.DisplayName() + " to leave raft")
	for deadline := time.Now().Add(raftExitTime); ; {
		current, err := p.config.Swarm.Node(ctx, node.ID)
		switch {
		case err == nil && !current.InRaft(), errors.Is(err, fleet.ErrNotFound), errors.Is(err, fleet.ErrNotManager):
			return current, err
		case errors.Is(ctx.Err(), context.Canceled):
			return current, errHalted
		case time.Now().After(deadline) || ctx.Err() != nil:
			return current, fmt.Errorf("%s was demoted, but has not left raft; a later pass goes on once it has", node.DisplayName())
		}
		cloud.Sleep(ctx, raftExitPoll)
	}
}

// holdings has the unfinished tasks and attachments of each node. It is nil if they could not be read.
type holdings map[string]holding

type holding struct {
	Released
	taskIDs []string
}

func tasksByNode(workload *fleet.Workload) holdings {
	if workload == nil || workload.TasksOf != nil && len(workload.TasksOf) == 0 {
		return nil
	}
	held := holdings{}
	for i := range workload.Tasks {
		task := &workload.Tasks[i]
		count := held[task.NodeID]
		switch {
		case task.State.Finished():
			continue
		case task.Attachment():
			count.Attachments++
		default:
			count.Tasks++
		}
		count.taskIDs = append(count.taskIDs, task.ID)
		held[task.NodeID] = count
	}
	return held
}

// checkReleased warns of tasks that outlived their node, as they do on old engines.
// It asks for them by id, since the engine refuses to filter by a node that is gone.
func (p *pass) checkReleased(ctx context.Context) {
	if len(p.ledger.releasedTasks) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*countingTime)
	defer cancel()
	tasks, err := p.config.Swarm.Tasks(ctx, fleet.TaskFilter{IDs: p.ledger.releasedTasks})
	if err != nil {
		p.report.warn("could not check that the engine released the removed nodes' tasks: " + err.Error())
		return
	}
	held := tasksByNode(&fleet.Workload{Tasks: tasks})
	for _, removal := range p.ledger.done {
		if left := held[removal.ID].Released; left != (Released{}) {
			p.report.Released.Tasks = max(p.report.Released.Tasks-left.Tasks, 0)
			p.report.Released.Attachments = max(p.report.Released.Attachments-left.Attachments, 0)
			p.report.warn(fmt.Sprintf("the engine did not release %d tasks and %d attachments of %s", left.Tasks, left.Attachments, removal.Hostname))
		}
	}
}
