// Names the fields in which a search has found its terms: among all the matches, and in each row.

import { Panel } from "./api.js";
import { button, byId, el, fill, number } from "./dom.js";
import { toggle } from "./filter.js";
import { failureLine } from "./notices.js";
import { showName, showValue } from "./values.js";

const panel = new Panel(byId("found"));

export function loadFound(page) {
  const terms = page.terms.filter((term) => term.name === null).map((term) => term.written);
  if (!terms.length) return hideFound();
  const draw = ({ fields, others }) => {
    const more = others > 0 && el("small", {}, `and ${number(others)} more`);
    fill(panel.element, fields.length > 0 && [el("small", {}, "Found in"), fields.map(chip), more]);
  };
  return panel.load(page, "found", { terms }, draw, (bad) => fill(panel.element, failureLine(bad)));
}

export function hideFound() {
  panel.cancel();
  fill(panel.element);
}

function chip({ name, term, count, include }) {
  const label = showName(term === null ? name : `${name}: ${term}`);
  const attributes = { class: "badge", title: include, onclick: () => toggle(include) };
  return button(attributes, label, " ", el("small", {}, number(count)));
}

/** A row's cell for the values that hold a term. It notes which have no mark in the other cells. */
export function foundCell(values, shownCells, page) {
  const marked = shownCells.filter((td) => td.querySelector("mark")).map((td) => td.dataset.name);
  const lines = values.map(({ name, text }) => {
    const value = withMarkInSight([showValue(text, { name }, page)].flat());
    const attributes = { class: marked.includes(name) ? "holder" : "holder unseen" };
    return value && el("div", attributes, el("small", {}, showName(name)), value);
  });
  return el("td", { class: "holders" }, lines);
}

/** In a cell that is too narrow, the text before the first searched term gives way to it. */
export function withMarkInSight(pieces) {
  const at = pieces.findIndex((piece) => piece.tagName === "MARK");
  const halves = [pieces.slice(0, at), pieces.slice(at)].map((half) => el("span", {}, half));
  return at < 0 ? null : el("div", { class: "found" }, halves);
}
