// A model: its card, its history, its tags and its newest version's lineage.

import {may, server} from './api.js';
import {confirmChange} from './confirm.js';
import {div, html, span} from './dom.js';
import * as format from './format.js';
import {lineageOf} from './lineage.js';
import {linkTo} from './routes.js';
import {button, empty, loading} from './states.js';
import {summaryOf} from './summary.js';
import {tagsOf} from './tags.js';
import {pagedTable, panel, pills, row, tabs, versionLink} from './widgets.js';

function restoreButton(/** @type {Version} */ {ref}) {
  return button('Restore', () =>
    confirmChange(`Restore ${ref}`, 'It comes back with the tags that it had.', 'Restore', () =>
      server.Restore({ref}),
    ),
  );
}

/**
 * @param {Version} version
 * @param {Tag[]} tags Those of its model.
 */
function historyRow(version, tags) {
  const {ref, model, number, purgeTime} = version;
  const names = tags.filter((tag) => tag.version === number).map((tag) => tag.name);
  const compare = number !== '1' && html('a', {href: linkTo('compare', ref)}, 'Compare');
  return row(
    purgeTime ? span('faint', `@${number}`) : versionLink(ref, `@${number}`),
    purgeTime ? span('bad', `Deleted; kept until ${format.time(purgeTime)}`) : pills(names),
    span('wraps', version.message),
    version.author,
    format.time(version.createTime),
    format.bytes(version.size),
    purgeTime ? may('write', model) && restoreButton(version) : compare,
  );
}

async function historyOf(/** @type {string} */ model) {
  const {tags = []} = await server.ListTags({model});
  const headings = ['Version', 'Tags', 'Message', 'By', 'Written', 'Size', ''];
  return panel(
    '',
    await pagedTable(
      headings,
      async (pageToken) => {
        const page = await server.ListVersions({
          model,
          includeDeleted: true,
          pageSize: 50,
          pageToken,
        });
        return [page.versions?.map((version) => historyRow(version, tags)), page.nextPageToken];
      },
      empty('It has no versions.'),
    ),
  );
}

export async function modelView(/** @type {Route} */ route) {
  const model = route.ref;
  return [
    div('', html('h1', {}, model)),
    tabs(route, {
      Card: () => loading(async () => summaryOf(await server.GetOverview({ref: model}))),
      History: () => loading(() => historyOf(model)),
      Tags: () => loading(() => tagsOf(model)),
      Lineage: () => loading(() => lineageOf(model)),
    }),
  ];
}
