// What sets the rows of the view apart from others, as pairs of bars.

import { Panel } from "./api.js";
import { button, byId, el, fill, iconButton, plural } from "./dom.js";
import { filterButtons, toggle } from "./filter.js";
import { failureLine } from "./notices.js";
import { change, state } from "./state.js";
import { nameValue, showName, showValue } from "./values.js";

const PERCENT = new Intl.NumberFormat("en-US", { style: "percent", maximumSignificantDigits: 2 });

const panel = new Panel(byId("comparison"));

function labelOf(baseline, { range, view }) {
  if (baseline === "range") return "the rest of the range before the zoom";
  return view.written && (range.start || range.end)
    ? "the other rows in this range"
    : "all other rows";
}

/** After a zoom, the rest of the earlier range is the likelier question. */
const baselinesOf = (page) => ["range", "rest"].filter((each) => each in page.view.baselines);

export function loadComparison(page) {
  const offered = baselinesOf(page);
  const chosen = offered.includes(state.compare) ? state.compare : state.compare && offered[0];
  if (!chosen) hideComparison();
  Object.assign(byId("compare"), {
    hidden: !offered.length,
    ariaPressed: String(Boolean(chosen)),
    onclick: () => change({ compare: chosen ? null : offered[0] }),
  });
  if (!chosen) return null;
  const show = (content) => fill(panel.element, heading(chosen, page), content);
  if (panel.element.hidden) show(el("p", { class: "absent" }, "Comparing…")).hidden = false;
  const draw = ({ values }) => {
    const pairs = values.map((value) => pair(value, page));
    show(
      pairs.length
        ? el("div", { class: "pairs" }, pairs)
        : el("p", { class: "absent" }, "No value is commoner here"),
    );
  };
  const question = { baseline: page.view.baselines[chosen] };
  return panel.load(page, "compare", question, draw, (failure) => show(failureLine(failure)));
}

export function hideComparison() {
  panel.cancel();
  fill(panel.element).hidden = true;
  byId("compare").hidden = true;
}

function heading(chosen, page) {
  const key = (kind, label) => el("span", { class: "key" }, el("i", { class: kind }), label);
  const instead = (other) =>
    button(
      { class: "link", onclick: () => change({ compare: other }) },
      `Compare with ${labelOf(other, page)}`,
    );
  return el(
    "div",
    { class: "heading" },
    el("h2", {}, "What is different here"),
    key("series-0", "These rows"),
    key(
      "series-other",
      labelOf(chosen, page).replace(/^./, (first) => first.toUpperCase()),
    ),
    baselinesOf(page)
      .filter((each) => each !== chosen)
      .map(instead),
    iconButton("×", "Close the comparison", () => change({ compare: null })),
  );
}

function pair(value, page) {
  const bar = (kind, share) => [
    el("i", { class: kind, style: { width: `${100 * share}%` } }),
    el("small", {}, PERCENT.format(share)),
  ];
  const onclick = () => value.include && toggle(value.include, value.exclude);
  const named = [el("small", {}, showName(value.name)), showValue(value.text, value, page)];
  return el(
    "div",
    { class: "pair", title: plural(value.count, "row") },
    el("div", { class: "what", onclick }, named),
    el(
      "div",
      { class: "bars", onclick },
      bar("series-0", value.share),
      bar("series-other", value.baseline_share ?? 0),
    ),
    el("div", { class: "actions" }, filterButtons(value, nameValue(value.name, value.text))),
  );
}
