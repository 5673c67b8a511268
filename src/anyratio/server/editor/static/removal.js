// Removes photos, with undo and redo for as long as the page stays open.

import { formatCount, getElement, getHistoryShortcut } from "./dom.js";
import { showNotification } from "./notifications.js";
import { getPhotoKey, scheduleRender, state } from "./state.js";

/** @typedef {{ photos: Photo[], correctionFiles: Map<string, File> }} Removal */

/** @type {Removal[]} */
const undoStack = [];
/** @type {Photo[][]} */
let redoStack = [];

/** @param {Photo[]} photos */
function applyRemoval(photos) {
  const [removed, removal] = [new Set(photos), { photos, correctionFiles: state.correctionFiles }];
  state.photos = state.photos.filter((photo) => !removed.has(photo));
  if (!state.photos.length) state.correctionFiles = new Map();
  undoStack.push(removal);
  scheduleRender();
  const subject = photos.length === 1 ? `${photos[0].name} and all its results` : formatCount(photos.length, "photo");
  showNotification(`Removed ${subject}. Ctrl+Z undoes this.`, { action: { label: "Undo", run: () => undoRemoval(removal) } });
}

/** @param {Removal | undefined} removal */
function undoRemoval(removal) {
  if (!removal || !undoStack.includes(removal)) return;
  undoStack.splice(undoStack.indexOf(removal), 1);
  const usedKeys = new Set(state.photos.map(getPhotoKey));
  const restored = removal.photos.filter((photo) => !usedKeys.has(getPhotoKey(photo)));
  if (restored.length < removal.photos.length) showNotification("A photo was not restored, because another has its name now.");
  state.photos = [...state.photos, ...restored].sort((a, b) => a.order - b.order);
  state.correctionFiles = new Map([...removal.correctionFiles, ...state.correctionFiles]);
  if (restored.length) redoStack.push(restored);
  scheduleRender();
}

/** @param {Photo[]} photos */
export function removePhotos(photos) {
  redoStack = [];
  applyRemoval(photos);
}

export function initRemoval() {
  getElement("#clear").onclick = () => removePhotos(state.photos);
  addEventListener("keydown", (event) => {
    const shortcut = getHistoryShortcut(event);
    const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
    if (!shortcut || state.openItem || isTyping) return;
    event.preventDefault();
    if (shortcut === "undo") undoRemoval(undoStack.at(-1));
    else for (const photos of redoStack.splice(-1)) applyRemoval(photos);
  });
}
