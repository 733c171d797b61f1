// The histogram's panel: what it asks for, its legend, and the choice of a column to split by.

import { Panel } from "./api.js";
import { drawChart } from "./chart.js";
import { button, byId, el, fill, fillSelect, number } from "./dom.js";
import { fieldNamed, fieldsOf } from "./fields.js";
import { toggle } from "./filter.js";
import { failureLine } from "./notices.js";
import { change, state } from "./state.js";
import { after, LOCAL_ZONE, lengthOf, millisecondsOf, roundWidth } from "./times.js";
import { showValue } from "./values.js";

const MOST_BARS = 120;
const FEWEST_BINS = 20;
const MOST_SPLITS = 200;

const panel = new Panel(byId("histogram"));

/** A table may have thousands of fields, so a deep or rare one is offered once it is a facet. */
export function listSplits(page) {
  const isOffered = (field) => field.sortable && field.rows && field.parts.length < 3;
  const offered = fieldsOf(page).fields.filter(
    (field) => isOffered(field) && field.kind !== "time",
  );
  const names = offered.toSorted((a, b) => b.rows - a.rows).slice(0, MOST_SPLITS);
  const chosen = [state.facets ?? page.view.facets, state.split ?? []];
  const splits = new Set([...chosen, names.map((field) => field.name)].flat());
  const choices = [["", "Nothing"], ...[...splits].map((name) => [name, name])];
  fillSelect(byId("split"), choices, state.split ?? "");
}

export function loadHistogram(page) {
  const { time } = page.view;
  byId("split-label").hidden = !time;
  if (!time) return hideHistogram();
  listSplits(page);
  const start = Date.parse(page.range.start);
  const end = state.last ? Date.now() : Date.parse(page.range.end);
  // Without both bounds, the server fits the bins to the matches.
  const least = Math.max((end - start) / MOST_BARS, time.kind === "date" ? lengthOf("1d") : 0);
  const every = Number.isNaN(least) ? null : roundWidth(least);
  const zone = page.local ? LOCAL_ZONE : "UTC";
  const question = { column: time.name, every, by: state.split, zone };
  const draw = (answer) => show(answer, start, end, page);
  return panel.load(page, "histogram", question, draw, showFailure);
}

export function hideHistogram() {
  panel.cancel();
  panel.element.hidden = true;
}

function showFailure(failure) {
  panel.element.hidden = false;
  drawChart(null);
  fill(byId("legend"), failureLine(failure));
}

function show(answer, start, end, page) {
  const bars = answer.starts
    .map((text, at) => barOf(answer, at, millisecondsOf(text), page.local))
    .filter((bar) => bar !== null);
  panel.element.hidden = bars.length === 0;
  if (!bars.length) return;
  const field = fieldNamed(state.split, page);
  const series = answer.series.map((each, at) => ({
    ...each,
    colour: `series-${at}`,
    label: () => showValue(each.text, field, page),
  }));
  const rest = bars.reduce((sum, bar) => sum + bar.parts.at(-1), 0);
  const other = { colour: "series-other", label: () => "Other", count: rest };
  series.push(series.length ? other : { colour: "series-0" });
  // Without a range, one or two bars would fill the chart like a wall.
  const [first, last] = [bars[0], bars.at(-1)];
  const margin =
    Math.max(0, FEWEST_BINS * (first.end - first.start) - (last.end - first.start)) / 2;
  drawChart({
    bars,
    series,
    local: page.local,
    start: Number.isNaN(start) ? first.start - margin : Math.min(first.start, start),
    end: Number.isNaN(end) ? last.end + margin : Math.max(last.end, end),
  });
  const keys = series.filter((each) => each.count).map(legendKey);
  const every = `${page.view.time.name} per ${answer.every}`;
  const left = answer.starts.length > bars.length && ". Times too far away are not drawn";
  fill(byId("legend"), keys, el("span", { class: "every" }, every, left));
}

/** `parts` has a count for each series, and last for all other values. */
function barOf(answer, at, start, local) {
  if (!(Math.abs(start) < 1e15)) return null;
  const [count, parts] = [answer.counts[at], answer.series.map((each) => each.counts[at])];
  parts.push(count - parts.reduce((sum, part) => sum + part, 0));
  return { start, end: after(start, answer.every, local), count, parts };
}

function legendKey(series) {
  const { include, exclude } = series;
  return button(
    { class: "key", disabled: !include, title: include, onclick: () => toggle(include, exclude) },
    el("i", { class: series.colour }),
    el("span", {}, series.label()),
    el("small", {}, number(series.count)),
  );
}

byId("split").addEventListener("change", (event) => change({ split: event.target.value || null }));
