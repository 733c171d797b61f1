// What the filter box offers at the caret: names, operators and a column's commonest values.

import { ask } from "./api.js";
import { number } from "./dom.js";
import { fieldsOf } from "./fields.js";
import { plainName } from "./syntax.js";

const MOST = 12;
const OPERATORS = ["=", "!=", ">", "<", "IN (", "LIKE", "ILIKE", "IS NULL", "IS NOT NULL"];
const FUNCTIONS = ["search(", "list_contains(", "regexp_matches("];

let known = { key: null, values: null };

/** Returns a list of `{ text, detail }`. */
export async function completionsFor(expected, page) {
  const typed = plainName(expected.typed).replace(/^'|'$/g, "");
  const keywords = (list) =>
    list.filter((text) => text.toLowerCase().startsWith(typed)).map((text) => ({ text }));
  if (expected.wanted === "operator") return keywords(OPERATORS);
  if (expected.wanted === "joint") return typed ? keywords(["AND", "OR"]) : [];
  if (expected.wanted === "value") return best(await valuesOf(expected.name, page), typed);
  if (expected.wanted !== "name") return [];
  const fields = fieldsOf(page).fields.toSorted((a, b) => b.rows - a.rows);
  const names = fields.map((field) => ({ text: field.spelled, detail: field.kinds.join(", ") }));
  if (!typed) return best(names, typed);
  return [...best(names, typed), ...keywords(FUNCTIONS)];
}

function best(choices, typed) {
  const place = (choice) => plainName(choice.text).replace(/^'/, "").indexOf(typed);
  const starting = choices.filter((choice) => place(choice) === 0);
  return [...starting, ...choices.filter((choice) => place(choice) > 0)].slice(0, MOST);
}

function valuesOf(column, page) {
  const { at } = page.view;
  const key = JSON.stringify([at, column]);
  if (known.key !== key) {
    const values = ask("facet", { ...at, column, limit: 200, seconds: 2 }).then(
      (answer) =>
        answer.values
          .filter((value) => value.literal)
          .map((value) => ({ text: value.literal, detail: number(value.count) })),
      () => [], // An unknown or slow column has no completions. Running the filter says why.
    );
    known = { key, values };
  }
  return known.values;
}
