// One tensor's statistics, histogram and heat map.

import {server} from './api.js';
import {html, span, svg} from './dom.js';
import * as format from './format.js';
import {empty} from './states.js';
import {facts, legend, panel} from './widgets.js';

function histogramOf(/** @type {string[]} */ bins, min = 0, max = 0) {
  const tallest = Math.max(...bins.map(Number));
  const bars = bins.map((count, x) => {
    // A lone outlier stays visible.
    const height = count === '0' ? 0 : Math.max(1, (100 * Number(count)) / tallest);
    return svg(
      'rect',
      {x, y: 100 - height, width: 0.85, height},
      svg('title', {}, format.count(count)),
    );
  });
  return html(
    'figure',
    {},
    svg(
      'svg',
      {
        class: 'histogram',
        role: 'img',
        'aria-label': 'Histogram',
        viewBox: `0 0 ${bins.length} 100`,
        preserveAspectRatio: 'none',
      },
      bars,
    ),
    html(
      'figcaption',
      {class: 'row spread'},
      span('', format.real(min)),
      span('', format.real(max)),
    ),
  );
}

function heatMapOf(/** @type {HeatMap} */ {rows, columns, cells}) {
  const canvas = html('canvas', {
    width: columns,
    height: rows,
    role: 'img',
    'aria-label': 'Heat map',
  });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  const theme = getComputedStyle(document.documentElement);
  const [alarm, negative, positive] = ['--alarm', '--negative', '--positive'].map((name) =>
    theme.getPropertyValue(name),
  );
  const farthest = Math.max(...cells.map((cell) => Math.abs(Number(cell)) || 0)) || 1;
  cells.forEach((cell, i) => {
    context.fillStyle = cell === 'NaN' ? alarm : cell < 0 ? negative : positive;
    context.globalAlpha = cell === 'NaN' ? 1 : Math.abs(cell) / farthest;
    context.fillRect(i % columns, Math.floor(i / columns), 1, 1);
  });
  return html(
    'figure',
    {},
    canvas,
    html(
      'figcaption',
      {},
      'Each cell shows its number that is farthest from 0.',
      legend([
        {classes: 'negative', label: 'Negative'},
        {classes: 'positive', label: 'Positive'},
        {classes: 'alarm', label: 'NaN or infinite'},
      ]),
    ),
  );
}

/** @param {{ref: string, set: string, name: string}} tensor */
export async function previewOf(tensor) {
  const {spec, stats, standardDeviation, zeroCount, histogram, heatMap} =
    await server.PreviewBlob(tensor);
  const finite = stats?.finiteCount && stats;
  return panel(
    spec.name,
    facts([
      ['Type', format.typeOf(spec)],
      ['Size', format.bytes(spec.size)],
      ['Range', finite && `${format.real(stats.min)} to ${format.real(stats.max)}`],
      ['Mean', finite && format.real(stats.mean)],
      ['Standard deviation', finite && format.real(standardDeviation)],
      ['Zeros', finite && format.count(zeroCount)],
      ['NaNs', stats && span(stats.nanCount ? 'bad' : '', format.count(stats.nanCount))],
      ['Infinities', stats && span(stats.infCount ? 'bad' : '', format.count(stats.infCount))],
    ]),
    histogram && histogramOf(histogram, stats?.min, stats?.max),
    heatMap ? heatMapOf(heatMap) : empty('It has no numbers that can be drawn.'),
  );
}
