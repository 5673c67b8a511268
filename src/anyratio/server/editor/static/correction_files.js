// Matches added manifests, sidecars and masks to photos.

import { getPhotoPath, normalizePath, state } from "./state.js";

export const SIDECAR_SUFFIX = ".anyratio.json";
export const ZIP_CORRECTIONS_DIRECTORY = "corrections/";
const MANIFEST_NAME = "anyratio.json";

/** @type {(name: string) => boolean} */
export const isCorrectionFile = (name) => /(^|\.)anyratio\.json$|\.mask\.png$/i.test(name);
/** @type {(name: string) => string} */
export const getStem = (name) => name.replace(/\.[^.]*$/, "");
/** @type {(directory: string) => string} */
export const getTopDirectory = (directory) => directory.slice(0, directory.indexOf("/") + 1);

/** @param {string} path */
function resolvePath(path) {
  const parts = [];
  for (const part of path.split(/[\\/]/)) {
    if (part === "..") parts.pop();
    else if (part !== ".") parts.push(part);
  }
  return normalizePath(parts.join("/"));
}

/**
 * Files from a zip's corrections directory are also registered under that directory's own name,
 * wherever it was extracted.
 * @param {InputFile} input
 */
export function registerCorrectionFile({ directory, file }) {
  const path = normalizePath(directory + file.name);
  const start = `/${path}`.lastIndexOf(`/${ZIP_CORRECTIONS_DIRECTORY}`);
  for (const key of [path, path.slice(Math.max(0, start))]) state.correctionFiles.set(key, file);
}

/**
 * Looks in a zip's corrections directory first, which may omit the dropped directory's name.
 * @param {Photo} photo @param {string} path Relative to the photo's directory.
 */
export function findCorrectionFile({ directory }, path) {
  const subdirectory = directory.slice(getTopDirectory(directory).length);
  const directories = [ZIP_CORRECTIONS_DIRECTORY + directory, ZIP_CORRECTIONS_DIRECTORY + subdirectory, directory];
  return directories.map((candidate) => state.correctionFiles.get(resolvePath(candidate + path))).find(Boolean);
}

/** A mask may have any name, so it may have been added as a photo. @param {Photo} photo @param {string} path */
export function findMaskFile(photo, path) {
  const maskPath = resolvePath(photo.directory + path);
  return findCorrectionFile(photo, path) ?? state.photos.find((other) => normalizePath(getPhotoPath(other)) === maskPath)?.file;
}

/**
 * Returns the photo's manifest and sidecars in order of rising precedence, as
 * config/corrections.py does on disk. A pasted or renamed photo has none.
 * @param {Photo} photo
 */
export function listCorrectionFiles(photo) {
  const names = photo.isOnDisk ? [MANIFEST_NAME, ...[getStem(photo.name), photo.name].map((name) => name + SIDECAR_SUFFIX)] : [];
  return names.flatMap((name) => findCorrectionFile(photo, name) ?? []);
}
