package azure

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// addressLife is how long a VM's addresses are remembered, unless it has had an operation since.
	addressLife = 10 * time.Minute
	// addressTime and mostAddressReads keep a large or slow set's interfaces from delaying its reading. The next one goes on.
	addressTime      = 10 * time.Second
	mostAddressReads = 64
)

type knownAddresses struct {
	list          []netip.Addr
	readAt        time.Time
	lastOperation time.Time
}

func (l *listing) isAmong(names []string) bool {
	return slices.ContainsFunc(names, (&fleet.Group{ID: l.key, Name: l.name(), NameIgnoresCase: true}).IsNamed)
}

// readAddresses fills in the addresses of the running VMs. A failure only keeps their nodes from being promoted.
func (l *listing) readAddresses(ctx context.Context, api API, last *listing) {
	l.addresses = map[string]knownAddresses{}
	var unknown []*VM
	for i := range l.vms {
		vm := &l.vms[i]
		known := last.addresses[strings.ToLower(vm.VMID)]
		if l.listedAt.Sub(known.readAt) < addressLife && known.lastOperation.Equal(vm.LastOperation) {
			l.addresses[strings.ToLower(vm.VMID)] = known
		} else if stateOf(vm) == fleet.Running && vm.VMID != "" {
			unknown = append(unknown, vm)
		}
	}
	if len(unknown) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, addressTime)
	defer cancel()
	interfaces, err := l.readInterfaces(ctx, api, unknown)
	if err != nil {
		l.addressErr = fmt.Errorf("a worker of %s is promoted only once its network interfaces can be read: %w", l.name(), err)
	}
	byVM := map[string][]netip.Addr{}
	for _, nic := range interfaces {
		byVM[strings.ToLower(nic.VM)] = append(byVM[strings.ToLower(nic.VM)], nic.Addresses...)
	}
	for _, vm := range unknown {
		if list := byVM[strings.ToLower(l.resourceID(vm))]; len(list) > 0 {
			l.addresses[strings.ToLower(vm.VMID)] = knownAddresses{list, l.listedAt, vm.LastOperation}
		}
	}
}

func (l *listing) readInterfaces(ctx context.Context, api API, vms []*VM) ([]Interface, error) {
	if !l.Flexible {
		return api.SetInterfaces(ctx, l.ID)
	}
	var ids []string
	for _, vm := range vms[:min(len(vms), mostAddressReads)] {
		ids = append(ids, vm.Interfaces...)
	}
	interfaces := make([]Interface, len(ids))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, id := range ids {
		reads.Go(func() (err error) {
			interfaces[i], err = api.Interface(ctx, id)
			return err
		})
	}
	return interfaces, reads.Wait()
}

func (s *survey) addressesOf(machine *fleet.Instance) []netip.Addr {
	if at := slices.IndexFunc(s.listings, func(l *listing) bool { return l.key == machine.Group }); at >= 0 {
		return s.listings[at].addresses[machine.ID].list
	}
	return nil
}
