// The facets, and the list of fields from which facets and columns are chosen.

import { Panel } from "./api.js";
import { columnButton, columnsOf } from "./columns.js";
import { button, byId, el, fill, iconButton, number, refill } from "./dom.js";
import { filterButtons, toggle } from "./filter.js";
import { failureLine } from "./notices.js";
import { change, state, toggled } from "./state.js";
import { isPath } from "./syntax.js";
import { nameValue, showName, showValue } from "./values.js";

const LIMITS = [5, 25, 200];
const MOST_LISTED = 300;
const GLYPHS = { text: "Aa", number: "#", time: "◷", date: "◷", boolean: "✓", list: "[ ]" };

const search = byId("field-search");
let facets = new Map();
let page = null;

const facetNames = () => state.facets ?? page.view.facets;
const toggleFacet = (name) => change({ facets: toggled(facetNames(), name) });

export function loadSidebar(latest) {
  if (page?.matches.table !== latest.matches.table) facets.clear();
  page = latest;
  facets = new Map(facetNames().map((name) => [name, facets.get(name) ?? new Facet(name)]));
  const elements = [...facets.values()].map((facet) => facet.element);
  refill(byId("facets"), [page.matches.table, facetNames()], () => elements);
  listFields();
  return Promise.all([...facets.values()].map((facet) => facet.load()));
}

/** Counts of an earlier query must not stand beside a failure. */
export function clearSidebar() {
  page = null;
  facets.clear();
  fill(byId("fields"));
  fill(byId("facets"));
}

class Facet {
  #name;
  #level = 0;
  #rarest = false;
  #panel = new Panel(el("div", { class: "values" }));

  constructor(name) {
    this.#name = name;
    const close = iconButton("×", `Close the facet ${name}`, () => toggleFacet(name));
    const parts = name.split(/(?<=\.)/).map((part) => [showName(part), el("wbr")]);
    const heading = el("div", { class: "heading" }, el("h2", { title: name }, parts), close);
    this.element = el("section", { class: "facet", "aria-label": name }, heading);
    this.element.append(this.#panel.element);
  }

  load() {
    const show = (content) => fill(this.#panel.element, content);
    if (page.view.mistake) return show(null);
    return this.#panel.load(
      page,
      "facet",
      { column: this.#name, limit: LIMITS[this.#level], rarest: this.#rarest },
      (answer) => show(this.#content(answer)),
      (failure) => show(failureLine(failure)),
    );
  }

  #content({ values, others, is_exact }) {
    if (!values.length) return el("p", { class: "absent" }, "No values");
    const link = (label, level, rarest) => {
      const onclick = () => {
        [this.#level, this.#rarest] = [level, rarest];
        this.load();
      };
      return button({ class: "link", "data-focus": label, onclick }, label);
    };
    const [level, rarest] = [this.#level, this.#rarest];
    const most = Math.max(...values.map((value) => value.count));
    const links = [
      others > 0 && el("small", {}, `${number(others)}${is_exact ? "" : "+"} more`),
      others > 0 && level + 1 < LIMITS.length && link("More", level + 1, rarest),
      level > 0 && link("Fewer", 0, rarest),
      (others > 0 || rarest) && link(rarest ? "Commonest" : "Rarest", level, !rarest),
    ];
    return [values.map((value) => this.#line(value, most)), el("div", { class: "links" }, links)];
  }

  #line(value, most) {
    const field = page.view.fields.find((each) => each.name === this.#name) ?? {};
    const onclick = () => value.include && toggle(value.include, value.exclude);
    return el(
      "div",
      { class: "value" },
      el("i", { style: { width: `${(100 * value.count) / most}%` } }),
      el("span", { title: value.text, onclick }, showValue(value.text, field, page)),
      el("small", {}, number(value.count)),
      el("div", { class: "actions" }, filterButtons(value, nameValue(this.#name, value.text))),
    );
  }
}

function listFields() {
  const wanted = search.value.trim().toLowerCase();
  const found = page.view.fields.filter((field) => field.name.toLowerCase().includes(wanted));
  found.push(...typedKey(search.value.trim()));
  const left = found.length - MOST_LISTED;
  byId("facets").hidden = Boolean(wanted);
  refill(byId("fields"), [wanted, found, columnsOf(page), facetNames()], () => [
    found.slice(0, MOST_LISTED).map(fieldLine),
    left > 0 && el("p", { class: "absent" }, `Search to find the other ${number(left)}`),
    !found.length && el("p", { class: "absent" }, "No field has that name"),
  ]);
}

/** Only the keys of some rows are listed, so any other key is offered once it is typed in full. */
function typedKey(name) {
  const { fields } = page.view;
  const isInside = (field) => field.can_have_keys && name.startsWith(`${field.spelled}.`);
  const isNew = isPath(name) && fields.some(isInside) && !fields.some((each) => each.name === name);
  return isNew ? [{ name, type: "a key", kind: "text", countable: true }] : [];
}

function fieldLine(field) {
  const onclick = () => {
    search.value = "";
    toggleFacet(field.name);
    facets.get(field.name)?.element.scrollIntoView({ block: "nearest" });
  };
  // The whole list is a tree. What a search finds is shown under its full name.
  const depth = search.value.trim() ? 0 : field.parts.length - 1;
  const opener = button(
    {
      class: "name",
      style: { paddingLeft: `${4 + 12 * Math.min(depth, 8)}px` },
      title: `${field.name}: ${field.type}`,
      disabled: !field.countable,
      "aria-label": `Facet of ${field.name}`,
      "aria-pressed": String(facets.has(field.name)),
      "data-focus": `facet ${field.name}`,
      onclick,
    },
    el("i", { class: field.kind }, GLYPHS[field.kind] ?? (field.kind === "other" ? "·" : "{ }")),
    el("span", {}, showName(depth ? field.parts.at(-1) : field.name)),
  );
  return el("div", { class: "field" }, opener, columnButton(field.name, page));
}

search.addEventListener("input", () => page && listFields());
byId("sidebar-button").addEventListener("click", ({ target }) => {
  target.ariaExpanded = String(document.body.classList.toggle("with-sidebar"));
});
