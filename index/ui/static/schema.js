// The dialog that lists a table's columns and indexes.

import { Panel } from "./api.js";
import { byId, el, fill, plural } from "./dom.js";
import { failureLine } from "./notices.js";
import { state } from "./state.js";
import { showName } from "./values.js";

const schema = new Panel(byId("schema-body"));
let page = null;

export function showSchemaButton(latest) {
  page = latest;
  byId("schema-button").disabled = !page;
  if (!page) byId("schema").close();
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function listSchema({ key, fields, indexes }) {
  const badge = ({ kind, bytes, covered }) => {
    const share = covered < 1 && `, covers ${Math.floor(100 * covered)}%`;
    return el("span", { class: "badge" }, `${kind} `, el("small", {}, size(bytes), share));
  };
  const line = (name, type, own) =>
    el("tr", {}, el("td", {}, name), el("td", {}, type), el("td", {}, own.map(badge)));
  const columns = fields.filter((field) => field.parts.length === 1);
  fill(byId("schema-title"), `${state.table}: ${plural(columns.length, "column")}`);
  const byPath = Map.groupBy(indexes, (index) => index.column);
  const lines = fields.map((field) => {
    const type = field.name === key ? `${field.type}, the key` : field.type;
    const style = { paddingLeft: `${16 * (field.parts.length - 1)}px` };
    const name = el("div", { style, title: field.name }, showName(field.parts.at(-1)));
    return line(name, type, byPath.get(field.parts.join(".")) ?? []);
  });
  // A path into a map or into JSON text can have an index, though it is no field of the schema.
  for (const field of fields) byPath.delete(field.parts.join("."));
  lines.push(...[...byPath].map(([path, own]) => line(path, "", own)));
  const head = ["Column", "Type", "Indexes"].map((text) => el("th", { scope: "col" }, text));
  fill(
    schema.element,
    el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, lines)),
  );
}

byId("schema-button").addEventListener("click", () => {
  fill(byId("schema-title"), state.table);
  fill(schema.element, el("p", { class: "absent" }, "Loading…"));
  byId("schema").showModal();
  const fail = (failure) => fill(schema.element, failureLine(failure));
  schema.load(null, "schema", page.view.at, listSchema, fail);
});
byId("schema-close").addEventListener("click", () => byId("schema").close());
