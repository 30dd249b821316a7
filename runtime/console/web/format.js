// Numbers and times in words.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));

/** @param {number} n */
export const rate = (n) => `${compact(n)}/s`;

/**
 * @param {number} n
 * @param {string} thing
 */
export const plural = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return power ? `${(n / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${n} B`;
}

/** @param {string} size As the daemon writes it: "512B" or "10MiB". */
export const parseSize = (size) => Number.parseInt(size, 10) * 1024 ** "BKMGT".indexOf(size.replace(/^\d+/, "")[0]);

/** @param {number} millis */
export function duration(millis) {
  const s = Math.max(0, Math.round(millis / 1000));
  const parts = [`${Math.floor(s / 86400)}d`, `${Math.floor(s / 3600) % 24}h`, `${Math.floor(s / 60) % 60}m`, `${s % 60}s`];
  const first = parts.findIndex((part) => part[0] !== "0");
  return first < 0 ? "0s" : parts.slice(first, first + 2).join(" ");
}

/**
 * The local date and time, as 2027-01-31 14:05:09.123.
 * @param {string | number} time
 */
function local(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString().replace("T", " ").slice(0, -1);
}

/** @param {string | number} [time] */
export const dateTime = (time) => (time ? local(time).slice(0, -4) : "");

/** @param {string | number} time */
export const clock = (time) => local(time).slice(-12);

/**
 * The time, with its date unless that is today's.
 * @param {string | number} [time]
 */
export const moment = (time) => dateTime(time).replace(dateTime(Date.now()).slice(0, 11), "");

/** @param {string} name As "backing_off". */
export const words = (name) => name.replaceAll("_", " ");

export const byName = new Intl.Collator("en", { numeric: true }).compare;
