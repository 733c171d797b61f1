// The table of rows: sorting, the choice of columns, and loading more by cursor.

import { Panel } from "./api.js";
import { columnsOf, toggleColumn } from "./columns.js";
import { button, byId, el, fill, iconButton, plural } from "./dom.js";
import { foundCell, withMarkInSight } from "./found.js";
import { showNeighbours } from "./neighbours.js";
import { action, failureNotice, notice } from "./notices.js";
import { ALL_TIME } from "./range.js";
import { change, state } from "./state.js";
import { showName, showValue } from "./values.js";

const SHORT_CHARACTERS = 40;
const LAST_CHARACTERS = 20;

const area = byId("rows");
const panel = new Panel(area);
const footer = new Panel(el("div", { id: "more" }));
const nearEnd = new IntersectionObserver(
  (entries) => entries.at(-1).isIntersecting && entries.at(-1).target.click(),
  { root: area, rootMargin: "200px" },
);
let body = el("tbody");
let drawn = null; // The last answer, once the rows are those of the page.

export const isScrolled = () => area.scrollTop > 0;

const shownOf = (page) => ({
  columns: columnsOf(page),
  terms: page.terms.map((term) => term.written),
});

/** Asks for the next rows, or for the first if the cursor is null. */
function ask(from, page, cursor, draw) {
  const around = showNeighbours(page, () => loadRows(page));
  const ordered = { order_by: page.view.order_by, descending: !state.ascending, cursor };
  const question = { ...shownOf(page), ...(around ?? ordered) };
  nearEnd.disconnect();
  return from.load(page, around ? "neighbours" : "rows", question, draw, failIn(from));
}

const failIn = (from) => (failure) => fill(from.element, failureNotice(failure));

export function loadRows(page) {
  footer.cancel();
  const seen = new Set(idsShown());
  drawn = null;
  return ask(panel, page, null, (answer) => {
    drawTable(answer, page);
    for (const row of page.isTail ? body.rows : []) {
      row.classList.toggle("fresh", !seen.has(row.dataset.id));
    }
    if (!page.isTail) area.scrollTop = 0;
    body.querySelector(".centre")?.scrollIntoView({ block: "center" });
  });
}

/** Shows other columns of the same rows, so that the table stays where it is scrolled to. */
export function loadColumns(page) {
  if (!drawn) return loadRows(page);
  footer.cancel();
  nearEnd.disconnect();
  const draw = (answer) => drawTable({ ...answer, cursor: drawn.cursor }, page);
  return panel.load(page, "cells", { ...shownOf(page), ids: idsShown() }, draw, failIn(panel));
}

const idsShown = () => [...body.rows].map((row) => row.dataset.id);

function drawTable(answer, page) {
  body = el("tbody", { onkeydown: onKey });
  append(answer, page);
  const head = answer.fields.map((field) => heading(field, page));
  if (answer.found) head.splice(1, 0, el("th", { scope: "col", class: "holders" }, "Found in"));
  const table = el("table", {}, el("thead", {}, el("tr", {}, head)), body);
  fill(area, answer.ids.length || answer.cursor ? [table, footer.element] : noMatches(page));
}

export function clearRows() {
  panel.cancel();
  byId("around").hidden = true;
  fill(area);
}

function noMatches(page) {
  if (page.view.where === null) return notice("This table has no rows");
  const hasRange = page.view.time && (page.range.start || page.range.end);
  return notice(
    "No rows match",
    page.view.where.includes("search(") && el("p", {}, [page.view.where]),
    el("div", {}, [
      hasRange && action("Search all time", ALL_TIME),
      state.where && action("Clear the filter", { where: null }),
    ]),
  );
}

function heading(field, page) {
  const isSorted = field.name === page.view.order_by;
  const ascending = isSorted && !state.ascending ? "1" : null;
  const onclick = () => change({ order_by: field.name, ascending });
  const sort = button(
    { class: "sort", disabled: !field.sortable, "data-focus": `sort ${field.name}`, onclick },
    showName(field.name),
  );
  const hide = () => toggleColumn(field.name, page);
  const direction = isSorted && (state.ascending ? "ascending" : "descending");
  return el(
    "th",
    { scope: "col", class: field.kind, "aria-sort": direction },
    sort,
    columnsOf(page).length > 1 && iconButton("×", `Hide the column ${field.name}`, hide),
  );
}

function append(answer, page) {
  const { ids, fields, columns, cursor } = answer;
  drawn = answer;
  for (const [at, id] of ids.entries()) {
    const cells = fields.map((field, column) => cell(columns[column][at], field, page));
    if (answer.found) cells.splice(1, 0, foundCell(answer.found[at], cells, page));
    // Dragging over text selects it, and does not open the row.
    const onclick = () => getSelection().isCollapsed && open(id);
    const place = { "data-id": id, "data-focus": id, tabindex: body.rows.length ? -1 : 0 };
    body.append(el("tr", { ...place, class: id === state.around && "centre", onclick }, cells));
  }
  markOpenRow();
  if (state.around !== null) return fill(footer.element);
  if (!cursor) return fill(footer.element, `${plural(body.rows.length, "row")} in all`);
  const onclick = () => ask(footer, page, cursor, (next) => append(next, page));
  const more = button({ onclick, "data-focus": "more" }, "Load more");
  nearEnd.observe(more);
  return fill(footer.element, more);
}

function cell(text, field, page) {
  const pieces = [showValue(text, field, page)].flat();
  const isLong = text?.length > SHORT_CHARACTERS;
  const attributes = { class: `${field.kind}${isLong ? " long" : ""}`, "data-name": field.name };
  return el("td", attributes, isLong ? (withMarkInSight(pieces) ?? withEnd(pieces, text)) : pieces);
}

/** A long name, such as a path, keeps in sight the end that tells it from the others. */
function withEnd(pieces, text) {
  if (pieces.length > 1 || /[\s{[]/.test(text)) return pieces;
  const letters = [...text];
  const halves = [letters.slice(0, -LAST_CHARACTERS), letters.slice(-LAST_CHARACTERS)];
  return el(
    "div",
    { class: "found name" },
    halves.map((half) => el("span", {}, half.join(""))),
  );
}

function open(id) {
  if (id !== state.row) change({ row: id });
}

export function markOpenRow() {
  for (const row of body.rows) row.ariaCurrent = String(row.dataset.id === state.row);
}

export function focusRow(id) {
  [...body.rows].find((row) => row.dataset.id === id)?.focus({ preventScroll: true });
}

function onKey(event) {
  const row = event.target;
  const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
  if (next) {
    [row.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
    if (state.row !== null) open(next.dataset.id);
  } else if (event.key === "Enter") open(row.dataset.id);
  else return;
  event.preventDefault();
}
