// A directory that `anyratio edit` opened: corrections are saved as sidecars at once, and the
// server writes the results.

import { getErrorMessage, sendRequest, sleep } from "./api.js";
import { needsSidecar, serializeSidecar } from "./corrections.js";
import { formatList, getElement, updateElement } from "./dom.js";
import { showNotification } from "./notifications.js";
import { getOutputOptions } from "./output_options.js";
import { addRenderer, createPhoto, getPhotoPath, scheduleRender, state } from "./state.js";

const POLL_INTERVAL_SECONDS = 0.1;
const MAX_MESSAGE_LINES = 5;

/** @type {Set<Photo>} */
const savingPhotos = new Set();
/** The corrections whose save failed, so that it is not repeated in a loop. @type {Map<Photo, Corrections>} */
const failedSaves = new Map();
let isWritingResults = false;

const listUnsavedPhotos = () => state.photos.filter((photo) => photo.corrections !== photo.savedCorrections);

/** @param {Photo} photo */
async function saveCorrections(photo) {
  const { corrections, workspaceId, revision } = photo;
  const sidecar = new Blob([needsSidecar(photo, corrections) ? serializeSidecar(photo, corrections) : ""]);
  savingPhotos.add(photo);
  try {
    const response = await sendRequest("workspace/corrections", { photo_id: workspaceId, revision, sidecar, mask: corrections.mask });
    photo.revision = response.revision;
    photo.savedCorrections = corrections;
    failedSaves.delete(photo);
  } catch (error) {
    failedSaves.set(photo, corrections);
    showNotification(`Not saved: ${getErrorMessage(error)}.`, { isPersistent: true, action: { label: "Retry", run: retryFailedSaves } });
  }
  savingPhotos.delete(photo);
  scheduleRender();
}

function retryFailedSaves() {
  failedSaves.clear();
  scheduleRender();
}

function saveChangedPhotos() {
  for (const photo of listUnsavedPhotos()) {
    if (!photo.isPaused && !savingPhotos.has(photo) && failedSaves.get(photo) !== photo.corrections) saveCorrections(photo);
  }
  document.body.dataset.storage = savingPhotos.size || listUnsavedPhotos().length ? "pending" : "stored";
}

async function writeResults() {
  if (isWritingResults || !state.targets.length) return;
  isWritingResults = true;
  scheduleRender();
  try {
    while (savingPhotos.size || state.photos.some(({ isPaused }) => isPaused)) await sleep(POLL_INTERVAL_SECONDS);
    const unsavedPaths = listUnsavedPhotos().map(getPhotoPath);
    if (unsavedPaths.length) throw new Error(`the corrections to ${formatList(unsavedPaths)} are not saved`);
    const { succeeded, messages } = await sendRequest("workspace/results", { to: state.targets.map(({ name }) => name), ...getOutputOptions() });
    showNotification([succeeded ? "Finished." : "Some results failed.", ...messages.slice(-MAX_MESSAGE_LINES)].join("\n"), { isPersistent: true });
  } catch (error) {
    showNotification(`Not written: ${getErrorMessage(error)}.`, { isPersistent: true });
  }
  isWritingResults = false;
  scheduleRender();
}

/** Lists the directory's photos, and returns the targets given on the command line. @returns {Promise<Target[]>} */
export async function initWorkspace() {
  document.body.classList.add("in-place");
  /** @type {{ photos: { id: string, directory: string, name: string }[], warnings: string[], targets: Target[] }} */
  const { photos, warnings, targets } = await sendRequest("workspace");
  state.photos = photos.map(({ id, directory, name }, order) => {
    const photo = createPhoto({ workspaceId: id, directory, name, originalName: name, byteCount: 0, order, isOnDisk: true });
    return Object.assign(photo, { savedCorrections: photo.corrections });
  });
  for (const warning of warnings) showNotification(`${warning}.`, { isPersistent: true });
  const button = getElement("#write-results");
  button.onclick = writeResults;
  addRenderer(saveChangedPhotos);
  addRenderer(() => updateElement(button, { textContent: isWritingResults ? "Writing…" : "Write results", ariaDisabled: String(isWritingResults || !state.targets.length) }));
  addEventListener("beforeunload", (event) => {
    if (listUnsavedPhotos().length) event.preventDefault();
  });
  for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault()); // a drop would navigate away
  return targets;
}
