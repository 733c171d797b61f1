// The export menu, and the report of how a download went.

import { addressOf, ask, Failure, Panel } from "./api.js";
import { columnsOf } from "./columns.js";
import { anchor, button, byId, copy, el, fill, iconButton, plural } from "./dom.js";
import { action, failureLine } from "./notices.js";
import { state } from "./state.js";

const FORMATS = { csv: "CSV", jsonl: "JSON Lines", parquet: "Parquet" };
const POLL_MILLISECONDS = 300;

const menu = byId("export");
const command = new Panel(byId("command"));
let page = null;

/** `latest` is null if the view could not be opened. */
export function showExport(latest) {
  page = latest?.view.mistake ? null : latest;
  byId("export-button").disabled = !page;
  if (menu.matches(":popover-open")) page ? fillMenu() : menu.hidePopover();
}

function fillMenu() {
  const columns = byId("export-shown").checked ? columnsOf(page) : null;
  const { order_by } = page.view;
  const question = { ...page.matches, columns, order_by, descending: !state.ascending };
  const links = Object.keys(FORMATS).map((format) => link({ ...question, format }));
  fill(byId("downloads"), links);
  byId("command-copy").disabled = true;
  const draw = ({ command: text }) => {
    fill(command.element, text ?? "No command can hold the NUL character that this query has.");
    byId("command-copy").disabled = text === null;
  };
  command.load(null, "command", question, draw, (bad) => fill(command.element, failureLine(bad)));
}

function link(question) {
  const onclick = ({ target }) => {
    const ticket = crypto.randomUUID();
    target.href = addressOf("export", { ...question, ticket });
    menu.hidePopover();
    follow(ticket, FORMATS[question.format]);
  };
  const href = addressOf("export", question);
  const attributes = { href, download: true, "data-focus": question.format, onclick };
  return el("a", attributes, FORMATS[question.format]);
}

/** Each download has a line of its own, which stays until it is closed. */
async function follow(ticket, format) {
  const line = el("div", { class: "report", role: "status" });
  const show = (...content) =>
    fill(
      line,
      content,
      iconButton("×", "Close", () => line.remove()),
    );
  byId("exports").append(show(el("p", {}, `Exporting as ${format}…`)));
  let outcome = { state: "running" };
  while (outcome.state === "running" && line.isConnected) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    outcome = await ask("outcome", { ticket }).catch((failure) => failure);
  }
  if (outcome.state === "cancelled") line.remove();
  else if (outcome.state === "done") {
    const guarded = outcome.guarded && ` ${outcome.guarded}.`;
    show(el("p", {}, `Exported ${plural(outcome.rows, "row")} as ${format}.`, guarded));
  } else {
    const again = button({ onclick: () => byId("export-button").click() }, "Export again");
    const { isGone } = new Failure(outcome.kind);
    const wayOn = isGone ? action("Show the latest version", { as_of: null }) : again;
    wayOn.addEventListener("click", () => line.remove());
    show(el("b", { class: "bad" }, "The export failed."), failureLine(outcome), wayOn);
  }
}

anchor(menu, fillMenu);
byId("export-shown").addEventListener("change", fillMenu);
byId("command-copy").addEventListener("click", ({ target }) =>
  copy(command.element.textContent, target),
);
