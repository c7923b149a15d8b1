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
	b.awaitText("backups", "Backups are off")
	b.awaitText("scaling", "No group is being scaled")
	b.await(fitsWindow)
	b.screenshot("thousand-wide")

	// By keyboard alone: a grid is one stop, and the focus outlasts a refresh.
	b.value("[...document.querySelectorAll('#pending button')].at(-1).focus()")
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
	b.awaitText("summary", "does not answer")
}

// serveDemo gives the address of the demo's page, and its process.
func serveDemo(t *testing.T) (address string, demo *exec.Cmd) {
	t.Helper()
	demo = exec.CommandContext(t.Context(), binary(t), "demo", "--serve", "--listen", "127.0.0.1:0")
	out, err := demo.StdoutPipe()
	if err != nil || demo.Start() != nil {
		t.Fatal("the demo does not start", err)
	}
	t.Cleanup(func() { _ = demo.Wait() }) // it reports the kill
	for lines := bufio.NewScanner(out); address == "" && lines.Scan(); {
		_, address, _ = strings.Cut(strings.TrimSuffix(lines.Text(), "/"), "http://")
	}
	return address, demo
}

func TestPageOfTheDemo(t *testing.T) {
	t.Parallel()
	address, _ := serveDemo(t)
	b := newBrowser(t)
	b.resize(1200, 1040, "light")
	b.open(address)
	b.awaitText("quorum", "5 of 5 Reachable. The swarm can lose 2")
	b.awaitText("pending", "failed, to be removed in")
	b.awaitText("trouble", "on a machine that runs")
	b.awaitText("timeline", "removed agents")
	b.awaitText("timeline", "still exists") // the warning of a removal
	b.awaitText("backups", "It was taken")
	b.await("/^\\d+m$/.test(document.querySelector('#backups time').innerText)")
	b.screenshot("demo")
	b.value("[...document.querySelectorAll('#pending button')].at(-1).click()")
	b.awaitText("evidence", "Rules that applied")
	b.resize(1200, 760, "dark")
	b.screenshot("demo-evidence")

	b.resize(390, 844, "light")
	b.press("Escape")
	b.press("Enter")
	b.await(fitsWindow + " && getComputedStyle(document.getElementById('evidence')).position == 'static'")
	b.await("[...document.querySelectorAll('button, input, a')].every(one => !one.offsetHeight || Math.min(one.offsetHeight, one.offsetWidth) >= 44)")
	b.screenshot("demo-narrow")

	for sought, found := range map[string]string{
		"agents_7":     "Found 1 machine and 0 events", // a machine's name
		"10.3.0.20":    "Found 1 machine and 0 events",
		"agents000015": "Found 1 machine and 1 event", // its node was removed, and its machine runs
		"nonsense":     "No machine or event matches",
	} {
		b.value("document.getElementById('find').select()")
		b.call("Input.insertText", object{"text": sought})
		b.awaitText("found", found)
	}
}

func TestPageInEachState(t *testing.T) {
	t.Parallel()
	address, demo := serveDemo(t)
	b := newBrowser(t)
	b.open(address)
	const noTicks = "![...document.querySelectorAll('main .good')].length"
	for _, state := range []struct{ link, summary, section, text, also string }{
		{"no trouble", "No trouble", "trouble", "No trouble was found", "true"},
		{"held", "1 error", "pending", "20 nodes held by the rule brake for at least", "document.getElementById('pending').innerText.split('network fault').length == 2"},
		{"Unreachable", "warning", "trouble", ":2377", "document.querySelectorAll('#managers .bad').length == 1"},
		{"no quorum", "The swarm has no leader", "trouble", "start the missing managers", noTicks},
		{"standby", "Standing by", "role", "manager2 leads", "true"},
		{"paused", "warning", "trouble", "moving disks", "true"},
		{"maintenance", "No trouble", "managers", "Unreachable, in maintenance", "!document.querySelector('main .bad, main .alarm') && /its time is up in 1\\dh/.test(document.body.innerText)"},
		{"scaling", "No trouble", "scaling", "may be 20 to 50. Machines that have yet to join: 4", "document.getElementById('scaling').innerText.includes('8 tasks of reports')"},
		{"restored", "No trouble", "backups", "restored from a backup", "document.getElementById('backups').innerText.includes('it ends by itself in')"},
		{"cloud error", "1 error", "trouble", "AccessDenied", "true"},
	} {
		b.await("(link => link ? !link.click() : false)([...document.links].find(link => link.text == '" + state.link + "'))")
		b.await("document.querySelector('[aria-current]').text == '" + state.link + "'")
		b.awaitText("summary", state.summary)
		b.awaitText(state.section, state.text)
		b.await(state.also)
		name := "state-" + strings.ReplaceAll(state.link, " ", "-")
		b.resize(390, 2000, "dark")
		b.await(fitsWindow)
		b.screenshot(name + "-narrow")
		b.resize(1200, 1000, "light")
		b.screenshot(name)
	}
	if len(b.complaints) > 0 {
		t.Errorf("the browser complains: %v", b.complaints)
	}

	b.resize(390, 844, "light")
	b.value("scrollTo(0, 900)")
	if err := demo.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	b.awaitText("summary", "does not answer")
	b.await("scrollY > 0 && document.getElementById('bar').getBoundingClientRect().top == 0 && " + noTicks)
	b.value("window.ages = () => [...document.querySelectorAll('#freshness, #trouble time')].map(age => age.innerText); window.before = ages()")
	b.await("before.length > 1 && ages().every((age, i) => age != before[i])")
	b.screenshot("state-stopped-narrow")
	b.resize(1200, 1000, "light")
	b.screenshot("state-stopped")
}

func TestPageHoldsStillThroughARefresh(t *testing.T) {
	t.Parallel()
	r := newSimulatedRig(t, sim.AutoScaling)
	nodes := r.world.Populate(r.group, 60)
	r.world.Advance(time.Hour)
	service := exec.CommandContext(t.Context(), binary(t), "run")
	service.Env = slices.Concat(r.env, standin.Engine(t, r.world).Env, []string{"NODEKEEPER_POLICY_SCALED_IN_GRACE=0s", "NODEKEEPER_SERVICE_RESYNC=1s"})
	r.env = service.Env
	b := newBrowser(t)
	b.open(r.startProcess("the service", service, "NODEKEEPER_SERVICE_LEASE=5m").address)
	b.await("document.querySelectorAll('.grid .good').length == 60")
	r.world.Kill(nodes[0])
	b.awaitText("timeline", "removed "+nodes[0].Hostname)

	cell := func(node *sim.Node) string { return "document.querySelector('.grid [data-id=\"" + node.ID + "\"]')" }
	place := "JSON.stringify((({x, y}) => [x, y].map(Math.round))(" + cell(nodes[59]) + ".getBoundingClientRect()))"
	for i, width := range []int{1200, 390} {
		removed, failed := nodes[1+i], nodes[10+i]
		b.resize(width, 760, "light")
		b.value(cell(removed) + ".focus()")
		b.value("(text => getSelection().setBaseAndExtent(text, 0, text, 7))(document.querySelector('#timeline li').children[1].firstChild)")
		before := b.value(place)
		r.world.SetState(failed, fleet.NodeDown)
		r.world.Kill(removed)
		b.awaitText("pending", failed.Hostname)
		b.awaitText("timeline", "removed "+removed.Hostname)
		b.await(cell(removed) + ".title.endsWith('gone')")
		if after := b.value(place); before == nil || after != before {
			t.Errorf("at %d px, the last cell moved from %v to %v", width, before, after)
		}
		b.await("getSelection().toString() == 'removed' && document.activeElement == " + cell(removed))
		b.press("Enter")
		b.awaitText("evidence", "removed "+removed.Hostname) // its event
		b.press("Escape")
	}
}
