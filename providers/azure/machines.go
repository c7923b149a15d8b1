package azure

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	// listingLag is how long a new VM may be left out of a listing that a surplus VM makes look complete.
	listingLag    = 15 * time.Minute
	parallelReads = 8
)

// Machines reads each VM, unless the listing already shows what has become of it.
func (l *listing) Machines(ctx context.Context, sought []fleet.Sought) (map[string]fleet.Instance, error) {
	listed := make(map[string]*VM, len(l.vms))
	for i := range l.vms {
		listed[strings.ToLower(l.vms[i].VMID)] = &l.vms[i]
	}
	// A VM leaves a Uniform set only by being deleted. Any other can be detached from its set, and live.
	absenceIsProof := !l.Flexible && l.isComplete()
	found, namesakes := make([]fleet.Instance, len(sought)), make([]fleet.Instance, len(sought))
	err := inParallel(ctx, len(sought), func(ctx context.Context, i int) (err error) {
		one, vm := sought[i], listed[sought[i].ID]
		knownGone := l.deleted[one.ID] || absenceIsProof && one.Age > listingLag
		switch {
		case vm != nil && stateOf(vm) == fleet.Terminating:
		case vm == nil && knownGone:
			found[i] = notFound(one)
		default:
			found[i], namesakes[i], err = l.readVM(ctx, one)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read a VM of scale set %q: %w", l.name(), err)
	}
	answers := map[string]fleet.Instance{}
	l.deleted = map[string]bool{}
	for i, instance := range found {
		if instance.State != fleet.CannotTell {
			answers[sought[i].ID] = instance
			l.deleted[sought[i].ID] = instance.NotFound && namesakes[i].ID == ""
		}
		if other := namesakes[i]; other.ID != "" && listed[other.ID] == nil { // it may have the sought VM's disk
			answers[other.ID] = other
		}
	}
	return answers, nil
}

func notFound(one fleet.Sought) fleet.Instance {
	return fleet.Instance{ID: one.ID, Name: one.Name, State: fleet.Gone, NotFound: true}
}

// readVM looks for a VM under its name. Another vmId there is a namesake: the name has been used again.
func (l *listing) readVM(ctx context.Context, one fleet.Sought) (answer, namesake fleet.Instance, err error) {
	if one.Name == "" {
		return answer, namesake, nil
	}
	for _, id := range l.placesOf(one.Name) {
		vm, err := l.api.VM(ctx, id)
		switch {
		case isNotFound(err), l.missing != nil && cloud.Code(err) == "ParentResourceNotFound":
		case err != nil, vm.VMID == "":
			return answer, namesake, err
		case strings.EqualFold(vm.VMID, one.ID):
			return l.instance(&vm, id), namesake, nil
		default:
			namesake = l.instance(&vm, id)
		}
	}
	return notFound(one), namesake, nil
}

// placesOf gives the resource ids that a VM of that name could have.
func (l *listing) placesOf(vmName string) []string {
	number, numbered := instanceOfVMName(l.name(), vmName)
	switch {
	case !numbered || l.Flexible:
		return []string{standaloneID(l.ID, vmName)}
	case l.missing != nil: // its mode went with it
		return []string{memberID(l.ID, number), standaloneID(l.ID, vmName)}
	default:
		return []string{memberID(l.ID, number)}
	}
}

// inParallel stops at the first error.
func inParallel(ctx context.Context, count int, read func(ctx context.Context, i int) error) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i := range count {
		reads.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return read(ctx, i)
		})
	}
	return reads.Wait()
}
