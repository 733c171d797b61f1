// Shows one value: its searched words marked, and what would be invisible spelled out.

import { el } from "./dom.js";
import { placesOf } from "./terms.js";
import { showTime } from "./times.js";

// Control characters, and the marks that would reverse the text around them.
const HIDDEN = /([\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069])/u;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const MOST_DECORATED = 100_000; // A longer text is shown plain, to keep the page quick.

/** `field` has the `name` and the `kind`. If `multiline`, line feeds and tabs act as themselves. */
export function showValue(text, field, page, multiline = false) {
  if (text === null) return el("span", { class: "absent" }, "null");
  if (text === "") return el("span", { class: "absent" }, "empty");
  if (field.kind === "time") return showTime(text, page.local);
  if (text.length > MOST_DECORATED) return text;
  const pieces = [];
  let done = 0;
  for (const [start, end] of placesOf(page.terms, field.name, text)) {
    const marked = el("mark", {}, spelled(text.slice(start, end), multiline));
    pieces.push(...spelled(text.slice(done, start), multiline), marked);
    done = end;
  }
  return [...pieces, ...spelled(text.slice(done), multiline)];
}

/** Names come from the data too: the keys of JSON are whatever its sender chose. */
export const showName = (name) => (name === "" ? '""' : spelled(name, false));

function spelled(text, multiline) {
  return text.split(HIDDEN).map((piece, at) => {
    if (at % 2 === 0 || (multiline && "\n\t".includes(piece))) return piece;
    const code = piece.charCodeAt(0).toString(16).padStart(4, "0");
    return el("span", { class: "escape" }, ESCAPES[piece] ?? `\\u${code}`);
  });
}

/** A short name of a value, for the labels of its buttons. */
export const nameValue = (name, text) => `${name}: ${text === null ? "null" : text.slice(0, 80)}`;
