// The tree that the names of tensors or files make. A group loads as it opens.

import {server} from './api.js';
import {html, span} from './dom.js';
import * as format from './format.js';
import {loading, paged} from './states.js';

/**
 * @typedef {object} Tree
 * @property {{ref: string, set?: string, files?: boolean}} source
 * @property {string} shown The groups round this name begin open.
 * @property {(entry: {blob?: BlobSpec, file?: FileInfo}, prefix: string) => Content} leaf
 */

/**
 * @param {Tree} tree
 * @param {Group} group
 * @param {string} outer The prefix of the group that it is in.
 * @param {boolean} isAlone
 */
function branch(tree, {prefix, count, size, dtypes = []}, outer, isAlone) {
  const about = [
    format.counted(count, tree.source.files ? 'file' : 'tensor'),
    ...dtypes,
    format.bytes(size),
  ];
  const details = html(
    'details',
    {},
    html(
      'summary',
      {class: 'entry'},
      html('code', {}, prefix.slice(outer.length)),
      span('faint', about.join(' · ')),
    ),
  );
  const load = () => {
    if (details.childElementCount === 1) details.append(loading(() => treeOf(tree, prefix)));
  };
  details.ontoggle = load;
  details.open = isAlone || tree.shown.startsWith(prefix);
  if (details.open) load();
  return details;
}

/** @return {Promise<Content>} */
export async function treeOf(/** @type {Tree} */ tree, prefix = '') {
  const list = html('ul', {class: 'tree'});
  const footer = await paged(list, async (pageToken) => {
    const {entries = [], nextPageToken} = await server.Browse({
      ...tree.source,
      prefix,
      pageSize: 100,
      pageToken,
    });
    const items = entries.map((entry) =>
      html(
        'li',
        {},
        entry.group
          ? branch(tree, entry.group, prefix, entries.length === 1)
          : tree.leaf(entry, prefix),
      ),
    );
    return [items, nextPageToken];
  });
  return [list, footer.hasChildNodes() && footer];
}
