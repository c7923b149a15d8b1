//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
)

func (r *rig) finding(code int, check string) doctor.Finding {
	r.tb.Helper()
	r.run(r.first, code, "doctor")
	for _, finding := range decode[doctor.Result](r.tb, r.run(r.first, code, "doctor", "-o", "json")).Findings {
		if finding.Check == check {
			return finding
		}
	}
	r.tb.Fatalf("no finding of %s", check)
	return doctor.Finding{}
}

func TestStuckUpdateIsNamedAndRolledBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	r.stickUpdate("db", "--label", fleet.LabelUpdateTimeout+"=5s", "--env", "KEPT=yes", "--ulimit", "nofile=100:200", "--sysctl", "net.core.somaxconn=99")
	before := r.first.Docker("service", "inspect", "--format", "{{json .PreviousSpec}}", "db")
	if detail := r.finding(3, "unschedulable").Detail; !strings.Contains(detail, "node.role==worker") || !strings.Contains(detail, "node.role==manager") {
		t.Errorf("the pair is not named: %s", detail)
	}
	r.first.CreateService("slow", "--replicas", "4", "--constraint", "node.role==worker", "--update-delay", "4s")
	r.Eventually("the slow service is up", func() bool { return len(r.first.RunningOn("slow")) == 4 })

	keeper := r.start(r.first, "NODEKEEPER_UPDATES_TIMEOUT=3s")
	r.first.Docker("service", "update", "--detach", "--no-resolve-image", "--env-add", "VERSION=2", "slow")
	state := func(service string) string {
		out, _ := r.first.Try("service", "inspect", "--format", "{{.UpdateStatus.State}}", service)
		return out
	}
	r.Eventually("db is rolled back and whole", func() bool { return state("db") == "rollback_completed" && len(r.first.RunningOn("db")) == 4 })
	if after := r.first.Docker("service", "inspect", "--format", "{{json .Spec}}", "db"); withoutDefaults(t, after) != withoutDefaults(t, before) {
		t.Errorf("the rollback changed the spec from\n%s\nto\n%s", before, after)
	}
	r.Eventually("the slow update ends", func() bool { return strings.HasSuffix(state("slow"), "completed") })
	if state("slow") != "completed" || !strings.Contains(keeper.get("/metrics"), "\nnodekeeper_rollbacks_total 1\n") {
		t.Errorf("the slow update is %s, or there was not exactly one rollback", state("slow"))
	}
	r.run(r.first, 0, "doctor")
}

// withoutDefaults keeps the parts of a spec that `docker service inspect` shows alike for the current and the previous one.
func withoutDefaults(t *testing.T, spec string) string {
	t.Helper()
	parsed := decode[struct {
		Labels       any
		TaskTemplate struct {
			ContainerSpec struct{ Image, Args, Env, Ulimits, Sysctls, StopGracePeriod any }
			Placement     any
		}
		Mode, EndpointSpec any
	}](t, spec)
	return fmt.Sprint(*parsed)
}

// The engine never shows a service's credentials, so a registry on the host's own loopback sees whether they survive.
func TestRollbackKeepsRegistryCredentials(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	pulls := make(chan string, 100)
	registry := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		user, _, given := request.BasicAuth()
		if !given {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		select {
		case pulls <- user:
		default:
		}
		w.WriteHeader(http.StatusNotFound) // the task then runs the host's own copy
	})}
	var listener net.Listener
	r.first.Within(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:5000")
		return err
	})
	go func() { _ = registry.Serve(listener) }()
	defer registry.Close()

	const image = "127.0.0.1:5000/private:1"
	login := t.TempDir()
	credentials := fmt.Sprintf(`{"auths": {"127.0.0.1:5000": {"auth": %q}}}`, base64.StdEncoding.EncodeToString([]byte("deployer:secret")))
	if err := os.WriteFile(filepath.Join(login, "config.json"), []byte(credentials), 0o600); err != nil {
		t.Fatal(err)
	}
	r.first.LoadImage()
	r.first.Docker("tag", lab.Image, image)
	r.first.Docker("--config", login, "service", "create", "--detach", "--no-resolve-image", "--with-registry-auth", "--endpoint-mode", "dnsrr",
		"--stop-grace-period", "1s", "--name", "app", image, "/busybox", "sleep", "3600")
	r.Eventually("the service is up", func() bool { return len(r.first.RunningOn("app")) == 1 })
	r.first.Docker("service", "update", "--detach", "--no-resolve-image", "--constraint-add", "node.role==worker", "app")
	r.Eventually("its update is stuck", func() bool { return len(r.first.RunningOn("app")) == 0 })
	for len(pulls) > 0 {
		<-pulls
	}

	r.start(r.first, "NODEKEEPER_UPDATES_TIMEOUT=2s")
	r.Eventually("it is rolled back", func() bool { return len(r.first.RunningOn("app")) == 1 })
	if len(pulls) == 0 || <-pulls != "deployer" {
		t.Error("the rolled-back task was pulled without the service's credentials")
	}
}

func TestPrintedFixFreesAHeldNetwork(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	r.env = append(r.env, "NODEKEEPER_POLICY_SCALED_IN_GRACE=0s")
	withCloud := r.env
	for network, env := range map[string][]string{"with-cloud": withCloud, "without": append(slices.Clone(withCloud), "NODEKEEPER_AZURE_RESOURCE_GROUP=")} {
		r.env = env
		dead := r.holdNetwork(network)
		finding := r.finding(0, "held-network")
		if finding.Subject != network || !strings.Contains(finding.Detail, dead.Name) {
			t.Fatalf("the network is not traced to %s: %+v", dead.Name, finding)
		}
		if out, err := r.command(r.first, "sh", "-c", finding.Fix).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", finding.Fix, err, out)
		}
		// With no cloud to prove the node dead, the fix only looks, and the operator decides.
		if network == "without" {
			if r.first.Lacks(dead.NodeID) || !strings.Contains(finding.Detail, "nodekeeper retire") {
				t.Fatalf("the fix removed the node, or the finding does not say what would: %+v", finding)
			}
			r.run(r.first, 0, "retire", dead.NodeID, "--yes")
		}
		r.first.Docker("network", "rm", network)
	}
}

func TestEvaluatorAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	ssd, plain := r.join(fleet.Worker, "--label", "Rack=A1"), r.join(fleet.Worker)
	r.first.Docker("node", "update", "--label-add", "disk=SSD", "--label-add", "Zone=a", "--label-add", "empty=", ssd.NodeID)
	r.first.Docker("node", "update", "--label-add", "disk=hdd", plain.NodeID)
	client := r.client()
	nodes, err := client.Nodes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	arch := nodes[0].Arch
	cases := []string{
		"node.id==" + ssd.NodeID, "node.id!=" + ssd.NodeID, "node.id==" + strings.ToUpper(ssd.NodeID), "node.id==" + ssd.NodeID[:8],
		"node.hostname==" + ssd.Name, "node.hostname!=" + ssd.Name, "NODE.Hostname == " + strings.ToUpper(ssd.Name), "node.hostname==agents*",
		"node.role==manager", "node.role!=manager", "node.role==WORKER", "node.role==nobody",
		"node.platform.os==linux", "node.platform.os!=Linux", "node.platform.os==windows",
		"node.platform.arch==" + arch, "node.platform.arch!=" + arch, "node.platform.arch==amd64",
		"node.ip==" + ssd.Addr.String(), "node.ip!=" + ssd.Addr.String(), "node.ip==10.1.0.0/16", "node.ip!=10.1.0.4/31", "node.ip==10.1.0.7/31",
		"node.ip==10.2.0.0/16", "node.ip==::ffff:" + ssd.Addr.String(), "node.ip!=fd00::/8", "node.ip==nonsense", "node.ip!=nonsense",
		"node.labels.disk==ssd", "node.labels.disk!=SSD", "node.labels.Disk==ssd", "Node.Labels.disk==hdd", "node.labels.Zone==A", "node.labels.zone!=a",
		"node.labels.missing==x", "node.labels.missing!=x", "node.labels.empty!=x", "node.labels.!=x",
		"engine.labels.Rack==a1", "engine.labels.Rack!=A1", "engine.labels.rack==A1", "ENGINE.labels.missing!=x",
		"node.unknown==x", "node.unknown!=x", "node.role==worker,node.labels.disk!=hdd", "node.role==worker,node.role==manager",
	}
	// A global service gets a task on each node that fits, and needs no image for that.
	for i, text := range cases {
		flags := []string{"--mode", "global", "--restart-condition", "none"}
		for one := range strings.SplitSeq(text, ",") {
			flags = append(flags, "--constraint", one)
		}
		r.first.CreateService(fmt.Sprint("case", i), flags...)
	}
	time.Sleep(3 * time.Second) // a task that is never created leaves nothing to wait for
	services, servicesErr := client.Services(t.Context())
	tasks, tasksErr := client.Tasks(t.Context(), fleet.TaskFilter{})
	if servicesErr != nil || tasksErr != nil || len(services) != len(cases) {
		t.Fatal(servicesErr, tasksErr, len(services))
	}
	for _, service := range services {
		for _, node := range nodes {
			placed := slices.ContainsFunc(tasks, func(task fleet.Task) bool {
				return task.ServiceID == service.ID && task.NodeID == node.ID && task.State != fleet.TaskPending
			})
			if fits := constraint.Parse(service.Constraints).Fits(&node); fits != placed {
				t.Errorf("%v on %s: the evaluator says %v, and the scheduler %v", service.Constraints, node.Hostname, fits, placed)
			}
		}
	}
	t.Logf("%d sets of constraints on %d nodes, %d tasks placed", len(cases), len(nodes), len(tasks))
}
