// The store: what it saved, its quotas, its caches and its health.

import {server} from './api.js';
import {div, html, span} from './dom.js';
import * as format from './format.js';
import {empty, loading} from './states.js';
import {bar, facts, legend, pagedTable, panel, row, table} from './widgets.js';

const NEAR_FULL = 0.9;

function tile(/** @type {string} */ label, /** @type {string} */ value) {
  return div('panel', span('faint', label), html('strong', {}, value));
}

function gauge(/** @type {Count} */ used = '0', /** @type {Count} */ most = '0') {
  const share = Number(used) / Number(most);
  return [
    span('faint', `${format.bytes(used)} of ${format.bytes(most)}`),
    bar([[share < NEAR_FULL ? 'level-4' : 'alarm', share]]),
  ];
}

function savingsOf(/** @type {StoreStats} */ store) {
  const parts = [
    {classes: 'level-6', name: 'Stored', size: store.storedSize},
    {classes: 'level-4', name: 'Saved by dedup', size: store.dedupSavedSize},
    {classes: 'level-3', name: 'By compression', size: store.compressionSavedSize},
    {classes: 'level-2', name: 'By deltas', size: store.deltaSavedSize},
  ];
  const total = parts.reduce((sum, {size = 0}) => sum + Number(size), 0);
  const waiting = store.uncompressedVersionCount;
  return panel(
    'Savings',
    bar(parts.map(({classes, size}) => [classes, Number(size) / total])),
    legend(
      parts.map(({classes, name, size}) => ({classes, label: `${name}: ${format.bytes(size)}`})),
    ),
    waiting && span('faint', `Yet to be compressed: ${format.counted(waiting, 'version')}.`),
  );
}

function healthOf(/** @type {StoreStats} */ store, /** @type {string} */ serverVersion) {
  const {damagedChunkCount: damaged, collectionHeld: held, diskSize, diskFreeSize = 0} = store;
  const isFull = Number(diskFreeSize) <= Number(store.diskReserveSize ?? 0);
  const when = (/** @type {string|undefined} */ time) => (time ? format.time(time) : 'Never');
  return panel(
    'Health',
    facts([
      [
        'Damage',
        damaged
          ? span('bad', `${format.counted(damaged, 'chunk')}; run tensorkeep verify`)
          : span('good', 'None known'),
      ],
      ['Collection', held ? span('bad', `Held: ${held}`) : span('good', 'Not held')],
      [
        'Disk',
        diskSize &&
          span(
            isFull ? 'bad' : 'good',
            `${format.bytes(diskFreeSize)} free of ${format.bytes(diskSize)}`,
          ),
      ],
      ['Last scrub', when(store.scrubTime)],
      ['Last backup', when(store.backupTime)],
      ['Open uploads', format.count(store.openUploadCount)],
      ['Server', `${serverVersion}, format ${store.format}`],
    ]),
  );
}

function cacheRow(/** @type {CacheStats} */ cache) {
  const hits = Number(cache.hitCount ?? 0);
  const reads = hits + Number(cache.missCount ?? 0);
  return row(
    cache.device,
    gauge(cache.usedSize, cache.budgetSize),
    format.bytes(cache.pinnedSize),
    reads ? format.percent(hits / reads) : '–',
  );
}

function usageRow(/** @type {Usage} */ usage) {
  return row(
    usage.namespace,
    format.count(usage.modelCount),
    format.count(usage.versionCount),
    format.bytes(usage.logicalSize),
    format.bytes(usage.storedSize),
    usage.quotaSize ? gauge(usage.storedSize, usage.quotaSize) : span('faint', 'None'),
  );
}

async function totals() {
  const {serverVersion, store, caches = []} = await server.GetStats();
  return [
    div(
      'tiles',
      tile('Versions', format.count(store?.versionCount)),
      tile('As files', format.bytes(store?.logicalSize)),
      tile('Stored', format.bytes(store?.storedSize)),
    ),
    // The rest is only for tokens that may read every namespace.
    store?.id && [
      savingsOf(store),
      div(
        'columns halves',
        healthOf(store, serverVersion),
        panel(
          'Caches',
          table(['Device', 'In use', 'Pinned', 'Hits'], html('tbody', {}, caches.map(cacheRow))),
        ),
      ),
    ],
  ];
}

function namespaces() {
  const headings = ['Namespace', 'Models', 'Versions', 'As files', 'Stored', 'Quota'];
  return pagedTable(
    headings,
    async (pageToken) => {
      const page = await server.GetUsage({pageSize: 20, pageToken});
      return [page.namespaces?.map(usageRow), page.nextPageToken];
    },
    empty('Nothing is stored yet.'),
  );
}

export async function storeView() {
  return [html('h1', {}, 'Store'), loading(totals), panel('Namespaces', loading(namespaces))];
}
