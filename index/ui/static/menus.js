// The header's choice of table and of version.

import { Panel } from "./api.js";
import { anchor, button, byId, el, fill, fillSelect, number, onSubmit } from "./dom.js";
import { failureLine } from "./notices.js";
import { change, openTable, state } from "./state.js";
import { readTime, showTime } from "./times.js";

const versions = new Panel(byId("version-list"));

const isLocal = () => state.zone === "local";

export function showStore({ location, tables }) {
  fill(byId("location"), location).title = location;
  // An earlier version may have a table that the store no longer has.
  const names = [...new Set([...tables, state.table ?? []].flat())];
  const choices = names.map((name) => [name, name]);
  fillSelect(byId("table"), choices, state.table);
  document.title = [state.where, state.table, "bitstrata"].filter(Boolean).join(" · ");
}

/** `page` is null if the view could not be opened. */
export function showMenus(page, isOutdated = false) {
  const version = page && `v${page.view.at.version}`;
  const asOf = /^\d+$/.test(state.as_of) ? `v${state.as_of}` : state.as_of;
  const name = asOf === null ? !isOutdated && "Latest" : `As of ${showTime(asOf, isLocal())}`;
  const label = [name, asOf !== version && version].filter(Boolean).join(" · ");
  const opener = byId("version-button");
  fill(opener, el("span", {}, label)).title = label;
  opener.classList.toggle("earlier", asOf !== null || isOutdated);
}

function chooseVersion(as_of) {
  byId("versions").hidePopover();
  change({ as_of, row: null, live: null });
}

function listVersions({ pins, commits }) {
  const choice = (as_of, ...content) => {
    const onclick = () => chooseVersion(as_of);
    const isCurrent = String(as_of === state.as_of);
    return button({ class: "choice", "aria-current": isCurrent, onclick }, content);
  };
  const commitChoice = ({ version, action, added, deleted, time }) => {
    const amounts = [added && `+${number(added)}`, deleted && `−${number(deleted)}`];
    const what = [`v${version}`, action, ...amounts].filter(Boolean).join(" ");
    return choice(
      String(version),
      el("span", {}, what),
      el("small", {}, showTime(time, isLocal())),
    );
  };
  fill(
    versions.element,
    choice(null, "Latest"),
    pins.length > 0 && el("h2", {}, "Pins"),
    pins.map(({ name, version }) =>
      choice(name, el("span", {}, name), el("small", {}, `v${version}`)),
    ),
    commits.length > 0 && el("h2", {}, "Recent changes"),
    commits.map(commitChoice),
  );
}

byId("table").addEventListener("change", (event) => openTable(event.target.value));

anchor(byId("versions"), () => {
  fill(versions.element, el("p", { class: "absent" }, "Loading…"));
  const fail = (failure) => fill(versions.element, failureLine(failure));
  versions.load(null, "versions", { table: state.table, as_of: state.as_of }, listVersions, fail);
  byId("version-input").placeholder = `A pin, a version or a ${isLocal() ? "local" : "UTC"} time`;
});
onSubmit(byId("version-form"), () => {
  const typed = byId("version-input").value.trim();
  chooseVersion(readTime(typed, isLocal()) ?? typed);
});
