package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// wholeCloud makes a GroupProvider of a provider that can only be surveyed as a whole.
type wholeCloud struct {
	Provider
	rounds cloud.Rounds
	source cloud.Source[wholeReading]
}

// wholeReading is a survey, which a poll that finds nothing new leaves as it is.
type wholeReading struct {
	fleet.Survey
	round uint64
	at    time.Time // on the local clock
}

func (w *wholeCloud) SurveyGroups(ctx context.Context, request fleet.SurveyRequest) fleet.Survey {
	round := w.rounds.Begin(request)
	everyNode := func(*fleet.Node) cloud.Concern { return cloud.Likely }
	last, _ := w.source.Last()
	due := round.All || last.round == 0 || round.Outdates(cloud.Status{Round: last.round}, everyNode)
	maxAge, poll := round.Audit, round.Audit
	for _, group := range last.Groups {
		due, maxAge = due || round.Needed[group.ID], min(maxAge, round.MaxAgeOf(group.ID), cmp.Or(group.RetryIn, maxAge))
		if group.GivesNotice && round.Poll > 0 {
			poll = min(poll, max(round.Poll, group.MinPoll))
		}
	}
	due = due || time.Since(last.at) >= maxAge
	w.source.Refresh(ctx, round, due, min(poll, maxAge), func(ctx context.Context, last wholeReading) (wholeReading, error) {
		if !due && w.noticesStand(ctx, last.Groups) {
			return last, nil
		}
		return wholeReading{w.Survey(ctx, round.Nodes, round.Clock), round.Number, time.Now()}, nil
	})
	round.Wait(ctx)

	last, status := w.source.Last()
	round.DueIn(max(maxAge-time.Since(last.at), time.Second))
	survey := fleet.Survey{Groups: slices.Clone(last.Groups), Findings: map[string]fleet.Finding{}, NextRead: round.NextRead}
	if status.Round == 0 {
		survey.Groups = []fleet.Group{{ID: w.Name(), Name: w.Name(), Provider: w.Name(), Desired: fleet.SizeUnstated, Err: fmt.Errorf("%s: %w", w.Name(), status.Err)}}
	}
	var ids []string
	for i := range survey.Groups {
		survey.Groups[i].ReadingFor, ids = status.ReadingFor, append(ids, survey.Groups[i].ID)
	}
	maps.Copy(survey.Findings, last.Findings)
	round.Withhold(survey.Findings, cloud.Status{Round: last.round}, w.Name(), ids, everyNode)
	return survey
}

// noticesStand polls the groups that give notice. After an error, the survey meets the same one, and reports it.
func (w *wholeCloud) noticesStand(ctx context.Context, groups []fleet.Group) bool {
	return !slices.ContainsFunc(groups, func(group fleet.Group) bool {
		if !group.GivesNotice || group.Err != nil {
			return false
		}
		departing, err := w.Departing(ctx, group.ID)
		return err != nil || !maps.Equal(notices(departing), notices(group.Instances))
	})
}

// notices says of each departing instance whether it waits for the hook.
func notices(instances []fleet.Instance) map[string]bool {
	waiting := map[string]bool{}
	for i := range instances {
		if instances[i].State.Departed() {
			waiting[instances[i].ID] = instances[i].AwaitsHook
		}
	}
	return waiting
}
