// Package providers tests both clouds' providers together with identity: on the simulator, and through the SDKs against the stand-ins.
package providers

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// served is a day-old group of five, served in pages of two after an empty one.
type served struct {
	*sim.World
	t        *testing.T
	nodes    []*sim.Node
	server   *standin.Server
	provider writer
	reader   *cloud.Reader

	listing, write string // patterns of requests
	refuse         func(status int, azureCode, awsCode string) http.HandlerFunc
}

type writer interface {
	cloud.Provider
	cloud.Deleter
	cloud.Repairer
}

func inEachCloud(t *testing.T, test func(c *served)) {
	t.Helper()
	for name, kind := range map[string]sim.Kind{"uniform": sim.Uniform, "flexible": sim.Flexible, "aws": sim.AutoScaling} {
		t.Run(name, func(t *testing.T) {
			test(newCloud(t, kind))
		})
	}
}

func newCloud(t *testing.T, kind sim.Kind) *served {
	t.Helper()
	c := &served{World: sim.New(), t: t}
	c.nodes = c.Populate(c.AddGroup(kind, "agents"), 5)
	c.Advance(24 * time.Hour)
	var err error
	if kind == sim.AutoScaling {
		c.server, c.listing, c.write = standin.AWS(t, c.World), "DescribeInstances", "SetInstanceHealth|Terminate"
		c.refuse = func(status int, _, code string) http.HandlerFunc { return standin.AWSError(status, code, "refused") }
		c.server.Setenv(t)
		c.provider, err = aws.Open(t.Context(), aws.Options{Groups: []string{"agents"}})
	} else {
		c.server, c.listing, c.write = standin.Azure(t, c.World), "skiptoken=1", "^(POST|DELETE)"
		c.refuse = func(status int, code, _ string) http.HandlerFunc { return standin.AzureError(status, code, 0) }
		c.server.Setenv(t)
		c.provider, err = azure.Open(azure.Options{Subscription: sim.Subscription, ResourceGroup: sim.ResourceGroup, Endpoint: c.server.URL})
	}
	if err != nil {
		t.Fatal(err)
	}
	c.reader = cloud.NewReader(c.provider)
	c.server.PageSize, c.server.EmptyFirstPage = 2, true
	return c
}

func (c *served) survey() (fleet.Group, func(*sim.Node) fleet.Instance) {
	swarm := resolve(c.t, c.World, c.reader, "agents*")
	return *swarm.Groups[0], func(node *sim.Node) fleet.Instance { return bindingOf(swarm, node).Machine }
}

// resolve reads by an engine's clock, which like the cloud's may be far from this machine's.
func resolve(t *testing.T, world *sim.World, reader *cloud.Reader, claims ...string) *identity.Swarm {
	t.Helper()
	nodes, err := world.Connect(world.Control).Nodes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	clock := func() time.Time { return world.Now().Add(world.EngineSkew) }
	surveys, _ := reader.Read(t.Context(), cloud.Request{Nodes: nodes, Claims: claims, Clock: clock, All: true})
	return identity.Resolve(identity.Evidence{Nodes: nodes, Surveys: surveys, Claims: claims, Now: clock()})
}

func bindingOf(swarm *identity.Swarm, node *sim.Node) *identity.Binding {
	return &swarm.Bindings[slices.IndexFunc(swarm.Bindings, func(b identity.Binding) bool { return b.Node.ID == node.ID })]
}

func TestReadsEveryPageAndState(t *testing.T) {
	inEachCloud(t, func(c *served) {
		c.Kill(c.nodes[0])
		c.Stop(c.nodes[1].Machine)
		c.SetState(c.nodes[1], fleet.NodeDown)
		c.nodes[2].Machine.Power, c.nodes[3].Machine.Deleting = sim.Starting, true
		group, machineOf := c.survey()
		for i, want := range []fleet.MachineState{fleet.Gone, fleet.Stopped, fleet.Starting, fleet.Terminating, fleet.Running} {
			if got := machineOf(c.nodes[i]).State; got != want {
				c.t.Errorf("node %d is %s, want %s", i, got, want)
			}
		}
		if group.Err != nil || group.Desired != 3 || group.Size() != 3 {
			c.t.Errorf("%+v", group)
		}
	})
}

func TestTimesAreSetByTheDateOfTheReplies(t *testing.T) {
	inEachCloud(t, func(c *served) {
		c.EngineSkew = 3 * time.Hour
		node := c.Join(c.Launch(c.Groups[0], 9))
		if _, machineOf := c.survey(); machineOf(node).Created.Sub(node.Joined).Abs() > time.Minute {
			c.t.Errorf("it joined at %s, from a machine created at %s", node.Joined, machineOf(node).Created)
		}
	})
}

func TestFailedPageIsCannotTell(t *testing.T) {
	inEachCloud(t, func(c *served) {
		c.Kill(c.nodes[0])
		c.server.Answer(c.listing, c.refuse(http.StatusForbidden, "AuthorizationFailed", "UnauthorizedOperation"))
		group, machineOf := c.survey()
		if group.Err == nil || !strings.Contains(group.Err.Error(), "; grant ") || machineOf(c.nodes[0]).State != fleet.CannotTell {
			c.t.Errorf("%v, and the dead node's machine is %s", group.Err, machineOf(c.nodes[0]).State)
		}
	})
}

func TestThrottleRestsTheGroupForAsLongAsItAsks(t *testing.T) {
	inEachCloud(t, func(c *served) {
		c.server.Answer("", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "600")
			c.refuse(http.StatusTooManyRequests, "OperationNotAllowed", "Throttling")(w, r)
		})
		c.survey()
		asked := c.server.Count("")
		if group, _ := c.survey(); group.RetryIn < 9*time.Minute || !strings.Contains(group.Err.Error(), "throttled") || c.server.Count("") != asked {
			c.t.Errorf("%+v, after %d more requests", group, c.server.Count("")-asked)
		}
	})
}

func TestWritesReachOneMachineAndAreSentOnce(t *testing.T) {
	inEachCloud(t, func(c *served) {
		ctx := c.t.Context()
		_, machineOf := c.survey()
		err := errors.Join(c.provider.Repair(ctx, machineOf(c.nodes[0])), c.provider.Delete(ctx, machineOf(c.nodes[1])))
		c.Do(func() {
			if err != nil || c.nodes[0].Machine.Repairs != 1 || !c.nodes[1].Machine.Deleting {
				c.t.Errorf("%v: %+v, %+v", err, c.nodes[0].Machine, c.nodes[1].Machine)
			}
		})
		for status, refused := range map[int]bool{http.StatusServiceUnavailable: false, http.StatusForbidden: true} {
			c.server.Heal()
			c.server.Answer(c.write, c.refuse(status, "Refused", "AccessDenied"))
			before := c.server.Count(c.write)
			if err := c.provider.Repair(ctx, machineOf(c.nodes[2])); err == nil || errors.Is(err, fleet.ErrRefused) != refused || c.server.Count(c.write) != before+1 {
				c.t.Errorf("HTTP %d gives %v, in %d requests", status, err, c.server.Count(c.write)-before)
			}
		}
	})
}

func TestIncompleteAnswerIsCannotTell(t *testing.T) {
	const endless = `<DescribeInstancesResponse><reservationSet/><nextToken>1</nextToken></DescribeInstancesResponse>`
	for name, body := range map[string]func(c *served) string{
		"no body": func(*served) string { return "" },
		"no result": func(c *served) string {
			return map[bool]string{true: "<DescribeInstancesResponse/>", false: "{}"}[c.isAWS()]
		},
		"the same page for ever": func(c *served) string {
			return map[bool]string{true: endless, false: `{"value": [], "nextLink": "` + c.server.URL + `/virtualMachines?$skiptoken=1"}`}[c.isAWS()]
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachCloud(t, func(c *served) {
				c.server.Answer(`DescribeInstances|/virtualMachines\?`, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body(c)) })
				group, machineOf := c.survey()
				if group.Err == nil || machineOf(c.nodes[0]).State != fleet.CannotTell || c.server.Count("") > 20 {
					c.t.Errorf("%v after %d requests, and a live node's machine is %s", group.Err, c.server.Count(""), machineOf(c.nodes[0]).State)
				}
			})
		})
	}
}

func (c *served) isAWS() bool { return c.Groups[0].Kind == sim.AutoScaling }

func TestDeniedErrorKeepsTheCloudsOwnWords(t *testing.T) {
	inEachCloud(t, func(c *served) {
		c.server.Answer(c.listing, c.refuse(http.StatusForbidden, "AuthorizationFailed", "UnauthorizedOperation"))
		if group, _ := c.survey(); !strings.Contains(group.Err.Error(), ": refused") {
			c.t.Error(group.Err)
		}
	})
}

func TestAzuresComputeIsAskedInOneAPIVersion(t *testing.T) {
	inEachCloud(t, func(c *served) {
		want := map[bool]int{true: 0, false: 1}[c.isAWS()]
		c.survey()
		const compute = `Microsoft.Compute/[^?]*(ScaleSets|agents|Machines)\?`
		all, versioned := c.server.Count(compute), c.server.Count(compute+".*api-version=2024-03-01")
		if versioned != all || min(all, 1) != want {
			c.t.Errorf("%d of %d requests", versioned, all)
		}
	})
}

func TestFlexibleSetIsListedAgainForWhatTheViewsLeaveOut(t *testing.T) {
	for _, field := range []string{"name", "timeCreated"} {
		c := newCloud(t, sim.Flexible)
		vm := c.nodes[0].Machine
		body := fmt.Sprintf(`{"value": [{"name": %q, "properties": {"vmId": %q, "timeCreated": "2001-01-01T00:00:00Z", "provisioningState": "Succeeded",
			"osProfile": {"computerName": %q}, "instanceView": {"isVMInStandbyPool": true, "statuses": [{"code": "PowerState/running"}]}}}]}`, vm.Name, vm.ID, vm.Hostname)
		c.server.Answer("expand=instanceView", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, strings.Replace(body, field, "absent", 1))
		})
		_, machineOf := c.survey()
		if got := machineOf(c.nodes[0]); got.Name != vm.Name || got.Created.IsZero() || got.State != fleet.Running || !got.Reserve {
			t.Errorf("with no %s: %+v", field, got)
		}
	}
}

func TestAzureMayGiveATimeAsNullOrWithNoZone(t *testing.T) {
	noon := time.Date(2001, 1, 1, 12, 0, 0, 0, time.UTC)
	for stamp, want := range map[string]time.Time{`null`: {}, `"2001-01-01T12:00:00"`: noon, `"2001-01-01T13:00:00.0000000+01:00"`: noon} {
		c := newCloud(t, sim.Uniform)
		vm := c.nodes[0].Machine
		c.server.Answer("expand=instanceView", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"value": [{"name": %q, "zones": [null], "sku": null, "properties": {"vmId": %q, "timeCreated": %s,
				"instanceView": {"statuses": [null, {"code": "PowerState/running", "time": null}]}}}]}`, vm.Name, vm.ID, stamp)
		})
		group, machineOf := c.survey()
		if got := machineOf(c.nodes[0]); group.Err != nil || got.State != fleet.Running || got.Created.Sub(want).Abs() > time.Minute {
			t.Errorf("with %s: %v, %+v", stamp, group.Err, got)
		}
	}
}

func TestAzureMayLeaveSpacesInTheNextPagesLink(t *testing.T) {
	c := newCloud(t, sim.Flexible)
	c.server.Answer(`virtualMachines\?.*filter=.*virtualMachineScaleSet`, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"value": [], "nextLink": "%s/second?$filter='a' eq 'b'"}`, c.server.URL+r.URL.Path)
	})
	c.server.Answer("/second", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"value": []}`) })
	if group, _ := c.survey(); group.Err != nil || c.server.Count("/second") == 0 {
		t.Errorf("%v, after %d requests for the second page", group.Err, c.server.Count("/second"))
	}
}

func TestOtherZonesAreReadByIDInAnOutage(t *testing.T) {
	c := newCloud(t, sim.AutoScaling)
	node := c.nodes[0]
	node.Spec = node.WithLabels(fleet.Adoption{Owner: "default", Group: "aws:" + sim.Account + ":" + sim.Region + ":agents", Instance: node.Machine.ID}.Labels())
	c.ZoneDown, c.nodes[1].Machine.Zone, node.Machine.Weight = "b", "b", 4
	if group, machineOf := c.survey(); group.Err == nil || machineOf(node).State != fleet.Running || machineOf(node).Weight != 4 {
		t.Errorf("%v: %+v", group.Err, machineOf(node))
	}
}

func TestReadsProtectionFromScaleIn(t *testing.T) {
	inEachCloud(t, func(c *served) {
		c.nodes[0].Machine.Protected = true
		_, machineOf := c.survey()
		protected, plain := machineOf(c.nodes[0]), machineOf(c.nodes[1])
		// A Flexible set's listing lacks it, so there the delete itself is refused.
		if !protected.Protected {
			if err := c.provider.Delete(c.t.Context(), protected); !errors.Is(err, fleet.ErrRefused) || c.nodes[0].Machine.Doomed() {
				c.t.Errorf("the delete of a protected machine gives %v", err)
			}
		}
		if err := c.provider.Delete(c.t.Context(), plain); plain.Protected || err != nil {
			c.t.Errorf("the delete of %+v gives %v", plain, err)
		}
	})
}
