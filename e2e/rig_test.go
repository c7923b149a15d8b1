//go:build e2e

// Package e2e runs the built binary against real engines, with stand-ins for the clouds.
package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// rig is a lab whose hosts are also the machines of a simulated group.
type rig struct {
	*lab.Lab
	tb       testing.TB
	world    *sim.World
	group    *sim.Group
	cloud    *standin.Server
	env      []string
	first    *vm
	launched int
}

type vm struct {
	*lab.Host
	machine *sim.Machine
}

// newRig starts a swarm of one manager, which is the group's first machine.
func newRig(tb testing.TB, kind sim.Kind) *rig {
	tb.Helper()
	r := newSimulatedRig(tb, kind)
	r.Lab = lab.New(tb)
	r.first = r.launch()
	r.first.InitSwarm()
	return r
}

// newSimulatedRig has a cloud with one empty group, and no lab.
func newSimulatedRig(tb testing.TB, kind sim.Kind) *rig {
	tb.Helper()
	r := &rig{tb: tb, world: sim.New()}
	r.group = r.world.AddGroup(kind, "agents")
	r.env = []string{"PATH=" + filepath.Dir(binary(tb)) + ":" + os.Getenv("PATH"), "NODEKEEPER_CONFIG=" + os.DevNull}
	if kind == sim.AutoScaling {
		r.cloud = standin.AWS(tb, r.world)
		r.env = append(r.env, "NODEKEEPER_AWS_GROUPS=agents")
	} else {
		r.cloud = standin.Azure(tb, r.world)
	}
	r.env = append(r.env, r.cloud.Env...)
	return r
}

func binary(tb testing.TB) string {
	tb.Helper()
	path, err := filepath.Abs("../bin/nodekeeper")
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		tb.Fatalf("run `make build` first: %v", err)
	}
	return path
}

func (r *rig) launch(engineFlags ...string) *vm {
	machine := r.world.Launch(r.group, r.launched)
	r.launched++
	return &vm{r.AddHost(machine.Hostname, machine.Addr, engineFlags...), machine}
}

func (r *rig) join(role fleet.Role, engineFlags ...string) *vm {
	joined := r.launch(engineFlags...)
	joined.Join(r.first.Host, role)
	return joined
}

// outsider joins a worker that is no machine of the group.
func (r *rig) outsider(name, address string) *lab.Host {
	host := r.AddHost(name, netip.MustParseAddr(address))
	host.Join(r.first.Host, fleet.Worker)
	return host
}

func (r *rig) destroy(v *vm) {
	v.PowerOff()
	r.world.Destroy(v.machine, sim.CauseScaleIn)
}

func (r *rig) machineOf(v *vm) (copied sim.Machine) {
	r.world.Do(func() { copied = *v.machine })
	return copied
}

func (r *rig) command(on *vm, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(r.tb.Context(), program, args...)
	command.Env = append(slices.Clone(r.env), "DOCKER_HOST="+on.DockerHost())
	return command
}

// run runs nodekeeper against a manager, logs what an operator would read, and gives its stdout.
func (r *rig) run(on *vm, code int, args ...string) string {
	r.tb.Helper()
	var stdout, stderr bytes.Buffer
	command := r.command(on, binary(r.tb), args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	_ = command.Run()
	if !slices.Contains(args, "json") {
		r.tb.Logf("$ nodekeeper %s\n%s%s", strings.Join(args, " "), &stdout, &stderr)
	}
	if got := command.ProcessState.ExitCode(); got != code {
		r.tb.Fatalf("nodekeeper %v exited %d, not %d:\n%s%s", args, got, code, &stdout, &stderr)
	}
	return stdout.String()
}

func decode[T any](tb testing.TB, text string) *T {
	tb.Helper()
	var document T
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		tb.Fatalf("%v in %q", err, text)
	}
	return &document
}

// expect checks a node's class and action in a fresh plan.
func (r *rig) expect(nodeID, want string, flags ...string) {
	r.tb.Helper()
	for _, row := range decode[reconcile.Report](r.tb, r.run(r.first, 0, append([]string{"plan", "-o", "json"}, flags...)...)).Nodes {
		if row.ID == nodeID {
			if got := string(row.Class) + " " + string(row.Action); got != want {
				r.tb.Fatalf("%s is %q, not %q: %s", row.Hostname, got, want, row.Reason)
			}
			return
		}
	}
	r.tb.Fatalf("node %s is not in the plan", nodeID)
}

func (r *rig) awaitAdoption(through *vm, adopted ...*vm) {
	r.tb.Helper()
	for _, v := range adopted {
		r.Eventually(v.Name+" is adopted", func() bool { return strings.Contains(through.Inspect(v.NodeID, "{{.Spec.Labels}}"), fleet.LabelOwner) })
	}
}

// service is a running `nodekeeper run`.
type service struct {
	process *exec.Cmd
	address string
	logFile string
}

func (r *rig) start(on *vm, env ...string) *service {
	r.tb.Helper()
	return r.startProcess(on.Name, r.command(on, binary(r.tb), "run"), env...)
}

func (r *rig) startProcess(where string, process *exec.Cmd, env ...string) *service {
	r.tb.Helper()
	s := r.launchProcess(where, process, env...)
	lab.Within(r.tb, lab.Patience, "the copy on "+where+" is ready", func() bool { return s.get("/readyz") != "" })
	return s
}

// launchProcess does not wait until the copy is ready, which one on a worker never is.
func (r *rig) launchProcess(where string, process *exec.Cmd, env ...string) *service {
	r.tb.Helper()
	probe, err := new(net.ListenConfig).Listen(r.tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		r.tb.Fatal(err)
	}
	s := &service{process: process, address: probe.Addr().String(), logFile: filepath.Join(r.tb.TempDir(), "log")}
	probe.Close()
	log, err := os.Create(s.logFile)
	if err != nil {
		r.tb.Fatal(err)
	}
	defer log.Close()
	s.process.Env = slices.Concat(s.process.Env, []string{"NODEKEEPER_SERVICE_LISTEN=" + s.address, "NODEKEEPER_SERVICE_LEASE=5s"}, env)
	s.process.Stderr, s.process.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := s.process.Start(); err != nil {
		r.tb.Fatal(err)
	}
	r.tb.Cleanup(func() {
		s.kill()
		if _, isTest := r.tb.(*testing.T); isTest || r.tb.Failed() {
			r.tb.Logf("the log of the copy on %s:\n%s", where, s.log())
		}
	})
	return s
}

func (s *service) kill() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}

func (s *service) log() string {
	text, _ := os.ReadFile(s.logFile)
	return string(text)
}

// get gives the body of a 200, or "".
func (s *service) get(path string) string {
	response, err := http.Get("http://" + s.address + path) //nolint:noctx // the server has time-outs
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

func (s *service) leads() bool { return strings.Contains(s.get("/metrics"), "\nnodekeeper_leader 1\n") }
