// What a version was made from, and what was made from it.

import {server} from './api.js';
import {diagram} from './diagram.js';
import {div, html} from './dom.js';
import * as format from './format.js';
import {linkTo} from './routes.js';
import {empty} from './states.js';
import {panel} from './widgets.js';

/** @typedef {import('./diagram.js').Box} Box */

const MAX_GENERATIONS = 4;
// Past this many, the parents of parents are not looked up.
const MAX_ANCESTORS = 24;
const MAX_CHILDREN = 12;

/** @type {Record<string, string>} */
const ABSENCES = {
  STATE_DELETED: 'deleted',
  STATE_GONE: 'gone',
  STATE_EXTERNAL: 'outside this store',
};

/** @return {Box} */
function boxOf(/** @type {Details} */ {version, tags}, /** @type {number} */ row) {
  return {
    label: version.ref,
    detail: tags?.join(', ') ?? format.time(version.createTime),
    href: linkTo('version', version.ref, {tab: 'lineage'}),
    row,
    sources: [],
  };
}

/**
 * Adds the ancestors of `box` to `boxes`, which are by ref.
 * @param {Box} box
 * @param {Details} details Those of its version.
 * @param {Map<string, Box>} boxes
 */
async function addAncestors(box, details, boxes) {
  const row = box.row - 1;
  for (const {ref, state} of details.annotations?.parents ?? []) {
    let parent = boxes.get(ref);
    if (!parent && state in ABSENCES) {
      // The commit of an import would push the name of its repo out of the box.
      const label = ref.replace(/@[\da-f]{40}/, '');
      parent = {label, tooltip: ref, detail: ABSENCES[state], classes: 'absent', row, sources: []};
    } else if (!parent) {
      const older = await server.GetDetails({ref});
      parent = boxOf(older, row);
      if (-row < MAX_GENERATIONS && boxes.size < MAX_ANCESTORS) {
        await addAncestors(parent, older, boxes.set(ref, parent));
      }
    }
    boxes.set(ref, parent);
    box.sources.push(parent);
    raise(parent, box.row - 1);
  }
}

/** A version can be both a parent and a parent's parent. */
function raise(/** @type {Box} */ box, /** @type {number} */ row) {
  if (box.row <= row) return;
  box.row = row;
  for (const source of box.sources) raise(source, row - 1);
}

export async function lineageOf(/** @type {string} */ ref) {
  const details = await server.GetDetails({ref});
  const parent = details.version.ref;
  const self = {...boxOf(details, 0), classes: 'marked', href: linkTo('version', parent)};
  const boxes = new Map();
  const [children] = await Promise.all([
    server.FindVersions({parent, pageSize: MAX_CHILDREN}),
    addAncestors(self, details, boxes),
  ]);
  const below = (children.versions ?? []).map((child) => ({...boxOf(child, 1), sources: [self]}));
  if (boxes.size + below.length === 0 && !children.nextPageToken) {
    return panel('', empty(`${parent} has no parents or children on record.`));
  }
  return panel(
    '',
    diagram(`Lineage of ${parent}`, [...boxes.values(), self, ...below]),
    div(
      'faint',
      'Parents stand above their children. ',
      children.nextPageToken && [
        'To list all children: ',
        html('code', {}, `tensorkeep find --parent ${parent}`),
      ],
    ),
  );
}
