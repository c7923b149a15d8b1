package saved

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/providers/aws"
)

func awsProviderOn(t tape) (cloud.Provider, error) {
	var scope aws.Scope
	fields := object{"Region": &scope.Region, "Names": values(&scope.Names), "Tags": &scope.Tags, "Hook": &scope.Hook, "Claims": ignored()}
	if err := decode(t.scope, fields); err != nil {
		return nil, err
	}
	if len(scope.Names) == 0 && len(scope.Tags) == 0 {
		return nil, errors.New("it names no Auto Scaling group")
	}
	return aws.New(awsTape{t}, scope), nil
}

// awsTape is aws.API on a tape.
type awsTape struct{ tape }

// about gives a question such as "Subnets [subnet-1 subnet-2]".
func about(call string, ids []string) string {
	return fmt.Sprint(call, " ", slices.Sorted(slices.Values(ids)))
}

func (t awsTape) GroupsNamed(_ context.Context, names []string) ([]aws.Group, error) {
	return askList(t.tape, about("GroupsNamed", names), scalingGroupObject)
}

func (t awsTape) GroupsTagged(context.Context, map[string]string) ([]aws.Group, error) {
	return askList(t.tape, "GroupsTagged", scalingGroupObject)
}

func (t awsTape) WarmPool(_ context.Context, group string) ([]aws.Member, error) {
	return askList(t.tape, "WarmPool "+group, memberObject)
}

func (t awsTape) TerminationHooks(_ context.Context, group string) (hooks map[string]time.Duration, err error) {
	err = t.ask("TerminationHooks "+group, &hooks)
	return hooks, err
}

func (t awsTape) Activities(_ context.Context, group string, visit func(aws.Activity) bool) error {
	activities, err := askList(t.tape, "Activities "+group, activityObject)
	for _, activity := range activities {
		if !visit(activity) {
			break
		}
	}
	return err
}

func (t awsTape) Subnets(_ context.Context, ids []string) ([]aws.Subnet, error) {
	return askList(t.tape, about("Subnets", ids), subnetObject)
}

func (t awsTape) InstancesInVPC(_ context.Context, vpc string) ([]aws.Instance, error) {
	return askList(t.tape, "InstancesInVPC "+vpc, instanceObject)
}

func (t awsTape) InstancesByID(_ context.Context, ids []string) ([]aws.Instance, error) {
	return t.instances(ids, t.questions("InstancesByID "), t.questions("InstancesInVPC "))
}

// InstancesOfZone leaves out a warm pool's, which were not asked for. In a zone's outage, the provider takes no absence for a proof.
func (t awsTape) InstancesOfZone(_ context.Context, ids []string) ([]aws.Instance, error) {
	questions := t.questions("InstancesOfZone ")
	asked := strings.Join(questions, " ")
	return t.instances(slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !strings.Contains(asked, id) }), questions)
}

// instances looks for each id in all of these answers, since the provider does not ask for the same ids together as it did then.
// An instance is absent only if it was asked for by its id.
func (t awsTape) instances(ids []string, questions ...[]string) (found []aws.Instance, err error) {
	shown := map[string]aws.Instance{}
	outcomes := map[string]error{} // of the questions that named an id
	for _, question := range slices.Concat(questions...) {
		instances, err := askList(t.tape, question, instanceObject)
		for _, instance := range instances {
			shown[instance.ID] = instance
		}
		_, named, _ := strings.Cut(question, "[")
		for id := range strings.FieldsSeq(strings.TrimSuffix(named, "]")) {
			outcomes[id] = err
		}
	}
	for _, id := range ids {
		instance, isShown := shown[id]
		switch err, asked := outcomes[id]; {
		case err != nil:
			return nil, err
		case isShown:
			found = append(found, instance)
		case !asked:
			return nil, lacks("the answer about " + id)
		}
	}
	return found, nil
}

func (awsTape) Interfaces(context.Context, string, []netip.Addr) ([]aws.Interface, error) {
	return nil, lacksNetwork()
}

func (t awsTape) SpotStatuses(_ context.Context, ids []string) (statuses map[string]string, err error) {
	err = t.ask(about("SpotStatuses", ids), &statuses)
	return statuses, err
}

func (t awsTape) Account(context.Context) (account string, err error) {
	err = t.ask("Account", &account)
	return account, err
}

func (awsTape) CompleteHook(context.Context, string, string, string) error { return errOnlyReads }
func (awsTape) ExtendHook(context.Context, string, string, string) error   { return errOnlyReads }
func (awsTape) MarkUnhealthy(context.Context, string) error                { return errOnlyReads }
func (awsTape) TerminateAndShrink(context.Context, string) error           { return errOnlyReads }

func scalingGroupObject(g *aws.Group) object {
	return object{
		"Name":        &g.Name,
		"Account":     &g.Account,
		"Desired":     &g.Desired,
		"Minimum":     &g.Minimum,
		"Subnets":     values(&g.Subnets),
		"Members":     list(&g.Members, memberObject, "ID"),
		"HasWarmPool": &g.HasWarmPool,
		"Tags":        &g.Tags,
	}
}

func memberObject(m *aws.Member) object {
	return object{"ID": &m.ID, "Lifecycle": &m.Lifecycle, "Zone": &m.Zone, "Weight": &m.Weight}
}

func activityObject(a *aws.Activity) object {
	return object{"Description": &a.Description, "Cause": &a.Cause}
}

func subnetObject(s *aws.Subnet) object {
	return object{"ID": &s.ID, "VPC": &s.VPC, "Owner": &s.Owner, "Ranges": values(&s.Ranges)}
}

func instanceObject(i *aws.Instance) object {
	return object{
		"ID":          &i.ID,
		"State":       &i.State,
		"StateReason": &i.StateReason,
		"DNSName":     &i.DNSName,
		"Zone":        &i.Zone,
		"Type":        &i.Type,
		"Spot":        &i.Spot,
		"Subnet":      &i.Subnet,
		"Addresses":   values(&i.Addresses),
		"Created":     &i.Created,
		"Launched":    &i.Launched,
		"Stopped":     ignored(),
	}
}

func (awsTape) Scalers(context.Context, string) ([]string, error) { return nil, errOnlyReads }

func (awsTape) SetDesired(context.Context, string, int) error { return errOnlyReads }
