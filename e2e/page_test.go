//go:build e2e

package e2e

import (
	"bufio"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

const fitsWindow = "document.documentElement.scrollWidth <= Math.min(innerWidth, screen.width)"

func TestPageWithAThousandNodesAndHostileNames(t *testing.T) {
	t.Parallel()
	r := newSimulatedRig(t, sim.AutoScaling)
	nodes := r.world.Populate(r.group, 1000)
	const markup = `<img src=x onerror=alert(1)>"'</script>`
	r.world.Advance(time.Hour)
	for i, hostname := range []string{markup, "\u202egnp.exe\x1b[2J", strings.Repeat("long", 80), "__proto__"} {
		nodes[i].Hostname = hostname
		r.world.SetState(nodes[i], fleet.NodeDown)
	}
	r.env = slices.Concat(r.env, standin.Engine(t, r.world).Env, []string{"NODEKEEPER_POLICY_SCALED_IN_GRACE=0s", "NODEKEEPER_SERVICE_RESYNC=1s"})
	nodekeeper := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), binary(t), args...)
		command.Env = slices.Clone(r.env)
		return command
	}
	const steadyLease = "NODEKEEPER_SERVICE_LEASE=5m" // a busy machine must not make the two copies swap
	leader, b := r.startProcess("the leader", nodekeeper("run"), steadyLease), newBrowser(t)
	b.resize(1280, 900, "light")
	b.open(leader.address)
	b.await("document.querySelectorAll('.grid button').length == 1001")
	b.awaitText("quorum", "1 of 1 Reachable")
	for _, shown := range []string{markup, `\u202egnp.exe\u001b[2J`, "__proto__"} {
		b.awaitText("pending", shown)
	}
	b.await("new Set([...document.querySelectorAll('.grid button')].map(cell => cell.textContent)).size == 3") // a sign for each class
	b.await(fitsWindow)
	b.screenshot("thousand-wide")

	// By keyboard alone: a grid is one stop, and the focus outlasts a refresh.
	b.value("document.getElementById('find').focus()")
	for _, key := range []string{"Tab", "ArrowRight", "ArrowLeft", "Enter"} {
		b.press(key)
	}
	b.awaitText("evidence", markup)
	b.awaitText("evidence", nodes[0].Machine.ID+": running")
	b.press("Escape")
	r.world.Kill(nodes[5])
	b.awaitText("timeline", "removed "+nodes[5].Hostname)
	b.await("document.getElementById('evidence').hidden && document.activeElement.dataset.id == '" + nodes[0].ID + "'")
	b.press("Tab")
	b.await("document.activeElement.title.startsWith('control-0')")
	b.press("Enter")
	b.await("scrollY > 0 && document.getElementById('evidence').getBoundingClientRect().top > 0") // it is shown beside the last cell too
	b.press("Escape")

	if out, err := nodekeeper("pause", "--reason", markup).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	b.awaitText("trouble", markup)
	b.awaitText("timeline", markup)
	b.value("document.getElementById('find').focus()")
	b.call("Input.insertText", object{"text": "LONGlong"})
	b.await("document.querySelectorAll('.grid button').length == 1")
	b.resize(360, 740, "dark")
	b.value("document.querySelector('.grid button').click()")
	b.await(fitsWindow + " && getComputedStyle(document.body).backgroundColor == 'rgb(16, 19, 24)'")
	b.await("document.getElementById('close').getBoundingClientRect().bottom < innerHeight")
	b.await("document.querySelectorAll('img, body script').length == 0")
	b.screenshot("hostile-narrow")

	if len(b.complaints) > 0 {
		t.Errorf("the browser complains: %v", b.complaints)
	}
	for _, request := range b.requests {
		if !strings.HasPrefix(request, "GET http://"+leader.address+"/") {
			t.Errorf("the page asked for %s", request)
		}
	}
	// The policy is in force, so even a slip in the script could not turn a name into markup.
	b.await("(() => { try { document.body.innerHTML = '<b>'; } catch (refusal) { return refusal instanceof TypeError; } })()")

	standby := r.startProcess("the standby", nodekeeper("run"), steadyLease)
	b.open(standby.address)
	b.awaitText("role", "(run) leads")
	b.awaitText("timeline", "removed "+nodes[5].Hostname)
	standby.kill()
	b.awaitText("trouble", "does not answer")
}

func TestPageOfTheDemo(t *testing.T) {
	t.Parallel()
	demo := exec.CommandContext(t.Context(), binary(t), "demo", "--serve", "--listen", "127.0.0.1:0")
	out, err := demo.StdoutPipe()
	if err != nil || demo.Start() != nil {
		t.Fatal("the demo does not start", err)
	}
	t.Cleanup(func() { _ = demo.Wait() }) // it reports the kill
	var address string
	for lines := bufio.NewScanner(out); address == "" && lines.Scan(); {
		_, address, _ = strings.Cut(strings.TrimSuffix(lines.Text(), "/"), "http://")
	}
	b := newBrowser(t)
	b.resize(1200, 1040, "light")
	b.open(address)
	b.awaitText("quorum", "5 of 5 Reachable. The swarm can lose 2")
	b.awaitText("pending", "failed, due in")
	b.awaitText("timeline", "removed agents")
	b.screenshot("demo")
	b.value("[...document.querySelectorAll('#pending button')].at(-1).click()")
	b.awaitText("evidence", "Rules that applied")
	b.resize(1200, 760, "dark")
	b.screenshot("demo-evidence")
	b.press("Escape")
	b.resize(390, 1300, "light")
	b.await(fitsWindow)
	b.screenshot("demo-narrow")
}
