// Numbers and times, for people. Times are in UTC, as the logs' are.

const NOTHING = "–";
/** The furthest from 1970 that a `Date` can be. */
const MAX_DATE = 8.64e15;

function scaled(value, base, units) {
  let unit = 0;
  for (; value >= base && unit < units.length - 1; unit += 1) value /= base;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))}${units[unit]}`;
}

const count = (value) => scaled(value, 1000, ["", "k", "M", "G", "T"]);
const perSecond = (value) => `${count(value)}/s`;
const percent = (share) => `${Math.round(100 * share)}%`;
const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const bytes = (value) =>
  value == null ? NOTHING : scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);

function duration(millis) {
  if (millis == null) return NOTHING;
  if (millis < 0) return `-${duration(-millis)}`;
  if (millis < 1000) return `${Math.round(millis)} ms`;
  if (millis < 60e3) return `${(millis / 1000).toFixed(1)} s`;
  const [minutes, hours] = [Math.floor(millis / 60e3), Math.floor(millis / 3600e3)];
  if (hours < 1) return `${minutes} min ${Math.floor(millis / 1000) % 60} s`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

const dateTime = (millis) => new Date(millis).toISOString().slice(0, 19).replace("T", " ");
const timeOfDay = (millis) => dateTime(millis).slice(11);
const isDate = (millis) => millis != null && Math.abs(millis) <= MAX_DATE;

/** A watermark, without its date if it is within a day of `now`. */
function eventTime(watermark, now) {
  if (!isDate(watermark)) return watermark > 0 ? "end of input" : NOTHING;
  return Math.abs(now - watermark) < 86400e3 ? timeOfDay(watermark) : dateTime(watermark);
}

