// The server's JSON, and its clock.

const REMEMBERED = 16;
const remembered = new Map();
let clockSkew = 0;

/** Rejects with the server's `code`, `cause` and `fix`. */
export async function get(path, query = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`).catch(() => {
    throw { code: "UNAVAILABLE", cause: "the server cannot be reached" };
  });
  const text = await response.text();
  if (response.ok) return JSON.parse(text);
  throw text.startsWith("{") ? JSON.parse(text) : { code: "UNAVAILABLE", cause: text };
}

/** For what never changes, such as the rows of a version. */
export async function getOnce(path, query) {
  const key = JSON.stringify([path, query]);
  if (!remembered.has(key)) remembered.set(key, await get(path, query));
  const answer = remembered.get(key);
  if (remembered.size > REMEMBERED) remembered.delete(remembered.keys().next().value);
  return answer;
}

/** By the server's clock, in milliseconds. */
export function now() {
  return Date.now() + clockSkew;
}

/** Calls `changed` whenever there may be news, and `connected` with whether there can be any. */
export function listen(changed, connected) {
  const events = new EventSource("api/changes");
  events.onmessage = ({ data }) => {
    clockSkew = Number(data) - Date.now();
    connected(true);
    changed();
  };
  // The browser's own retries end for good at a refusal, as during a change of leader.
  events.onerror = () => {
    events.close();
    connected(false);
    changed();
    setTimeout(() => listen(changed, connected), 2000);
  };
}
