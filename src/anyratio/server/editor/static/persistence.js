// Mirrors the photos and their corrections in IndexedDB, so that they survive a reload or a crash.

import { getErrorMessage } from "./api.js";
import { hasUnsavedCorrections } from "./corrections.js";
import { showNotification } from "./notifications.js";
import { addRenderer, createPhoto, getPhotoKey, scheduleRender, state } from "./state.js";

/** @typedef {"photos" | "photoFiles" | "correctionFiles"} StoreName */

const DATABASE_NAME = "anyratio";
const DATABASE_VERSION = 1;
/** @type {StoreName[]} */
const STORE_NAMES = ["photos", "photoFiles", "correctionFiles"];

/** @type {IDBDatabase | null} */
let database = null;
/** What each store holds, by key. @type {Record<StoreName, Map<string, any>>} */
const mirrors = { photos: new Map(), photoFiles: new Map(), correctionFiles: new Map() };
let pendingWriteCount = 0;
let isCopyingFile = false;
let hasFailed = false;

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const awaitRequest = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

/** @param {StoreName} name @param {IDBTransactionMode} [mode] */
function openStore(name, mode) {
  if (!database) throw new Error("storage is not open");
  return database.transaction(name, mode).objectStore(name);
}

/** @param {unknown} error */
function reportFailure(error) {
  const cause = error instanceof DOMException ? error.name : getErrorMessage(error);
  if (!hasFailed) showNotification(`This browser cannot store all of your work (${cause}). Use Download all before you close the tab.`, { isPersistent: true });
  hasFailed = true;
}

/**
 * Stores `value`, or deletes the key if it is undefined. Returns whether that was committed.
 * @param {StoreName} name @param {string} key @param {unknown} [value]
 */
async function writeEntry(name, key, value) {
  if (value === undefined) mirrors[name].delete(key);
  else mirrors[name].set(key, value);
  pendingWriteCount++;
  try {
    const store = openStore(name, "readwrite");
    if (value === undefined) store.delete(key);
    else store.put(value, key);
    await new Promise((resolve, reject) => {
      store.transaction.oncomplete = resolve;
      store.transaction.onabort = () => reject(store.transaction.error);
    });
    return true;
  } catch (error) {
    reportFailure(error);
    return false;
  } finally {
    pendingWriteCount--;
    scheduleRender();
  }
}

/** @param {Photo} photo @returns {PhotoRecord} */
function makeRecord({ directory, name, originalName, byteCount, checksum, order, isOnDisk, hasPendingCorrections, inheritedKeys, corrections, savedCorrections }) {
  return { directory, name, originalName, byteCount, checksum, order, isOnDisk, hasPendingCorrections, inheritedKeys, corrections, isDownloaded: corrections === savedCorrections };
}

/** @param {Photo} photo */
function isRecordStale(photo) {
  const stored = mirrors.photos.get(getPhotoKey(photo));
  return !stored || Object.entries(makeRecord(photo)).some(([field, value]) => stored[field] !== value);
}

/**
 * Afterward the photo is read from the copy, so moving the original is harmless.
 * In a private window the browser stores only a reference.
 * @param {Photo} photo
 */
async function copyPhotoFile(photo) {
  const [key, original] = [getPhotoKey(photo), photo.file];
  isCopyingFile = true;
  const isCopied = await writeEntry("photoFiles", key, original);
  const copy = isCopied && (await awaitRequest(openStore("photoFiles").get(key)).catch(reportFailure));
  if (copy && photo.file === original && mirrors.photoFiles.get(key) === original) mirrors.photoFiles.set(key, (photo.file = copy));
  isCopyingFile = false;
  scheduleRender();
}

function synchronizeStores() {
  const photos = new Map(state.photos.map((photo) => [getPhotoKey(photo), photo]));
  for (const name of STORE_NAMES) {
    const current = name === "correctionFiles" ? state.correctionFiles : photos;
    for (const key of mirrors[name].keys()) if (!current.has(key)) writeEntry(name, key);
  }
  for (const [key, file] of state.correctionFiles) if (mirrors.correctionFiles.get(key) !== file) writeEntry("correctionFiles", key, file);
  for (const [key, photo] of photos) if (!photo.isPaused && isRecordStale(photo)) writeEntry("photos", key, makeRecord(photo));
  // One at a time and last, so that large files never delay a correction.
  const uncopied = !isCopyingFile && !pendingWriteCount && [...photos].find(([key, { file }]) => file && mirrors.photoFiles.get(key) !== file);
  if (uncopied) copyPhotoFile(uncopied[1]);
  document.body.dataset.storage = hasUnstoredChanges() ? "pending" : "stored";
}

const hasUnstoredChanges = () => pendingWriteCount > 0 || isCopyingFile || state.photos.some(isRecordStale);

async function restoreSession() {
  const request = indexedDB.open(DATABASE_NAME, DATABASE_VERSION);
  request.onupgradeneeded = () => STORE_NAMES.forEach((name) => request.result.createObjectStore(name));
  database = await awaitRequest(request);
  for (const name of STORE_NAMES) {
    const store = openStore(name);
    const [keys, values] = await Promise.all([awaitRequest(store.getAllKeys()), awaitRequest(store.getAll())]);
    mirrors[name] = new Map(keys.map((key, index) => [String(key), values[index]]));
  }
  state.correctionFiles = new Map(mirrors.correctionFiles);
  state.photos = [...mirrors.photos].map(([key, { isDownloaded, ...record }]) => {
    return createPhoto({ ...record, file: mirrors.photoFiles.get(key), savedCorrections: isDownloaded ? record.corrections : undefined });
  });
  state.photos.sort((a, b) => a.order - b.order);
}

/** Restores the previous session, then stores every change. */
export async function initPersistence() {
  await restoreSession().then(() => addRenderer(synchronizeStores), reportFailure);
  addEventListener("beforeunload", (event) => {
    if (hasFailed ? state.photos.some(hasUnsavedCorrections) : hasUnstoredChanges()) event.preventDefault();
  });
  scheduleRender();
}
