package azure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// Azure allows 30 requests to list a set at once, and 10 a minute after that. A fifth is left for other clients.
const (
	listingBurst     = 24
	listingsAMinute  = 8
	reserveForEvents = 8
)

type setSource = cloud.Source[*listing]

// SurveyGroups reads the sets that are due, each on its own, and gives a finding for each node.
func (p *Provider) SurveyGroups(ctx context.Context, request fleet.SurveyRequest) fleet.Survey {
	round := p.rounds.Begin(request)
	s := p.read(ctx, round)
	result := fleet.Survey{Findings: s.match(), NextRead: round.NextRead}
	var keys []string
	for _, l := range s.listings {
		round.Withhold(result.Findings, l.status, l.name(), []string{l.key}, s.concernOf(l))
		result.Groups, keys = append(result.Groups, l.group()), append(keys, l.key)
	}
	if _, status := p.discovery.Last(); len(p.scope.SetIDs) == 0 {
		round.Withhold(result.Findings, status, "the list of scale sets", keys, p.concernOfDiscovery)
	}
	return result
}

func (p *Provider) read(ctx context.Context, round *cloud.Round) *survey {
	s := &survey{scope: &p.scope, nodes: round.Nodes, now: round.Clock()}
	ids, discovered := p.scope.SetIDs, map[string]bool{}
	if len(ids) == 0 {
		if ids, s.undiscovered = p.discover(ctx, round, discovered); s.undiscovered != nil {
			s.listings = []*listing{s.undiscovered}
			return s
		}
	}
	p.keepSources(s, ids)
	for _, l := range s.listings {
		urgent := round.All || round.Needed[l.key] || round.Outdates(l.status, s.concernOf(l))
		maxAge := round.MaxAgeOf(l.key)
		if l.TerminateNotice && round.Poll > 0 {
			maxAge = min(maxAge, max(round.Poll, l.minPoll()))
		}
		asked := time.Now()
		p.sources[l.key].Refresh(ctx, round, urgent, maxAge, func(ctx context.Context, last *listing) (*listing, error) {
			// A listing is checked against the set's capacity, so the two must be read together.
			return p.readSet(ctx, round, l.ID, discovered[l.key] && time.Since(asked) < time.Second, last)
		})
	}
	round.Wait(ctx)
	p.keepSources(s, ids)
	return s
}

// keepSources gives the survey the last reading of each of these sets, and forgets all other sets.
func (p *Provider) keepSources(s *survey, ids []string) {
	before := p.sources
	p.sources, s.listings = map[string]*setSource{}, nil
	for _, id := range ids {
		key := strings.ToLower(id)
		if p.sources[key] != nil {
			continue
		}
		if p.sources[key] = before[key]; before[key] == nil {
			p.sources[key] = &setSource{Budget: cloud.NewBudget(listingBurst, listingsAMinute, reserveForEvents)}
		}
		last, status := p.sources[key].Last()
		if status.Err != nil {
			last = p.newListing(id)
		}
		l := *last
		l.expected = len(p.scope.SetIDs) > 0 || l.missing && cloud.HasLiveNode(s.nodes, key)
		if l.status, l.err = status, status.Err; status.Round == 0 {
			l.err = fmt.Errorf("scale set %q: %w", l.name(), status.Err)
		}
		s.listings = append(s.listings, &l)
	}
	for key := range before {
		if p.sources[key] == nil {
			p.models.Delete(key)
		}
	}
}

// discover names the sets of the resource group, and notes in justRead those that it has read in this round.
// If it fails, one listing stands for all of them.
func (p *Provider) discover(ctx context.Context, round *cloud.Round, justRead map[string]bool) (ids []string, failed *listing) {
	group := p.scope.ResourceGroupID
	all := p.newListing(SetID(group, "*"))
	_, status := p.discovery.Last()
	urgent := round.All || round.Outdates(status, p.concernOfDiscovery)
	p.discovery.Refresh(ctx, round, urgent, round.MaxAgeOf(all.key), func(ctx context.Context, _ []Set) ([]Set, error) { return p.api.Sets(ctx, group) })
	round.Wait(ctx)
	sets, status := p.discovery.Last()
	for _, set := range sets {
		if ids = append(ids, set.ID); status.Round == round.Number {
			p.models.Store(strings.ToLower(set.ID), set)
			justRead[strings.ToLower(set.ID)] = true
		} else {
			p.models.LoadOrStore(strings.ToLower(set.ID), set)
		}
	}
	// The list of sets can be short too, so a set that nodes were adopted from is asked for by name.
	for i := range round.Nodes {
		id := round.Nodes[i].Labels[fleet.LabelGroup]
		isListed := func(other string) bool { return strings.EqualFold(other, id) }
		if round.Nodes[i].Adopted() && !slices.ContainsFunc(ids, isListed) && p.scope.discovers(id) {
			ids = append(ids, id)
		}
	}
	switch all.status = status; {
	case status.Err != nil:
		all.err = fmt.Errorf("list scale sets of resource group %q: %w", nameOf(group), status.Err)
	case len(ids) == 0:
		all.err = fmt.Errorf("resource group %q shows no scale set; check its name, and that the role may read scale sets", nameOf(group))
	default:
		return ids, nil
	}
	all.status.Err = all.err
	return nil, all
}

func (s *Scope) discovers(setID string) bool {
	return len(s.SetIDs) == 0 && strings.EqualFold(resourceGroupOf(setID), s.ResourceGroupID) && IsSetID(setID)
}

// readSet reads one set, its VMs, and whatever else is needed to judge the round's nodes by it.
func (p *Provider) readSet(ctx context.Context, round *cloud.Round, id string, justRead bool, last *listing) (*listing, error) {
	l := p.newListing(id)
	l.began, l.clockStepped = round.Clock(), round.ClockStepped
	if !justRead || !l.known {
		switch set, err := p.api.Set(ctx, id); {
		case isNotFound(cloud.Code(err)):
			p.models.Delete(l.key)
			l.Set, l.known, l.missing = Set{ID: id, Capacity: fleet.SizeUnstated}, false, true
		case err != nil:
			return nil, fmt.Errorf("read scale set %q: %w", l.name(), err)
		default:
			p.models.Store(l.key, set)
			l.Set, l.known = set, true
		}
	}
	if l.known {
		if err := l.listVMs(ctx, p.api); err != nil {
			return nil, err
		}
	}
	l.listedAt, l.skew = round.Clock(), round.Clock().Sub(p.api.Now())
	own := &survey{scope: &p.scope, nodes: round.Nodes, now: l.listedAt, listings: []*listing{l}}
	err := own.readDirectly(ctx, p.api, last)
	if err == nil && l.isAmong(round.AddressesOf) {
		l.readAddresses(ctx, p.api, cmp.Or(last, &listing{}))
	}
	return l, err
}

func (p *Provider) concernOfDiscovery(node *fleet.Node) cloud.Concern {
	switch {
	case namedByAnotherCloud(node):
		return cloud.Unconcerned
	case !node.Adopted():
		return cloud.Likely // a new set may give the same names as a known one
	case node.State == fleet.NodeDown:
		return cloud.Unlikely // its disk may have been restored in such a set
	default:
		return cloud.Unconcerned
	}
}

// concernOf says, for each node, how it bears on a set.
func (s *survey) concernOf(l *listing) func(*fleet.Node) cloud.Concern {
	return func(node *fleet.Node) cloud.Concern {
		adoption, from := s.adoptedFrom(node)
		givesName := func(other *listing) bool { return other.givesName(node) }
		switch {
		case from == l, l.givesName(node): // for another set's node, a VM here may be where its disk was restored
			return cloud.Likely
		case from != nil && !from.settled && l.listsNeighbour(adoption.Instance): // that listing would go on showing its VM
			return cloud.Unlikely
		case from != nil, namedByAnotherCloud(node):
			return cloud.Unconcerned
		case s.scope.Claims.Cover(node):
			return cloud.Likely
		case node.State == fleet.NodeReady && identity.EngineLabel(node) == "" && slices.ContainsFunc(s.listings, givesName):
			return cloud.Unconcerned
		default: // a guest may rename itself
			return cloud.Unlikely
		}
	}
}

func (l *listing) listsNeighbour(vmID string) bool {
	return slices.ContainsFunc(l.neighbours, func(vm VM) bool { return strings.EqualFold(vm.VMID, vmID) })
}

// givesName reports whether the set is known to give its VMs names like the node's.
func (l *listing) givesName(node *fleet.Node) bool {
	_, uniform := l.namedVM(node)
	return uniform || l.givesFlexibleName(node)
}

func (l *listing) givesFlexibleName(node *fleet.Node) bool {
	suffix, found := strings.CutPrefix(node.ShortName(), strings.ToLower(l.Prefix))
	hasPrefix := l.Prefix != "" && found
	return l.Flexible && hasPrefix && len(suffix) == suffixSize
}

func namedByAnotherCloud(node *fleet.Node) bool {
	return cloud.NamedByAnother(providerName, node.ShortName(), identity.EngineLabel(node))
}
