// What only the open result needs from the server: its subject, faces and suggested crops.

import { fieldsFor, sameSubject } from "./edits.js";
import { askAbout } from "./server.js";
import { changed } from "./state.js";

let latest = null;

async function fetchDetails(request) {
  try {
    const answer = await askAbout(request.photo, "details", fieldsFor(request.photo, request.shape), request.stop.signal);
    const subject = Object.assign(new Image(), { src: answer.subject });
    await subject.decode();
    request.details = { ...answer, subject, mask: request.edit.mask };
  } catch (error) {
    request.details = { error: error.message, faces: [], crops: [] };
  }
  changed();
}

/** The latest details of this result, which may lag behind an edit; undefined until there are any. */
export function detailsOf(photo, shape) {
  const sameResult = latest?.photo === photo && latest.shape === shape;
  if (!sameResult || (!photo.held && !sameSubject(latest.edit, photo.edit))) {
    latest?.stop.abort();
    latest = { photo, shape, edit: photo.edit, stop: new AbortController(), details: sameResult ? latest.details : undefined };
    fetchDetails(latest);
  }
  return latest.details;
}

export function forgetDetails() {
  latest = null;
}
