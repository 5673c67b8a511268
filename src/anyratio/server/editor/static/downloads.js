// Full-size files, one at a time or all in a zip, under the command's names.

import { $, counted, element, update } from "./dom.js";
import { fieldsFor, isCorrected, maskName, sidecar } from "./edits.js";
import { folded } from "./intake.js";
import { announce, notify } from "./notices.js";
import { askAbout } from "./server.js";
import { changed, onChange, resultOf, state, usablePhotos } from "./state.js";
import { Zips, zipEntry } from "./zip.js";

const LANES = 2;
const SAVING_MS = 600_000; // a "save as" dialog may stay open a long while

let zipping = null; // the job under way: { stop, done, total }

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

async function fetchFiles(photo, shape, edit, signal) {
  const result = resultOf(photo, shape);
  const form = await askAbout(photo, "files", fieldsFor(photo, shape, edit), signal);
  const { slug, suffix, review, notes } = JSON.parse(await form.get("about").text());
  // Only the encoded file can show that it is over a byte limit.
  if (edit === photo.edit && result.status === "done") result.data = { ...result.data, review };
  changed();
  return { slug, suffix, notes, picture: form.get("picture"), plan: form.get("plan") };
}

export async function downloadOne(photo, shape) {
  const button = $("#download");
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = true;
  const close = notify("Making the full-size picture…", { lasting: true });
  try {
    const { slug, suffix, notes, picture } = await fetchFiles(photo, shape, photo.edit);
    for (const note of notes) notify(`${note}.`);
    save(picture, `${photo.source.stem}_${slug}${suffix}`);
  } catch (error) {
    notify(`Not downloaded: ${error.message}.`, { lasting: true });
  }
  close();
  button.ariaDisabled = false;
}

/** The path without its ending. As in an output folder, a stem that is taken gets a number. */
function freePath(photo, slug, taken) {
  for (let number = 1; ; number++) {
    const path = `fitted/${photo.folder}${photo.source.stem}${number > 1 ? `-${number}` : ""}_${slug}`;
    if (!taken.has(folded(path))) return taken.add(folded(path)) && path;
  }
}

function correctionFiles(photo, edit) {
  if (!Object.keys(edit).length && !photo.inherited.length) return [];
  const files = [[`${photo.name}.anyratio.json`, new Blob([sidecar(photo, edit)])]];
  if (edit.mask) files.push([maskName(photo), edit.mask]);
  if (photo.hasNoFile) files.push([photo.name, photo.file]); // or they would correct nothing
  return files.map(([name, blob]) => [`corrections/${photo.folder}${name}`, blob]);
}

const settled = (photo, signal) => new Promise(function check(resolve) {
  if (signal.aborted || !state.photos.includes(photo) || ["done", "failed"].includes(photo.status)) resolve();
  else setTimeout(check, 100, resolve);
});

/** One photo's files at one state of its corrections, with a line for each result that failed. */
async function gather(photo, shapes, job) {
  const { signal } = job.stop;
  await settled(photo, signal);
  const [{ edit }, results, problems, path] = [photo, [], [], photo.folder + photo.name];
  if (photo.status !== "done") return { photo, edit, results, problems: photo.error ? [`${path}: ${photo.error}`] : [] };
  for (const shape of shapes) {
    try {
      results.push(await fetchFiles(photo, shape, edit, signal));
    } catch (error) {
      problems.push(`${path} as ${shape.name}: ${error.message}`);
    }
    if (signal.aborted) break;
    job.done++;
  }
  return { photo, edit, results, problems };
}

async function zipAll(photos, shapes, job) {
  let [parts, count] = [0, 0];
  const zips = new Zips((blob) => save(blob, ++parts > 1 ? `anyratio-${parts}.zip` : "anyratio.zip"));
  const [taken, missing, included, noted] = [new Set(), [], [], []];
  const add = async (path, blob) => zips.add(await zipEntry(path, blob));
  // Photos are fetched ahead but taken in order, so that names do not depend on timing.
  const ahead = photos.slice(0, LANES).map((photo) => gather(photo, shapes, job));
  for (let next = LANES; ahead.length; next++) {
    const { photo, edit, results, problems } = await ahead.shift();
    job.stop.signal.throwIfAborted();
    if (next < photos.length) ahead.push(gather(photos[next], shapes, job));
    for (const { slug, suffix, picture, plan } of results) {
      const path = freePath(photo, slug, taken);
      await add(path + suffix, picture);
      await add(`${path}.plan.json`, plan);
    }
    for (const [path, blob] of correctionFiles(photo, edit)) await add(path, blob).catch(() => missing.push(`${path}: cannot be read`));
    missing.push(...problems);
    included.push([photo, edit]);
    count += results.length;
    if (results.length) noted.push(...results[0].notes);
  }
  if (missing.length) await add("missing.txt", new Blob([`${missing.join("\n")}\n`]));
  zips.finish();
  for (const [photo, edit] of included) photo.savedEdit = edit;
  for (const [note, all] of Map.groupBy(noted, String)) notify(`${note} from ${counted(all.length, "photo")}.`);
  if (missing.length) notify(`Downloaded ${counted(count, "result")}. What could not be made is listed in missing.txt.`, { lasting: true });
  else announce(`Downloaded ${counted(count, "result")}`);
}

function stopZipping() {
  zipping.stop.abort();
  zipping = null;
  changed();
}

async function downloadAll() {
  if (zipping) return stopZipping();
  const total = usablePhotos().length * state.shapes.length;
  if (!total) return;
  const job = (zipping = { stop: new AbortController(), done: 0, total });
  changed();
  try {
    await zipAll([...state.photos], state.shapes, job);
  } catch (error) {
    if (zipping === job) notify(`The zip could not be made: ${error.message}`, { lasting: true });
  }
  if (zipping === job) stopZipping();
}

export function startDownloads() {
  const button = $("#download-all");
  button.onclick = downloadAll;
  onChange(() => {
    update($("span", button), { textContent: zipping ? `${zipping.done} of ${zipping.total} · Cancel` : "Download all" });
    button.classList.toggle("primary", !zipping);
    button.ariaDisabled = !zipping && !(usablePhotos().length && state.shapes.length);
  });
  addEventListener("beforeunload", (event) => {
    if (zipping || state.photos.some((photo) => isCorrected(photo) && photo.edit !== photo.savedEdit)) event.preventDefault();
  });
}
