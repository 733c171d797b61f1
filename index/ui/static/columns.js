// Which columns are shown, and the buttons that show and hide one.

import { iconButton } from "./dom.js";
import { change, state, toggled } from "./state.js";

/** The chosen columns that the page's version has, or else those with which the table opens. */
export function columnsOf(page) {
  const present = state.columns?.filter((name) => !page.view.absent.includes(name));
  return present?.length ? present : page.view.columns;
}

export const toggleColumn = (name, page) => change({ columns: toggled(columnsOf(page), name) });

export function columnButton(name, page) {
  const attributes = { class: "icon column", "data-column": name };
  const made = iconButton("", `Column ${name}`, () => toggleColumn(name, page), attributes);
  return showButton(made, columnsOf(page));
}

/** Brings the buttons up to date where they are, so that nothing around them scrolls or folds. */
export function showColumnButtons(page) {
  for (const each of document.querySelectorAll("[data-column]")) showButton(each, columnsOf(page));
}

function showButton(button, names) {
  const isShown = names.includes(button.dataset.column);
  return Object.assign(button, {
    title: isShown ? "Hide this column" : "Show as a column",
    ariaPressed: String(isShown),
    disabled: isShown && names.length === 1,
  });
}
