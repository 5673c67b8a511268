// Adds dropped, pasted and selected photos, with their correction files.

import { getStem, isCorrectionFile, listCorrectionFiles, registerCorrectionFile } from "./correction_files.js";
import { hasUnsavedCorrections } from "./corrections.js";
import { filterDirectoryFiles, getInputPath, walkEntry } from "./directories.js";
import { formatCount, formatList, getElement } from "./dom.js";
import { announce, showNotification } from "./notifications.js";
import { createPhoto, getPhotoKey, getPhotoPath, normalizePath, retryFailedTasks, retryTask, scheduleRender, state } from "./state.js";
import { computeCrc32 } from "./zip.js";

const UNSAFE_CHARACTERS = /[\\\p{Cc}\u202a-\u202e\u2066-\u2069]/gu; // in a zip, or on screen

const compareNaturally = new Intl.Collator(undefined, { numeric: true }).compare;
/** Additions are serialized, since each compares its files with the earlier ones. */
let lastAddition = Promise.resolve();

/** @type {(files: Iterable<File>) => InputFile[]} */
const convertToInputs = (files) => [...files].map((file) => ({ file, directory: file.webkitRelativePath.replace(/[^/]*$/, "") }));

/**
 * An unreadable photo without a checksum was never opened, so any file of its size may replace it.
 * @param {Photo} photo @param {File} file
 */
async function hasSameContent(photo, file) {
  if (photo.byteCount !== file.size) return false;
  const expected = photo.checksum ?? (photo.file && (await computeCrc32(photo.file).catch(() => undefined)));
  return expected === undefined || expected === (await computeCrc32(file).catch(() => undefined));
}

/** Returns a photo under a name that is not in `usedKeys`. @param {InputFile} input @param {boolean} isPasted @param {Set<string>} usedKeys */
function createUniquePhoto({ file, directory }, isPasted, usedKeys) {
  const safeName = file.name.replace(UNSAFE_CHARACTERS, "_").replaceAll("/", "_");
  const stem = getStem(safeName);
  let name = safeName;
  for (let number = 2; usedKeys.has(normalizePath(directory + name)); number++) name = `${stem}-${number}${safeName.slice(stem.length)}`;
  usedKeys.add(normalizePath(directory + name));
  const order = (state.photos.at(-1)?.order ?? 0) + 1;
  return createPhoto({ file, directory, name, order, originalName: file.name, byteCount: file.size, isOnDisk: !isPasted && name === file.name });
}

/**
 * Adds new photos. A photo that is already here takes the new file and keeps its corrections.
 * @param {InputFile[]} inputs @param {boolean} isPasted @returns {Promise<Set<Photo>>} The latter.
 */
async function addPhotos(inputs, isPasted) {
  const usedKeys = new Set(state.photos.map(getPhotoKey));
  const photosByPath = Map.groupBy(state.photos, (photo) => photo.directory + photo.originalName);
  const repeatedPhotos = new Set();
  nextInput: for (const input of inputs) {
    for (const photo of photosByPath.get(getInputPath(input)) ?? []) {
      if (!(await hasSameContent(photo, input.file))) continue;
      photo.file = input.file;
      retryFailedTasks(photo);
      repeatedPhotos.add(photo);
      continue nextInput;
    }
    state.photos.push(createUniquePhoto(input, isPasted, usedKeys));
  }
  return repeatedPhotos;
}

/**
 * Reloads the photos that have new correction files, and names the files that are not applied.
 * @param {InputFile[]} inputs @param {Set<Photo>} repeatedPhotos
 */
function applyCorrectionFiles(inputs, repeatedPhotos) {
  const [newFiles, matchedFiles] = [new Set(inputs.map(({ file }) => file)), new Set()];
  const editedPaths = [];
  for (const photo of state.photos) {
    const files = listCorrectionFiles(photo).filter((file) => newFiles.has(file));
    for (const file of files) matchedFiles.add(file);
    // Adding a whole directory again must not revert the edits made since.
    if (files.length && repeatedPhotos.has(photo) && hasUnsavedCorrections(photo)) editedPaths.push(getPhotoPath(photo));
    else if (files.length) photo.hasPendingCorrections = true;
    if (photo.hasPendingCorrections && inputs.length) retryTask(photo); // it may have lacked a mask
  }
  const unmatchedPaths = inputs.filter(({ file }) => /\.json$/i.test(file.name) && !matchedFiles.has(file)).map(getInputPath);
  if (unmatchedPaths.length) showNotification(`No photo here uses the corrections in ${formatList(unmatchedPaths)}.`, { isPersistent: true });
  if (editedPaths.length) showNotification(`Kept your newer corrections to ${formatList(editedPaths)}. To load a sidecar instead, add it alone.`, { isPersistent: true });
}

/** @param {InputFile[]} listing @param {boolean} isPasted */
async function addListing(listing, isPasted) {
  const inputs = filterDirectoryFiles(listing).map(({ file, directory }) => ({ file, directory: directory.replace(UNSAFE_CHARACTERS, "_") }));
  inputs.sort((a, b) => compareNaturally(getInputPath(a), getInputPath(b)));
  const { corrections = [], photos = [] } = Object.groupBy(inputs, ({ file }) => (isCorrectionFile(file.name) ? "corrections" : "photos"));
  corrections.forEach(registerCorrectionFile);
  const previousCount = state.photos.length;
  const repeatedPhotos = await addPhotos(photos, isPasted);
  applyCorrectionFiles(corrections, repeatedPhotos);
  if (state.photos.length > previousCount) announce(`${formatCount(state.photos.length - previousCount, "photo")} added`);
  else if (repeatedPhotos.size) showNotification(`${formatCount(repeatedPhotos.size, "photo")} reloaded, with corrections kept.`);
  else if (corrections.length) announce("Correction files added");
  else showNotification("No photos were found.");
  scheduleRender();
}

/** @param {InputFile[]} listing */
function addFiles(listing, isPasted = false) {
  lastAddition = lastAddition.then(() => addListing(listing, isPasted)).catch(reportError);
}

/** @param {DataTransfer} dataTransfer */
async function addDroppedItems({ items }) {
  // The item list is invalidated at the first await, so every item is read before it.
  const listings = [...items].filter(({ kind }) => kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? walkEntry(entry, "") : [{ file: /** @type {File} */ (item.getAsFile()), directory: "" }];
  });
  addFiles((await Promise.all(listings)).flat());
}

/** @param {string} selector @param {string[]} buttonSelectors */
function initPicker(selector, buttonSelectors) {
  /** @type {HTMLInputElement} */
  const picker = getElement(selector);
  for (const buttonSelector of buttonSelectors) getElement(buttonSelector).onclick = () => picker.click();
  function addSelectedFiles() {
    if (picker.files?.length) addFiles(convertToInputs(picker.files));
    picker.value = "";
  }
  picker.onchange = addSelectedFiles;
  addSelectedFiles(); // any that were selected during start-up
}

export function initFileInput() {
  const dropZone = getElement("#drop-zone");
  initPicker("#files", ["#add", "#choose"]);
  initPicker("#directory", ["#add-directory", "#choose-directory"]);
  addEventListener("paste", (event) => {
    if (!event.clipboardData?.files.length) return;
    event.preventDefault();
    addFiles(convertToInputs(event.clipboardData.files), true);
  });
  addEventListener("dragover", (event) => {
    event.preventDefault(); // otherwise a dropped link navigates away
    dropZone.hidden = !event.dataTransfer?.types.includes("Files");
  });
  addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) dropZone.hidden = true;
  });
  addEventListener("drop", (event) => {
    event.preventDefault();
    dropZone.hidden = true;
    if (event.dataTransfer) addDroppedItems(event.dataTransfer);
  });
}
