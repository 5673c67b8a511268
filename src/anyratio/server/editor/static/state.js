// Everything the page knows. Change it, then call `changed`; every view redraws from it.

export const state = {
  /**
   * Each has `file`, `folder`, `name`, `status`, `error`, `source` (the server's account of it),
   * `edit` (see edits.js), `history`, and `results` by shape name.
   */
  photos: [],
  shapes: [], // the chosen ones
  open: null, // the { photo, shape } in the inspector
  maxUploadBytes: Infinity,
};

const views = [];
let pending = false;

export function onChange(view) {
  views.push(view);
}

// Not an animation frame: those stop in a background tab, and the work must go on there.
export function changed() {
  if (pending) return;
  pending = true;
  queueMicrotask(() => {
    pending = false;
    for (const view of views) view();
  });
}

/** A result's `status` is waiting, working, done or failed. Its `data` may be out of date until done. */
export function resultOf(photo, shape) {
  if (!photo.results.has(shape.name)) photo.results.set(shape.name, { status: "waiting" });
  return photo.results.get(shape.name);
}

export const isSettled = ({ status }) => status === "done" || status === "failed";
export const isFlagged = (result) => result.status === "failed" || result.data?.review.length > 0;
export const usablePhotos = () => state.photos.filter((photo) => photo.status !== "failed");

/** Every { photo, shape }, in the order of the grid: flagged ones first. */
export function itemsInOrder() {
  const [flagged, rest] = [[], []];
  for (const photo of usablePhotos()) {
    for (const shape of state.shapes) (isFlagged(resultOf(photo, shape)) ? flagged : rest).push({ photo, shape });
  }
  return { flagged, rest };
}

export function retry(thing) {
  Object.assign(thing, { status: "waiting", error: null });
  changed();
}
