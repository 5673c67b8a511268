// A photo's corrections. An edit is { focus, keep, method, targets, mask }: a sidecar's fields, with
// the mask as a Blob. Edits are never changed in place, so undoing is putting an old one back.

import { changed } from "./state.js";

const UNDO_STEPS = 100;

const isSet = (value) => value != null && (value instanceof Blob || typeof value !== "object" || Object.keys(value).length > 0);
const pruned = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => isSet(value)));
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export const isCorrected = (photo) => isSet(photo.edit);
export const choiceFor = ({ targets = {} }, name) => (Object.hasOwn(targets, name) ? targets[name] : {});
export const sameSubject = (a, b) => a.mask === b.mask && same([a.focus, a.keep], [b.focus, b.keep]);

function setEdit(photo, edit) {
  const before = photo.edit;
  const wholePhoto = !sameSubject(before, edit) || before.method !== edit.method;
  photo.edit = edit;
  for (const [name, { data }] of photo.results) {
    // A new object, so that an answer still on its way lands on the old one.
    if (wholePhoto || !same(choiceFor(before, name), choiceFor(edit, name))) photo.results.set(name, { status: "waiting", data });
  }
  changed();
}

/** Changes some fields; null clears one. Changes that share a `gesture` are undone as one. */
export function correct(photo, fields, gesture = {}) {
  if (photo.gesture !== gesture) photo.history = [...photo.history, photo.edit].slice(-UNDO_STEPS);
  photo.gesture = gesture;
  setEdit(photo, pruned({ ...photo.edit, ...fields }));
}

/** Changes one shape's `box`, `method` or `fill`. */
export function choose(photo, shape, fields, gesture) {
  const choice = pruned({ ...choiceFor(photo.edit, shape.name), ...fields });
  correct(photo, { targets: pruned({ ...photo.edit.targets, [shape.name]: choice }) }, gesture);
}

export function undo(photo) {
  photo.gesture = null;
  if (photo.history.length) setEdit(photo, photo.history.pop());
}

/** The sidecar's text. Keys that came from the user's own files and were since cleared say null. */
export function sidecar(photo, edit = photo.edit) {
  const { mask, ...fields } = edit;
  const cleared = Object.fromEntries(photo.inherited.map((key) => [key, null]));
  const entries = Object.entries({ version: 2, source_size: photo.source?.size, ...cleared, ...fields, ...(mask && { subject: maskName(photo) }) }).filter(([, value]) => value !== undefined);
  return `{\n${entries.map(([key, value]) => `  "${key}": ${JSON.stringify(value)}`).join(",\n")}\n}\n`;
}

export const maskName = (photo) => `${photo.name}.mask.png`;

/** What the server needs in order to fit a photo to a shape. */
export const fieldsFor = (photo, shape, edit = photo.edit) => ({ to: shape.name, corrections: sidecar(photo, edit), mask: edit.mask });
