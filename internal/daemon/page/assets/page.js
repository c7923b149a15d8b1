// Names come from nodes and clouds, so they reach the page only as text nodes and plain attributes.

const refreshEvery = 3000;
const mostPending = 50;

// Each class has a sign of its own, so that nobody needs to tell the colours apart.
const classes = {
  "failed": ["!", "bad"],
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
};
const pendingActions = ["error", "hold", "drain", "promote", "repair", "remove", "wait"];

const byID = (id) => document.getElementById(id);
let view = null;
let chosen = null; // the id of the machine whose evidence is shown
let opener = null; // the key of the button that chose it
const tabStops = new Map(); // by a group's place: the id of the cell that Tab reaches

// visible spells out the characters that would hide or reorder the text around them.
function visible(text) {
  return String(text).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => "\\u" + c.codePointAt(0).toString(16).padStart(4, "0"));
}

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, name.startsWith("data-") ? value : visible(value));
  }
  made.append(...children.filter(Boolean).map((child) => (child instanceof Node ? child : visible(child))));
  return made;
}

// fill changes only what differs, so that a refresh disturbs neither the focus, a selection nor a screen reader.
function fill(parent, children) {
  const before = [...parent.childNodes];
  children.forEach((child, i) => {
    const old = before[i];
    if (!old) {
      parent.append(child);
    } else if (old.isEqualNode(child)) {
      return;
    } else if (old.hasChildNodes() && old.cloneNode().isEqualNode(child.cloneNode())) {
      fill(old, [...child.childNodes]);
    } else {
      old.replaceWith(child);
    }
  });
  before.slice(children.length).forEach((old) => old.remove());
}

function say(id, text) {
  fill(byID(id), [document.createTextNode(visible(text))]);
}

function span(milliseconds) {
  const seconds = Math.max(Math.round(milliseconds / 1000), 0);
  const [size, unit] = [[172800, "d"], [7200, "h"], [120, "m"]].find(([least]) => seconds >= least) ?? [2, "s"];
  return Math.floor(seconds / (size / 2)) + unit;
}

const look = (name) => classes[name] ?? classes.unknown;
const machines = () => view.groups.flatMap((group) => group.machines);
const isPending = (machine) => pendingActions.includes(machine.action);

function sign(name) {
  return element("span", { "class": "sign " + look(name)[1], "aria-hidden": "true" }, look(name)[0]);
}

function nodeButton(machine, list) {
  return element("button", { "type": "button", "class": "node", "data-id": machine.id, "data-key": list + machine.id },
    sign(machine.class), element("span", { class: "label" }, machine.name));
}

function describe(machine) {
  if (machine.action === "wait" && machine.due) {
    return machine.class + ", due in " + span(new Date(machine.due) - new Date(view.now));
  }
  return machine.class + (isPending(machine) ? ", " + (machine.action === "hold" ? "held" : machine.action) : "");
}

function showTrouble(problems) {
  fill(byID("trouble"), problems.map((problem) => element("p", {}, element("strong", {}, "Trouble: "), problem)));
}

function showManagers() {
  const { members, reachable, can_lose: canLose, no_leader: noLeader } = view.managers;
  let sentence = `${reachable} of ${members} Reachable. ` + (canLose ? `The swarm can lose ${canLose} and keep its quorum.` : "Losing one would cost the quorum.");
  if (noLeader || members === 0) {
    sentence = noLeader ? "The swarm has no leader. Run nodekeeper doctor." : "They have not been counted yet.";
  }
  say("quorum", sentence);
  byID("quorum").classList.toggle("at-risk", noLeader || canLose === 0);
  fill(byID("managers"), machines().filter((machine) => machine.raft).map((machine) =>
    element("li", {}, nodeButton(machine, "managers"), element("span", { class: "quiet" }, machine.raft))));
}

function showPending() {
  const rank = (machine) => pendingActions.indexOf(machine.action);
  const pending = machines().filter(isPending).sort((a, b) => rank(a) - rank(b) || new Date(a.due ?? 0) - new Date(b.due ?? 0));
  const rows = pending.slice(0, mostPending).map((machine) => element("li", {},
    element("div", { class: "title" }, nodeButton(machine, "pending"), describe(machine)),
    element("div", { class: "quiet" }, machine.reason)));
  if (pending.length > mostPending) {
    rows.push(element("li", {}, `And ${pending.length - mostPending} more. Find "held" or "due" below.`));
  }
  fill(byID("pending"), rows.length ? rows : [element("li", { class: "quiet" }, "Nothing.")]);
}

function legend(group) {
  const counts = Object.keys(classes).map((name) => [name, group.machines.filter((machine) => machine.class === name).length]);
  return element("ul", { class: "chips legend" }, ...counts.filter(([, count]) => count).map(([name, count]) => element("li", {}, sign(name), `${count} ${name}`)));
}

// A grid is one stop for Tab, however many machines it has.
function grid(group, place, sought) {
  const shown = group.machines.filter((machine) => `${machine.name} ${machine.id} ${describe(machine)}`.toLowerCase().includes(sought));
  const stop = shown.find((machine) => machine.id === tabStops.get(place)) ?? shown[0];
  return element("div", { "class": "grid", "role": "toolbar", "aria-label": group.name, "data-place": place }, ...shown.map((machine) => {
    const label = `${machine.name}: ${describe(machine)}`;
    return element("button", {
      "type": "button", "class": "sign " + look(machine.class)[1], "title": label, "aria-label": label, "aria-pressed": machine.id === chosen,
      "tabindex": machine === stop ? 0 : -1, "data-id": machine.id, "data-key": "grid" + machine.id,
    }, look(machine.class)[0]);
  }));
}

function showGroups() {
  const sought = byID("find").value.trim().toLowerCase();
  fill(byID("groups"), view.groups.map((group, place) => element("div", {},
    element("h3", {}, group.name + " ", element("span", { class: "quiet" }, group.summary)), legend(group), grid(group, String(place), sought))));
}

function eventRow(event) {
  const time = new Date(event.time);
  const stamp = time.toISOString().slice(0, 19).replace("T", " ");
  return element("li", {},
    element("time", { datetime: event.time }, `${stamp}Z, ${span(new Date(view.now) - time)} ago`),
    element("div", {}, event.message + (event.class ? ` (${event.class})` : "")),
    event.reason && element("div", { class: "quiet" }, event.reason));
}

function showEvidence() {
  byID("evidence").hidden = chosen === null;
  const machine = machines().find((candidate) => candidate.id === chosen);
  if (!machine) {
    fill(byID("evidence-body"), [element("p", {}, "It is no longer listed. The timeline says what became of it.")]);
    return;
  }
  say("evidence-title", machine.name);
  fill(byID("evidence-body"), [
    element("p", {}, sign(machine.class), " " + describe(machine)),
    element("p", {}, machine.reason),
    element("dl", {}, ...machine.evidence.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    ...(machine.rules ? [element("h3", {}, "Rules that applied"), element("ul", {}, ...machine.rules.map((rule) => element("li", {}, rule)))] : []),
  ]);
}

function focusOn(key) {
  [...document.querySelectorAll("[data-key]")].find((button) => button.dataset.key === key)?.focus({ preventScroll: true });
}

function show() {
  const focused = document.activeElement?.dataset.key;
  document.title = visible((view.trouble.length ? "Trouble: " : "") + "nodekeeper " + view.name);
  say("name", view.name);
  say("role", view.role);
  byID("pending-section").hidden = byID("groups-section").hidden = view.standby;
  showManagers();
  showPending();
  showGroups();
  showEvidence();
  fill(byID("timeline"), view.events.length ? view.events.map(eventRow) : [element("li", { class: "quiet" }, "No event is on record.")]);
  if (focused && document.activeElement?.dataset.key !== focused) {
    focusOn(focused);
  }
}

async function refresh() {
  try {
    const answer = await fetch("page/view.json", { signal: AbortSignal.timeout(10000) });
    if (!answer.ok) {
      throw new Error("HTTP " + answer.status);
    }
    view = await answer.json();
    document.body.classList.remove("stale");
    showTrouble(view.trouble);
    show();
  } catch (error) {
    document.body.classList.add("stale");
    showTrouble([`nodekeeper does not answer (${error.message}), so this page is out of date. It keeps trying.`]);
  }
  setTimeout(refresh, refreshEvery);
}

function closeEvidence() {
  chosen = null;
  show();
  focusOn(opener);
}

function moveInGrid(event) {
  const cells = [...event.target.parentElement.children];
  const columns = cells.filter((cell) => cell.offsetTop === cells[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -cells.length, End: cells.length }[event.key];
  if (step) {
    event.preventDefault();
    const next = cells[Math.min(Math.max(cells.indexOf(event.target) + step, 0), cells.length - 1)];
    tabStops.set(next.parentElement.dataset.place, next.dataset.id);
    event.target.tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  }
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-id]");
  if (button) {
    ({ id: chosen, key: opener } = button.dataset);
    tabStops.set(button.parentElement.dataset.place, chosen);
    show();
    byID("evidence").focus();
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
byID("find").addEventListener("input", () => view && showGroups());
refresh();
