// Requests. A busy, restarted or forgetful server only delays an answer.

import { notify } from "./notices.js";

const BUSY_TRIES = 12; // about a minute of waiting
const BROKEN_TRIES = 3;
const LONGEST_WAIT_S = 8;

const pause = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));
// A page opened as http://user:token@host may not fetch relative to that address.
const address = (path) => new URL(path, location.origin + location.pathname);
const answers = () => fetch(address("health")).then((response) => response.ok, () => false);

let outage = null;

/** Whether the server was away. If it was, this waits until it is back. */
async function waitedForServer() {
  if (!outage && (await answers())) return false;
  outage ??= (async () => {
    const close = notify("The server does not answer. Start “anyratio serve” again, and this page carries on with your work.", { lasting: true });
    do await pause(1);
    while (!(await answers()));
    close();
    outage = null;
  })();
  await outage;
  return true;
}

function formOf(fields) {
  const form = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value) form.append(name, value);
  }
  return form;
}

async function checkReadable(fields) {
  for (const file of Object.values(fields).flat().filter((value) => value instanceof File)) {
    await file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Error(`${file.name} cannot be read. If it was moved or changed, add it again`);
    });
  }
}

async function read(response) {
  if (response.ok) return response.headers.get("Content-Type").includes("json") ? response.json() : response.formData();
  const { detail } = await response.json().catch(() => ({}));
  const cause = detail?.replace(/^photo: /, "") ?? `the server answered with status ${response.status}`;
  const again = response.status === 503 && response.headers.has("Retry-After");
  throw Object.assign(new Error(cause), { status: response.status, again });
}

/** GETs a path, or POSTs `fields` to it. A refusal becomes an Error that gives its cause. */
export async function ask(path, fields, signal) {
  for (let busy = 0, broken = 0; ; ) {
    try {
      const options = fields ? { method: "POST", body: formOf(fields) } : {};
      return await read(await fetch(address(`editor/${path}`), { ...options, signal }));
    } catch (error) {
      signal?.throwIfAborted();
      if (error.again && ++busy < BUSY_TRIES) {
        await pause(Math.min(LONGEST_WAIT_S, 0.25 * 2 ** busy) * (0.75 + Math.random() / 2));
      } else if (error.status) {
        throw error;
      } else {
        await checkReadable(fields ?? {});
        // A refusal that comes during an upload can show as a broken connection.
        if (!(await waitedForServer())) await pause(1);
        if (++broken > BROKEN_TRIES) throw new Error("the connection to the server kept breaking");
      }
    }
  }
}

/** Asks about a photo by its key, and sends the photo itself only if the server has forgotten it. */
export async function askAbout(photo, path, fields, signal) {
  try {
    return await ask(path, { ...fields, photo: photo.source.key }, signal);
  } catch (error) {
    if (error.status !== 404) throw error;
    return ask(path, { ...fields, image: photo.file }, signal);
  }
}
