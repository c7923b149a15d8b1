package reconcile

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/policy"
)

// settle records how a step went, and whether that calls for another round.
func (p *pass) settle(v *policy.Verdict, err error, held holdings) {
	p.mu.Lock()
	defer p.mu.Unlock()
	row := rowOf(v)
	switch {
	case err == nil:
		row.Done = v.Step != policy.StepExtendHook
		p.recordDeed(v, &row, held)
	case errors.Is(err, errHalted):
		return
	case errors.Is(err, fleet.ErrNotFound) && v.Removes():
		row.Done, row.Reason = true, row.Reason+"; something else removed it first"
	case isNormal(err):
		p.again = true
		return
	default:
		row.Error = err.Error()
		p.report.lookAgain = earliest(p.report.lookAgain, p.clock.now().Add(p.retries.Remaining(retryKey(v))))
		if errors.Is(err, fleet.ErrNoQuorum) || errors.Is(err, fleet.ErrNotManager) {
			p.halted.Store(true) // every further write would wait, and fail in the same way
		}
	}
	p.tried[attempt{v.Node.ID, v.Step}] = true
	if row.Done || row.Error != "" {
		p.outcomes[v.Node.ID] = row
	}
}

func (p *pass) recordDeed(v *policy.Verdict, row *NodeReport, held holdings) {
	step := steps.Of(v.Step)
	if step.Event == "" {
		return
	}
	mayOpenPromotion := v.Step == policy.StepAdopt || v.Step == policy.StepRemoveManager
	leadsOn := step.LeadsOn || mayOpenPromotion && p.promotes()
	p.again = p.again || leadsOn
	deed := deedOf(row)
	deed.Time = p.clock.now()
	if deed.Removal {
		deed.Late = max(p.clock.now().Sub(v.Due), 0)
		p.report.Released.Tasks += held[row.ID].Tasks
		p.report.Released.Attachments += held[row.ID].Attachments
		p.ledger.releasedTasks = append(p.ledger.releasedTasks, held[row.ID].taskIDs...)
		if held == nil {
			p.report.warn("the tasks could not be read in time, so those that were released are not counted")
		}
		p.ledger.done = append(p.ledger.done, p.removalOf(v))
	}
	p.report.Deeds = append(p.report.Deeds, deed)
	if v.Step == policy.StepDeleteMachine && v.Operation.Purpose == fleet.Unneeded {
		p.report.Deeds = append(p.report.Deeds, Deed{
			Step: steps.ShrinkGroup, Subject: v.Group.Name, ID: v.Group.ID, Group: v.Group.Name, Reason: "by " + row.Instance + ", which the swarm does not need",
		})
	}
}

func deedOf(row *NodeReport) Deed {
	return Deed{
		Step: row.Step, Subject: cmp.Or(row.Hostname, row.ID), ID: row.ID, Group: row.Group, Class: row.Class,
		Reason: row.Reason, Warning: row.Warning, Removal: row.Verdict.Removes(),
	}
}

func rowOf(v *policy.Verdict) NodeReport {
	row := NodeReport{
		ID: v.Node.ID, Hostname: v.Node.Hostname, Role: v.Node.Role, State: v.Node.State, Instance: v.Finding.Machine.Name,
		Class: v.Class, Action: v.Action, Reason: v.Reason, Step: v.Step, Rule: v.Guard, Operation: v.Operation, Warning: v.Warning, Verdict: v,
	}
	if v.Group != nil {
		row.Group = v.Group.Name
	}
	if v.Class == policy.Unmanaged && !v.Node.Adopted() && !v.Node.Ignored() {
		row.Claim = v.Claim
	}
	if !v.Due.IsZero() {
		due := v.Due.UTC()
		row.Due = &due
	}
	return row
}

func (p *pass) reportNodes(verdicts []policy.Verdict) {
	rows := make([]NodeReport, 0, len(verdicts))
	var nextDrainStep time.Time
	for i := range verdicts {
		v := &verdicts[i]
		if v.Node.ID == p.snapshot.LocalID {
			// While every manager leaves, no copy is a better holder than this one.
			p.report.localLeaving = isLeaving(v.Node) && slices.ContainsFunc(p.snapshot.Nodes, isStayingManager)
		}
		if !p.concerns(v.Node.ID) {
			continue
		}
		row := rowOf(v)
		row.Tasks = p.fates[v.Node.ID]
		if p.DryRun && v.Step != policy.NoStep && v.Step != policy.StepExtendHook {
			p.report.Deeds = append(p.report.Deeds, deedOf(&row))
		}
		switch outcome := p.outcomes[v.Node.ID]; {
		case outcome.Removed():
		case v.Action == policy.Drain:
			nextDrainStep = earliest(nextDrainStep, v.LookAgain)
		default:
			p.report.lookAgain = earliest(p.report.lookAgain, v.LookAgain)
		}
		rows = append(rows, row)
	}
	p.report.Nodes = overlay(rows, p.outcomes)
	if paced := p.clock.now().Add(p.report.taskPoll()); !nextDrainStep.IsZero() && paced.After(nextDrainStep) {
		nextDrainStep = paced
	}
	p.report.lookAgain = earliest(p.report.lookAgain, nextDrainStep)
	if p.again && !p.stopped() && !p.DryRun {
		p.report.lookAgain = earliest(p.report.lookAgain, p.clock.now().Add(time.Second))
	}
}

// isLeaving reports whether a manager is on its way out of the swarm.
func isLeaving(node *fleet.Node) bool {
	op, _ := node.Operation()
	return op != nil && op.Kind != fleet.OpRepair
}

func isStayingManager(node fleet.Node) bool {
	return node.Raft == fleet.RaftReachable && !isLeaving(&node)
}

// overlay lays what was done over the latest verdicts, except where a verdict has moved on to something new.
func overlay(rows []NodeReport, outcomes map[string]NodeReport) []NodeReport {
	gone := maps.Clone(outcomes)
	for i := range rows {
		row := &rows[i]
		outcome, found := outcomes[row.ID]
		delete(gone, row.ID)
		untouched := !row.Done && row.Error == ""
		stillStands := outcome.Error != "" || row.Action == policy.None || row.Step == outcome.Step
		if found && untouched && stillStands {
			outcome.Verdict = row.Verdict
			*row = outcome
		}
	}
	for _, outcome := range gone {
		if outcome.Removed() {
			rows = append(rows, outcome)
		}
	}
	slices.SortFunc(rows, func(a, b NodeReport) int { return cmp.Or(cmp.Compare(a.Hostname, b.Hostname), cmp.Compare(a.ID, b.ID)) })
	return rows
}

func (p *pass) reportGroups() {
	p.report.Groups = []GroupReport{}
	stillDeleted := map[string]bool{}
	for _, group := range p.clouds.groups() {
		row := GroupReport{
			Name: group.Name, Provider: group.Provider, Desired: max(group.Desired, 0), Instances: group.Size(),
			Warning: group.Warning, ID: group.ID, Group: group, surplus: group.Surplus(), ReadingSeconds: int(group.ReadingFor.Seconds()),
		}
		if group.Desired == fleet.SizeUnstated {
			row.Desired = row.Instances
		}
		switch readAt := group.ReadAt.UTC(); {
		case group.Missing && p.deleted[group.ID]:
			stillDeleted[group.ID] = true
			row.Warning, row.ReadAt = group.Name+" has been deleted, so the nodes adopted from it are cleaned up; if the settings name it, take it out", &readAt
		case errors.Is(group.Err, cloud.ErrStillReading):
		case group.Err != nil:
			row.Error = group.Err.Error()
		default:
			row.ReadAt = &readAt
		}
		p.report.Groups = append(p.report.Groups, row)
	}
	p.deleted = stillDeleted
}

// tellDeeds hands on what has been done so far. It comes before work that may take long, so that a crash then loses no event.
func (p *pass) tellDeeds() {
	if p.onDeeds == nil {
		return
	}
	var untold []Deed
	for i := range p.report.Deeds {
		if deed := &p.report.Deeds[i]; !deed.Told {
			deed.Told = true
			untold = append(untold, *deed)
		}
	}
	if len(untold) > 0 {
		p.onDeeds(untold)
	}
}
