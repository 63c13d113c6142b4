// Numbers and times, for people.

const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
const integers = new Intl.NumberFormat('en');
const times = new Intl.DateTimeFormat(undefined, {dateStyle: 'medium', timeStyle: 'short'});

/** @param {Count|number} value */
export function count(value = 0) {
  return integers.format(Number(value));
}

/**
 * @param {Count|number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${Number(value) === 1 ? '' : 's'}`;
}

/** @param {Count|number} size */
export function bytes(size = 0) {
  let value = Number(size);
  let unit = 0;
  for (; value >= 1024 && unit < UNITS.length - 1; ++unit) value /= 1024;
  return `${value.toFixed(unit && value < 100 ? 1 : 0)} ${UNITS[unit]}`;
}

export function real(value = 0) {
  const rounded = Number(value.toPrecision(4));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e6);
  return isPlain ? String(rounded) : rounded.toExponential();
}

export function percent(/** @type {number} */ share) {
  return `${real(Number((100 * share).toPrecision(3)))}%`;
}

export function time(/** @type {string} */ timestamp) {
  return times.format(new Date(timestamp));
}

/** Such as "float32 [768, 3072]". */
export function typeOf(/** @type {BlobSpec} */ spec) {
  if (!spec.dtype) return spec.typeName ?? 'bytes';
  return `${spec.dtype} [${spec.shape?.join(', ') ?? ''}]`;
}

/** Keeps both ends, where names differ most. */
export function shortened(/** @type {string} */ text, /** @type {number} */ most) {
  const half = Math.floor((most - 1) / 2);
  return text.length <= most ? text : `${text.slice(0, half)}…${text.slice(-half)}`;
}
