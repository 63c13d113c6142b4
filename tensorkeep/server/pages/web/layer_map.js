// How much each tensor changed, as tables whose columns are layers.

import {div, html} from './dom.js';
import * as format from './format.js';
import {legend} from './widgets.js';

/** @typedef {{classes: string, sign?: string, label: string}} Look */

const SAME = {
  classes: 'level-0',
  label: 'Same',
};
const NOT_FINITE = {
  classes: 'alarm',
  sign: '!',
  label: 'New values have NaN or infinity',
};
const UNMEASURED = {
  classes: 'outlined',
  sign: '≠',
  label: 'Changed',
};
/** @type {Record<string, Look>} */
const BY_CHANGE = {
  CHANGE_NONE: SAME,
  CHANGE_ADDED: {classes: 'outlined', sign: '+', label: 'Added'},
  CHANGE_REMOVED: {classes: 'outlined', sign: '−', label: 'Removed'},
  CHANGE_RESHAPED: {classes: 'outlined', sign: '~', label: 'Reshaped'},
};
// Bounds on the length of the difference, over that of the tensor.
const STEPS = [1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1];
const BOUNDED_LEVELS = 5;
// Beyond this a table would be mostly gaps, or too wide to take in.
const LAYERS_PER_TABLE = 64;

const byName = new Intl.Collator('en', {numeric: true}).compare;

export function nameOf(/** @type {BlobDiff} */ diff) {
  return (diff.after ?? diff.before)?.name ?? '';
}

/**
 * One step of training and a whole fine-tune differ a thousandfold, so the scale
 * is fitted to nine in ten of the changes.
 */
function levelsOf(/** @type {BlobDiff[]} */ diffs) {
  const changes = diffs.flatMap((diff) => diff.magnitude?.relative ?? []).sort((a, b) => a - b);
  const high = changes[Math.floor(0.9 * changes.length)] ?? 1;
  const end = Math.max(BOUNDED_LEVELS, STEPS.filter((step) => step <= high).length + 1);
  return [...STEPS.slice(0, end).slice(-BOUNDED_LEVELS), Infinity].map((below, i) => ({
    below,
    classes: `level-${i + 1}`,
    label: below < Infinity ? `< ${format.percent(below)}` : 'More',
  }));
}

/**
 * @param {BlobDiff} diff
 * @param {ReturnType<typeof levelsOf>} levels
 * @return {Look}
 */
function lookOf({change, magnitude}, levels) {
  if (magnitude?.nonfiniteCount) return NOT_FINITE;
  if (!magnitude || change === 'CHANGE_NONE') return BY_CHANGE[change] ?? UNMEASURED;
  const {relative = 0} = magnitude;
  const {classes} = levels.find((level) => relative < level.below) ?? UNMEASURED;
  return {classes, label: `Changed by ${format.percent(relative)}`};
}

/**
 * Divides a name at its first number: "h.11.mlp" is "mlp" of layer 11 of "h.#.".
 * @return {[string, string, string]} The table, the row and the column.
 */
function placeOf(/** @type {string} */ name) {
  const number = /(?<=^|[./_])\d+(?=[./]|$)/.exec(name);
  if (!number) return ['', name, ''];
  const end = number.index + number[0].length + 1;
  return [`${name.slice(0, number.index)}#`, name.slice(end), number[0]];
}

/**
 * @template K, V
 * @param {V[]} values
 * @param {(value: V) => K} keyOf
 */
function grouped(values, keyOf) {
  /** @type {Map<K, V[]>} */
  const groups = new Map();
  for (const value of values) {
    const key = keyOf(value);
    if (!groups.get(key)?.push(value)) groups.set(key, [value]);
  }
  return groups;
}

/**
 * @param {BlobDiff[]} diffs
 * @param {(diff: BlobDiff) => string} linkOf
 */
export function layerMap(diffs, linkOf) {
  const levels = levelsOf(diffs);
  const cells = diffs
    .map((diff) => {
      const [family, part, layer] = placeOf(nameOf(diff));
      const {classes, sign, label} = lookOf(diff, levels);
      const title = `${nameOf(diff)}: ${label}`;
      const link = html(
        'a',
        {class: `cell ${classes}`, href: linkOf(diff), title, 'aria-label': title},
        sign,
      );
      return {family, part, layer, link};
    })
    .sort(
      (a, b) => byName(a.family, b.family) || byName(a.layer, b.layer) || byName(a.part, b.part),
    );

  const tables = grouped(
    cells,
    (cell) => `${Math.floor(Number(cell.layer) / LAYERS_PER_TABLE)} ${cell.family}`,
  );
  const drawn = [...tables.values()].map((members) => {
    const layers = [...new Set(members.map((cell) => cell.layer))];
    const rows = [...grouped(members, (cell) => cell.part)].map(([part, ofPart]) =>
      html(
        'tr',
        {},
        html('th', {scope: 'row'}, part),
        layers.map((layer) =>
          html(
            'td',
            {},
            ofPart.filter((cell) => cell.layer === layer).map((cell) => cell.link),
          ),
        ),
      ),
    );
    const head = html(
      'tr',
      {},
      html('th', {scope: 'row'}, html('strong', {}, members[0].family || 'Outside the layers')),
      layers.map((layer) => html('th', {scope: 'col'}, layer)),
    );
    return div(
      'scroll',
      html('table', {class: 'map'}, html('thead', {}, head), html('tbody', {}, rows)),
    );
  });
  const signs = new Set(diffs.map((diff) => lookOf(diff, levels)).filter((look) => look.sign));
  // The layers come first, being most of a model.
  if (cells[0]?.family === '') drawn.push(...drawn.splice(0, 1));
  return [legend([SAME, ...levels, ...signs]), div('maps', drawn)];
}
