// The HTTP client. It retries while the server is overloaded or restarting, and after a cache miss.

import { showNotification } from "./notifications.js";
import { getPhotoFile, getSource } from "./state.js";

const MAX_BUSY_ATTEMPTS = 12; // about a minute in all
const MAX_NETWORK_RETRIES = 3;
const MAX_BACKOFF_SECONDS = 8;
const HEALTH_TIMEOUT_MS = 10_000;
const HEALTH_INTERVAL_MS = 10_000; // while a request is in flight

class HttpError extends Error {
  /** @param {string} message @param {Response} response */
  constructor(message, { status, headers }) {
    super(message);
    this.status = status;
    this.isRetryable = status === 503 && headers.has("Retry-After");
  }
}

/** @type {(error: unknown) => string} */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));
/** @type {(seconds: number) => Promise<void>} */
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
/**
 * Omits credentials: fetch rejects a URL that is relative to http://user:token@host.
 * @type {(path: string) => URL}
 */
const resolveUrl = (path) => new URL(path, location.origin + location.pathname);
const isServerHealthy = () => fetch(resolveUrl("health"), { signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) }).then(({ ok }) => ok, () => false);

/** @type {Promise<void> | null} */
let recovery = null;

async function pollUntilHealthy() {
  const dismiss = showNotification("The server does not answer. Start it again, and this page resumes with your work.", { isPersistent: true });
  do await sleep(1);
  while (!(await isServerHealthy()));
  dismiss();
  recovery = null;
}

/** Reports an outage and waits for its end. Returns whether there was one. */
async function waitForServer() {
  if (!recovery && (await isServerHealthy())) return false;
  await (recovery ??= pollUntilHealthy());
  return true;
}

/** @param {FormFields} fields */
function encodeForm(fields) {
  const form = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value) form.append(name, value);
  }
  return form;
}

/** @param {FormFields} fields */
async function assertFilesReadable(fields) {
  for (const file of Object.values(fields).flat().filter((value) => value instanceof File)) {
    await file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Error(`${file.name} cannot be read. If it was moved or changed, add it again`);
    });
  }
}

/** @param {string} path @param {FormFields} [fields] @param {AbortSignal} [signal] */
async function fetchOnce(path, fields, signal) {
  // A frozen server keeps its connections open, so only a health check detects it.
  const watchdog = setInterval(waitForServer, HEALTH_INTERVAL_MS);
  try {
    const response = await fetch(resolveUrl(`editor/${path}`), { ...(fields && { method: "POST", body: encodeForm(fields) }), signal });
    if (response.ok) return await (response.headers.get("Content-Type")?.includes("json") ? response.json() : response.formData());
    const { detail } = await response.json().catch(() => ({}));
    throw new HttpError(detail?.replace(/^photo: /, "") ?? `the server responded with status ${response.status}`, response);
  } finally {
    clearInterval(watchdog);
  }
}

/**
 * GETs `path`, or POSTs `fields` to it. An error response is thrown with the server's message.
 * @param {string} path Under /editor/. @param {FormFields} [fields] @param {AbortSignal} [signal]
 * @returns {Promise<any>} Parsed JSON, or FormData.
 */
export async function sendRequest(path, fields, signal) {
  for (let busyCount = 0, networkErrorCount = 0; ; ) {
    try {
      return await fetchOnce(path, fields, signal);
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof HttpError) {
        if (!error.isRetryable || ++busyCount >= MAX_BUSY_ATTEMPTS) throw error;
        await sleep(Math.min(MAX_BACKOFF_SECONDS, 0.25 * 2 ** busyCount) * (0.75 + Math.random() / 2));
      } else {
        await assertFilesReadable(fields ?? {});
        // An error response that arrives during an upload can surface as a network error.
        if (!(await waitForServer())) await sleep(1);
        if (++networkErrorCount > MAX_NETWORK_RETRIES) throw new Error("the connection to the server failed repeatedly");
      }
    }
  }
}

/** Returns the form fields from which the server can read the photo. @param {Photo} photo @returns {FormFields} */
export const getPhotoFields = (photo) => (photo.workspaceId ? { photo_id: photo.workspaceId } : { image: getPhotoFile(photo) });

/**
 * Refers to the photo by its cache key, and uploads it only after a cache miss.
 * @param {Photo} photo @param {string} path @param {FormFields} fields @param {AbortSignal} [signal]
 */
export async function sendPhotoRequest(photo, path, fields, signal) {
  try {
    return await sendRequest(path, { ...fields, key: getSource(photo).key }, signal);
  } catch (error) {
    if (!(error instanceof HttpError && error.status === 404)) throw error;
    return sendRequest(path, { ...fields, ...getPhotoFields(photo) }, signal);
  }
}
