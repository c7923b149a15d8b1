import { age, ageOf, countdown, setClock, stamp, tick } from "./clock.js";
import { byID, element, fill, holdingStill, say, visible } from "./dom.js";

const refreshEvery = 3000;
const mostListed = 50;

// Each look has a sign of its own, so that nobody needs to tell the colours apart. Most are the classes of a node.
const looks = {
  "failed": ["!", "bad"],
  "unreachable": ["U", "bad"],
  "in trouble": ["▲", "dead"],
  "sick": ["#", "bad"],
  "unknown": ["?", "doubt"],
  "leaving": ["→", "moving"],
  "overprovisioned": ["+", "dead"],
  "replaced": ["R", "dead"],
  "scaled-in": ["×", "dead"],
  "superseded": ["2", "dead"],
  "stopped": ["■", "idle"],
  "maintenance": ["M", "idle"],
  "unmanaged": ["–", "idle"],
  "no-node": ["○", "empty"],
  "healthy": ["✓", "good"],
  "not current": ["…", "idle"],
  "gone": ["·", "empty"],
};
const pendingActions = ["error", "hold", "drain", "promote", "repair", "remove", "wait"];

let view = null;
let silence = null; // why the service does not answer, if it does not
let chosen = null; // the id of the machine whose evidence is shown
let opener = null; // the key of the button that chose it
const tabStops = new Map(); // by a group's id: the id of the cell that Tab reaches
const cells = new Map(); // by a group's id: its machines, in the places that they were first given

const machines = () => view.groups.flatMap((group) => group.machines);
const isCurrent = () => !silence && !view.blind;
const isMissing = (machine) => machine.raft === "Unreachable" && machine.class !== "maintenance";
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// lookOf never shows a tick for a machine that is in trouble, or of which nothing is known now.
function lookOf(machine) {
  if (machine.class === "gone") {
    return "gone";
  }
  if (!isCurrent()) {
    return "not current";
  }
  if (isMissing(machine)) {
    return "unreachable";
  }
  if (machine.trouble && machine.class === "healthy") {
    return "in trouble";
  }
  return Object.hasOwn(looks, machine.class) ? machine.class : "unknown";
}

function sign(look) {
  return element("span", { "class": "sign " + looks[look][1], "aria-hidden": "true" }, looks[look][0]);
}

function nodeButton(machine, list) {
  return element("button", { "type": "button", "class": "node", "data-id": machine.id, "data-key": list + machine.id },
    sign(lookOf(machine)), element("span", { class: "label" }, machine.name));
}

function describe(machine) {
  const words = [machine.class];
  if (machine.raft === "Unreachable") {
    words.push(machine.raft);
  }
  if (pendingActions.includes(machine.action)) {
    words.push(machine.wait?.then ?? (machine.hold ? "held" : machine.action));
  }
  return words.join(", ");
}

// describeFully gives the parts of a line, since its times keep running.
function describeFully(machine) {
  if (machine.wait) {
    return [describe(machine) + " in ", countdown(machine.wait.until)];
  }
  return machine.hold ? [describe(machine) + " for at least ", age(machine.hold.since)] : [describe(machine)];
}

// Find

const sought = () => byID("find").value.trim().toLowerCase();

function finder(textOf) {
  const words = sought();
  return (item) => !words || textOf(item).toLowerCase().includes(words);
}

const machineText = (machine) => [machine.name, machine.id, machine.aliases, describe(machine)].join(" ");
const eventText = (event) => [event.message, event.id, event.group, event.class, event.reason, event.warning].join(" ");
const isAbout = (event, machine) => event.id === machine.id || event.subject.split(/, | and /).includes(machine.name);

function foundEvents() {
  if (!sought()) {
    return view.events;
  }
  const found = machines().filter(finder(machineText));
  const names = new Set(found.flatMap((machine) => [machine.id, machine.name]));
  const matches = finder(eventText);
  return view.events.filter((event) => matches(event) || names.has(event.id) || names.has(event.subject));
}

function showFound(events) {
  const count = machines().filter(finder(machineText)).length;
  const result = count + events.length ? `Found ${plural(count, "machine")} and ${plural(events.length, "event")}.` : "No machine or event matches.";
  say("found", sought() ? result : "");
}

// The sections

function showBar() {
  const summary = silence ? { tone: "bad", text: "nodekeeper does not answer" } : view.summary;
  byID("bar").className = summary.tone;
  say("summary", summary.text);
  say("freshness", view?.read_at ? `Data from ${stamp(view.read_at)}, ${ageOf(view.read_at)} ago` : "No data from the swarm");
  document.title = visible(`${summary.text}: nodekeeper ${view?.name ?? ""}`);
}

function showLinks() {
  byID("links").hidden = !view.links;
  fill(byID("links"), [element("span", { class: "quiet" }, "Simulate:"), ...(view.links ?? []).map(({ name, path }) =>
    element("a", { href: path, ...(path === location.pathname && { "aria-current": "page" }) }, name))]);
}

// unbroken keeps a line from ending at a hyphen within a name.
function unbroken(names) {
  return names.split(" ").flatMap((word) => [element("span", { class: "word" }, word), " "]);
}

// prose sets what is between backticks as code, which is how commands and settings are written in a message.
function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? element("kbd", {}, piece) : piece));
}

function troubleRow(trouble) {
  return element("li", { "data-key": trouble.check + trouble.subject },
    element("div", { class: "title" },
      element("span", { class: "badge " + (trouble.severity === "error" ? "bad" : "dead") }, trouble.severity),
      element("strong", {}, ...unbroken(trouble.subject)),
      element("span", { class: "when" }, trouble.check + ", seen for ", age(trouble.since))),
    element("div", {}, ...prose(trouble.detail)),
    trouble.fix && element("code", {}, trouble.fix));
}

function showTrouble() {
  say("role", silence ? `The service does not answer (${silence}), so this page is out of date. It keeps trying.` : view.role);
  const rows = view.trouble.slice(0, mostListed).map(troubleRow);
  if (view.trouble.length > mostListed) {
    rows.push(element("li", {}, `And ${view.trouble.length - mostListed} more. nodekeeper doctor lists them all.`));
  }
  if (rows.length === 0 && isCurrent() && !view.standby) {
    rows.push(element("li", { class: "quiet" }, "No trouble was found."));
  }
  fill(byID("trouble"), rows);
}

function quorumSentence() {
  const { members, reachable, can_lose: canLose, no_leader: noLeader } = view.managers;
  if (noLeader) {
    return "The swarm has no leader. Run nodekeeper doctor on a manager.";
  }
  if (members === 0) {
    return "They have not been counted yet.";
  }
  const count = `${reachable} of ${members} Reachable`;
  if (!isCurrent()) {
    return count + ", when they were last counted.";
  }
  return count + (canLose ? `. The swarm can lose ${canLose} and keep its quorum.` : ". Losing one would cost the quorum.");
}

const raftWords = (machine) => machine.raft + (machine.class === "maintenance" ? ", in maintenance" : "");

function showManagers() {
  const { members, can_lose: canLose, no_leader: noLeader } = view.managers;
  say("quorum", quorumSentence());
  byID("quorum").classList.toggle("alarm", noLeader || (members > 1 && canLose === 0));
  fill(byID("managers"), machines().filter((machine) => machine.raft).map((machine) =>
    element("li", { "data-key": machine.id }, nodeButton(machine, "managers"),
      isCurrent() && element("span", { class: isMissing(machine) ? "alarm" : "quiet" }, raftWords(machine)))));
}

// holdRow says once why a rule holds some nodes.
function holdRow(held) {
  const { rule, why } = held[0].hold;
  const latest = held.map((machine) => machine.hold.since).reduce((a, b) => (new Date(a) > new Date(b) ? a : b));
  const chips = held.slice(0, mostListed).map((machine) => element("li", { "data-key": machine.id }, nodeButton(machine, "pending")));
  if (held.length > mostListed) {
    chips.push(element("li", {}, `and ${held.length - mostListed} more`));
  }
  return element("li", { "data-key": rule + held[0].id },
    element("div", {}, element("strong", {}, `${plural(held.length, "node")} held by the rule ${rule}`), " for at least ", age(latest)),
    element("div", { class: "quiet" }, ...prose(why)),
    element("ul", { class: "chips" }, ...chips));
}

function pendingRow(machine) {
  return element("li", { "data-key": machine.id },
    element("div", { class: "title" }, nodeButton(machine, "pending"), element("span", {}, ...describeFully(machine))),
    element("div", { class: "quiet" }, ...prose(machine.reason)));
}

function showPending() {
  const rank = (machine) => pendingActions.indexOf(machine.action);
  const pending = machines().filter((machine) => rank(machine) >= 0).filter(finder(machineText));
  pending.sort((a, b) => rank(a) - rank(b) || new Date(a.wait?.until ?? 0) - new Date(b.wait?.until ?? 0));
  const alike = [...Map.groupBy(pending, (machine) => (machine.hold ? "held " + machine.hold.why : machine.id)).values()];
  const rows = alike.slice(0, mostListed).map((some) => (some[0].hold ? holdRow(some) : pendingRow(some[0])));
  if (alike.length > mostListed) {
    rows.push(element("li", {}, `And ${alike.length - mostListed} more. Find them by name, or by "held" or "removed".`));
  }
  fill(byID("pending"), rows.length ? rows : [element("li", { class: "quiet" }, isCurrent() ? "Nothing." : "Nothing, when it was last known.")]);
}

// placeMachines keeps each machine in its cell. One that goes leaves a gap, which a new one fills unless it is in use.
function placeMachines() {
  const focused = document.activeElement?.dataset.id;
  const listed = new Set(machines().map((machine) => machine.id));
  for (const group of view.groups) {
    const unplaced = new Map(group.machines.map((machine) => [machine.id, machine]));
    const hasNotMoved = ({ id }) => unplaced.has(id) || !listed.has(id); // to another group
    const places = (cells.get(group.id) ?? []).filter(hasNotMoved).map(({ id, name }) => {
      const machine = unplaced.get(id) ?? { id, name, class: "gone" };
      unplaced.delete(id);
      return machine;
    });
    const gaps = [...places.keys()].filter((at) => places[at].class === "gone" && ![focused, chosen].includes(places[at].id));
    for (const machine of unplaced.values()) {
      places[gaps.shift() ?? places.length] = machine;
    }
    cells.set(group.id, places);
  }
}

function legend(group) {
  const byLook = Map.groupBy(cells.get(group.id), lookOf);
  return element("ul", { class: "chips legend", tabindex: -1 }, ...Object.keys(looks).filter((look) => byLook.has(look)).map((look) =>
    element("li", { "data-key": look }, sign(look), `${byLook.get(look).length} ${look}`)));
}

// A grid is one stop for Tab, however many machines it has.
function grid(group) {
  const shown = cells.get(group.id).filter(finder(machineText));
  const stop = shown.find((machine) => machine.id === tabStops.get(group.id)) ?? shown[0];
  return element("div", { "class": "grid", "role": "toolbar", "aria-label": group.name, "data-group": group.id }, ...shown.map((machine) => {
    const [symbol, tone] = looks[lookOf(machine)];
    const label = `${machine.name}: ${describe(machine)}`;
    return element("button", {
      "type": "button", "class": "sign " + tone, "title": label, "aria-label": label, "aria-pressed": machine.id === chosen,
      "tabindex": machine === stop ? 0 : -1, "data-id": machine.id, "data-key": "grid" + machine.id,
    }, symbol);
  }));
}

function showGroups() {
  fill(byID("groups"), view.groups.map((group) => element("div", { "data-key": group.id },
    element("h3", {}, group.name + " ", element("span", { class: "quiet" }, group.summary)), legend(group), grid(group))));
}

function noteRow(note) {
  const parts = prose(note.text);
  if (note.ago) {
    parts.push(" ", age(note.ago), " ago.");
  }
  if (note.in) {
    parts.push(" in ", countdown(note.in), ".");
  }
  return element("li", { "data-key": note.title }, element("strong", { class: note.alarm ? "alarm" : "" }, note.title), element("div", {}, ...parts));
}

function showNotes() {
  fill(byID("scaling"), (view.scaling ?? []).map(noteRow));
  fill(byID("backups"), (view.backups ?? []).map(noteRow));
}

function eventRow(event) {
  return element("li", { "data-key": event.time + event.type + event.subject },
    element("div", { class: "when" }, stamp(event.time) + ", ", age(event.time), " ago"),
    element("div", {}, event.message + (event.class ? ` (${event.class})` : "")),
    event.reason && element("div", { class: "quiet" }, ...prose(event.reason)),
    event.warning && element("div", {}, element("span", { class: "badge dead" }, "warning"), " ", ...prose(event.warning)));
}

function showTimeline(events) {
  const rows = events.map(eventRow);
  if (view.events_error) {
    rows.unshift(element("li", { class: "alarm" }, "Some events may be missing: " + view.events_error));
  }
  fill(byID("timeline"), rows.length ? rows : [element("li", { class: "quiet" }, sought() ? "No event matches." : "No event is on record.")]);
}

function part(title, tag, attributes, items) {
  return items.length > 0 && element("div", { "data-key": title }, element("h3", {}, title), element(tag, attributes, ...items));
}

function showEvidence() {
  const machine = machines().find(({ id }) => id === chosen) ?? [...cells.values()].flat().find(({ id }) => id === chosen);
  byID("evidence").hidden = !machine;
  if (!machine) {
    return;
  }
  say("evidence-title", machine.name);
  fill(byID("evidence-body"), [
    element("p", {}, sign(lookOf(machine)), " ", ...describeFully(machine)),
    element("p", {}, ...prose(machine.reason ?? "It is no longer listed.")),
    part("Trouble", "ol", { class: "rows" }, (machine.trouble ?? []).map((at) => view.trouble[at]).filter(Boolean).map(troubleRow)),
    element("dl", {}, ...(machine.evidence ?? []).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    part("Rules that applied", "ul", {}, (machine.rules ?? []).map((rule) => element("li", {}, rule))),
    part("Events", "ol", { class: "rows" }, view.events.filter((event) => isAbout(event, machine)).map(eventRow)),
  ].filter(Boolean));
}

// focusOn falls back on a machine's cell, which is still there when its row or the machine itself has gone.
function focusOn(key, id, options) {
  const buttons = [...document.querySelectorAll("button[data-key]")];
  const target = buttons.find((button) => button.dataset.key === key) ?? buttons.find((button) => button.dataset.key === "grid" + id);
  (target ?? byID("find")).focus(options);
}

function show() {
  const focused = document.activeElement;
  const events = foundEvents();
  document.body.classList.toggle("standby", view.standby);
  say("name", view.name);
  showFound(events);
  showLinks();
  showTrouble();
  showManagers();
  showPending();
  showGroups();
  showNotes();
  showEvidence();
  showTimeline(events);
  if (focused?.dataset.id && focused !== document.activeElement) {
    focusOn(focused.dataset.key, focused.dataset.id, { preventScroll: true });
  }
}

async function refresh() {
  const isFirst = view === null;
  try {
    const answer = await fetch("page/view.json", { signal: AbortSignal.timeout(10000) });
    if (!answer.ok) {
      throw new Error("HTTP " + answer.status);
    }
    view = await answer.json();
    silence = null;
    setClock(view.now);
    placeMachines();
  } catch (error) {
    silence = error.message;
  }
  setTimeout(refresh, refreshEvery);
  showBar();
  if (view && isFirst) {
    show();
  } else if (view) {
    holdingStill(byID("groups"), show);
  }
}

// The keyboard and the mouse

function openEvidence(button) {
  ({ id: chosen, key: opener } = button.dataset);
  tabStops.set(button.parentElement.dataset.group, chosen);
  button.closest("section").after(byID("evidence"));
  show();
  byID("evidence").focus();
}

function closeEvidence() {
  const id = chosen;
  chosen = null;
  show();
  focusOn(opener, id);
}

function moveInGrid(event) {
  const buttons = [...event.target.parentElement.children];
  const columns = buttons.filter((button) => button.offsetTop === buttons[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -buttons.length, End: buttons.length }[event.key];
  if (step) {
    event.preventDefault();
    const next = buttons[Math.min(Math.max(buttons.indexOf(event.target) + step, 0), buttons.length - 1)];
    tabStops.set(next.parentElement.dataset.group, next.dataset.id);
    event.target.tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  }
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-id]");
  if (button) {
    openEvidence(button);
  }
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && chosen !== null) {
    closeEvidence();
  } else if (event.target.parentElement?.classList.contains("grid")) {
    moveInGrid(event);
  }
});
byID("close").addEventListener("click", closeEvidence);
byID("find").addEventListener("input", () => view && show());
setInterval(() => {
  tick();
  if (view) {
    showBar();
  }
}, 1000);
refresh();
