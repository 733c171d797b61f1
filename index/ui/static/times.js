// Times in UTC or the local zone. A fraction of a second stays text, so nanoseconds are exact.

const UNITS = { s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5, mo: 2629746e3 };
const WIDTHS = "1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 1w 2w 1mo 3mo 6mo"
  .split(" ")
  .concat([1, 2, 5, 10, 20, 50, 100, 1000].map((years) => `${12 * years}mo`));
const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(\.\d{1,9})?)?)? ?(Z|[-+]\d\d:\d\d)?$/;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

export const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** A width such as "15m" as its count and its unit. */
function partsOf(width) {
  const [, count, unit] = /^(\d+)(s|mo|m|h|d|w)$/.exec(width) ?? [];
  return [Number(count), unit];
}

export function lengthOf(width) {
  const [count, unit] = partsOf(width);
  return count * UNITS[unit];
}

/** The narrowest round width that is at least this many milliseconds. */
export const roundWidth = (least) =>
  WIDTHS.find((each) => lengthOf(each) >= least) ?? WIDTHS.at(-1);

export const instantOf = (ms) => new Date(ms).toISOString().replace(".000", "");

/** The milliseconds of a date or a timestamp from the server. One without a zone is in UTC. */
export const millisecondsOf = (text) => Date.parse(/T.*\d$/.test(text) ? `${text}Z` : text);

/** A date whose UTC fields are what a clock in the zone shows. */
function toWall(ms, local) {
  const [date, wall] = [new Date(ms), new Date(ms)];
  if (local) {
    // Not by `getTimezoneOffset`, which drops the seconds that offsets had before about 1900.
    wall.setUTCFullYear(date.getFullYear(), date.getMonth(), date.getDate());
    wall.setUTCHours(date.getHours(), date.getMinutes(), date.getSeconds());
  }
  return wall;
}

function fromWall(wall, local) {
  return local ? Date.parse(wall.toISOString().slice(0, -1)) : wall.getTime();
}

/** A local time has its offset, so that it means the same wherever it is pasted. */
export function showTime(text, local) {
  const [, day, minute, second = ":00", fraction = "", zone = "Z"] = TIME.exec(text) ?? [];
  const ms = Date.parse(`${day}T${minute}${second}${zone}`);
  if (Number.isNaN(ms)) return text;
  // Offsets had seconds before about 1900, which no way of writing one can hold.
  const minutes = local ? Math.round((toWall(ms, local) - ms) / UNITS.m) : 0;
  const wall = new Date(ms + minutes * UNITS.m).toISOString().slice(0, -5).replace("T", " ");
  const lead = new Date(Math.abs(minutes) * UNITS.m).toISOString().slice(11, 16);
  return wall + fraction + (local ? (minutes < 0 ? "-" : "+") + lead : "");
}

/** Reads what the user typed as an instant in UTC. Returns null if it is no time. */
export function readTime(text, local) {
  const [, day, minute = "00:00", second = ":00", fraction = "", zone] = TIME.exec(text) ?? [];
  const ms = Date.parse(`${day}T${minute}${second}${zone ?? (local ? "" : "Z")}`);
  // JavaScript would take February 30 for a day in March.
  if (Number.isNaN(ms) || !instantOf(Date.parse(day)).startsWith(day)) return null;
  return `${instantOf(ms).slice(0, -1)}${fraction}Z`;
}

/** The end of the bin that starts at `ms`. Days and months follow the zone's calendar. */
export function after(ms, width, local) {
  const [count, unit] = partsOf(width);
  if (UNITS[unit] < UNITS.d) return ms + lengthOf(width);
  const wall = toWall(ms, local);
  if (unit === "mo") wall.setUTCMonth(wall.getUTCMonth() + count);
  else wall.setTime(wall.getTime() + lengthOf(width));
  wall.setUTCHours(0);
  return fromWall(wall, local);
}

/** At most about `most` round times for an axis, each as `{ ms, label }`. */
export function ticksOf(start, end, most, local) {
  const width = roundWidth((end - start) / most);
  const [count, unit] = partsOf(width);
  const wall = toWall(start, local);
  if (unit === "mo") {
    const months = wall.getUTCFullYear() * 12 + wall.getUTCMonth();
    wall.setUTCFullYear(0, months - (months % count), 1);
    wall.setUTCHours(0, 0, 0, 0);
  } else wall.setTime(Math.floor(wall.getTime() / lengthOf(width)) * lengthOf(width));
  const ticks = [];
  for (let ms = fromWall(wall, local); ms <= end; ms = after(ms, width, local)) {
    if (ms >= start) ticks.push({ ms, label: tickLabel(toWall(ms, local), count, unit) });
  }
  return ticks;
}

function tickLabel(wall, count, unit) {
  const [month, year] = [MONTHS[wall.getUTCMonth()], wall.getUTCFullYear()];
  if (unit === "mo") return count >= 12 ? `${year}` : `${month} ${year}`;
  const clock = wall.toISOString().slice(-13, -5);
  if (clock === "00:00:00" || UNITS[unit] >= UNITS.d) return `${month} ${wall.getUTCDate()}`;
  return unit === "s" ? clock : clock.slice(0, 5);
}
