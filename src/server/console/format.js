const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
];

let skewMs = 0;

/**
 * Ages go by the broker's clock, which need not be the browser's.
 * @param {number} nowMs
 */
export function setClock(nowMs) {
  skewMs = nowMs - Date.now();
}

export function now() {
  return Date.now() + skewMs;
}

/** @param {number} value */
export function count(value) {
  return whole.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function rate(value) {
  return (value < 10 ? rough : whole).format(value);
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  const index = UNITS.findIndex(([, size]) => ms >= size);
  if (index < 0) return `${rough.format(ms / 1000)} s`;
  const [name, size] = UNITS[index];
  const [smallName, smallSize] = UNITS[index + 1] ?? ["s", 1000];
  const rest = Math.floor((ms % size) / smallSize);
  return `${count(Math.floor(ms / size))} ${name}${rest > 0 ? ` ${rest} ${smallName}` : ""}`;
}

/** @param {number | null} timeMs */
export function age(timeMs) {
  if (timeMs === null) return "–";
  return duration(Math.max(1, Math.round((now() - timeMs) / 1000)) * 1000);
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${rough.format(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {unknown} value */
export function text(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** @param {unknown} error */
export function problem(error) {
  // That is how fetch says that there was no answer.
  const message =
    error instanceof TypeError ? "the broker does not answer" : /** @type {Error} */ (error).message;
  return `${message[0].toUpperCase()}${message.slice(1)}.`;
}
