// The sidebar, and the facets in it.

import { Panel } from "./api.js";
import { button, byId, el, fill, iconButton, number, refill } from "./dom.js";
import { clearFieldList, showFieldList } from "./field_list.js";
import { fieldNamed } from "./fields.js";
import { filterButtons, toggle } from "./filter.js";
import { failureLine } from "./notices.js";
import { change, state, toggled } from "./state.js";
import { nameValue, showName, showValue } from "./values.js";

const LIMITS = [5, 25, 200];

let facets = new Map();
let page = null;

const facetNames = () => state.facets ?? page.view.facets;
const toggleFacet = (name) => change({ facets: toggled(facetNames(), name) });

function openFacet(name) {
  toggleFacet(name);
  facets.get(name)?.element.scrollIntoView({ block: "nearest" });
}

export function loadSidebar(latest) {
  if (page?.matches.table !== latest.matches.table) facets.clear();
  page = latest;
  facets = new Map(facetNames().map((name) => [name, facets.get(name) ?? new Facet(name)]));
  const elements = [...facets.values()].map((facet) => facet.element);
  refill(byId("facets"), [page.matches.table, facetNames()], () => elements);
  showFieldList(page, { names: facetNames(), toggle: openFacet });
  return Promise.all([...facets.values()].map((facet) => facet.load()));
}

/** Counts of an earlier query must not stand beside a failure. */
export function clearSidebar() {
  page = null;
  facets.clear();
  clearFieldList();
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
    const field = fieldNamed(this.#name, page);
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

byId("sidebar-button").addEventListener("click", ({ target }) => {
  target.ariaExpanded = String(document.body.classList.toggle("with-sidebar"));
});
