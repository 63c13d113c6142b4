// Draws boxes in rows, with lines that run down from each box's sources.

import {div, svg} from './dom.js';
import {shortened} from './format.js';

/**
 * @typedef {object} Box
 * @property {string} label
 * @property {string} detail
 * @property {number} row
 * @property {Box[]} sources
 * @property {string} [classes]
 * @property {string} [href]
 * @property {string} [tooltip]
 */

const WIDTH = 200;
const HEIGHT = 44;
const GAP_X = 20;
const GAP_Y = 26;

/** @typedef {{x: number, y: number}} Point */

function drawBox(/** @type {Box} */ box, /** @type {Point} */ {x, y}) {
  return svg(
    box.href ? 'a' : 'g',
    {href: box.href, class: box.classes, transform: `translate(${x} ${y})`},
    svg('title', {}, box.tooltip ?? box.label),
    svg('rect', {x: -WIDTH / 2, width: WIDTH, height: HEIGHT, rx: 8}),
    svg('text', {y: 18}, shortened(box.label, 27)),
    svg('text', {y: 34, class: 'faint'}, shortened(box.detail, 29)),
  );
}

function drawLine(/** @type {Point} */ from, /** @type {Point} */ to) {
  const top = from.y + HEIGHT;
  const middle = (top + to.y) / 2;
  // One that skips rows swings out, round the boxes between.
  const swing = to.y - top > GAP_Y && from.x === to.x ? 0.75 * WIDTH : 0;
  const [first, second] = swing ? [top, to.y] : [middle, middle];
  return svg('path', {
    d: `M${from.x} ${top}C${from.x + swing} ${first} ${to.x + swing} ${second} ${to.x} ${to.y}`,
  });
}

export function diagram(/** @type {string} */ label, /** @type {Box[]} */ boxes) {
  const numbers = [...new Set(boxes.map((box) => box.row))].sort((a, b) => a - b);
  const rows = numbers.map((number) => boxes.filter((box) => box.row === number));
  const points = new Map(
    rows.flatMap((members, y) =>
      members.map((box, x) => [
        box,
        {x: (x - (members.length - 1) / 2) * (WIDTH + GAP_X), y: y * (HEIGHT + GAP_Y)},
      ]),
    ),
  );
  const at = (/** @type {Box} */ box) => /** @type {Point} */ (points.get(box));
  const width = Math.max(...rows.map((members) => members.length)) * (WIDTH + GAP_X) + 2 * GAP_X;
  const height = rows.length * (HEIGHT + GAP_Y) - GAP_Y + 8;
  const frame = div(
    'scroll',
    svg(
      'svg',
      {
        class: 'diagram',
        'aria-label': label,
        viewBox: `${-width / 2} -4 ${width} ${height}`,
        width,
        height,
      },
      boxes.map((box) => box.sources.map((source) => drawLine(at(source), at(box)))),
      boxes.map((box) => drawBox(box, at(box))),
    ),
  );
  // The rows are centred, so the left edge of a wide diagram is mostly empty.
  const centre = () => frame.scrollTo({left: (width - frame.clientWidth) / 2});
  new ResizeObserver(centre).observe(frame);
  return frame;
}
