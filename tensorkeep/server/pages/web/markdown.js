// The Markdown that model cards use. HTML in it stays text, and an image becomes
// a link, so that a card can neither run nor fetch anything.
//
// No pattern here scans far and then fails, so time grows with the card's length.

import {html} from './dom.js';
import {row, table} from './widgets.js';

const FENCE = /^ {0,8}(```|~~~)/;
const HEADING = /^(#{1,6})\s/;
const RULE = /^ {0,3}(?:---+|\*\*\*+|___+)$/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)])\s/;
const QUOTE = /^ {0,3}> ?/;
const TABLE_RULE = /^[\s:|-]+$/;
const MAX_DEPTH = 8;

const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /`(?<code>[^`]+)`/,
    // The label may be an image, as that of a badge is.
    /!?\[(?<label>!\[[^[\]]*\]\([^()[\s]*\)|[^[\]]*)\]\((?<url>[^()[\s]*)(?: "[^"[]*")?\)/,
    /(?<bareUrl>https?:\/\/[^\s<>"()]{0,2000}[\w/])/,
    /\*\*(?<strong>[^*]+)\*\*/,
    /\*(?<starred>[^*\s][^*]*)\*/,
    /\b_(?<underscored>[^_]+)_\b/,
  ]
    .map((pattern) => pattern.source)
    .join('|'),
  'g',
);

function link(/** @type {string} */ href, /** @type {Content} */ label) {
  if (!/^https?:\/\//i.test(href)) return label;
  return html('a', {href, rel: 'noopener noreferrer'}, label);
}

/** @return {Content} */
function inline(/** @type {string} */ text) {
  /** @type {Content[]} */
  const parts = [];
  let end = 0;
  for (const {0: whole, index = 0, groups = {}} of text.matchAll(INLINE)) {
    const {escaped, code, label, url, bareUrl, strong, starred, underscored} = groups;
    parts.push(text.slice(end, index), escaped);
    end = index + whole.length;
    if (code) parts.push(html('code', {}, code));
    if (url !== undefined) parts.push(link(url, inline(label) || url));
    if (bareUrl) parts.push(link(bareUrl, bareUrl));
    if (strong) parts.push(html('strong', {}, inline(strong)));
    if (starred ?? underscored) parts.push(html('em', {}, inline(starred ?? underscored)));
  }
  return text && [parts, text.slice(end)];
}

function cellsOf(/** @type {string} */ line) {
  return line
    .trim()
    .replace(/^\||\|$/g, '')
    .split('|')
    .map((cell) => inline(cell.trim()));
}

class BlockReader {
  constructor(/** @type {string[]} */ lines, depth = 0) {
    this.lines = lines;
    this.depth = depth;
    this.next = 0;
  }

  /** @return {Content} */
  blocks() {
    if (this.depth > MAX_DEPTH) return this.lines.join(' ');
    /** @type {Content[]} */
    const blocks = [];
    while (this.next < this.lines.length) blocks.push(this.block());
    return blocks;
  }

  /** @return {Content} */
  block() {
    const line = this.lines[this.next++];
    if (!line) return [];
    const fence = FENCE.exec(line)?.[1];
    if (fence) {
      const code = this.takeWhile((other) => FENCE.exec(other)?.[1] !== fence);
      ++this.next;
      return html('pre', {}, code.join('\n'));
    }
    const level = HEADING.exec(line)?.[1].length;
    if (level) {
      // The page has the only h1.
      const name = /** @type {'h2'} */ (`h${Math.min(level + 1, 6)}`);
      return html(name, {}, inline(line.slice(level).trim()));
    }
    if (RULE.test(line)) return html('hr');
    if (ITEM.test(line)) return this.list(line);
    if (QUOTE.test(line)) {
      const quoted = [line, ...this.takeWhile((other) => QUOTE.test(other))];
      return html('blockquote', {}, this.nested(quoted.map((other) => other.replace(QUOTE, ''))));
    }
    if (line.includes('|') && TABLE_RULE.test(this.lines[this.next] ?? '')) {
      ++this.next;
      const rows = this.takeWhile((other) => other.includes('|'));
      return table(
        cellsOf(line),
        html(
          'tbody',
          {},
          rows.map((other) => row(...cellsOf(other).slice(0, 100))),
        ),
      );
    }
    const rest = this.takeWhile(
      (other) =>
        other !== '' && ![FENCE, HEADING, RULE, ITEM, QUOTE].some((start) => start.test(other)),
    );
    return html('p', {}, inline([line, ...rest].join(' ')));
  }

  list(/** @type {string} */ first) {
    const [, indent, start] = ITEM.exec(first) ?? [];
    const items = [];
    for (--this.next; ITEM.test(this.lines[this.next] ?? ''); ) {
      const line = this.lines[this.next++];
      const inner = this.takeWhile((other) => !other || other.startsWith(`${indent}  `));
      const lines = [
        line.replace(ITEM, ''),
        ...inner.map((other) => other.slice(indent.length + 2)),
      ];
      items.push(html('li', {}, this.nested(lines)));
    }
    return html(start ? 'ol' : 'ul', {start}, items);
  }

  nested(/** @type {string[]} */ lines) {
    return new BlockReader(lines, this.depth + 1).blocks();
  }

  takeWhile(/** @type {(line: string) => boolean} */ belongs) {
    const first = this.next;
    while (this.next < this.lines.length && belongs(this.lines[this.next])) ++this.next;
    return this.lines.slice(first, this.next);
  }
}

export function markdown(/** @type {string} */ text) {
  const lines = text.split(/\r\n?|\n/).map((line) => line.trimEnd().replaceAll('\t', '    '));
  // A card begins with settings for the Hub, in YAML.
  const body = lines[0] === '---' ? lines.indexOf('---', 1) + 1 : 0;
  return new BlockReader(lines.slice(body)).blocks();
}
