// A version: its tensors, its files, its graph and its lineage.

import {request, server} from './api.js';
import {div, fill, html, span} from './dom.js';
import * as format from './format.js';
import {graphOf} from './graph.js';
import {lineageOf} from './lineage.js';
import {linkTo, replaceLink} from './routes.js';
import {button, empty, loading, messageOf} from './states.js';
import {summaryOf} from './summary.js';
import {previewOf} from './tensor.js';
import {treeOf} from './tree.js';
import {chooser, panel, tabs} from './widgets.js';

// A link cannot carry the token, so a download passes through the tab's memory.
const MAX_DOWNLOAD_BYTES = 256 * 2 ** 20;

async function download(/** @type {Version} */ {model, number}, /** @type {string} */ path) {
  const steps = path.split('/');
  const response = await request(
    `./${model}/resolve/@${number}/${steps.map(encodeURIComponent).join('/')}`,
  );
  const href = URL.createObjectURL(await response.blob());
  html('a', {href, download: steps.at(-1)}).click();
  URL.revokeObjectURL(href);
}

/**
 * @param {Version} version
 * @param {FileInfo} file
 * @param {string} prefix
 */
function fileEntry(version, file, prefix) {
  const notice = span('bad', file.notice);
  const save = () => download(version, file.path).catch((error) => fill(notice, messageOf(error)));
  return div(
    'entry',
    html('code', {}, file.path.slice(prefix.length)),
    file.format && span('pill', file.format),
    notice,
    span('faint', format.bytes(file.size)),
    Number(file.size ?? 0) <= MAX_DOWNLOAD_BYTES && button('Download', save),
  );
}

function filesOf(/** @type {Version} */ version) {
  if (!version.fileCount) return panel('', empty('Its tensors came in no file.'));
  return panel(
    '',
    loading(() =>
      treeOf({
        source: {ref: version.ref, files: true},
        shown: '',
        leaf: ({file}, prefix) => file && fileEntry(version, file, prefix),
      }),
    ),
  );
}

function tensorsOf(
  /** @type {Overview} */ {version: {ref}, sets = []},
  /** @type {URLSearchParams} */ params,
) {
  const names = sets.filter((set) => set.blobCount).map((set) => set.name);
  if (!names.length) return panel('', empty('None of its files gave tensors.'));
  const set = params.get('set') ?? names[0];
  const shown = params.get('tensor') ?? '';
  const preview = div('stack sticky', panel('', empty('Choose a tensor to see its numbers.')));
  const show = (/** @type {string} */ name) => loading(() => previewOf({ref, set, name}), preview);
  if (shown) show(shown);

  const tensorEntry = (/** @type {BlobSpec} */ blob, /** @type {string} */ prefix) => {
    const href = linkTo('version', ref, {tab: 'tensors', set, tensor: blob.name});
    const entry = html(
      'a',
      {class: 'entry', href, 'aria-current': blob.name === shown},
      html('code', {}, blob.name.slice(prefix.length) || blob.name),
      span('faint', `${format.typeOf(blob)} · ${format.bytes(blob.size)}`),
    );
    // Following the link would close the groups that are open.
    entry.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      document.querySelector('.tree [aria-current]')?.removeAttribute('aria-current');
      entry.setAttribute('aria-current', 'true');
      replaceLink(href);
      show(blob.name).scrollIntoView({block: 'nearest'});
    };
    return entry;
  };
  const tree = loading(() =>
    treeOf({
      source: {ref, set},
      shown,
      leaf: ({blob}, prefix) => blob && tensorEntry(blob, prefix),
    }),
  );
  const menu = chooser('Weight set', names, set, (name) =>
    linkTo('version', ref, {tab: 'tensors', set: name}),
  );
  return div('columns', panel('', menu, tree), preview);
}

export async function versionView(/** @type {Route} */ route) {
  const overview = await server.GetOverview({ref: route.ref});
  const {version} = overview;
  return [
    div(
      'row spread',
      html(
        'h1',
        {},
        html('a', {href: linkTo('model', version.model)}, version.model),
        `@${version.number}`,
      ),
      html('a', {href: linkTo('compare', version.ref)}, 'Compare with another'),
    ),
    tabs(route, {
      Tensors: () => tensorsOf(overview, route.params),
      Files: () => filesOf(version),
      Graph: overview.graphs && (() => loading(() => graphOf(overview, route.params))),
      Lineage: () => loading(() => lineageOf(version.ref)),
      About: () => loading(() => summaryOf(overview)),
    }),
  ];
}
