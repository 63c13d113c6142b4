// Calls the server. The token stays in this tab, and travels only in a header,
// so no other site can make a browser use it.

const TOKEN_KEY = 'tensorkeep.token';
const RIGHTS = ['read', 'write', 'admin'];
const MAX_TRIES = 5;

export class ApiError extends Error {
  constructor(/** @type {string} */ message, /** @type {number} */ status) {
    super(message);
    this.status = status;
  }
}

/**
 * Who is calling. `rights` are by namespace.
 * @type {{open: boolean, name: string, rights: Record<string, string>}|undefined}
 */
export let session;

let calls = new AbortController();

/** Ends the calls of a view that nobody looks at any more. */
export function cancelCalls() {
  calls.abort();
  calls = new AbortController();
}

/**
 * @param {string} url
 * @param {RequestInit} init
 * @param {string|null} token
 */
export async function request(url, init = {}, token = sessionStorage.getItem(TOKEN_KEY)) {
  const {signal} = calls;
  const headers = token ? {Authorization: `Bearer ${token}`} : undefined;
  for (let tries = 1; ; ++tries) {
    const response = await fetch(url, {...init, headers, signal}).catch(() => {
      throw new ApiError('the server cannot be reached', 0);
    });
    if (response.ok) return response;
    if (response.status !== 429 || tries === MAX_TRIES) {
      // A proxy's error is not JSON.
      const {error} = await response.json().catch(() => ({}));
      throw new ApiError(error ?? `the answer was HTTP ${response.status}`, response.status);
    }
    await new Promise((resume) => setTimeout(resume, 250 * tries));
  }
}

/**
 * The API's methods, as in `await server.ListTags({model})`.
 * @type {{[Method in keyof Responses]: (message?: object) => Promise<Responses[Method]>}}
 */
export const server = new Proxy(Object.create(null), {
  get:
    (_, method) =>
    async (message = {}) => {
      const init = {method: 'POST', body: JSON.stringify(message)};
      return (await request(`-/api/${String(method)}`, init)).json();
    },
});

/** Fails with 401 if the server needs a token that this tab does not have. */
export async function resumeSession() {
  session ??= await (await request('-/session')).json();
}

export async function signIn(/** @type {string} */ token) {
  if (!/^[!-~]+$/.test(token)) {
    throw new Error('a token has only ASCII letters, digits and signs');
  }
  session = await (await request('-/session', {}, token)).json();
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function signOut() {
  sessionStorage.removeItem(TOKEN_KEY);
  session = undefined;
}

/**
 * Decides only what is offered. The server checks each call itself.
 * @param {'write'|'admin'} right
 * @param {string} model
 */
export function may(right, model) {
  const spaces = ['*', model.split('/')[0]];
  return Object.entries(session?.rights ?? {}).some(
    ([space, has]) => spaces.includes(space) && RIGHTS.indexOf(has) >= RIGHTS.indexOf(right),
  );
}
