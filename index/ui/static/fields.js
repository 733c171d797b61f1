// The fields of the table. Listing them all can be slow, so nothing else on the page waits for it.

import { ask } from "./api.js";

let known = { table: null, commit: null, fields: [], others: 0, failure: null };
let wanted = null; // The newest page.
let asking = null;

/** The last list that came for the page's table, which may be that of an earlier version. */
export const fieldsOf = (page) => (known.table === page.view.at.table ? known : { fields: [] });

/** Only the table's time and its timestamps are shown in the page's zone. */
export function fieldNamed(name, page) {
  const field = fieldsOf(page).fields.find((each) => each.name === name);
  return { name, kind: field?.is_zoned ? "time" : "text" };
}

/** Resolves once the list is that of the page. One request runs at a time, however fast Live is. */
export function loadFields(page) {
  wanted = page;
  asking ??= catchUp().finally(() => {
    asking = null;
  });
  return asking;
}

async function catchUp() {
  const isCurrent = ({ table, commit }) => known.table === table && known.commit === commit;
  if (known.failure) known.commit = null;
  while (wanted && !isCurrent(wanted.view.at)) {
    const { at } = wanted.view;
    const answer = await ask("fields", at).catch((failure) => ({ fields: [], failure }));
    if (wanted) known = { ...at, ...answer };
  }
}

export function forgetFields() {
  [wanted, known] = [null, { table: null }];
}
