// Adds dropped, pasted and selected photos, with their directories and correction files.

import { formatCount, getElement } from "./dom.js";
import { announce, showNotification } from "./notifications.js";
import { getPhotoPath, retryTask, scheduleRender, state } from "./state.js";

export const SIDECAR_SUFFIX = ".anyratio.json";
const MANIFEST_NAME = "anyratio.json";
const JOURNAL_NAME = ".anyratio.jsonl"; // marks an output directory
const PHOTO_PATTERN = /\.(jpe?g|jpe|jfif|mpo|a?png|webp|gif|bmp|tiff?|avifs?|hei[cf]|hif|jxl)$/i;
const CORRECTION_PATTERN = /(^|\.)anyratio\.json$|\.mask\.png$/i;
const HIDDEN_PATTERN = /^(\.|__macosx$|@eadir$)/i;
const UNSAFE_CHARACTERS = /[\\/\p{Cc}\u202a-\u202e\u2066-\u2069]/gu; // in a zip, or on screen

/** Every file added so far, by normalized path. @type {Map<string, File>} */
const receivedFiles = new Map();
const compareNaturally = new Intl.Collator(undefined, { numeric: true }).compare;

/** @type {(path: string) => string} */
export const normalizePath = (path) => path.normalize("NFC").toLowerCase();
/** @type {(input: InputFile) => string} */
const getInputPath = ({ directory, file }) => directory + file.name;
/** @type {(input: InputFile) => string} */
const getFileIdentity = (input) => [getInputPath(input), input.file.size, input.file.lastModified].join("/");
/** @type {(name: string) => string} */
const getStem = (name) => name.replace(/\.[^.]*$/, "");
/** @type {(files: Iterable<File>) => InputFile[]} */
const toTopLevelInputs = (files) => [...files].map((file) => ({ file, directory: "" }));
const listPhotoPaths = () => new Set(state.photos.map((photo) => normalizePath(getPhotoPath(photo))));

/** @param {Photo} photo @param {string} path Relative to the photo's directory. */
export function findRelativeFile(photo, path) {
  const parts = [];
  for (const part of (photo.directory + path).split(/[\\/]/)) {
    if (part === "..") parts.pop();
    else if (part !== ".") parts.push(part);
  }
  return receivedFiles.get(normalizePath(parts.join("/")));
}

/**
 * Returns the photo's manifest and sidecars in order of rising precedence, as
 * config/corrections.py does on disk. A pasted or renamed photo has none.
 * @param {Photo} photo
 */
export function findCorrectionFiles(photo) {
  if (!photo.isOnDisk) return [];
  const stem = getStem(photo.name);
  const sidecarStems = findRelativeFile(photo, stem) ? [photo.name] : [stem, photo.name];
  return [MANIFEST_NAME, ...sidecarStems.map((name) => name + SIDECAR_SUFFIX)].flatMap((name) => findRelativeFile(photo, name) ?? []);
}

/** @param {InputFile} input @param {boolean} isPasted @param {Set<string>} usedPaths */
function addPhoto({ file, directory }, isPasted, usedPaths) {
  const safeName = file.name.replace(UNSAFE_CHARACTERS, "_");
  const stem = getStem(safeName);
  let name = safeName;
  for (let number = 2; usedPaths.has(normalizePath(directory + name)); number++) name = `${stem}-${number}${safeName.slice(stem.length)}`;
  usedPaths.add(normalizePath(directory + name));
  const isOnDisk = !isPasted && name === file.name;
  state.photos.push({ file, directory, name, isOnDisk, status: "pending", corrections: {}, undoStack: [], inheritedKeys: [], results: new Map() });
}

/** Names the sidecars and manifests among `inputs` that no photo uses. @param {InputFile[]} inputs */
function reportUnmatchedFiles(inputs) {
  const usedFiles = new Set(state.photos.flatMap(findCorrectionFiles));
  const paths = inputs.filter(({ file }) => /anyratio\.json$/i.test(file.name) && !usedFiles.has(file)).map(getInputPath);
  const others = paths.length > 1 ? ` and ${formatCount(paths.length - 1, "other file")}` : "";
  if (paths.length) showNotification(`No photo here matches the corrections in ${paths[0]}${others}.`, { isPersistent: true });
  return paths.length;
}

/** @param {InputFile[]} inputs */
function addFiles(inputs, isPasted = false) {
  const previousFiles = new Map(state.photos.map((photo) => [photo, findCorrectionFiles(photo)]));
  const knownIdentities = new Set(state.photos.map(getFileIdentity));
  const usedPaths = listPhotoPaths();
  let hasCorrectionFiles = false;
  for (const input of inputs.sort((a, b) => compareNaturally(getInputPath(a), getInputPath(b)))) {
    receivedFiles.set(normalizePath(getInputPath(input)), input.file);
    if (CORRECTION_PATTERN.test(input.file.name)) hasCorrectionFiles = true;
    else if (!knownIdentities.has(getFileIdentity(input))) addPhoto(input, isPasted, usedPaths);
  }
  const affected = [...previousFiles].filter(([photo, previous]) => {
    const mayNeedMask = hasCorrectionFiles && photo.status === "failed";
    return findCorrectionFiles(photo).some((file) => mayNeedMask || !previous.includes(file));
  });
  for (const [photo] of affected) retryTask(photo);
  const [addedCount, unmatchedCount] = [state.photos.length - previousFiles.size, reportUnmatchedFiles(inputs)];
  if (addedCount) announce(`${formatCount(addedCount, "photo")} added`);
  else if (affected.length) announce("Corrections added");
  else if (!hasCorrectionFiles) showNotification(inputs.length ? "Already added." : "No photos were found.");
  else if (!unmatchedCount) showNotification("No sidecar here names that mask. Add the photo and its sidecar too.");
  scheduleRender();
}

/**
 * Lists a directory recursively. Like `anyratio fit`, it skips hidden files and other file types.
 * @param {FileSystemEntry} entry @param {string} directory The entry's parent.
 * @returns {Promise<InputFile[]>}
 */
async function walkEntry(entry, directory) {
  try {
    if (entry.isFile) return [{ file: await new Promise((resolve, reject) => /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject)), directory }];
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    /** @type {FileSystemEntry[]} */
    const children = [];
    for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) children.push(...batch);
    if (directory && children.some(({ name }) => name === JOURNAL_NAME)) {
      showNotification(`Skipped ${directory}${entry.name}, which holds earlier results. Drop it alone to add it.`);
      return [];
    }
    const inputs = [];
    for (const child of children.filter(({ name }) => !HIDDEN_PATTERN.test(name))) {
      if (child.isDirectory || PHOTO_PATTERN.test(child.name) || CORRECTION_PATTERN.test(child.name)) {
        inputs.push(...(await walkEntry(child, `${directory}${entry.name.replace(UNSAFE_CHARACTERS, "_")}/`)));
      }
    }
    return inputs;
  } catch {
    showNotification(`${directory}${entry.name} cannot be read.`, { isPersistent: true });
    return [];
  }
}

/** @param {DataTransfer} dataTransfer */
async function addDroppedItems({ items }) {
  // The item list is invalidated at the first await, so every item is read before it.
  const listings = [...items].filter(({ kind }) => kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? walkEntry(entry, "") : toTopLevelInputs([/** @type {File} */ (item.getAsFile())]);
  });
  addFiles((await Promise.all(listings)).flat());
}

/** @param {Photo} photo */
export function removePhoto(photo) {
  const index = state.photos.indexOf(photo);
  state.photos.splice(index, 1);
  scheduleRender();
  function restorePhoto() {
    if (listPhotoPaths().has(normalizePath(getPhotoPath(photo)))) return;
    state.photos.splice(index, 0, photo);
    scheduleRender();
  }
  showNotification(`Removed ${photo.name}`, { action: { label: "Undo", run: restorePhoto } });
}

export function initFileInput() {
  /** @type {HTMLInputElement} */
  const picker = getElement("#files");
  const dropZone = getElement("#drop-zone");
  getElement("#add").onclick = getElement("#choose").onclick = () => picker.click();
  picker.onchange = () => {
    if (picker.files?.length) addFiles(toTopLevelInputs(picker.files));
    picker.value = "";
  };
  addEventListener("paste", (event) => {
    if (!event.clipboardData?.files.length) return;
    event.preventDefault();
    addFiles(toTopLevelInputs(event.clipboardData.files), true);
  });
  addEventListener("dragover", (event) => {
    event.preventDefault(); // otherwise a dropped link navigates away and discards the corrections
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
