// Lists dropped and selected directories, and filters their files as `anyratio fit` does.

import { isCorrectionFile } from "./correction_files.js";
import { formatList } from "./dom.js";
import { showNotification } from "./notifications.js";

export const ZIP_RESULTS_DIRECTORY = "fitted/";
const JOURNAL_NAME = ".anyratio.jsonl"; // marks an output directory
const PHOTO_PATTERN = /\.(jpe?g|jpe|jfif|mpo|a?png|webp|gif|bmp|tiff?|avifs?|hei[cf]|hif|jxl)$/i;
const HIDDEN_PATTERN = /(^|\/)(\.|(__macosx|@eadir|thumbs\.db|desktop\.ini)(\/|$))/i;
const FOREIGN_SIDECAR_PATTERN = /\.(json|xmp|aae|pp3|dop)$/i;

/** @type {(input: InputFile) => string} */
export const getInputPath = ({ directory, file }) => directory + file.name;

/**
 * @param {FileSystemEntry} entry @param {string} directory The entry's parent.
 * @returns {Promise<InputFile[]>}
 */
export async function walkEntry(entry, directory) {
  try {
    if (entry.isFile) return [{ file: await new Promise((resolve, reject) => /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject)), directory }];
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    /** @type {FileSystemEntry[]} */
    const children = [];
    for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) children.push(...batch);
    const listings = [];
    for (const child of children) {
      if (child.name === JOURNAL_NAME || !HIDDEN_PATTERN.test(child.name)) listings.push(await walkEntry(child, `${directory}${entry.name}/`));
    }
    return listings.flat();
  } catch {
    showNotification(`${directory}${entry.name} cannot be read.`, { isPersistent: true });
    return [];
  }
}

/**
 * Keeps the photos and correction files, and names what is skipped. Files outside any directory
 * were chosen individually, so they are always kept.
 * @param {InputFile[]} inputs
 */
export function filterDirectoryFiles(inputs) {
  const outputDirectories = new Set(inputs.flatMap(({ directory, file }) => {
    if (file.name === JOURNAL_NAME) return /\/./.test(directory) ? [directory] : []; // unless it was itself dropped
    const [parent, ...descendants] = directory.split(`/${ZIP_RESULTS_DIRECTORY}`);
    return descendants.length ? [`${parent}/${ZIP_RESULTS_DIRECTORY}`] : [];
  }));
  const skippedDirectories = [...outputDirectories];
  /** @type {string[]} */
  const unsupportedPaths = [];
  const accepted = inputs.filter((input) => {
    const [{ name }, path] = [input.file, getInputPath(input)];
    if (!input.directory) return true;
    if (HIDDEN_PATTERN.test(path.slice(path.indexOf("/"))) || skippedDirectories.some((directory) => path.startsWith(directory))) return false;
    if (PHOTO_PATTERN.test(name) || isCorrectionFile(name)) return true;
    if (!FOREIGN_SIDECAR_PATTERN.test(name)) unsupportedPaths.push(path);
    return false;
  });
  if (skippedDirectories.length) showNotification(`Skipped earlier results in ${formatList(skippedDirectories)}. To use them, add that directory alone.`, { isPersistent: true });
  if (unsupportedPaths.length) showNotification(`Skipped ${formatList(unsupportedPaths)}: not a supported image type. To try a file anyway, add it alone.`, { isPersistent: true });
  return accepted;
}
