// Asks the server every two seconds what is new, and whether the page's version is still there.
//
// The question is quick whatever the filter, so it also tells a slow query from failing storage.

import { ask, Failure } from "./api.js";
import { byId, refill } from "./dom.js";
import { failureLine } from "./notices.js";

const MILLISECONDS = 2000;

let isTroubled = false;

/** Makes the next good answer a recovery, after a failure that another request has met. */
export function expectRecovery() {
  isTroubled = true;
}

function showTrouble(failure) {
  const isNew = failure && !document.querySelector("#notice:not([hidden]) .failure");
  refill(byId("trouble"), isNew && failure.message, () => isNew && failureLine(failure));
  byId("trouble").hidden = !isNew;
}

async function look({ page, onNews, onRecovery }) {
  const shown = page();
  const { version, commit } = shown?.matches ?? {};
  try {
    const { newest } = await ask("news", { version, commit });
    const hasRecovered = isTroubled && document.querySelector("#panes :is(.failure, .bad)");
    isTroubled = false;
    showTrouble(null);
    if (hasRecovered) onRecovery();
    else if (shown === page()) onNews(newest);
  } catch (failure) {
    if (!(failure instanceof Failure)) throw failure;
    isTroubled = !failure.isGone;
    showTrouble(isTroubled && failure);
    if ((failure.isGone || failure.kind === "token") && shown && shown === page())
      shown.end(failure);
  }
}

/** `page` gives the page that is shown, if there is one. */
export function watch(listeners) {
  setTimeout(async () => {
    if (!document.hidden) await look(listeners);
    watch(listeners);
  }, MILLISECONDS);
}
