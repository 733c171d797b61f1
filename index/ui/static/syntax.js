// As much of the filter language as editing needs. The server alone decides what a filter means.

const PART = String.raw`(?:[\p{L}_][\p{L}\p{N}_]*|"(?:[^"]|"")*"?)`;
const TOKEN = new RegExp(
  [
    String.raw`(?<comment>--[^\n\r]*|/\*[^]*?(?:\*/|$))`,
    "(?<string>[xX]?'(?:[^']|'')*'?)",
    String.raw`(?<name>${PART}(?:\.${PART}?)*)`,
    String.raw`(?<number>\d[\d_]*(?:\.\d*)?(?:[eE][-+]?\d+)?)`,
    String.raw`(?<sign><<=|[<>=!]=|<>|\S)`,
  ].join("|"),
  "gu",
);
const KEYWORD = /^(AND|OR|NOT|IN|IS|BETWEEN|I?LIKE|NULL|TRUE|FALSE|DISTINCT|FROM|INTERVAL)$/i;

export function tokenize(text) {
  return [...text.matchAll(TOKEN)].map((match) => {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    return {
      text: match[0],
      upper: match[0].toUpperCase(),
      kind: KEYWORD.test(match[0]) ? "keyword" : kind,
      start: match.index,
      end: match.index + match[0].length,
    };
  });
}

/** A name without its quotes and in lower case, to compare spellings of it. */
export const plainName = (name) => name.replaceAll('"', "").toLowerCase();

/** The conditions that AND joins. A filter with an outer OR, or a comment, is one in brackets. */
function conditionsOf(text) {
  const tokens = tokenize(text);
  if (tokens.some((token) => token.kind === "comment")) return [`(${text}\n)`];
  const found = [];
  let [depth, start, inBetween] = [0, 0, false];
  for (const token of tokens) {
    depth += (token.text === "(") - (token.text === ")");
    if (depth > 0) continue;
    if (token.upper === "OR") return [`(${text})`];
    if (token.upper === "AND" && !inBetween) {
      found.push(text.slice(start, token.start).trim());
      start = token.end;
    }
    if (token.upper === "AND" || token.upper === "BETWEEN") inBetween = token.upper === "BETWEEN";
  }
  return [...found, text.slice(start).trim()].filter(Boolean);
}

export const hasCondition = (text, condition) => conditionsOf(text).includes(condition);

/** Adds a condition in place of its opposite, or takes it away if the filter has it already. */
export function toggleCondition(text, condition, opposite) {
  const before = conditionsOf(text.trim());
  const others = before.filter((each) => each !== condition && each !== opposite);
  return (before.includes(condition) ? others : [...others, condition]).join(" AND ");
}

/**
 * What belongs at the caret: a `name`, an `operator` after a name, a `value` of a name, or a
 * `joint` between conditions. A completion replaces the text from `start` to `end`.
 */
export function expectedAt(text, caret) {
  const tokens = tokenize(text).filter((token) => token.start < caret);
  const last = tokens.at(-1);
  const typing = last && last.end >= caret && last.kind !== "sign" ? tokens.pop() : null;
  const start = typing?.start ?? caret;
  // A quote that is still open runs to the end of the filter, which must not be replaced.
  const isOpen = typing && typing.text.split(typing.kind === "string" ? "'" : '"').length % 2 === 0;
  const place = { start, end: typing && !isOpen ? typing.end : caret };
  // One letter stands for each token, so that a pattern can describe the last few.
  const letters = { name: "n", string: "v", number: "v", comment: "c" };
  const shape = tokens.map((token) => letters[token.kind] ?? token.upper);
  const found = /n (?:(?:=|==|!=|<>|IS (?:NOT )?DISTINCT FROM) |(?:NOT )?IN \( (?:v , )*)$/.exec(
    `${shape.join(" ")} `,
  );
  const typed = text.slice(start, caret);
  if (found || /^(LIST|ARRAY)_(CONTAINS|HAS) ,$/.test(`${tokens.at(-4)?.upper} ${shape.at(-1)}`)) {
    const back = found ? found[0].trim().split(" ").length : 2;
    return { ...place, typed, wanted: "value", name: tokens.at(-back).text };
  }
  const before = shape.at(-1);
  if (before === "n") return { ...place, typed, wanted: "operator" };
  if (["v", ")", "NULL", "TRUE", "FALSE"].includes(before)) {
    return { ...place, typed, wanted: "joint" };
  }
  const startsCondition = [undefined, "AND", "OR", "NOT", "("].includes(before);
  return { ...place, typed, wanted: startsCondition ? "name" : null };
}
