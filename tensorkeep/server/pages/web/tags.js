// A model's tags: where they are, who moved them, and moving them.

import {may, server, session} from './api.js';
import {confirmChange} from './confirm.js';
import {div, html, span} from './dom.js';
import * as format from './format.js';
import {currentRoute, linkTo} from './routes.js';
import {button, empty, loading} from './states.js';
import {field, pagedTable, panel, row, versionLink} from './widgets.js';

/** Returns the rules that hold for a model, by tag. */
async function protectionsOf(/** @type {string} */ model) {
  // Of two rules for a tag, the model's own comes later, and so wins.
  const targets = [`${model.split('/')[0]}/`, model];
  const lists = await Promise.all(
    targets.map(async (prefix) => {
      const {rules = []} = await server.ListProtections({prefix});
      return rules.filter((rule) => rule.target === prefix);
    }),
  );
  return new Map(lists.flat().map((rule) => [rule.tag, rule]));
}

function mayMove(/** @type {string} */ model, /** @type {Protection|undefined} */ rule) {
  const isMover = !rule || rule.movers?.includes(session?.name ?? '');
  return may(isMover ? 'write' : 'admin', model);
}

function describe(/** @type {Protection} */ {movers = [], requireFinite}) {
  return `Moved by ${['admins', ...movers].join(', ')}${
    requireFinite ? '; finite weights only' : ''
  }`;
}

/**
 * It fails if someone else has moved the tag since the page showed it.
 * @param {string} model
 * @param {Tag} [tag] Absent for a new one.
 */
function askToSet(model, tag) {
  const name = html('input', {required: true, value: tag?.name});
  const number = html('input', {required: true, type: 'number', min: 1});
  const message = html('input');
  const fields = [!tag && field('Tag', name), field('Version', number), field('Message', message)];
  confirmChange(
    tag ? `Move ${tag.name} from @${tag.version}` : 'New tag',
    fields,
    tag ? 'Move' : 'Create',
    () =>
      server.SetTag({
        ref: `${model}@${number.valueAsNumber}`,
        tag: name.value.trim(),
        expectedVersion: tag?.version ?? 0,
        message: message.value,
      }),
  );
}

function askToUndo(/** @type {string} */ model, /** @type {Tag} */ tag) {
  const message = html('input');
  const fields = [`It leaves @${tag.version}, and is as it was before.`, field('Message', message)];
  confirmChange(`Undo the last move of ${tag.name}`, fields, 'Undo', () =>
    server.UndoTag({
      ref: `${model}:${tag.name}`,
      expectedVersion: tag.version,
      message: message.value,
    }),
  );
}

/**
 * @param {string} model
 * @param {Tag} tag
 * @param {Protection|undefined} rule
 */
function tagRow(model, tag, rule) {
  return row(
    html('a', {href: linkTo('model', model, {tab: 'tags', tag: tag.name})}, tag.name),
    versionLink(`${model}@${tag.version}`, `@${tag.version}`),
    span('wraps faint', rule && describe(rule)),
    mayMove(model, rule) && [
      button('Move', () => askToSet(model, tag)),
      button('Undo', () => askToUndo(model, tag)),
    ],
  );
}

function movesOf(/** @type {string} */ model, /** @type {string} */ tag) {
  const place = (/** @type {Count} */ number) =>
    number ? versionLink(`${model}@${number}`, `@${number}`) : span('faint', 'none');
  const moveRow = (/** @type {TagMove} */ move) =>
    row(
      format.time(move.time),
      place(move.fromVersion),
      place(move.toVersion),
      move.author,
      span('wraps', move.expired ? 'Its version expired.' : move.message),
    );
  return pagedTable(
    ['When', 'From', 'To', 'By', 'Message'],
    async (pageToken) => {
      const page = await server.ListTagMoves({ref: `${model}:${tag}`, pageSize: 50, pageToken});
      return [page.moves?.map(moveRow), page.nextPageToken];
    },
    empty('It has never moved.'),
  );
}

export async function tagsOf(/** @type {string} */ model) {
  const rules = await protectionsOf(model);
  const tags = await pagedTable(
    ['Tag', 'Version', 'Protection', ''],
    async (pageToken) => {
      const page = await server.ListTags({model, pageSize: 50, pageToken});
      return [page.tags?.map((tag) => tagRow(model, tag, rules.get(tag.name))), page.nextPageToken];
    },
    empty('No tags yet.'),
  );
  const chosen = currentRoute().params.get('tag') ?? '';
  return [
    panel(
      '',
      tags,
      may('write', model) &&
        div(
          '',
          button('New tag', () => askToSet(model)),
        ),
    ),
    chosen &&
      panel(
        `Moves of ${chosen}`,
        loading(() => movesOf(model, chosen)),
      ),
  ];
}
