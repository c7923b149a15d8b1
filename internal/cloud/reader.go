package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/claim"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// Request asks for surveys in which only what is due is read again. A part is read when a node that bears on it
// has changed, and as the fields here say.
type Request struct {
	Nodes  []fleet.Node
	Claims claim.Set
	Clock  func() time.Time // the engine's
	// ClockStepped is when that clock was last seen to jump forward.
	ClockStepped time.Time

	// All has every part read again.
	All bool
	// Needed holds the ids of the groups for whose next reading a step waits.
	Needed map[string]bool
	// MaxAge holds, by group id, how old a reading may grow. For other groups that is Audit.
	MaxAge map[string]time.Duration
	Audit  time.Duration
	// Poll is how often the groups that give notice are asked for it. Zero is never.
	Poll    time.Duration
	Notices bool // as in ListOptions

	// Wake, if set, has Read wait only a moment for its reads. The slower ones go on for as long as
	// its context lasts, and Wake is called when one ends or has become slow. It must not block.
	Wake func()
}

// Reader reads the parts of some providers, and remembers the last reading of each. One Read runs at a time.
type Reader struct {
	providers []Provider
	rounds    rounds
	parts     []*part
}

type part struct {
	Part
	provider Provider
	*sources
}

type sources struct {
	listing source[*reading]
	poll    source[*reading] // the reading that it found outdated, if any
	askedIn uint64           // the last round that looked at it
}

// NewReader sends no request.
func NewReader(providers ...Provider) *Reader { return &Reader{providers: providers} }

// Distrust has every node wait for a new reading, as if it had just changed, and the providers forget what they remember.
func (r *Reader) Distrust() {
	r.rounds.nodes = nil
	r.rounds.distrusted = time.Now()
}

// Read gives a survey of each part, and when a read will next be due, on the local clock.
func (r *Reader) Read(ctx context.Context, request Request) (surveys []fleet.Survey, nextRead time.Time) {
	round, groupIDs := r.rounds.begin(request), adoptedFrom(request.Nodes)
	// A listing can reveal more parts, as that of a resource group does its scale sets.
	for {
		r.divide(groupIDs)
		surveys = r.surveys(round)
		next := r.nextParts(round)
		if len(next) == 0 {
			return surveys, round.nextRead
		}
		for _, i := range next {
			r.parts[i].pollNotices(ctx, round, &surveys[i])
		}
		round.wait(ctx)
		justFound := r.justFoundParts(round)
		for _, i := range next {
			r.parts[i].refresh(ctx, round, &surveys[i], justFound)
		}
		round.wait(ctx)
	}
}

// nextParts gives the places of the parts that the round has yet to look at. Those that find others come first, on their own.
func (r *Reader) nextParts(round *round) []int {
	var finders, others []int
	for i, p := range r.parts {
		switch {
		case p.askedIn == round.number:
		case p.FindsOthers:
			finders = append(finders, i)
		default:
			others = append(others, i)
		}
	}
	if len(finders) > 0 {
		return finders
	}
	return others
}

func (r *Reader) justFoundParts(round *round) bool {
	return slices.ContainsFunc(r.parts, func(p *part) bool {
		_, status := p.listing.Last()
		return p.FindsOthers && status.Round == round.number
	})
}

// ProviderOf gives the provider that a group's Provider names.
func (r *Reader) ProviderOf(group *fleet.Group) Provider {
	for _, provider := range r.providers {
		if group != nil && provider.Name() == group.Provider {
			return provider
		}
	}
	return nil
}

func adoptedFrom(nodes []fleet.Node) []string {
	ids := map[string]bool{}
	for i := range nodes {
		if nodes[i].Adopted() {
			ids[nodes[i].Labels[fleet.LabelGroup]] = true
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// divide asks the providers for their parts, and forgets the readings of all others.
func (r *Reader) divide(adoptedFrom []string) {
	before := r.parts
	r.parts = nil
	for _, provider := range r.providers {
		for _, described := range provider.Parts(adoptedFrom) {
			p := &part{Part: described, provider: provider}
			if at := slices.IndexFunc(before, func(old *part) bool { return old.provider == provider && old.ID == p.ID }); at >= 0 {
				p.sources = before[at].sources
			} else if p.sources = (&sources{}); p.Budget != nil {
				p.listing.Budget = p.Budget()
			}
			r.parts = append(r.parts, p)
		}
	}
}

// surveys puts together what has been read so far.
func (r *Reader) surveys(round *round) []fleet.Survey {
	surveys, readIn := make([]fleet.Survey, len(r.parts)), make([]uint64, len(r.parts))
	for i, p := range r.parts {
		last, status := p.listing.Last()
		if last == nil || status.Err != nil && len(last.Groups) == 0 {
			last = &reading{Survey: fleet.Survey{Groups: p.Groups}}
		}
		if status.Round == 0 {
			status.Err = fmt.Errorf("%s: %w", p.Groups[0].Name, status.Err)
		}
		surveys[i], readIn[i] = last.describe(status), status.Round
	}
	bearing := map[*fleet.Node][]bool{}
	for i := range surveys {
		if readIn[i] == 0 { // its groups say that nothing is known
			continue
		}
		surveys[i].Outdated = map[string]bool{}
		for _, node := range round.changedSince(readIn[i]) {
			if bearing[node] == nil {
				bearing[node] = identity.Bearing(node, surveys)
			}
			if bearing[node][i] {
				surveys[i].Outdated[node.ID] = true
			}
		}
	}
	return surveys
}

// pollGap is how often the part is to be asked for notices. It reports false if never.
func pollGap(round *round, survey *fleet.Survey) (gap time.Duration, polled bool) {
	for i := range survey.Groups {
		if least := survey.Groups[i].MinPoll; least > 0 && round.Poll > 0 {
			gap = max(gap, round.Poll, least)
		}
	}
	return gap, gap > 0
}

// pollNotices uses a provider's cheap poll, where the last listing is older than a poll may be.
func (p *part) pollNotices(ctx context.Context, round *round, survey *fleet.Survey) {
	last, status := p.listing.Last()
	gap, polled := pollGap(round, survey)
	listingIsDue := status.Err != nil || len(survey.Outdated) > 0
	if !polled || listingIsDue || last.poller == nil {
		return
	}
	if wait := gap - round.Clock().Sub(status.Ended); wait > 0 {
		round.dueIn(min(wait, gap))
		return
	}
	p.poll.Refresh(ctx, round, false, gap, func(ctx context.Context, _ *reading) (*reading, error) {
		changed, err := last.poller.NoticesChanged(ctx)
		if changed || err != nil { // the listing meets the same error, and reports it
			return last, err
		}
		return nil, nil //nolint:nilnil // no reading is outdated
	})
}

// refresh starts a listing if one is due.
func (p *part) refresh(ctx context.Context, round *round, survey *fleet.Survey, justFound bool) {
	p.askedIn = round.number
	last, _ := p.listing.Last()
	outdatedByPoll, _ := p.poll.Last()
	noticeChanged := last != nil && last == outdatedByPoll
	urgent := round.All || len(survey.Outdated) > 0 || noticeChanged
	maxAge := round.Audit
	for i := range survey.Groups {
		urgent = urgent || round.Needed[survey.Groups[i].ID]
		maxAge = min(maxAge, round.maxAgeOf(survey.Groups[i].ID))
		if retry := survey.Groups[i].RetryIn; retry > 0 { // a part of its listing failed
			maxAge = min(maxAge, retry)
		}
	}
	if gap, polled := pollGap(round, survey); polled && last != nil && last.poller == nil {
		maxAge = min(maxAge, gap)
	}
	if justFound { // a part that is nearly due goes now, while it can share what that listing has read
		maxAge -= maxAge / 10
	}
	options := ListOptions{
		Notices: round.Notices,
		Routine: round.Wake != nil,
		Idle:    !urgent && round.allReady,
		Since:   round.distrusted,
		Round:   round.number,
	}
	p.listing.Refresh(ctx, round, urgent, maxAge, func(ctx context.Context, last *reading) (*reading, error) {
		next, err := read(ctx, p.provider, &p.Part, &round.Request, options)
		if next == nil {
			next = last.withoutMachines()
		}
		return next, err
	})
}
