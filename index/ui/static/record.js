// One row, whole, beside the table.

import { Panel } from "./api.js";
import { columnButton } from "./columns.js";
import { byId, copy, el, fill } from "./dom.js";
import { filterButtons } from "./filter.js";
import { failureLine } from "./notices.js";
import { focusRow, markOpenRow } from "./rows.js";
import { change, state } from "./state.js";
import { nameValue, showName, showValue } from "./values.js";

const drawer = byId("record");
const panel = new Panel(byId("record-body"));
const copier = byId("record-copy");
let json = "";
let shown = null; // The id of the row that has been drawn.

export function loadRecord(page) {
  markOpenRow();
  if (state.row === null) return hideRecord();
  if (shown !== state.row) [shown, copier.disabled] = [null, true];
  drawer.hidden = false;
  fill(byId("record-title"), `Row ${state.row}`);
  const draw = (answer) => {
    // The live tail leaves the row as the user has folded it, unless its values have changed.
    if (page.isTail && shown === state.row && json === answer.json) return;
    [shown, json, copier.disabled] = [state.row, answer.json, false];
    fill(panel.element, lines(answer.nodes, page, 0));
  };
  const fail = (failure) => {
    [shown, json, copier.disabled] = [null, "", true];
    fill(panel.element, failureLine(failure));
  };
  return panel.load(page, "row", { id: state.row }, draw, fail);
}

export function hideRecord() {
  panel.cancel();
  [shown, json, drawer.hidden] = [null, "", true];
  fill(panel.element);
}

/** Nulls go last, and fold away if there are many, as there are in a wide table of events. */
function lines(nodes, page, depth) {
  const isNull = (node) => node.text === null && !node.children && !/^\[\d+\]$/.test(node.label);
  const nulls = nodes.filter(isNull);
  const all = (some) => some.map((node) => line(node, page, depth));
  if (nulls.length < 3) return all(nodes);
  const summary = el("summary", { class: "absent" }, `${nulls.length} null fields`);
  return [all(nodes.filter((node) => !isNull(node))), el("details", {}, summary, all(nulls))];
}

function line(node, page, depth) {
  const hasChildren = node.children?.length > 0;
  const label = el("span", { class: "label", title: node.name }, showName(node.label));
  const value = showValue(node.text, node, page, true);
  const own = el(
    "div",
    { class: "line" },
    label,
    el("span", { class: `text ${node.kind}` }, value),
    el("div", { class: "actions" }, [
      filterButtons(node, nameValue(node.name, node.text)),
      node.name !== null && columnButton(node.name, page),
    ]),
  );
  own.style.setProperty("--depth", hasChildren ? depth + 1 : depth);
  if (!hasChildren) return own;
  const stored = node.text && el("details", {}, el("summary", { class: "absent" }, "as text"), own);
  const inside = el("div", { class: "inside" }, lines(node.children, page, depth + 1), stored);
  return el("details", { open: true }, el("summary", {}, label.cloneNode(true)), inside);
}

function close() {
  const id = state.row;
  change({ row: null });
  focusRow(id);
}

copier.addEventListener("click", () => copy(json, copier));
byId("record-around").addEventListener("click", () => {
  // In a narrow window the row lies over the table, which is now what the user wants to see.
  const covers = getComputedStyle(drawer).position === "absolute";
  change({ around: state.row, row: covers ? null : state.row });
});
byId("record-close").addEventListener("click", close);
document.addEventListener("keydown", (event) => {
  const isTaken = event.defaultPrevented || document.querySelector(":popover-open, :modal");
  if (event.key === "Escape" && state.row !== null && !isTaken) close();
});
