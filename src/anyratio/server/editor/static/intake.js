// Photos come in: dropped, pasted or picked, with any folders and saved corrections.

import { $, counted } from "./dom.js";
import { announce, notify } from "./notices.js";
import { changed, retry, state } from "./state.js";

const PHOTO = /\.(jpe?g|jpe|jfif|mpo|a?png|webp|gif|bmp|tiff?|avif|hei[cf]|hif|jxl)$/i;
const COMPANION = /(^|\.)anyratio\.json$|\.mask\.png$/i;
const HIDDEN = /^(\.|__macosx$|@eadir$)/i;
const RESULTS_RECORD = ".anyratio.jsonl";
const UNSAFE = /[\\/\p{Cc}\u202a-\u202e\u2066-\u2069]/gu; // in a zip, or on the screen

const received = new Map(); // every file so far, by path
const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;

export const folded = (path) => path.normalize("NFC").toLowerCase();

/** The file that came with a photo, at a path from the photo's folder. */
export function fileBeside(photo, path) {
  const parts = [];
  for (const part of (photo.folder + path).split(/[\\/]/)) {
    if (part === "..") parts.pop();
    else if (part !== ".") parts.push(part);
  }
  return received.get(folded(parts.join("/")));
}

/** Its folder's manifest and its sidecar, where they came too. A renamed photo has lost its claim. */
export function savedCorrections(photo) {
  const stem = photo.name.replace(/\.[^.]*$/, "");
  const sidecarStems = stem === photo.name || fileBeside(photo, stem) ? [photo.name] : [stem, photo.name];
  const names = photo.hasNoFile ? [] : ["anyratio.json", ...sidecarStems.map((name) => `${name}.anyratio.json`)];
  return names.map((name) => fileBeside(photo, name)).filter(Boolean);
}

function addPhoto(file, folder, pasted, taken) {
  const [, stem, suffix] = file.name.replace(UNSAFE, "_").match(/^(.*?)(\.[^.]*)?$/s);
  let name = stem + (suffix ?? "");
  for (let number = 2; taken.has(folded(folder + name)); number++) name = `${stem}-${number}${suffix ?? ""}`;
  taken.add(folded(folder + name));
  const hasNoFile = pasted || name !== file.name; // no file of this name is on the user's disk
  state.photos.push({ file, folder, name, hasNoFile, status: "waiting", edit: {}, history: [], inherited: [], results: new Map() });
}

function add(found, pasted = false) {
  const before = new Map(state.photos.map((photo) => [photo, savedCorrections(photo)]));
  const identity = ({ file, folder }) => [folder, file.name, file.size, file.lastModified].join("/");
  const known = new Set(state.photos.map(identity));
  const taken = new Set(state.photos.map((photo) => folded(photo.folder + photo.name)));
  let companions = 0;
  for (const { file, folder } of found.sort((a, b) => inOrder(a.folder + a.file.name, b.folder + b.file.name))) {
    received.set(folded(folder + file.name), file);
    if (COMPANION.test(file.name)) companions++;
    else if (!known.has(identity({ file, folder }))) addPhoto(file, folder, pasted, taken);
  }
  const isAffected = ([photo, saved]) => savedCorrections(photo).some((file) => !saved.includes(file) || (companions && photo.status === "failed"));
  const affected = [...before].filter(isAffected);
  for (const [photo] of affected) retry(photo);
  const added = state.photos.length - before.size;
  if (added) announce(`${counted(added, "photo")} added`);
  else if (affected.length) announce("Corrections added");
  else if (companions) notify("Those corrections belong to no photo here. Add them together with their photos.");
  else notify(found.length ? "Already here." : "There are no photos in that.");
  changed();
}

/** In a folder, hidden files and other kinds are passed over, as the command does. */
async function walk(entry, folder) {
  const promised = (method, owner) => new Promise((resolve, reject) => method.call(owner, resolve, reject));
  try {
    if (entry.isFile) return [{ file: await promised(entry.file, entry), folder }];
    const [reader, children, found] = [entry.createReader(), [], []];
    for (let batch; (batch = await promised(reader.readEntries, reader)).length; ) children.push(...batch);
    if (folder && children.some(({ name }) => name === RESULTS_RECORD)) {
      notify(`Left out ${folder}${entry.name}, which holds earlier results. Drop it alone to add it.`);
      return [];
    }
    for (const child of children.filter(({ name }) => !HIDDEN.test(name))) {
      if (child.isDirectory || PHOTO.test(child.name) || COMPANION.test(child.name)) {
        found.push(...(await walk(child, `${folder}${entry.name.replace(UNSAFE, "_")}/`)));
      }
    }
    return found;
  } catch {
    notify(`${folder}${entry.name} cannot be read.`, { lasting: true });
    return [];
  }
}

const loose = (files) => [...files].map((file) => ({ file, folder: "" }));

async function addDropped({ items }) {
  // The items are gone after the first await, so all are asked for at once.
  const walks = [...items].filter(({ kind }) => kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? walk(entry, "") : loose([item.getAsFile()]);
  });
  add((await Promise.all(walks)).flat());
}

export function removePhoto(photo) {
  const index = state.photos.indexOf(photo);
  state.photos.splice(index, 1);
  changed();
  function putBack() {
    if (state.photos.some((other) => folded(other.folder + other.name) === folded(photo.folder + photo.name))) return;
    state.photos.splice(index, 0, photo);
    changed();
  }
  notify(`Removed ${photo.name}`, { action: "Undo", onAction: putBack });
}

export function startIntake() {
  const [picker, zone] = [$("#files"), $("#drop-zone")];
  $("#add").onclick = $("#choose").onclick = () => picker.click();
  picker.onchange = () => {
    if (picker.files.length) add(loose(picker.files));
    picker.value = "";
  };
  addEventListener("paste", (event) => {
    if (!event.clipboardData.files.length) return;
    event.preventDefault();
    add(loose(event.clipboardData.files), true);
  });
  addEventListener("dragover", (event) => {
    event.preventDefault(); // or a dropped link would replace the page, and the work on it
    zone.hidden = !event.dataTransfer.types.includes("Files");
  });
  addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) zone.hidden = true;
  });
  addEventListener("drop", (event) => {
    event.preventDefault();
    zone.hidden = true;
    addDropped(event.dataTransfer);
  });
}
