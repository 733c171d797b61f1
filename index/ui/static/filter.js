// The filter box. A copy of its text lies behind it, in colour and with any mistake marked.

import { completionsFor } from "./completions.js";
import { byId, el, fill, iconButton } from "./dom.js";
import { change, state } from "./state.js";
import { expectedAt, hasCondition, toggleCondition, tokenize } from "./syntax.js";
import { showName } from "./values.js";

// A text area turns a carriage return into a line feed, which would change a quoted value.
// Unicode reserves this character for a program's own use.
const RETURN = "\ufdd0";

const box = byId("filter");
const list = byId("completions");
let page = null;
let offer = { choices: [], active: -1 };

const typedText = () => box.value.replaceAll(RETURN, "\r");

export function showFilter() {
  box.value = (state.where ?? "").replaceAll("\r", RETURN);
  closeOffer();
  mark(null);
}

export function adoptView(latest) {
  page = latest;
  if (typedText() === (state.where ?? "")) mark(page?.view.mistake);
}

function run() {
  closeOffer();
  change({ where: typedText().trim() ? typedText() : null });
}

/** The two buttons that include and exclude a value, if a filter can name it. */
export function filterButtons(value, label) {
  if (!value.include) return null;
  const one = (symbol, verb, condition, opposite) =>
    iconButton(symbol, `${verb} ${label}`, () => toggle(condition, opposite), {
      "aria-pressed": String(hasCondition(state.where ?? "", condition)),
    });
  return [
    one("+", "Include", value.include, value.exclude),
    one("−", "Exclude", value.exclude, value.include),
  ];
}

export function toggle(condition, opposite) {
  // Bare text is a search, and must be written as one before a condition can join it.
  const text = (typedText() === state.where && page?.view.written) || typedText();
  change({ where: toggleCondition(text, condition, opposite) || null });
  showFilter();
}

function mark(mistake) {
  const text = box.value;
  // The server counts characters, where JavaScript counts UTF-16 units.
  const at = mistake?.position == null ? -1 : [...text].slice(0, mistake.position).join("").length;
  const pieces = [];
  let [end, isMarked] = [0, at < 0];
  for (const token of tokenize(text)) {
    const isWrong = !isMarked && at < token.end;
    isMarked ||= isWrong;
    const piece = el(isWrong ? "mark" : "span", { class: token.kind }, token.text);
    pieces.push(text.slice(end, token.start), piece);
    end = token.end;
  }
  fill(byId("filter-mirror"), pieces, !isMarked && el("mark", {}, " "), text.slice(end), " ");
  box.ariaInvalid = String(Boolean(mistake));
  fill(byId("mistake"), mistake?.message).hidden = !mistake;
}

async function openOffer() {
  closeOffer();
  if (!page) return;
  const asked = offer;
  const expected = expectedAt(typedText(), box.selectionStart);
  const choices = await completionsFor(expected, page);
  if (offer !== asked) return;
  offer = { ...expected, choices: choices.filter((c) => c.text !== expected.typed), active: -1 };
  drawOffer();
}

function closeOffer() {
  offer = { choices: [], active: -1 };
  drawOffer();
}

function drawOffer() {
  const options = offer.choices.map((choice, at) => {
    const onmousedown = (event) => {
      event.preventDefault(); // The focus stays in the box.
      accept(choice);
    };
    const selected = { "aria-selected": String(at === offer.active) };
    return el(
      "div",
      { id: `completion-${at}`, role: "option", ...selected, onmousedown },
      el("span", {}, showName(choice.text)),
      el("small", {}, choice.detail),
    );
  });
  fill(list, options).hidden = !options.length;
  box.ariaExpanded = String(options.length > 0);
  box.setAttribute("aria-activedescendant", options[offer.active]?.id ?? "");
  options[offer.active]?.scrollIntoView({ block: "nearest" });
}

function accept({ text }) {
  const before = /[=>]$/.test(box.value.slice(0, offer.start)) ? " " : "";
  const after = text.endsWith("(") ? "" : " ";
  box.setRangeText(before + text.replaceAll("\r", RETURN) + after, offer.start, offer.end, "end");
  mark(null);
  openOffer();
}

function onKey(event) {
  const { choices, active } = offer;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || event.shiftKey) return;
  if (step && choices.length) {
    offer.active = (Math.max(active, step < 0 ? 0 : -1) + step + choices.length) % choices.length;
    drawOffer();
  } else if (event.key === "ArrowDown" && box.selectionStart === box.value.length) openOffer();
  else if (event.key === "Tab" && choices.length && (offer.typed || active >= 0)) {
    accept(choices[Math.max(active, 0)]);
  } else if (event.key === "Enter" && active >= 0) accept(choices[active]);
  else if (event.key === "Enter") run();
  else if (event.key === "Escape" && choices.length) closeOffer();
  else return;
  event.preventDefault();
}

box.addEventListener("keydown", onKey);
box.addEventListener("scroll", () => byId("filter-mirror").scrollTo(0, box.scrollTop));
box.addEventListener("blur", closeOffer);
box.addEventListener("selectionchange", () => {
  if (box.selectionStart < offer.start || box.selectionStart > offer.end) closeOffer();
});
box.addEventListener("input", () => {
  mark(null);
  if (box.value) openOffer();
  else closeOffer();
});
byId("run").addEventListener("click", run);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  box.focus();
});
