// What is shown in place of results: failures, no matches and an empty store.

import { button, copy, el, onSubmit } from "./dom.js";
import { change, openTable, state } from "./state.js";
import { showName } from "./values.js";

const TITLES = {
  mistake: "This cannot be shown",
  missing: "Not found",
  expired: "This version has expired",
  replaced: "The store has been made anew",
  storage: "The storage is not answering",
  stalled: "Waiting for the storage",
  damaged: "The store is damaged",
  slow: "The query took too long",
  offline: "The explorer is not answering",
  token: "This address is not the one of the running explorer",
  fault: "The explorer failed",
};
const ADVICE = {
  expired: "gc has deleted it. A pin keeps a version for good.",
  storage: "This page keeps trying, and recovers by itself.",
  damaged: "bitstrata verify lists all the damage.",
  slow: "Narrow the time range or the filter.",
  fault: "The terminal in which it runs has the details.",
};

export function notice(title, ...content) {
  return el("div", { class: "notice", role: "status" }, el("h2", {}, title), content);
}

export const action = (label, changes) => button({ onclick: () => change(changes) }, label);

export function failureNotice({ kind, message, isGone }) {
  if (kind === "token") return failure(notice(TITLES.token, tokenForm()));
  const reset = button({ onclick: () => openTable(state.table) }, "Reset the view");
  const actions = [
    (isGone || state.as_of !== null) && action("Show the latest version", { as_of: null }),
    kind === "mistake" ? reset : !isGone && action("Try again", {}),
  ];
  const advice = ADVICE[kind] && el("p", {}, ADVICE[kind]);
  return failure(notice(TITLES[kind], el("pre", {}, message), advice, el("div", {}, actions)));
}

function failure(shown) {
  shown.classList.add("failure");
  shown.role = "alert";
  return shown;
}

export function hintButtons(filters) {
  const run = (where) => () => change({ where });
  return filters.map((where) => button({ class: "hint", onclick: run(where) }, showName(where)));
}

export function mistakeNotice({ mistake, hints }) {
  return notice(
    "The filter has a mistake",
    el("p", {}, hints.length ? "Did you mean" : "Correct it and press Enter."),
    hintButtons(hints),
    el("div", {}, action("Search for this text", { where: mistake.search })),
  );
}

/** A failure in one line, for a small panel. */
export const failureLine = ({ kind, message }) =>
  el("p", { class: "bad" }, kind === "mistake" ? message : `${TITLES[kind]}: ${message}`);

export function emptyStoreNotice({ load }) {
  return notice(
    "This store has no tables yet",
    el("p", {}, "Load a CSV, JSON, Parquet or log file, and it will appear here."),
    el("pre", {}, load),
    el("div", {}, button({ onclick: (event) => copy(load, event.target) }, "Copy the command")),
  );
}

/** Each run has a new token, so a bookmark needs it once to show its view again. */
function tokenForm() {
  const input = el("input", { "aria-label": "The new address", required: true });
  input.pattern = ".*token=.+";
  const form = el("form", {}, input, el("button", { type: "submit" }, "Open this view"));
  onSubmit(form, () => {
    location.search = `?token=${/token=([\w-]*)/.exec(input.value)[1]}`;
  });
  return [el("p", {}, "Paste the address that bitstrata ui printed when it started."), form];
}
