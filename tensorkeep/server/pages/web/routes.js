// Each view has a link: "#/VIEW/REF?PARAMS".

/**
 * @param {string} view
 * @param {string} ref
 * @param {Record<string, string|undefined>} params
 */
export function linkTo(view, ref = '', params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value) query.set(name, value);
  }
  return `#/${view}${ref && '/'}${ref}${String(query) && '?'}${query}`;
}

/** @return {Route} */
export function currentRoute() {
  const [path, ...query] = location.hash.slice(2).split('?');
  const [view, ...ref] = path.split('/');
  return {view, ref: ref.join('/'), params: new URLSearchParams(query.join('?'))};
}

/** Changes the link, for a view that has changed itself. */
export function replaceLink(/** @type {string} */ link) {
  history.replaceState(null, '', link);
}

/** Draws the current view afresh. */
export function refresh() {
  dispatchEvent(new HashChangeEvent('hashchange'));
}
