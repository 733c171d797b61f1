// The heading of the rows around one in time, which are shown in place of the matches.

import { columnsOf } from "./columns.js";
import { button, byId, el, fill, fillSelect, iconButton } from "./dom.js";
import { change, state } from "./state.js";

const FIRST_ROWS = 10;
const MOST_ROWS = 500;

let eachSide = { around: null, rows: FIRST_ROWS };

/** What to ask for, or null if the matches are shown. `reload` is called when more are wanted. */
export function showNeighbours(page, reload) {
  const bar = byId("around");
  bar.hidden = state.around === null;
  if (bar.hidden) return null;
  if (eachSide.around !== state.around) eachSide = { around: state.around, rows: FIRST_ROWS };
  const names = new Set(
    [state.facets ?? page.view.facets, columnsOf(page), state.same ?? []].flat(),
  );
  names.delete(page.view.time?.name);
  const onchange = ({ target }) => change({ same: target.value || null });
  const select = el("select", { "data-focus": "same", onchange });
  fillSelect(
    select,
    [["", "Nothing"], ...[...names].map((name) => [name, name])],
    state.same ?? "",
  );
  const more = () => {
    eachSide.rows = Math.min(MOST_ROWS, 5 * eachSide.rows);
    reload();
  };
  fill(
    bar,
    el("p", {}, `The rows around row ${state.around} in time, whatever the filter`),
    el("label", {}, "With the same ", select),
    eachSide.rows < MOST_ROWS && button({ onclick: more, "data-focus": "more" }, "Show more"),
    iconButton("×", "Back to the matches", () => change({ around: null })),
  );
  return { id: state.around, by: state.same, each_side: eachSide.rows };
}
