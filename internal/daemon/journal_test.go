package daemon

import (
	"errors"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func TestEachThingIsSaidOnce(t *testing.T) {
	held := func(id string) reconcile.NodeReport {
		return reconcile.NodeReport{ID: id, Group: "agents", Action: policy.Hold, Rule: policy.GuardBrake, Verdict: &policy.Verdict{Node: &fleet.Node{ID: id}}}
	}
	removal := []reconcile.Deed{{Step: policy.StepRemove, ID: "a"}}
	unreadable := func(text string) *reconcile.Report {
		return &reconcile.Report{Groups: []reconcile.GroupReport{{Name: "agents", Error: text}}}
	}
	var journal Journal
	for i, step := range []struct {
		want string // a star marks what the webhook gets too
		turn reconcile.Turn
	}{
		{"lead-started", reconcile.Turn{Report: &reconcile.Report{}}},
		{"", reconcile.Turn{Report: &reconcile.Report{}}},
		{"removed* adopted", reconcile.Turn{Report: &reconcile.Report{Deeds: append(removal, reconcile.Deed{Step: policy.StepAdopt})}}},
		{"cloud-error-started*", reconcile.Turn{Report: unreadable("request 1 failed")}},
		{"", reconcile.Turn{Report: unreadable("request 2 failed")}},
		{"swarm-error-started", reconcile.Turn{SwarmErr: errors.New("no leader")}},
		{"", reconcile.Turn{SwarmErr: errors.New("no engine")}},
		{"swarm-error-ended", reconcile.Turn{Report: unreadable("request 3 failed")}},
		{"cloud-error-ended* hold-started*", reconcile.Turn{Report: &reconcile.Report{Nodes: []reconcile.NodeReport{held("a"), held("b")}}}},
		{"", reconcile.Turn{Report: &reconcile.Report{Nodes: []reconcile.NodeReport{held("b")}}}},
		{"pause-started hold-ended*", reconcile.Turn{Report: &reconcile.Report{}, Pause: &fleet.Pause{}}},
		{"quorum-risk-started* promotion-failed-started*", reconcile.Turn{
			Report: &reconcile.Report{Alerts: []policy.Alert{{Kind: policy.AlertPromotionFailed}}}, Pause: &fleet.Pause{}, Quorum: reconcile.Quorum{AtRisk: true},
		}},
		{"quorum-lost-started* swarm-error-started", reconcile.Turn{SwarmErr: fleet.ErrNoQuorum, Quorum: reconcile.Quorum{AtRisk: true, Lost: true}}},
		{"quorum-lost-ended* quorum-risk-ended* swarm-error-ended promotion-failed-ended*", reconcile.Turn{Report: &reconcile.Report{}, Pause: &fleet.Pause{}}},
		{"pause-ended removed*", reconcile.Turn{Report: &reconcile.Report{DryRun: true, Deeds: removal}}},
		{"", reconcile.Turn{Report: &reconcile.Report{DryRun: true, Deeds: removal}}},
	} {
		step.turn.Leader = true
		var got []string
		for _, event := range journal.Events(&step.turn) {
			got = append(got, event.Type+map[bool]string{true: "*"}[event.Notify])
		}
		if strings.Join(got, " ") != step.want {
			t.Errorf("turn %d: got %q, want %q", i, got, step.want)
		}
	}
}
