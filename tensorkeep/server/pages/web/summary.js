// A version at a glance: its card, what is known of it, and how to load it.

import {server} from './api.js';
import {div, html} from './dom.js';
import * as format from './format.js';
import {markdown} from './markdown.js';
import {empty} from './states.js';
import {copyable, facts, panel, pills, versionLink} from './widgets.js';

function cardOf(/** @type {Overview} */ {card, cardSize}) {
  if (!card) return empty('No card. A README.md among the files would show here.');
  const bytes = Uint8Array.from(atob(card), (byte) => byte.charCodeAt(0));
  return [
    html('article', {class: 'card'}, markdown(new TextDecoder().decode(bytes))),
    bytes.length < Number(cardSize) &&
      empty(`This is the first ${format.bytes(bytes.length)} of ${format.bytes(cardSize)}.`),
  ];
}

function factsOf(/** @type {Details} */ {version, tags}) {
  return facts([
    ['Version', [versionLink(version.ref), ' ', pills(tags)]],
    ['Message', version.message],
    ['By', version.author],
    ['Written', format.time(version.createTime)],
    ['Expires', version.expireTime && format.time(version.expireTime)],
    ['Size', format.bytes(version.size)],
    [
      'Holds',
      `${format.counted(version.blobCount, 'blob')}, ${format.counted(version.fileCount, 'file')}`,
    ],
    ['Digest', html('code', {}, version.digest)],
  ]);
}

function linesToLoad(/** @type {Version} */ {ref, model, number, blobCount}) {
  const endpoint = new URL('.', location.href).href.slice(0, -1);
  return [
    copyable('CLI', `tensorkeep pull ${ref} ./${model.split('/')[1]}`),
    blobCount && copyable('Python', `tensorkeep.Client().load("${ref}")`),
    copyable(
      'Hugging Face tools',
      `export HF_ENDPOINT=${endpoint}\nhf download ${model} --revision @${number}`,
    ),
  ];
}

/**
 * @param {string} title
 * @param {Record<string, string>|undefined} pairs
 */
function pairsPanel(title, pairs) {
  return pairs && panel(title, facts(Object.entries(pairs).sort()));
}

export async function summaryOf(/** @type {Overview} */ overview) {
  const details = await server.GetDetails({ref: overview.version.ref});
  return div(
    'columns',
    panel('', cardOf(overview)),
    div(
      'stack',
      panel('', factsOf(details)),
      panel('Load it', linesToLoad(overview.version)),
      pairsPanel('Notes', details.annotations?.notes),
      pairsPanel('Metadata', overview.metadata),
    ),
  );
}
