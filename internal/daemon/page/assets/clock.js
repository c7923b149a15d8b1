// Times are the engine's. Its clock is carried forward here, so that ages go on when the service does not answer.

import { element, setText } from "./dom.js";

let engineAhead = 0;

export function setClock(engineNow) {
  engineAhead = new Date(engineNow) - Date.now();
}

function span(milliseconds) {
  const seconds = Math.max(Math.round(milliseconds / 1000), 0);
  const [size, unit] = [[172800, "d"], [7200, "h"], [120, "m"]].find(([least]) => seconds >= least) ?? [2, "s"];
  return Math.floor(seconds / (size / 2)) + unit;
}

export const ageOf = (time) => span(Date.now() + engineAhead - new Date(time));
const timeTo = (time) => span(new Date(time) - Date.now() - engineAhead);

export const stamp = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ") + "Z";

// age and countdown are lengths of time that tick keeps current.
export const age = (time) => element("time", { "datetime": time, "title": stamp(time), "data-runs": "up" }, ageOf(time));
export const countdown = (time) => element("time", { "datetime": time, "title": stamp(time), "data-runs": "down" }, timeTo(time));

export function tick() {
  for (const time of document.querySelectorAll("time[data-runs]")) {
    setText(time.firstChild, (time.dataset.runs === "up" ? ageOf : timeTo)(time.dateTime));
  }
}
