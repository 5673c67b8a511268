// Runs pending analyses and previews with limited concurrency. The open result has priority.

import { getErrorMessage, getPhotoFields, sendPhotoRequest, sendRequest } from "./api.js";
import { findMaskFile, listCorrectionFiles } from "./correction_files.js";
import { loadCorrections, makeRequestFields } from "./corrections.js";
import { addRenderer, getResult, scheduleRender, state } from "./state.js";
import { hasAlpha } from "./tiles.js";
import { computeCrc32 } from "./zip.js";

/** @typedef {{ task: Task, run: () => Promise<unknown> }} Job */

const MAX_CONCURRENT_JOBS = 2; // the open photo may use one more, so that an edit never waits for the grid

let runningCount = 0;

/** @type {(base64: string, type?: string) => Blob} */
const decodeBlob = (base64, type) => new Blob([Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))], { type });

/** @param {string} dataUrl */
function convertToObjectUrl(dataUrl) {
  const [type, base64] = dataUrl.slice("data:".length).split(";base64,");
  return URL.createObjectURL(decodeBlob(base64, type));
}

/** Has the server analyze a photo, and loads its saved corrections. @param {Photo} photo */
async function openPhoto(photo) {
  const { file } = photo;
  if (file && file.size > state.maxUploadBytes) throw new Error(`the file exceeds this server's limit of ${state.maxUploadBytes / 1e6} MB`);
  const files = photo.hasPendingCorrections ? listCorrectionFiles(photo) : [];
  const response = await sendRequest("open", { ...getPhotoFields(photo), name: photo.name, correction_files: files });
  const { image, corrections, revision, mask_path: maskPath, mask_data: maskData, ...source } = response;
  if (file) photo.checksum ??= await computeCrc32(file);
  photo.revision = revision;
  photo.source ??= { ...source, hasAlpha: hasAlpha(image), url: convertToObjectUrl(image) };
  if (listCorrectionFiles(photo).some((current) => !files.includes(current))) return; // added meanwhile, which queued a retry
  const mask = maskData ? decodeBlob(maskData) : maskPath ? findMaskFile(photo, maskPath) : null;
  if (maskPath && !mask) throw new Error(`its corrections name the mask ${maskPath}. Add that file too`);
  photo.hasPendingCorrections = false;
  if (!mask && !Object.keys(corrections).length) return;
  photo.inheritedKeys = [...Object.keys(corrections), ...(mask ? ["subject"] : [])];
  loadCorrections(photo, { ...corrections, mask });
}

/** @param {Photo} photo @param {Target[]} targets In order of priority. @returns {Job | null} */
function findNextJob(photo, targets) {
  if (photo.status === "pending") return { task: photo, run: () => openPhoto(photo) };
  if (photo.status !== "done" || photo.isPaused) return null;
  const target = targets.find((target) => getResult(photo, target).status === "pending");
  if (!target) return null;
  const result = getResult(photo, target);
  return { task: result, run: async () => (result.preview = await sendPhotoRequest(photo, "preview", makeRequestFields(photo, target))) };
}

/** @param {Job} job */
async function runJob({ task, run }) {
  runningCount++;
  task.status = "running";
  scheduleRender();
  const outcome = await run().then(() => ({ status: "done" }), (error) => ({ status: "failed", error: getErrorMessage(error) }));
  if (task.status === "running") Object.assign(task, outcome); // unless it was retried meanwhile
  runningCount--;
  scheduleRender();
}

function startPendingJobs() {
  const { openItem, photos, targets } = state;
  let job;
  while (openItem && runningCount <= MAX_CONCURRENT_JOBS && (job = findNextJob(openItem.photo, [openItem.target, ...targets]))) runJob(job);
  for (const photo of photos) {
    while (runningCount < MAX_CONCURRENT_JOBS && (job = findNextJob(photo, targets))) runJob(job);
  }
}

/**
 * Suspends a photo's requests, for example during a drag.
 * @param {Photo} photo @param {number} [durationMs] If omitted, until the next call.
 */
export function pauseRequests(photo, durationMs) {
  clearTimeout(photo.resumeTimer);
  photo.isPaused = true;
  if (durationMs === undefined) return;
  photo.resumeTimer = setTimeout(() => {
    photo.isPaused = false;
    scheduleRender();
  }, durationMs);
}

export const initScheduler = () => addRenderer(startPendingJobs);
