package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// document is what the program prints. Fields that are not here are ignored.
type document struct {
	Groups []struct {
		Name     string            `json:"name"`
		Subnets  []netip.Prefix    `json:"subnets"`
		Labels   map[string]string `json:"labels"`
		Machines []machine         `json:"machines"`
	} `json:"groups"`
	Others []machine `json:"others"`
}

type machine struct {
	ID        machineID    `json:"id"`
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	State     string       `json:"state"`
	Created   time.Time    `json:"created"`
	Started   time.Time    `json:"started"`
	Zone      string       `json:"zone"`
	Size      string       `json:"size"`
}

// machineID is a string, or a number with every digit kept.
type machineID string

func (id *machineID) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, (*string)(id)) == nil {
		return nil
	}
	// 1e3 and 1000.0 are one number, and a machine whose id was spelt in another way would be taken for gone.
	if json.Unmarshal(data, &number) != nil || strings.ContainsAny(number.String(), ".eE") {
		return fmt.Errorf("the id %.40s is neither a string nor a whole number", data)
	}
	*id = machineID(number)
	return nil
}

var states = map[string]fleet.MachineState{"running": fleet.Running, "starting": fleet.Starting, "stopped": fleet.Stopped, "terminating": fleet.Terminating}

// listing is one output of the program.
type listing struct {
	survey       fleet.Survey
	ids          map[string]bool
	addresses    map[netip.Addr]bool
	unaddressed  string // a machine that was listed with no address, and so might have any
	runningSince map[string]time.Time

	relist func(context.Context) (*listing, error)
	second *listing // filled on demand
}

func (p *Provider) parse(output []byte, expected []fleet.Group) (*listing, error) {
	var listed document
	if err := json.Unmarshal(output, &listed); err != nil {
		return nil, err
	}
	if listed.Groups == nil {
		return nil, errors.New(`it has no "groups"`)
	}
	l := &listing{survey: fleet.Survey{OneProject: true}, ids: map[string]bool{}, addresses: map[netip.Addr]bool{}, runningSince: map[string]time.Time{}}
	var err error
	for _, described := range listed.Groups {
		group := p.group(described.Name)
		if described.Name == "" || described.Machines == nil {
			return nil, fmt.Errorf(`the group %q needs a "name" and "machines", which may be []`, described.Name)
		}
		if l.has(&group) {
			return nil, fmt.Errorf("the group %q is given twice", described.Name)
		}
		group.Subnets, group.Labels = described.Subnets, described.Labels
		if group.Instances, err = l.convert(described.Machines, group.ID, p.runningSince); err != nil {
			return nil, err
		}
		l.survey.Groups = append(l.survey.Groups, group)
	}
	if l.survey.Others, err = l.convert(listed.Others, "", p.runningSince); err != nil {
		return nil, err
	}
	if len(l.ids) == 0 {
		return nil, errors.New("it lists no machine at all, as it would with a token for the wrong project")
	}
	for _, group := range expected {
		if !l.has(&group) {
			group.Missing = true
			group.Err = fmt.Errorf(`command.list does not give the group %q, which nodes were adopted from; if it is empty, list it with "machines": []`, group.Name)
			l.survey.Groups = append(l.survey.Groups, group)
		}
	}
	p.runningSince = l.runningSince
	return l, nil
}

func (l *listing) has(group *fleet.Group) bool {
	return slices.ContainsFunc(l.survey.Groups, func(other fleet.Group) bool { return other.ID == group.ID })
}

func (l *listing) convert(machines []machine, groupID string, runningSince map[string]time.Time) (instances []fleet.Instance, err error) {
	for _, m := range machines {
		id := strings.ToLower(strings.TrimSpace(string(m.ID)))
		if id == "" || m.State == "" || m.Created.IsZero() {
			return nil, fmt.Errorf(`the machine %q needs an "id", a "state" and "created"`, cmp.Or(m.Name, id))
		}
		if l.ids[id] {
			return nil, fmt.Errorf("the id %q is given twice", m.ID)
		}
		l.ids[id] = true
		instance := fleet.Instance{
			ID:          id,
			Name:        cmp.Or(m.Name, string(m.ID)),
			Ref:         string(m.ID),
			Group:       groupID,
			Hostnames:   fleet.ShortNames(m.Name),
			Addresses:   slices.DeleteFunc(m.Addresses, func(address netip.Addr) bool { return !address.IsValid() }),
			State:       cmp.Or(states[m.State], fleet.Present),
			Created:     m.Created,
			Started:     m.Started,
			Provisioned: m.State == "running",
			Zone:        m.Zone,
			Size:        m.Size,
		}
		if instance.State == fleet.Running && m.Started.IsZero() {
			l.runningSince[id] = cmp.Or(runningSince[id], time.Now())
			instance.MayBootUntil = l.runningSince[id]
		}
		for _, address := range instance.Addresses {
			l.addresses[address] = true
		}
		if m.Addresses == nil {
			l.unaddressed = instance.Name
		}
		instances = append(instances, instance)
	}
	return instances, nil
}
