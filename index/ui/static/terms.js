// The terms that a filter searches for, and where they are in a text.

import { plainName, tokenize } from "./syntax.js";

const TERM = /"((?:[^"]|"")*)"(\*?)(?!\S)|\S+/gu;
// A character that joins its neighbours in a word. In a script without spaces, each is a word.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"];
const JOINING = String.raw`[[\p{L}\p{N}\p{M}]--[${UNSPACED.map((s) => `\\p{sc=${s}}`).join("")}]]`;
const [BEGINS_WORD, ENDS_WORD] = [`^${JOINING}`, `${JOINING}$`].map((each) => RegExp(each, "v"));
const AFTER_COLOUR = String.raw`(?<=\x1b\[[0-9;]*m)`;

/** The terms of each `search`, as `{ name, written, pattern }`. The name is null for the whole row. */
export function searchedTerms(text) {
  const tokens = tokenize(text).filter((token) => token.kind !== "comment");
  return tokens.flatMap((token, at) => {
    const [open, first, , third] = tokens.slice(at + 1, at + 5);
    const [name, query] = first?.kind === "name" ? [plainName(first.text), third] : [null, first];
    if (token.upper !== "SEARCH" || open?.text !== "(" || query?.kind !== "string") return [];
    const terms = query.text.slice(1, -1).replaceAll("''", "'").matchAll(TERM);
    return [...terms].map((term) => ({ name, written: term[0], pattern: patternOf(term) }));
  });
}

function patternOf([written, quoted, star]) {
  const text = quoted === undefined ? written : quoted.replaceAll('""', '"') + star;
  const stem = text.replace(/\*$/, "");
  const forms = ["NFC", "NFD"].map((form) => stem.normalize(form));
  const either = forms.map((form) => form.replace(/[\^$\\.*+?()[\]{}|/]/g, "\\$&")).join("|");
  const before = BEGINS_WORD.test(stem) ? `(?:(?<!${JOINING})|${AFTER_COLOUR})` : "";
  const after = stem === text ? `(?!${JOINING})` : `${JOINING}*`;
  return `${before}(?:${either})${ENDS_WORD.test(stem) ? after : ""}`;
}

const compiled = new Map();

/** The `[start, end]` of each place in a field's text that has one of the terms. */
export function placesOf(terms, fieldName, text) {
  const within = `${plainName(fieldName ?? "")}.`;
  const own = terms.filter(({ name }) => name === null || within.startsWith(`${name}.`));
  if (!own.length) return [];
  // The longest first, so that a term which begins another does not hide it.
  const patterns = own.map((term) => term.pattern).sort((a, b) => b.length - a.length);
  const source = patterns.join("|");
  if (!compiled.has(source)) compiled.set(source, RegExp(source, "giv"));
  const found = [...text.matchAll(compiled.get(source))].filter((match) => match[0]);
  return found.map((match) => [match.index, match.index + match[0].length]);
}
