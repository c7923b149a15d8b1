package command

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

var created = time.Date(2020, 3, 1, 9, 0, 0, 0, time.UTC)

// server is the machine web-N, with the id N, at 10.0.1.N.
func server(number int, state string) string {
	return fmt.Sprintf(`{"id": %d, "name": "web-%[1]d", "addresses": ["10.0.1.%[1]d"], "state": %q, "created": "2020-03-01T09:00:00Z"}`, number, state)
}

func group(name string, machines ...string) string {
	return fmt.Sprintf(`{"name": %q, "subnets": ["10.0.1.0/24"], "machines": [%s]}`, name, strings.Join(machines, ","))
}

func groups(each ...string) string { return `{"groups": [` + strings.Join(each, ",") + `]}` }

func TestAListingIsWholeOrAnError(t *testing.T) {
	one := groups(group("workers", server(1, "running")))
	changed := func(from, to string) string { return strings.Replace(one, from, to, 1) }
	for output, want := range map[string]string{
		"":                                  "unexpected end",
		one[:len(one)-1]:                    "unexpected end",
		one + one:                           "after top-level value",
		"Welcome!\n" + one:                  "invalid character",
		"null":                              `no "groups"`,
		changed(`"groups"`, `"group"`):      `no "groups"`,
		changed(`"name": "workers",`, ""):   `needs a "name"`,
		changed(`"machines"`, `"servers"`):  `"machines"`,
		changed(`"id": 1,`, ""):             `needs an "id"`,
		changed(`"id": 1`, `"id": null`):    `needs an "id"`,
		changed(`"id": 1`, `"id": 1e3`):     "whole number",
		changed(`"state"`, `"status"`):      `a "state"`,
		changed(`"created"`, `"made"`):      `"created"`,
		changed("2020-03-01T", "yesterday"): "parsing time",
		changed("10.0.1.1", "10.0.1.256"):   "10.0.1.256",
		changed("/24", ""):                  "no '/'",
		groups(group("workers")):            "no machine at all",
		groups(group("a", server(1, "running")), group("b", server(1, "stopped"))): `id "1" is given twice`,
		groups(group("a", server(1, "running")), group("a")):                       `group "a" is given twice`,
		changed(`{"groups"`, `{"others": [`+server(1, "running")+`], "groups"`):    `id "1" is given twice`,
	} {
		if _, err := New(Options{}).parse([]byte(output), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", output, err, want)
		}
	}
}

func TestEveryFieldIsRead(t *testing.T) {
	listed, err := New(Options{}).parse([]byte(`{"new": 1, "groups": [{"name": "workers", "labels": {"tier": "web"}, "subnets": ["10.0.1.0/24"], "machines": [
		{"id": 90071992547409931, "name": "Web-1.example", "addresses": ["10.0.1.4"], "state": "running", "new": {},
		 "created": "2020-03-01T09:00:00Z", "started": "2020-03-01T10:00:00Z", "zone": "fsn1", "size": "cx32"}]}]}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	g := listed.Survey().Groups[0]
	m := g.Instances[0]
	got := fmt.Sprintln(g.ID, g.Labels, g.Subnets, m.ID, m.Group, m.Hostnames, m.Addresses, m.State, m.LastBoot().Sub(m.Created), m.Zone, m.Size)
	if want := "command:workers map[tier:web] [10.0.1.0/24] 90071992547409931 command:workers [web-1] [10.0.1.4] running 1h0m0s fsn1 cx32\n"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestWithNoStartAMachineMayBootUntilItIsFirstSeenRunning(t *testing.T) {
	p := New(Options{})
	lastBoot := func(state string) time.Time {
		listed, err := p.parse([]byte(groups(group("workers", server(1, state)))), nil)
		if err != nil {
			t.Fatal(err)
		}
		return listed.Survey().Groups[0].Instances[0].LastBoot()
	}
	began := time.Now()
	first, second := lastBoot("running"), lastBoot("running")
	lastBoot("stopped")
	if again := lastBoot("running"); first.Before(began) || !second.Equal(first) || !again.After(first) {
		t.Errorf("first %s, then %s, and after a stop %s", first, second, again)
	}
}

func TestAMachineMayHaveRestartedWhileItWasNotListed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "listing")
	list := New(Options{List: []string{"cat", path}, Timeout: time.Minute}).Parts(nil)[0].List
	lastBoot := func(output string, since time.Time) time.Time {
		if err := os.WriteFile(path, []byte(output), 0o600); err != nil {
			t.Fatal(err)
		}
		listed, err := list(t.Context(), cloud.ListOptions{Since: since})
		if err != nil {
			return time.Time{}
		}
		return listed.Survey().Groups[0].Instances[0].LastBoot()
	}
	running, takeover := groups(group("workers", server(1, "running"))), time.Now()
	first := lastBoot(running, time.Time{})
	lastBoot("an error", time.Time{})
	afterError, afterTakeover := lastBoot(running, time.Time{}), lastBoot(running, takeover)
	if next := lastBoot(running, takeover); !afterError.After(first) || !afterTakeover.After(afterError) || !next.Equal(afterTakeover) {
		t.Errorf("first %s, after an error %s, after a takeover %s, and then %s", first, afterError, afterTakeover, next)
	}
}

func TestWhatAListingProves(t *testing.T) {
	node := func(number int, state fleet.NodeState, adoptedFrom string) fleet.Node {
		n := fleet.Node{ID: fmt.Sprint(number), Hostname: fmt.Sprint("web-", number), State: state, Joined: created.Add(time.Minute)}
		n.Addr = netip.MustParseAddr(fmt.Sprint("10.0.1.", number))
		if adoptedFrom != "" {
			n.Spec = n.WithLabels(fleet.Adoption{Owner: "default", Group: "command:" + adoptedFrom, Instance: n.ID}.Labels())
		}
		return n
	}
	adopted, claimed := node(2, fleet.NodeDown, "workers"), node(2, fleet.NodeDown, "")
	own := server(1, "running") // of a Ready node, which each case has
	besides := func(machines ...string) string { return groups(group("workers", append(machines, own)...)) }
	for name, c := range map[string]struct {
		want   fleet.MachineState
		node   fleet.Node
		output string
	}{
		"running":              {fleet.Running, adopted, besides(server(2, "running"))},
		"starting":             {fleet.Starting, adopted, besides(server(2, "starting"))},
		"stopped":              {fleet.Stopped, adopted, besides(server(2, "stopped"))},
		"terminating":          {fleet.Terminating, adopted, besides(server(2, "terminating"))},
		"any other word":       {fleet.Present, adopted, besides(server(2, "deleted"))},
		"an id that is absent": {fleet.Gone, adopted, besides()},
		"one that lost its tag": {
			fleet.Running, adopted, `{"others": [` + server(2, "running") + `], "groups": [` + group("workers", own) + `]}`,
		},
		"its group is empty":          {fleet.Gone, node(2, fleet.NodeDown, "batch"), groups(group("workers", own), group("batch"))},
		"its group is not listed":     {fleet.CannotTell, node(2, fleet.NodeDown, "batch"), besides()},
		"another project's machines":  {fleet.CannotTell, node(2, fleet.NodeDown, "batch"), groups(group("workers", server(9, "stopped")), group("batch"))},
		"a claim, and a free address": {fleet.Gone, claimed, besides()},
		"but no subnets":              {fleet.CannotTell, claimed, strings.Replace(besides(), "subnets", "other", 1)},
		"or a machine with no addresses": {
			fleet.CannotTell, claimed, strings.Replace(besides(), "addresses", "other", 1),
		},
	} {
		nodes, claims := []fleet.Node{c.node, node(1, fleet.NodeReady, "workers")}, []string{"web-*"}
		reader := cloud.NewReader(New(Options{List: []string{"echo", c.output}, Timeout: time.Minute}))
		surveys, _ := reader.Read(t.Context(), cloud.Request{Nodes: nodes, Claims: claims, Clock: time.Now, All: true})
		b := identity.Resolve(identity.Evidence{Nodes: nodes, Surveys: surveys, Claims: claims, Now: time.Now()}).Bindings[0]
		if b.Machine.State != c.want || surveys[0].Groups[0].Err != nil {
			t.Errorf("%s: it is %s: %s", name, b.Machine.State, b.Evidence)
		}
	}
}

func TestAnAbsenceNeedsTwoOutputsToAgree(t *testing.T) {
	parse := func(machines ...string) *listing {
		listed, err := New(Options{}).parse([]byte(groups(group("workers", machines...))), nil)
		if err != nil {
			t.Fatal(err)
		}
		return listed
	}
	first := parse(server(1, "running"))
	first.relist = func(context.Context) (*listing, error) { return parse(server(1, "running"), server(2, "stopped")), nil }
	answers, err := first.Machines(t.Context(), []fleet.Sought{{ID: "2", Group: "command:workers"}, {ID: "3", Group: "command:workers"}})
	if err != nil || len(answers) != 1 || answers["3"].State != fleet.Gone {
		t.Errorf("the answers are %v, %v", answers, err)
	}
	skipped, free := netip.MustParseAddr("10.0.1.2"), netip.MustParseAddr("10.0.1.3")
	holders, err := first.Holders(t.Context(), []netip.Addr{skipped, free})
	if err != nil || holders[skipped].Kind != fleet.HolderUnknown || holders[free].Kind != fleet.HeldByNothing {
		t.Errorf("the holders are %v, %v", holders, err)
	}
}
