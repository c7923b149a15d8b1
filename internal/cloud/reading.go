package cloud

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

const (
	// slowListing is a listing whose first page is worth checking again by the end, for up to mostRereads machines.
	slowListing = 10 * time.Second
	mostRereads = 64
)

// reading is one part's answers, with its times on the engine's clock. It does not change once the read has ended.
type reading struct {
	fleet.Survey
	poller NoticePoller // may be nil
}

// read lists a part, and then asks what the proofs need besides. If only that fails, the listing comes with the error.
func read(ctx context.Context, provider Provider, part *Part, request *Request, options ListOptions) (*reading, error) {
	began := request.Clock()
	listing, err := part.List(ctx, options)
	if err != nil {
		return nil, err
	}
	r := &reading{Survey: listing.Survey()}
	r.poller, _ = listing.(NoticePoller)
	listedAt := request.Clock()
	skew := listedAt.Sub(provider.Now())
	r.eachMachine(func(m *fleet.Instance) { *m = onEngineClock(*m, skew, began) })

	questions := identity.Ask(identity.Evidence{
		Nodes: request.Nodes, Surveys: []fleet.Survey{r.Survey}, Claims: request.Claims, Now: began, ClockStepped: request.ClockStepped,
	})
	sought := questions.Machines(false)
	if listedAt.Sub(began) > slowListing {
		if more := questions.Machines(true); len(more)-len(sought) <= mostRereads {
			sought = more
		}
	}
	if len(sought) > 0 {
		answers, err := listing.Machines(ctx, sought)
		if err != nil {
			return r, err
		}
		r.takeMachines(answers, skew, listedAt)
	}
	// A machine that was looked up brings its addresses, so these are chosen afresh.
	questions = identity.Ask(identity.Evidence{Nodes: request.Nodes, Surveys: []fleet.Survey{r.Survey}, Claims: request.Claims})
	if addresses := questions.Addresses(); len(addresses) > 0 {
		if r.Holders, err = listing.Holders(ctx, addresses); err != nil {
			return r, err
		}
	}
	for address, holder := range r.Holders {
		holder.Machine = onEngineClock(holder.Machine, skew, listedAt)
		r.Holders[address] = holder
	}
	r.addUnlistedMembers()
	return r, nil
}

func (r *reading) eachMachine(visit func(*fleet.Instance)) {
	for i := range r.Groups {
		for j := range r.Groups[i].Instances {
			visit(&r.Groups[i].Instances[j])
		}
	}
	for i := range r.Others {
		visit(&r.Others[i])
	}
}

// takeMachines keeps the answers. One about a listed machine is the later word on it.
func (r *reading) takeMachines(answers map[string]fleet.Instance, skew time.Duration, asked time.Time) {
	r.Sought = make(map[string]fleet.Instance, len(answers))
	for id, answer := range answers {
		r.Sought[id] = onEngineClock(answer, skew, asked)
	}
	r.eachMachine(func(listed *fleet.Instance) {
		answer, answered := r.Sought[listed.ID]
		delete(r.Sought, listed.ID)
		switch {
		case !answered:
		case answer.State.Departed() && !listed.State.Departed(): // the listing is too old to show a machine that has taken its place
			listed.State = fleet.CannotTell
		case !answer.NotFound:
			*listed = answer
		}
	})
}

// addUnlistedMembers completes the groups with the members that only a question has found, so that their counts are right.
func (r *reading) addUnlistedMembers() {
	found := map[string]fleet.Instance{}
	for _, holder := range r.Holders {
		found[holder.Machine.ID] = holder.Machine
	}
	maps.Copy(found, r.Sought)
	r.eachMachine(func(listed *fleet.Instance) { delete(found, listed.ID) })
	for _, id := range slices.Sorted(maps.Keys(found)) {
		machine := found[id]
		at := slices.IndexFunc(r.Groups, func(g fleet.Group) bool { return g.ID == machine.Group })
		if at >= 0 && machine.State.Exists() {
			r.Groups[at].Instances = append(r.Groups[at].Instances, machine)
		}
	}
}

func onEngineClock(m fleet.Instance, skew time.Duration, seen time.Time) fleet.Instance {
	for _, t := range [...]*time.Time{&m.Created, &m.Started, &m.MayBootUntil} {
		if !t.IsZero() {
			*t = t.Add(skew)
		}
	}
	m.Seen = seen
	return m
}

// withoutMachines is what still holds of a reading once a later one has failed: which groups there are, and how they are laid out.
func (r *reading) withoutMachines() *reading {
	if r == nil {
		return nil
	}
	kept := &reading{Survey: fleet.Survey{OneProject: r.OneProject}}
	for _, group := range r.Groups {
		group.Instances, group.Missing = nil, false
		group.Err, group.RetryIn, group.Warning = nil, 0, ""
		kept.Groups = append(kept.Groups, group)
	}
	return kept
}

// describe gives the survey, with how it was read filled in.
func (r *reading) describe(status readStatus) fleet.Survey {
	survey := r.Survey
	survey.Groups = make([]fleet.Group, len(r.Groups))
	for i, group := range r.Groups {
		group.ReadBegan, group.ReadAt = status.Began, status.Ended
		group.ReadingFor, group.RetryIn = status.ReadingFor, max(status.RetryIn, group.RetryIn)
		group.Missing = group.Missing && status.Err == nil
		group.Err = cmp.Or(status.Err, group.Err)
		survey.Groups[i] = group
	}
	return survey
}
