package recovery

import (
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// decideOnOperatorsWord still refuses what is plainly a mistake.
func decideOnOperatorsWord(f *Facts) Decision {
	if d, stopped := checkClaim(f); stopped {
		return d
	}
	if why := f.whyManagersMayLead(); why != "" {
		return because(Blocked, "%s", why)
	}
	if f.Engine.Manager {
		return because(Force, "the operator vouches that the other managers are gone")
	}
	return decideRestore(f, "the operator vouches that every manager is gone")
}

// whyManagersMayLead gives "" if no other manager answers, or only a minority of this one's own peers.
func (f *Facts) whyManagersMayLead() string {
	answering, peers := strings.Join(f.Answering, ", "), addressesOf(f.knownManagers())
	isUnknown := func(address string) bool { return !slices.Contains(peers, address) }
	// With no claim, nothing has kept a peer from recovering the swarm since this recovery began.
	unclaimed := f.Job != nil && f.Job.Generation == 0
	switch {
	case slices.ContainsFunc(f.Answering, isUnknown), unclaimed && len(f.Answering) > 0: // its data may be newer than any here
		return "a manager still answers at " + answering + "; recover on that one, or stop it first"
	case slices.ContainsFunc(f.managerLists(), f.majorityAnswers):
		return "managers still answer at " + answering + ", and may have a leader or yet elect one; stop them first"
	default:
		return ""
	}
}

// majorityAnswers reports whether other managers answer, and are a majority of those at these addresses. This one counts too, if it is among them.
func (f *Facts) majorityAnswers(addresses []string) bool {
	others := 0
	for _, address := range addresses {
		if slices.Contains(f.Answering, address) {
			others++
		}
	}
	votes := others
	if slices.ContainsFunc(addresses, f.isOwn) {
		votes++
	}
	return others > 0 && 2*votes > len(addresses)
}

// managerLists gives the managers' addresses by each source. The swarm may have gone on while this engine was cut off,
// or have been recovered on one of its peers, and only the record or a backup shows that.
func (f *Facts) managerLists() [][]string {
	lists := [][]string{addressesOf(f.knownManagers()), f.recordedManagers()}
	if f.Backup != nil {
		lists = append(lists, addressesOf(f.Backup.Voters()))
	}
	return lists
}

// otherManagers gives the addresses at which another manager of the swarm would answer.
func (f *Facts) otherManagers() []string {
	addresses := slices.Concat(f.managerLists()...)
	for _, list := range f.voterLists() {
		addresses = append(addresses, addressesOf(list.voters)...)
	}
	slices.Sort(addresses)
	return slices.DeleteFunc(slices.Compact(addresses), func(address string) bool { return address == "" || f.isOwn(address) })
}

// knownManagers gives the members of raft by this manager's own data.
// After a failed --force-new-cluster the engine cannot say, so the job remembers them.
func (f *Facts) knownManagers() []fleet.Voter {
	switch {
	case f.Job != nil && !f.Job.restores():
		return f.Job.Peers
	case f.Job == nil && f.Engine.Manager:
		return f.Engine.Peers
	default:
		return nil
	}
}

// recordedManagers leaves out the candidates, which have no vote yet.
func (f *Facts) recordedManagers() []string {
	switch {
	case f.Record == nil:
		return nil
	case len(f.Record.Voters) == 0:
		return f.Record.Managers
	default:
		return addressesOf(slices.DeleteFunc(slices.Clone(f.Record.Voters), func(voter fleet.Voter) bool { return voter.Candidate }))
	}
}

// isOwn reports whether this very engine would answer at an address. A list may give it under a dead manager's id.
func (f *Facts) isOwn(address string) bool {
	listed := slices.ContainsFunc(slices.Concat(f.knownManagers(), f.Engine.Peers), func(peer fleet.Voter) bool {
		return peer.Node == f.Folder.NodeID && peer.Address == address
	})
	advertised := f.Job != nil && f.Job.Advertise.String() == address
	return listed || advertised || f.ownAddress().String() == address
}

func addressesOf(voters []fleet.Voter) (addresses []string) {
	for _, voter := range voters {
		addresses = append(addresses, voter.Address)
	}
	return addresses
}
