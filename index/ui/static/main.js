// Redraws the page when the address changes, and when the store does.
//
// A redraw first asks for the view, which names one version and one filter. It then hands each
// panel a `page` with that view, so all of them count the same rows. The next redraw aborts the
// page's `signal`, after which none of its answers is drawn.

import { ask, Failure, Gathering, Panel } from "./api.js";
import { isChoosingBars } from "./chart.js";
import { showColumnButtons } from "./columns.js";
import { hideComparison, loadComparison } from "./compare.js";
import { byId, el, fill, number, refill } from "./dom.js";
import { showExport } from "./export.js";
import { listFields } from "./field_list.js";
import { forgetFields, loadFields } from "./fields.js";
import { adoptView, showFilter } from "./filter.js";
import { hideFound, loadFound } from "./found.js";
import { hideHistogram, listSplits, loadHistogram } from "./histogram.js";
import { showMenus, showStore } from "./menus.js";
import { addNotes, showNotes } from "./notes.js";
import { emptyStoreNotice, failureLine, failureNotice, mistakeNotice } from "./notices.js";
import { currentRange, showRange } from "./range.js";
import { hideRecord, loadRecord } from "./record.js";
import { clearRows, isScrolled, loadColumns, loadRows } from "./rows.js";
import { showSchemaButton } from "./schema.js";
import { clearSidebar, loadSidebar } from "./sidebar.js";
import { change, onChange, settle, state } from "./state.js";
import { searchedTerms } from "./terms.js";
import { LOCAL_ZONE } from "./times.js";
import { expectRecovery, watch } from "./watch.js";

// These parts of the state concern some panels, so the others stay as they are.
const PARTS = {
  row: [loadRecord],
  facets: [loadSidebar, listSplits],
  split: [loadHistogram],
  columns: [loadColumns, showColumnButtons],
  around: [loadRows],
  same: [loadRows],
  compare: [loadComparison],
};

const count = new Panel(byId("count"));
let controller = new AbortController();
let current = null; // The page, unless its view is still awaited or has failed.
let seen = null; // The version of the last view, or of the store if that had no table.

function abandon() {
  controller.abort();
  controller = new AbortController();
  current = null;
  byId("newer").hidden = true;
  for (const panel of document.querySelectorAll("#panes [aria-busy]")) panel.ariaBusy = null;
}

async function redraw(isTail = false) {
  abandon();
  const [{ signal }, began] = [controller, performance.now()];
  document.body.dataset.state = isTail ? "tailing" : "loading";
  showLive();
  try {
    const page = await openPage(signal, isTail);
    if (page) await drawPage(page);
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Failure)) throw error;
    end(error);
  }
  if (signal.aborted) return;
  fill(byId("took"), current && `${number(Math.round(performance.now() - began))} ms`);
  document.body.dataset.state = "ready";
}

/** Takes every value off the page, and says why. */
function end(failure) {
  abandon();
  forgetFields();
  for (const show of [adoptView, showMenus, showExport, showSchemaButton, showNotes]) show(null);
  showInstead([failure.kind, failure.message, state.as_of], () => failureNotice(failure));
  fill(byId("took"));
  document.body.dataset.state = "ready";
  if (failure.isGone && isLive()) redraw(true);
  else if (["storage", "damaged", "offline"].includes(failure.kind)) expectRecovery();
}

/** Returns null if the store has no table. */
async function openPage(signal, isTail) {
  const listing = ask("store", { as_of: state.as_of }, signal).then((store) => {
    signal.throwIfAborted();
    if (state.table === null) settle({ table: store.tables[0] ?? null });
    document.body.classList.toggle("has-table", state.table !== null);
    showStore(store);
    return store;
  });
  const first = state.table === null && (await listing);
  if (state.table === null) {
    seen = first.version;
    showMenus(null);
    showInstead(["empty"], () => emptyStoreNotice(first));
    return null;
  }
  const range = currentRange();
  const { table, as_of, time, columns, facets, split, order_by } = state;
  const [where, zone] = [state.where ?? "", state.zone === "local" ? LOCAL_ZONE : "UTC"];
  const question = {
    table,
    as_of,
    seen,
    where,
    zone,
    time,
    ...range,
    outer: state.outer?.map((bound) => bound || null),
    columns,
    facets,
    split,
    order_by,
  };
  const [listed, viewed] = await Promise.allSettled([listing, ask("view", question, signal)]);
  signal.throwIfAborted();
  if (listed.reason || viewed.reason) throw listed.reason ?? viewed.reason;
  const view = viewed.value;
  seen = view.at.version;
  settle(view.renamed);
  if (view.renamed.where) showFilter();
  showStore(listed.value);
  return {
    view,
    range,
    signal,
    isTail,
    end,
    addNotes,
    gathering: new Gathering(),
    matches: { ...view.at, where: view.where },
    terms: searchedTerms(view.written ?? ""),
    local: state.zone === "local" && view.time?.kind !== "date",
  };
}

async function drawPage(page) {
  const shows = [adoptView, showRange, showMenus, showExport, showSchemaButton, showNotes];
  for (const show of shows) show(page);
  current = page;
  loadFields(page).then(() => current && [listFields, listSplits].map((list) => list(current)));
  if (page.view.mistake) {
    showInstead([state.where, page.view.hints], () => mistakeNotice(page.view));
    await loadSidebar(page);
    return;
  }
  fill(byId("notice")).hidden = true;
  const loads = [
    loadRows,
    loadHistogram,
    loadCount,
    loadSidebar,
    loadRecord,
    loadFound,
    loadComparison,
  ];
  await Promise.all(loads.map((load) => load(page)));
}

function loadCount(page) {
  const draw = ({ matches, total }) => {
    const among = matches < total && ` of ${number(total)}`;
    fill(count.element, el("b", {}, number(matches)), among, total === 1 ? " row" : " rows");
  };
  return count.load(page, "count", {}, draw, (failure) =>
    fill(count.element, failureLine(failure)),
  );
}

/** A notice that is already there is left alone, with whatever has been typed into it. */
function showInstead(basis, makeNotice) {
  refill(byId("notice"), basis, makeNotice);
  byId("notice").hidden = false;
  fill(count.element);
  count.cancel();
  for (const clear of [
    clearRows,
    clearSidebar,
    hideHistogram,
    hideRecord,
    hideFound,
    hideComparison,
  ])
    clear();
}

const isLive = () => state.live !== null && state.as_of === null;

function showLive() {
  const live = byId("live");
  live.ariaPressed = String(isLive());
  live.disabled = state.as_of !== null;
  fill(live, isLive() && isScrolled() ? "Paused" : "Live");
}

/** A redraw would take away the rows that the user has scrolled to, so the live tail waits. */
function onNews(newest) {
  if (state.as_of !== null || document.body.dataset.state !== "ready") return;
  const isNewer = newest !== seen;
  const movesWithTime = state.last || /now|current_|today/i.test(state.where ?? "");
  const follows = isLive() && !isScrolled() && !isChoosingBars();
  if (state.table === null ? isNewer : follows && (isNewer || movesWithTime)) redraw(true);
  else if (current && isNewer) {
    fill(byId("newer"), `Show the newer v${newest}`).hidden = false;
    showMenus(current, true);
  }
}

onChange((changed) => {
  if (changed.includes("where") || changed.includes("table")) showFilter();
  const isDrawn = current && !current.view.mistake;
  const isPartial = isDrawn && changed.length > 0 && changed.every((name) => name in PARTS);
  if (isPartial) for (const load of new Set(changed.flatMap((name) => PARTS[name]))) load(current);
  else redraw();
});
byId("live").addEventListener("click", () => change({ live: isLive() ? null : "1" }));
byId("newer").addEventListener("click", () => change({}));
byId("rows").addEventListener("scroll", showLive);
for (const skip of document.querySelectorAll("[data-skip]")) {
  skip.addEventListener("click", () => document.querySelector(skip.dataset.skip)?.focus());
}

showFilter();
redraw();
watch({ page: () => current, onNews, onRecovery: () => redraw(true) });
