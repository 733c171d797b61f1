// The time range: its presets, its exact bounds, the zone and the time column.

import { anchor, button, byId, el, fill, fillSelect, onSubmit } from "./dom.js";
import { fieldsOf } from "./fields.js";
import { change, state } from "./state.js";
import { instantOf, LOCAL_ZONE, lengthOf, readTime, showTime } from "./times.js";

const PRESETS = new Map([
  [null, "All time"],
  ["5m", "Last 5 minutes"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["365d", "Last 365 days"],
]);
const LATEST_MILLISECONDS = 9e12; // Times in nanoseconds end in the year 2262.
export const ALL_TIME = { last: null, start: null, end: null };

const menu = byId("range");
const inputs = { start: byId("range-start"), end: byId("range-end") };
let page = null;

const preset = () => (PRESETS.has(state.last) ? state.last : null);

/** The bounds as of now. All of a page's requests use one reading of the clock. */
export function currentRange() {
  if (!preset()) return { start: state.start, end: state.end };
  const now = Math.floor(Date.now() / 1000) * 1000;
  return { start: instantOf(now - lengthOf(preset())), end: null };
}

function label() {
  const [start, end] = [state.start, state.end].map((each) => each && showTime(each, page.local));
  if (preset() || !(start || end)) return PRESETS.get(preset());
  if (!start || !end) return start ? `From ${start}` : `Before ${end}`;
  const short = (text) => text.replace(/ 00:00:00$/, "");
  const isOneDay = start.slice(0, 10) === end.slice(0, 10);
  return isOneDay ? `${start} – ${end.slice(11)}` : `${short(start)} – ${short(end)}`;
}

export function showRange(latest) {
  page = latest;
  const opener = byId("range-button");
  fill(opener, el("span", {}, `${label()} · ${page.local ? "Local" : "UTC"}`)).hidden =
    !page.view.time;
  opener.title = opener.textContent;
  byId("zoom-out").hidden = !page.view.time || !(page.range.start || page.range.end);
}

/** Zooms to some bars. One at the edge has only the rows that are within the range. */
export function zoomTo(start, end) {
  const outer = [page.range.start, page.range.end].map((bound) => bound ?? "");
  change({ last: null, ...withinRange(start, end), outer });
}

export function withinRange(start, end) {
  const { range } = page;
  return {
    start: Date.parse(range.start) >= start ? range.start : instantOf(start),
    end: Date.parse(range.end) < end ? range.end : instantOf(end),
  };
}

/** Takes the next preset, or adds the range's own length on each side. */
export function zoomOut() {
  const lengths = [...PRESETS.keys()];
  if (preset())
    return change({ ...ALL_TIME, last: lengths[lengths.indexOf(preset()) + 1] ?? null });
  const [start, end] = [state.start, state.end].map(Date.parse);
  const margin = Math.max(end - start, 1000);
  const wider = [start - margin, end + margin];
  if (!wider.every((ms) => Math.abs(ms) < LATEST_MILLISECONDS)) return change(ALL_TIME);
  return change({ start: instantOf(wider[0]), end: instantOf(wider[1]) });
}

function choose(changes) {
  menu.hidePopover();
  change(changes);
}

function apply() {
  const bounds = {};
  for (const [name, input] of Object.entries(inputs)) {
    const text = input.value.trim();
    bounds[name] = readTime(text, page.local);
    if (text && !bounds[name]) return refuse(`Write a time as 2025-03-14 09:30:00, not ${text}`);
  }
  const [start, end] = [bounds.start, bounds.end].map((each) => each?.slice(0, -1));
  if (start && end && start >= end) return refuse("The range must end after it starts");
  return choose({ last: null, ...bounds });
}

function refuse(message) {
  fill(byId("range-mistake"), message).hidden = !message;
}

anchor(menu, () => {
  if (!page) return;
  const presets = [...PRESETS].map(([last, text]) => {
    const isCurrent = last === preset() && !state.start && !state.end;
    const onclick = () => choose({ ...ALL_TIME, last });
    return button({ class: "choice", "aria-current": String(isCurrent), onclick }, text);
  });
  fill(byId("presets"), presets);
  for (const [name, input] of Object.entries(inputs)) {
    input.value = page.range[name] ? showTime(page.range[name], page.local) : "";
  }
  const zones = Object.entries({ "": "UTC", local: `Local (${LOCAL_ZONE})` });
  fillSelect(byId("zone"), zones, state.zone ?? "");
  const clocks = fieldsOf(page).fields.filter((field) => ["time", "date"].includes(field.kind));
  const names = [...new Set([page.view.time, ...clocks].map((field) => field.name))].map((name) => [
    name,
    name,
  ]);
  fillSelect(byId("time-column"), names, page.view.time?.name);
  refuse(null);
});
onSubmit(byId("range-form"), apply);
byId("zoom-out").addEventListener("click", zoomOut);
byId("zone").addEventListener("change", (event) => choose({ zone: event.target.value || null }));
byId("time-column").addEventListener("change", (event) => choose({ time: event.target.value }));
