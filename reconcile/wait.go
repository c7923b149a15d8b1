package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	waitPoll = 500 * time.Millisecond
	// waitReadingAge is how often a wait reads the groups, where their budgets allow.
	waitReadingAge = 5 * time.Second
)

// Settle runs passes until a scale event has played out, or for as long as the limit. The report covers
// them all, and says in Awaited what was not over in time.
func (r *Reconciler) Settle(ctx context.Context, options Options, limit time.Duration) (*Report, error) {
	return r.repeat(ctx, options, limit, awaitedScaleEvent)
}

// repeat runs passes while awaited, which is given the engine's time at the limit, names something.
func (r *Reconciler) repeat(ctx context.Context, options Options, limit time.Duration, awaited func(*Report, time.Time) string) (*Report, error) {
	deadline := time.Now().Add(limit)
	options.until = deadline
	report, err := r.Pass(ctx, options)
	if err != nil {
		return nil, err
	}
	options.reads = cloud.Request{Audit: defaultAudit, MaxAge: map[string]time.Duration{}}
	for !options.DryRun && report.Refused == "" && !report.localDemoted {
		what := awaited(report, r.clock.now().Add(time.Until(deadline)))
		if what == "" && err == nil {
			break
		}
		for _, group := range report.Groups {
			options.reads.MaxAge[group.ID] = waitReadingAge
		}
		r.config.Progress("waiting: " + what)
		if left := time.Until(deadline); left <= 0 || !cloud.Sleep(ctx, min(max(waitPoll, report.taskPoll()), left)) {
			report.Awaited = what
			break
		}
		options.removed = report.removals()
		var next *Report
		// An election makes a pass fail, and a later one succeed.
		if next, err = r.Pass(ctx, options); err == nil {
			report = next.after(report)
		}
	}
	if err != nil && ctx.Err() == nil {
		report.fail(err)
	}
	return report, nil
}

func awaitedScaleEvent(report *Report, limit time.Time) string {
	for _, group := range report.Groups {
		if group.surplus {
			return fmt.Sprintf("%s has %d instances, and wants %d", group.Name, group.Instances, group.Desired)
		}
	}
	for i := range report.Nodes {
		row := &report.Nodes[i]
		dueInTime := row.Action == policy.Wait && row.Due != nil && !row.Due.After(limit)
		if !row.Removed() && (row.Verdict.Unsettled || dueInTime) {
			return describe(row)
		}
	}
	return ""
}

func describe(row *NodeReport) string {
	return fmt.Sprintf("%s is %s (%s)", row.Verdict.Node.DisplayName(), row.Class, row.Reason)
}

func (r *Report) removals() int {
	count := 0
	for i := range r.Deeds {
		if r.Deeds[i].Removal {
			count++
		}
	}
	return count
}

// after adds to a report what an earlier pass did. That pass's errors are over.
func (r *Report) after(earlier *Report) *Report {
	done := map[string]NodeReport{}
	for _, row := range earlier.Nodes {
		if row.Done {
			done[row.ID] = row
		}
	}
	r.Nodes = overlay(r.Nodes, done)
	r.Deeds = slices.Concat(earlier.Deeds, r.Deeds)
	r.Released.Tasks += earlier.Released.Tasks
	r.Released.Attachments += earlier.Released.Attachments
	for _, warning := range earlier.Warnings {
		if slices.Contains(earlier.plan.Warnings, warning) { // this report has it too, if it still holds
			continue
		}
		r.warn(warning)
	}
	return r
}
