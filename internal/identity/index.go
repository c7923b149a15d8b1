package identity

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// machine is an instance, with the nodes that bear on it.
type machine struct {
	*fleet.Instance
	survey *fleet.Survey
	nodes  []*Binding // those that are on it

	// Of the nodes that fit it, whether or not they turn out to be on it:
	live, liveWithID int
	best             *Binding

	newest      *Binding // of nodes
	newestReady *Binding
}

func (m *machine) holds(address netip.Addr) bool { return slices.Contains(m.Addresses, address) }

// addAddress completes a machine that was listed before the cloud showed that address. It leaves the survey as it is.
func (m *machine) addAddress(address netip.Addr) {
	if !m.holds(address) {
		m.Instance = new(*m.Instance)
		m.Addresses = append(slices.Clip(m.Addresses), address)
	}
}

func (m *machine) bears(name string) bool { return slices.Contains(m.Hostnames, name) }

// index finds machines and groups.
type index struct {
	surveyOf  map[string]*fleet.Survey // by group id
	unread    *fleet.Group             // one that exists, or may, and could not be read
	machines  []*machine
	byID      map[string]*machine
	byName    map[string][]*machine // this and byAddress are filled on demand, which a swarm of adopted nodes never makes
	byAddress map[netip.Addr][]*machine

	engineLabels map[string]int // how many live nodes carry each
	nodes        *nodeIndex     // filled on demand
	vacant       []*machine     // likewise: the members that have no node
}

func (s *Swarm) indexSurveys() {
	s.ByID, s.surveyOf = map[string]*fleet.Group{}, map[string]*fleet.Survey{}
	s.byID, s.engineLabels = make(map[string]*machine, len(s.Nodes)), map[string]int{}
	for i := range s.Surveys {
		for j := range s.Surveys[i].Groups {
			s.addGroup(&s.Surveys[i], &s.Surveys[i].Groups[j])
		}
	}
	// The members come first, since one part of a cloud may see another's member as an outsider.
	for i := range s.Surveys {
		survey := &s.Surveys[i]
		for j := range survey.Others {
			s.addMachine(survey, &survey.Others[j])
		}
		for _, sought := range survey.Sought {
			if sought.State.Exists() || sought.State == fleet.Terminating {
				s.addMachine(survey, new(sought))
			}
		}
		for address, holder := range survey.Holders {
			if holder.Machine.ID != "" {
				s.addMachine(survey, new(holder.Machine))
				s.byID[holder.Machine.ID].addAddress(address)
			}
		}
	}
}

func (s *Swarm) addGroup(survey *fleet.Survey, group *fleet.Group) {
	s.Groups = append(s.Groups, group)
	s.ByID[group.ID] = group
	s.surveyOf[group.ID] = survey
	if s.unread == nil && group.Unread() {
		s.unread = group
	}
	for i := range group.Instances {
		s.addMachine(survey, &group.Instances[i])
	}
}

func (s *Swarm) addMachine(survey *fleet.Survey, instance *fleet.Instance) {
	if s.byID[instance.ID] == nil {
		m := &machine{Instance: instance, survey: survey}
		s.byID[instance.ID] = m
		s.machines = append(s.machines, m)
	}
}

// lookalikes lists the machines that have a node's name or its address.
func (s *Swarm) lookalikes(b *Binding) []*machine {
	if s.byName == nil {
		s.byName, s.byAddress = make(map[string][]*machine, len(s.machines)), make(map[netip.Addr][]*machine, len(s.machines))
		for i, m := range s.machines {
			alone := s.machines[i : i+1 : i+1]
			addUnder(s.byName, m.Hostnames, alone)
			addUnder(s.byAddress, m.Addresses, alone)
		}
	}
	found := slices.Clip(s.byAddress[b.address])
	for _, m := range s.byName[b.name] {
		if !m.holds(b.address) {
			found = append(found, m)
		}
	}
	return found
}

// addUnder lets a key that has only one machine, as nearly all do, share the list that it is given.
func addUnder[K comparable](index map[K][]*machine, keys []K, alone []*machine) {
	for _, key := range keys {
		if others := index[key]; others != nil {
			index[key] = append(others, alone...)
		} else {
			index[key] = alone
		}
	}
}

func (s *Swarm) groupWithID(id string) *fleet.Group {
	if group := s.ByID[id]; group != nil {
		return group
	}
	if group := s.ByID[strings.ToLower(id)]; group != nil && group.NameIgnoresCase {
		return group
	}
	return nil
}

func (s *Swarm) hasGroupOf(survey *fleet.Survey, b *Binding) bool {
	return slices.ContainsFunc(b.Groups, func(id string) bool { return s.surveyOf[id] == survey })
}

func asID(label string) string { return strings.ToLower(strings.TrimSpace(label)) }

func idsOf(groups []fleet.Group) (ids []string) {
	for i := range groups {
		ids = append(ids, groups[i].ID)
	}
	return ids
}
