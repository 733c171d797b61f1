// What the user has chosen. All of it is in the address, after the #. Null means the default.

const TEXTS =
  "table as_of where time last start end zone split order_by ascending row live compare around same".split(
    " ",
  );
const LISTS = ["columns", "facets", "outer"];
// These last only until one of the others changes: the range before a zoom, and the row whose
// neighbours are shown in place of the matches.
const ENDED_BY = {
  outer: ["time", "last", "start", "end"],
  around: ["as_of", "where", "last", "start", "end", "order_by", "ascending"],
};

export const state = read();
let listener = () => {};

function read() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([
    ...TEXTS.map((name) => [name, given.get(name)]),
    ...LISTS.map((name) => [name, listIn(given.get(name))]),
  ]);
}

function listIn(text) {
  try {
    return JSON.parse(text).map(String);
  } catch {
    return null;
  }
}

function written(values) {
  const pairs = Object.entries(values)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => [name, LISTS.includes(name) ? JSON.stringify(value) : value]);
  return `#${new URLSearchParams(pairs)}`;
}

function adopt() {
  const next = read();
  const differs = (name) => JSON.stringify(next[name]) !== JSON.stringify(state[name]);
  const changed = Object.keys(next).filter(differs);
  Object.assign(state, next);
  return changed;
}

/** Makes a change that Back undoes. With nothing to change, the query is run again. */
export function change(changes) {
  const ended = Object.entries(ENDED_BY).filter(([, by]) => by.some((name) => name in changes));
  const blanks = Object.fromEntries(ended.map(([name]) => [name, null]));
  const address = written({ ...state, ...blanks, ...changes });
  if (address !== written(state)) history.pushState(null, "", address);
  listener(adopt());
}

/** Records a choice that the page has made by itself. */
export function settle(changes) {
  history.replaceState(null, "", written({ ...state, ...changes }));
  adopt();
}

/** Shows a table as it first opens, at the version and in the zone that were chosen. */
export function openTable(table) {
  const blank = Object.fromEntries(Object.keys(state).map((name) => [name, null]));
  change({ ...blank, table, zone: state.zone, as_of: state.as_of });
}

/** `callback` gets the names of what has changed. */
export function onChange(callback) {
  listener = callback;
  window.addEventListener("popstate", () => listener(adopt()));
}

export function toggled(list, item) {
  return list.includes(item) ? list.filter((each) => each !== item) : [...list, item];
}
