// The lines above the results: notes on how the query was answered, and corrected filters.

import { byId, el, fill } from "./dom.js";
import { hintButtons } from "./notices.js";
import { showName } from "./values.js";

const area = byId("notes");
let said = new Set();

/** Begins the notes of a page, or takes them away if it is null. */
export function showNotes(page) {
  said = new Set();
  const hints = page && !page.view.mistake ? page.view.hints : [];
  fill(area, hints.length > 0 && el("p", {}, "Did you mean ", hintButtons(hints)));
  addNotes(page?.view.notes ?? []);
}

export function addNotes(notes) {
  for (const note of notes.filter((each) => !said.has(each))) {
    said.add(note);
    area.append(el("p", {}, showName(note)));
  }
}
