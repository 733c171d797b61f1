// Draws the histogram's bars, and zooms to those that are dragged over or chosen by keyboard.

import { byId, el, fill, number, plural, svg } from "./dom.js";
import { withinRange, zoomOut, zoomTo } from "./range.js";
import { showTime, ticksOf } from "./times.js";

const MARGIN = { left: 46, right: 14, top: 8, bottom: 20 };
const TICK_PIXELS = 90;
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact" });

const chart = byId("chart");
const tip = byId("tip");
const shade = svg("rect", { class: "shade", y: MARGIN.top, width: 0 });
let data = null;
let chosen = null; // The bars from `anchor` to `at`, in either order.
let dragFrom = null;

const plotWidth = () => chart.clientWidth - MARGIN.left - MARGIN.right;
const xOf = (ms) => MARGIN.left + ((ms - data.start) / (data.end - data.start)) * plotWidth();

/** `latest` has `bars`, `series`, `start`, `end` and `local`. Null clears the chart. */
export function drawChart(latest) {
  [data, chosen, dragFrom] = [latest, null, null];
  chart.hidden = !data;
  draw();
}

export const isChoosingBars = () => dragFrom !== null;

function draw() {
  showChosen();
  if (!data || plotWidth() <= 0) return;
  const [width, height] = [chart.clientWidth, chart.clientHeight];
  const floor = height - MARGIN.bottom;
  const top = roundTop(Math.max(...data.bars.map((bar) => bar.count)));
  const yOf = (count) => floor - (count / top) * (floor - MARGIN.top);
  const grid = [0, top / 2, top].map((count) => [
    svg("line", { x1: MARGIN.left, x2: width - MARGIN.right, y1: yOf(count), y2: yOf(count) }),
    svg("text", { class: "count", x: MARGIN.left - 8, y: yOf(count) + 4 }, COMPACT.format(count)),
  ]);
  const ticks = ticksOf(data.start, data.end, plotWidth() / TICK_PIXELS, data.local)
    .map(({ ms, label }) => ({ x: xOf(ms), label }))
    .filter(({ x }) => x < width - 28)
    .map(({ x, label }) => [
      svg("line", { x1: x, x2: x, y1: floor, y2: floor + 4 }),
      svg("text", { x, y: height - 4 }, label),
    ]);
  shade.setAttribute("height", floor - MARGIN.top);
  const bars = data.bars.map((bar) => stack(bar, yOf));
  fill(chart, svg("svg", { width, height, "aria-hidden": "true" }, grid, ticks, bars, shade));
}

/** The least round number that is at least `count`, and whose half is whole. */
function roundTop(count) {
  const power = 10 ** Math.floor(Math.log10(count));
  const tops = [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((each) => Math.round(each * power));
  return tops.find((top) => top >= count && top % 2 === 0);
}

function stack(bar, yOf) {
  const room = xOf(bar.end) - xOf(bar.start);
  const width = Math.max(1, room - (room > 4 ? 1.5 : 0));
  // A bar of one row must still be visible beside a bar of a million.
  const scale = Math.max(1, 2 / (yOf(0) - yOf(bar.count)));
  let below = 0;
  return bar.parts.map((count, at) => {
    const [y, height] = [yOf((below + count) * scale), yOf(0) - yOf(count * scale)];
    below += count;
    const box = { x: xOf(bar.start), y, width, height };
    return count > 0 && svg("rect", { class: `bar ${data.series[at].colour}`, ...box });
  });
}

function chosenBars() {
  const { anchor, at } = chosen;
  return data.bars.slice(Math.min(anchor, at), Math.max(anchor, at) + 1);
}

function showChosen() {
  tip.hidden = !chosen;
  shade.setAttribute("width", 0);
  if (!chosen) return;
  const bars = chosenBars();
  const [start, end] = [bars[0].start, bars.at(-1).end];
  const sum = (countOf) => bars.reduce((total, bar) => total + countOf(bar), 0);
  const bounds = Object.values(withinRange(start, end));
  const span = bounds.map((each) => showTime(each, data.local)).join(" – ");
  const rows = plural(
    sum((bar) => bar.count),
    "row",
  );
  const parts = data.series.map(({ colour, label }, at) => {
    const count = sum((bar) => bar.parts[at]);
    const key = label && [el("i", { class: colour }), el("span", {}, label())];
    return key && count > 0 && el("div", { class: "key" }, key, el("small", {}, number(count)));
  });
  fill(tip, el("small", {}, span), el("b", {}, rows), parts);
  shade.setAttribute("x", xOf(start));
  shade.setAttribute("width", xOf(end) - xOf(start));
  const fitsAfter = xOf(end) + tip.offsetWidth + 16 < chart.clientWidth;
  tip.style.left = `${fitsAfter ? xOf(end) + 8 : Math.max(0, xOf(start) - tip.offsetWidth - 8)}px`;
  Object.assign(chart, { ariaValueNow: chosen.at, ariaValueText: `${span}: ${rows}` });
}

function choose(anchor, at) {
  chosen = at === null ? null : { anchor, at };
  showChosen();
}

function nearestBar(event) {
  const x = event.clientX - chart.getBoundingClientRect().left;
  const distances = data.bars.map((bar) => Math.max(xOf(bar.start) - x, x - xOf(bar.end)));
  return distances.indexOf(Math.min(...distances));
}

function zoom() {
  const bars = chosenBars();
  zoomTo(bars[0].start, bars.at(-1).end);
}

chart.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  chart.setPointerCapture(event.pointerId);
  dragFrom = nearestBar(event);
  choose(dragFrom, dragFrom);
});
chart.addEventListener("pointermove", (event) => {
  choose(dragFrom ?? nearestBar(event), nearestBar(event));
});
chart.addEventListener("pointerup", () => {
  if (dragFrom !== null) zoom();
  dragFrom = null;
});
for (const type of ["pointerleave", "pointercancel", "blur"]) {
  chart.addEventListener(type, () => {
    dragFrom = null;
    choose(null, null);
  });
}
chart.addEventListener("keydown", (event) => {
  const [now, last] = [chosen?.at ?? -1, data.bars.length - 1];
  const to = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: last }[event.key];
  if (to !== undefined) {
    const at = Math.max(0, Math.min(last, to));
    choose(event.shiftKey && chosen ? chosen.anchor : at, at);
  } else if (event.key === "Enter" && chosen) zoom();
  else if (event.key === "-") zoomOut();
  else if (event.key === "Escape" && chosen) {
    dragFrom = null;
    choose(null, null);
  } else return;
  event.preventDefault();
});
new ResizeObserver(draw).observe(chart);
