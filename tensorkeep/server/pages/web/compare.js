// Two versions, compared. The map fills in as the server reads them.

import {server} from './api.js';
import {div, fill, html, span} from './dom.js';
import * as format from './format.js';
import {layerMap, nameOf} from './layer_map.js';
import {linkTo} from './routes.js';
import {button, empty, loading} from './states.js';
import {chooser, facts, field, form, panel, versionLink} from './widgets.js';

// The first call is short, so that something shows soon.
const FIRST_ENTRIES = 100;
const LATER_ENTRIES = 500;
const TENSORS_PER_PRESS = 2000;

/** @typedef {{ref: string, fromRef: string, set: string}} Pair */

/** @param {BlobDiff[]} blobs */
function tally(blobs) {
  const changed = blobs.filter((diff) => diff.change !== 'CHANGE_NONE');
  const broken = blobs.filter((diff) => diff.magnitude?.nonfiniteCount);
  return div(
    '',
    `${format.count(changed.length)} of ${format.counted(blobs.length, 'tensor')} differ. `,
    broken.length > 0 &&
      span('bad', `NaNs or infinities in ${format.counted(broken.length, 'tensor')}.`),
  );
}

class Comparison {
  constructor(/** @type {Pair} */ pair) {
    this.pair = pair;
    /** @type {BlobDiff[]} */
    this.blobs = [];
    /** @type {FileDiff[]} */
    this.files = [];
    /** @type {Count} Absent once all is compared. */
    this.next = '0';
    this.results = div('stack');
    this.footer = div('');
  }

  /** Goes on until it has `goal` tensors, or all. */
  resume(goal = this.blobs.length + TENSORS_PER_PRESS) {
    loading(async () => {
      while (this.next && this.blobs.length < goal) await this.step();
      return this.next && button('Compare more', () => this.resume());
    }, this.footer);
    return [this.results, this.footer];
  }

  async step() {
    const count = this.next === '0' ? FIRST_ENTRIES : LATER_ENTRIES;
    const {
      blobs = [],
      files = [],
      next,
    } = await server.Diff({...this.pair, detailed: true, first: this.next, count});
    this.blobs.push(...blobs);
    this.files.push(...files);
    this.next = next;
    if (blobs.length || files.length || !next) this.draw();
  }

  draw() {
    const {ref, fromRef, set} = this.pair;
    const linkOf = (/** @type {BlobDiff} */ diff) =>
      linkTo('version', diff.after ? ref : fromRef, {tab: 'tensors', set, tensor: nameOf(diff)});
    const wordOf = (/** @type {FileDiff} */ file) =>
      file.change.replace('CHANGE_', '').toLowerCase();
    fill(this.results, [
      panel(
        this.next ? 'Tensors so far' : 'Tensors',
        this.blobs.length
          ? [tally(this.blobs), layerMap(this.blobs, linkOf)]
          : empty('Neither has tensors.'),
      ),
      this.files.length > 0 &&
        panel('Other files', facts(this.files.map((file) => [file.path, wordOf(file)]))),
    ]);
  }
}

/** What a version is compared with, unless the link says: its forerunner, or else a parent. */
async function earlierThan(/** @type {Details} */ {version: {model, number}, annotations}) {
  // A page of versions begins below the number that is its token.
  const {versions: [previous] = []} = await server.ListVersions({
    model,
    pageSize: 1,
    pageToken: number,
  });
  if (previous) return previous.ref;
  return annotations?.parents?.find((parent) => parent.state === 'STATE_LIVE')?.ref;
}

/** Gives none if it fails, since the comparison then says why, below its form. */
async function setsOf(/** @type {string|undefined} */ ref) {
  const overview = ref ? await server.GetOverview({ref}).catch(() => undefined) : undefined;
  return overview?.sets?.map(({name}) => name) ?? [];
}

export async function compareView(/** @type {Route} */ {ref, params}) {
  const details = await server.GetDetails({ref});
  const {version} = details;
  const fromRef = params.get('from') ?? (await earlierThan(details));
  // Asking for both at once also has the server load their manifests side by side.
  const [names, earlierNames] = await Promise.all([setsOf(version.ref), setsOf(fromRef)]);
  const set = params.get('set') ?? '';
  const earlier = html('input', {required: true, value: fromRef});
  const later = html('input', {required: true, value: version.ref});
  const submit = async () =>
    location.assign(linkTo('compare', later.value.trim(), {from: earlier.value.trim()}));
  const choice = form([field('Earlier', earlier), field('Later', later)], 'Compare', submit);
  choice.className = 'row ends';
  const shared = names.filter((name) => earlierNames.includes(name));
  return [
    div(
      'row spread',
      html('h1', {}, fromRef && [versionLink(fromRef), ' → '], versionLink(version.ref)),
      choice,
    ),
    chooser('Weight set', shared, set, (name) =>
      linkTo('compare', ref, {from: fromRef, set: name}),
    ),
    fromRef
      ? new Comparison({ref: version.ref, fromRef, set}).resume()
      : panel('', empty('It has no earlier version. Name one to compare it with.')),
  ];
}
