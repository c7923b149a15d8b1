package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// hookLifeInUse is how old the list of a group's hooks may be while one of its instances is leaving.
const hookLifeInUse = time.Minute

// survey matches nodes against the last readings.
type survey struct {
	reading
	status    cloud.Status
	nodes     []fleet.Node
	addresses map[string]netip.Addr
	spot      map[string]string // the status of each spot request, by instance id
	spotErr   error

	index    *identity.Index
	members  map[string][]fleet.Instance // by group name
	departed map[string]fleet.Instance   // going or gone, and in no group any more
	unseen   map[string]Member           // in a group, but not shown by EC2
}

// SurveyGroups reads what is due, and gives a finding for each node.
func (p *Provider) SurveyGroups(ctx context.Context, request fleet.SurveyRequest) fleet.Survey {
	round := p.rounds.Begin(request)
	s := p.read(ctx, round)
	s.addresses = fleet.Addresses(round.Nodes)
	s.buildIndex()
	result := fleet.Survey{Findings: s.match()}
	var ids []string
	for _, l := range s.listings {
		if result.Groups, ids = append(result.Groups, s.group(l)), append(ids, s.id(l)); l.HasWarmPool {
			round.Withhold(result.Findings, l.warmPool, "the warm pool of "+l.Name, []string{s.id(l)}, s.concernOf(l))
		}
	}
	s.warnOfUnreadSpot(result.Groups)
	round.Withhold(result.Findings, s.status, "AWS", ids, s.concernOf(s.listings...))
	p.nameCauses(ctx, round, s, result.Findings)
	result.NextRead = round.NextRead
	return result
}

func (p *Provider) read(ctx context.Context, round *cloud.Round) *survey {
	s := p.lastSurvey(round)
	urgent, maxAge := round.All || round.Outdates(s.status, s.concernOf(s.listings...)), round.Audit
	for _, l := range s.listings {
		urgent, maxAge = urgent || round.Needed[s.id(l)], min(maxAge, round.MaxAgeOf(s.id(l)))
	}
	pollsSooner := round.Poll > 0 && round.Poll < maxAge
	urgent = urgent || pollsSooner && p.noticesChanged(ctx, round, s)
	p.account.Refresh(ctx, round, urgent, maxAge, func(ctx context.Context, last *reading) (*reading, error) { return p.readAccount(ctx, round, last) })
	round.Wait(ctx)

	s = p.lastSurvey(round)
	for _, l := range s.listings {
		if l.known && l.err == nil {
			p.refreshGroup(ctx, round, s, l)
		}
	}
	p.refreshSpot(ctx, round, s)
	round.Wait(ctx)
	return p.lastSurvey(round)
}

// lastSurvey puts together what has been read so far.
func (p *Provider) lastSurvey(round *cloud.Round) *survey {
	last, status := p.account.Last()
	if status.Round == 0 {
		last = p.newReading()
		last.fail(fmt.Errorf("AWS: %w", status.Err))
	}
	s := &survey{reading: *last, status: status, nodes: round.Nodes}
	if statuses, status := p.spot.Last(); status.Round > 0 {
		s.spot, s.spotErr = statuses, status.Err
	}
	s.listings, s.byName = make([]*listing, len(last.listings)), make(map[string]*listing, len(last.listings))
	before := p.groups
	p.groups = make(map[string]*groupSources, len(last.listings))
	for i, read := range last.listings {
		l := *read
		s.listings[i], s.byName[l.Name], p.groups[l.Name] = &l, &l, cmp.Or(before[l.Name], &groupSources{})
		l.expected = l.expected || l.missing && cloud.HasLiveNode(s.nodes, s.id(&l))
		if read == last.untagged {
			s.untagged = &l
		}
		if l.known {
			l.takeHooks(p.groups[l.Name], p.scope.Hook)
			l.takeWarmPool(p.groups[l.Name])
		}
	}
	return s
}

func (p *Provider) refreshGroup(ctx context.Context, round *cloud.Round, s *survey, l *listing) {
	sources := p.groups[l.Name]
	if l.HasWarmPool {
		last, _ := sources.warmPool.Last()
		members := lifecyclesOf(l.Group)
		outdated := round.Outdates(l.warmPool, s.concernOf(l)) || !maps.Equal(last.beside, members)
		urgent := round.All || round.Needed[s.id(l)] || outdated
		sources.warmPool.Refresh(ctx, round, urgent, round.MaxAgeOf(s.id(l)), func(ctx context.Context, _ warmPool) (warmPool, error) {
			warm, err := p.api.WarmPool(ctx, l.Name)
			return warmPool{warm, members}, describe(err, "read the warm pool of %q", l.Name)
		})
	}
	_, status := sources.hooks.Last()
	age, inUse := round.Clock().Sub(status.Ended), l.usesHook()
	// With many groups, the service checks the hooks that are not in use a few at a time. Until then it trusts the settings.
	routine := age >= round.Audit && (round.Wake == nil || p.hookChecks.Allow())
	due := routine || inUse && age >= hookLifeInUse
	if p.scope.Hook != "" && due {
		sources.hooks.Refresh(ctx, round, true, round.Audit, func(ctx context.Context, _ map[string]time.Duration) (map[string]time.Duration, error) {
			hooks, err := p.api.TerminationHooks(ctx, l.Name)
			return hooks, describe(err, "read the lifecycle hooks of %q", l.Name)
		})
	}
}

// takeHooks checks that the hook exists, since AWS answers a wrong name as it does a hook that was completed.
func (l *listing) takeHooks(sources *groupSources, hook string) {
	hooks, status := sources.hooks.Last()
	switch l.hookTimeout, l.hooked = hooks[hook]; {
	case hook == "":
	case status.Round == 0:
		l.hooked = true
	case status.Err != nil:
		l.hooked, l.hookErr = true, status.Err
	case !l.hooked:
		l.hookErr = fmt.Errorf("group %q has no termination hook named %q, so its instances get no time to drain", l.Name, hook)
	}
}

// takeWarmPool adds the warm instances to the members. One that the group itself lists has left the pool since.
func (l *listing) takeWarmPool(sources *groupSources) {
	if !l.HasWarmPool {
		return
	}
	var pool warmPool
	pool, l.warmPool = sources.warmPool.Last()
	l.warmPoolErr = l.warmPool.Err
	l.warm = slices.DeleteFunc(slices.Clone(pool.members), func(w Member) bool {
		return slices.ContainsFunc(l.Members, func(m Member) bool { return m.ID == w.ID })
	})
}

// concernOf says, for each node, how it bears on these groups.
func (s *survey) concernOf(listings ...*listing) func(*fleet.Node) cloud.Concern {
	return func(node *fleet.Node) cloud.Concern {
		if _, from := s.adoptedFrom(node); node.Adopted() {
			// It may also be from a group that has been created, or tagged, since the last reading.
			_, here := s.adoptedHere(node)
			if slices.Contains(listings, from) || here && from == nil {
				return cloud.Likely
			}
			return cloud.Unconcerned
		}
		_, namedByAddress := addressInHostname(node.ShortName())
		namedByEC2 := namedByAddress || isInstanceID(node.ShortName()) || isInstanceID(identity.EngineLabel(node))
		inSubnet := slices.ContainsFunc(listings, func(l *listing) bool { return l.couldHold([]netip.Addr{node.Address()}) })
		if namedByEC2 || inSubnet || s.scope.Claims.Cover(node) {
			return cloud.Likely
		}
		return cloud.Unlikely
	}
}

func (s *survey) group(l *listing) fleet.Group {
	group := fleet.Group{
		ID: s.id(l), Name: l.Name, Provider: providerName, Desired: l.Desired, Minimum: l.Minimum, Instances: s.members[l.Name], Labels: cloud.LabelsOf(l.Tags),
		RecordsCauses: true, GivesNotice: l.hooked, HookTimeout: l.hookTimeout, Missing: l.missing && l.err == nil, Err: cmp.Or(s.errOf(l), s.partial),
	}
	if s.status.Describe(&group); l.HasWarmPool {
		group.ReadingFor = max(group.ReadingFor, l.warmPool.ReadingFor)
		if l.warmPool.Ended.Before(group.ReadAt) {
			group.ReadAt, group.ReadBegan = l.warmPool.Ended, l.warmPool.Began
		}
	}
	if l.hookErr != nil {
		group.Warning = l.hookErr.Error()
	}
	return group
}

// errOf says why nothing is known of a group's instances, or gives nil.
func (s *survey) errOf(l *listing) error {
	if l.missing && l.err == nil {
		return fmt.Errorf("no Auto Scaling group %q in %s of account %s; check its name, the region and the account", l.Name, s.scope.Region, s.account)
	}
	return l.failure()
}
