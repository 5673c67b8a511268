// Fetches whatever is missing or out of date, a little at a time, and the open result first.

import { correct, fieldsFor } from "./edits.js";
import { fileBeside, savedCorrections } from "./intake.js";
import { ask, askAbout } from "./server.js";
import { changed, onChange, resultOf, state } from "./state.js";
import { isPng } from "./tiles.js";

const LANES = 2; // and one more for the open photo, so that an edit never waits for the grid

let running = 0;

function blobOf(dataUrl) {
  const [, type, text] = dataUrl.match(/^data:(.*?);base64,(.*)$/);
  return new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))], { type });
}

async function openPhoto(photo) {
  if (photo.file.size > state.maxUploadBytes) {
    throw new Error(`the file is past this server's limit of ${state.maxUploadBytes / 1e6} MB`);
  }
  const saved = savedCorrections(photo);
  const { picture, corrections, mask: maskPath, ...source } = await ask("open", { image: photo.file, name: photo.name, saved });
  photo.source ??= { ...source, transparent: isPng(picture), url: URL.createObjectURL(blobOf(picture)) };
  if (!maskPath && !Object.keys(corrections).length) return;
  const mask = maskPath && fileBeside(photo, maskPath);
  if (maskPath && !mask) throw new Error(`its corrections name the mask ${maskPath}. Add that file too`);
  photo.inherited = [...Object.keys(corrections), ...(mask ? ["subject"] : [])];
  correct(photo, { focus: null, keep: null, method: null, targets: null, ...corrections, mask });
  photo.savedEdit = photo.edit;
}

/** The photo's next step, as what it is for and a function that does it. */
function nextStep(photo, shapes) {
  if (photo.status === "waiting") return [photo, () => openPhoto(photo)];
  if (photo.status !== "done" || photo.held) return null;
  const shape = shapes.find((shape) => resultOf(photo, shape).status === "waiting");
  if (!shape) return null;
  const result = resultOf(photo, shape);
  return [result, async () => (result.data = await askAbout(photo, "preview", fieldsFor(photo, shape)))];
}

async function run([thing, step]) {
  running++;
  thing.status = "working";
  changed();
  const outcome = await step().then(() => ({ status: "done" }), (error) => ({ status: "failed", error: error.message }));
  // It may have been told to start again meanwhile.
  if (thing.status === "working") Object.assign(thing, outcome);
  running--;
  changed();
}

function fillLanes() {
  const { open, photos, shapes } = state;
  let step;
  while (open && running <= LANES && (step = nextStep(open.photo, [open.shape, ...shapes]))) run(step);
  for (const photo of photos) {
    while (running < LANES && (step = nextStep(photo, shapes))) run(step);
  }
}

/** While a photo is held, as during a drag, nothing is asked about it. */
export function hold(photo, milliseconds) {
  clearTimeout(photo.release);
  photo.held = true;
  if (milliseconds === undefined) return;
  photo.release = setTimeout(() => {
    photo.held = false;
    changed();
  }, milliseconds);
}

export const startWork = () => onChange(fillLanes);
