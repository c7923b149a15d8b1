package command

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Survey gives the groups and the other machines.
func (l *listing) Survey() fleet.Survey { return l.survey }

// listAgain runs the program a second time, since an absence counts only if both outputs have it.
// A cloud that pages by number skips a machine when another is deleted between two pages.
func (l *listing) listAgain(ctx context.Context) (err error) {
	if l.second == nil {
		l.second, err = l.relist(ctx)
	}
	return err
}

// Machines calls gone each id that is listed nowhere, unless its group is not listed either.
func (l *listing) Machines(ctx context.Context, sought []fleet.Sought) (map[string]fleet.Instance, error) {
	answers := map[string]fleet.Instance{}
	for _, one := range sought {
		if !l.lacks(one) {
			continue
		}
		if err := l.listAgain(ctx); err != nil {
			return nil, err
		}
		if l.second.lacks(one) {
			answers[one.ID] = fleet.Instance{ID: one.ID, Name: one.Name, State: fleet.Gone, NotFound: true}
		}
	}
	return answers, nil
}

func (l *listing) lacks(one fleet.Sought) bool {
	groupIsListed := slices.ContainsFunc(l.survey.Groups, func(group fleet.Group) bool { return group.ID == one.Group && !group.Missing })
	return groupIsListed && !l.ids[one.ID]
}

// Holders relies on the program's promise that it lists every machine of its subnets.
func (l *listing) Holders(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]fleet.Holder, error) {
	if err := l.listAgain(ctx); err != nil {
		return nil, err
	}
	holders := make(map[netip.Addr]fleet.Holder, len(addresses))
	for _, address := range addresses {
		switch unaddressed := cmp.Or(l.unaddressed, l.second.unaddressed); {
		case unaddressed != "":
			holders[address] = fleet.Holder{Detail: unaddressed + ` is listed with no "addresses"`}
		case l.second.addresses[address]:
			holders[address] = fleet.Holder{Detail: "two outputs of command.list disagree about it"}
		default:
			holders[address] = fleet.Holder{Kind: fleet.HeldByNothing}
		}
	}
	return holders, nil
}
