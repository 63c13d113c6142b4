// A version's graph, a stretch of its nodes at a time.

import {server} from './api.js';
import {diagram} from './diagram.js';
import {div, html, span} from './dom.js';
import * as format from './format.js';
import {linkTo} from './routes.js';
import {empty} from './states.js';
import {chooser, panel} from './widgets.js';

/** @typedef {import('./diagram.js').Box} Box */

/**
 * @param {GraphNode[]} nodes
 * @param {number} first The position in the graph of the first of them.
 */
function boxesOf(nodes, first) {
  /** @type {Box[]} */
  const boxes = [];
  for (const {name, opType, sources = [], weights = [], inputs = []} of nodes) {
    const drawn = sources.flatMap((source) => boxes[Number(source) - first] ?? []);
    boxes.push({
      label: opType ?? '',
      detail: weights[0] ?? inputs[0] ?? name ?? '',
      tooltip: [name, ...inputs, ...weights].join('\n'),
      classes: weights.length ? 'marked' : '',
      row: Math.max(-1, ...drawn.map((source) => source.row)) + 1,
      sources: drawn,
    });
  }
  // Constants would all stand in the top row. They go just above their first use.
  const placed = new Set();
  for (const box of [...boxes].sort((a, b) => a.row - b.row)) {
    for (const source of box.sources) {
      if (!source.sources.length && !placed.has(source)) source.row = box.row - 1;
      placed.add(source);
    }
  }
  return boxes;
}

export async function graphOf(
  /** @type {Overview} */ {version: {ref}, graphs = []},
  /** @type {URLSearchParams} */ params,
) {
  const names = graphs.map(({set, blob}) => `${set}: ${blob}`);
  const graph = params.get('graph') ?? names[0];
  const chosen = graphs[names.indexOf(graph)];
  if (!chosen) throw new Error('this version has no such graph');
  const first = Number(params.get('first'));
  const {
    framework,
    nodeCount,
    nodes = [],
  } = await server.OutlineGraph({ref, set: chosen.set, name: chosen.blob, first});
  const end = first + nodes.length;
  const from = (/** @type {number} */ node, /** @type {string} */ label) =>
    html('a', {href: linkTo('version', ref, {tab: 'graph', graph, first: String(node)})}, label);
  return panel(
    '',
    chooser('Graph', names, graph, (name) => linkTo('version', ref, {tab: 'graph', graph: name})),
    nodes.length
      ? [
          div(
            'row',
            span(
              'faint',
              `${framework ?? 'A'} graph: nodes ${format.count(first + 1)} to ${format.count(
                end,
              )} of ${format.count(nodeCount)}. Those with weights are coloured.`,
            ),
            first > 0 && from(0, 'First nodes'),
            end < Number(nodeCount) && from(end, 'Next nodes'),
          ),
          diagram('Graph', boxesOf(nodes, first)),
        ]
      : empty('It has no nodes here.'),
  );
}
