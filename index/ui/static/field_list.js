// The list of fields, from which facets and columns are chosen: a tree, or what a search finds.

import { Panel } from "./api.js";
import { columnButton } from "./columns.js";
import { button, byId, el, fill, iconButton, number, plural, refill } from "./dom.js";
import { fieldsOf } from "./fields.js";
import { failureLine } from "./notices.js";
import { showName } from "./values.js";

const MOST_UNFOLDED = 12; // An object with more fields than this is folded at first.
const MOST_FOUND = 300;
const GLYPHS = { text: "Aa", number: "#", time: "◷", date: "◷", boolean: "✓", list: "[ ]" };

const search = byId("field-search");
const panel = new Panel(byId("fields"));
const turned = new Set(); // The objects that the user has folded or unfolded.
let page = null;
let facets = null;

/** `ofFacets` has the `names` of the open ones, and a function to `toggle` one. */
export function showFieldList(latest, ofFacets) {
  [page, facets] = [latest, ofFacets];
  listFields();
}

export function clearFieldList() {
  page = null;
  panel.cancel();
  fill(panel.element);
}

export function listFields() {
  if (!page) return;
  const wanted = search.value.trim();
  byId("facets").hidden = Boolean(wanted);
  const fail = (failure) => show(failure.message, () => failureLine(failure));
  if (wanted) {
    panel.load(null, "fields", { ...page.view.at, search: wanted }, showFound, fail);
    return;
  }
  panel.cancel();
  const { fields, others, failure, commit } = fieldsOf(page);
  if (failure) fail(failure);
  else show([commit, page.view.at.table, ...turned], () => [tree(fields), otherCount(others)]);
}

const show = (basis, make) => refill(panel.element, [basis, facets.names], make);
const otherCount = (count) =>
  count > 0 && el("p", { class: "absent" }, `Search to find the other ${number(count)}`);

function showFound({ fields, others }) {
  const commonest = fields.toSorted((a, b) => b.rows - a.rows).slice(0, MOST_FOUND);
  show(commonest, () => [
    commonest.map((field) => line(field, 0)),
    otherCount(others + fields.length - commonest.length),
    !fields.length && el("p", { class: "absent" }, "No field has that name"),
  ]);
}

/** The fields come in the order of a tree. */
function tree(fields) {
  const lines = [];
  for (let at = 0; at < fields.length; at += 1) {
    const { name, parts } = fields[at];
    const isInside = (other) => other && parts.every((part, n) => other.parts[n] === part);
    let inside = 0;
    while (isInside(fields[at + inside + 1])) inside += 1;
    const isOpen = inside <= MOST_UNFOLDED !== turned.has(name);
    // In a list that is cut short, a field may lack its parent. It then has its whole name.
    const hasParent =
      lines.length && parts.slice(0, -1).every((part, n) => fields[at - 1].parts[n] === part);
    lines.push(
      line(
        fields[at],
        hasParent ? parts.length - 1 : 0,
        inside > 0 && folder(name, inside, isOpen),
      ),
    );
    if (!isOpen) at += inside;
  }
  return lines;
}

function folder(name, inside, isOpen) {
  const turn = () => {
    if (!turned.delete(name)) turned.add(name);
    listFields();
  };
  const own = { title: plural(inside, "field"), "aria-expanded": String(isOpen) };
  return iconButton(isOpen ? "▾" : "▸", `Fields inside ${name}`, turn, own);
}

function line(field, depth, fold) {
  const onclick = () => {
    search.value = "";
    facets.toggle(field.name);
  };
  const about = field.rows > 0 && `${field.kinds.join(", ")}, in ${plural(field.rows, "row")}`;
  const opener = button(
    {
      class: "name",
      title: about ? `${field.name}: ${about}` : field.name,
      disabled: !(field.countable && field.rows),
      "aria-label": `Facet of ${field.name}`,
      "aria-pressed": String(facets.names.includes(field.name)),
      "data-focus": `facet ${field.name}`,
      onclick,
    },
    !fold && el("i", {}, GLYPHS[field.kind] ?? "·"),
    el("span", {}, showName(depth ? field.parts.at(-1) : field.name)),
  );
  const style = { paddingLeft: `${12 * Math.min(depth, 8)}px` };
  return el("div", { class: "field", style }, fold, opener, columnButton(field.name, page));
}

search.addEventListener("input", listFields);
