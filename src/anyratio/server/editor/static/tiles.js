// Renders results. A crop is the source image clipped by CSS, so it needs no request.

import { clamp, getBoxSize } from "./boxes.js";
import { getTargetOverride } from "./corrections.js";
import { capitalize, cloneTemplate, getElement, positionElement, setCssVariables, updateElement } from "./dom.js";
import { getPhotoPath, getResult, getSource, isFlagged, isSettled } from "./state.js";

const MIN_TILE_RATIO = 9 / 16;
const MAX_TILE_RATIO = 3;

/**
 * Returns the server's preview, or the user's crop box while the response is pending.
 * @param {Photo} photo @param {Target} target @returns {Preview | undefined}
 */
export function getPreview(photo, target) {
  const { status, preview } = getResult(photo, target);
  const { box } = getTargetOverride(photo.corrections, target);
  if (status === "failed") return undefined;
  return box && photo.source && status !== "done" ? { method: "crop", box, size: target.size ?? getBoxSize(box) } : preview;
}

/** @type {(target: Target, preview?: Preview) => number} */
export const getDisplayRatio = (target, preview) => target.ratio ?? (preview ? preview.size[0] / preview.size[1] : 1.5);
/** @type {(photo: Photo, target: Target) => number} */
export const getTileRatio = (photo, target) => clamp(getDisplayRatio(target, getPreview(photo, target)), MIN_TILE_RATIO, MAX_TILE_RATIO);
/** The server sends PNG only for images with transparency. @type {(dataUrl: string) => boolean} */
export const hasAlpha = (dataUrl) => dataUrl.startsWith("data:image/png");
/** @type {(result: Result) => string[]} */
export const listReviewMessages = ({ status, error, preview }) => (status === "failed" ? [error] : (preview?.review ?? [])).map(capitalize);

/** @param {HTMLElement} frame @param {Photo} photo @param {Target} target @param {Preview} [preview] */
export function renderFrame(frame, photo, target, preview) {
  setCssVariables(frame, { ratio: getDisplayRatio(target, preview), "target-background": target.background ?? "" });
  frame.classList.toggle("empty", !preview);
  frame.classList.toggle("checkerboard", preview ? (preview.image ? hasAlpha(preview.image) : getSource(photo).hasAlpha) : false);
  if (!preview) return;
  const [image, { url, size: [width, height] }, [x0, y0]] = [getElement("img", frame), getSource(photo), preview.box];
  updateElement(image, { src: preview.image ?? url });
  if (preview.image) positionElement(image, [0, 0, 1, 1], [1, 1]);
  else positionElement(image, [-x0, -y0, width - x0, height - y0], getBoxSize(preview.box));
}

/** @param {HTMLElement} frame @param {Photo} photo @param {Target} target */
export function renderResultFrame(frame, photo, target) {
  const result = getResult(photo, target);
  renderFrame(frame, photo, target, getPreview(photo, target));
  frame.classList.toggle("pending", !isSettled(result) && !getTargetOverride(photo.corrections, target).box);
  frame.classList.toggle("running", result.status === "running" || photo.status === "running");
}

/**
 * Returns a function that gets a result's tile, and renders it only if its inputs changed.
 * @param {(item: ResultItem) => void} onClick
 * @returns {(photo: Photo, target: Target) => HTMLElement}
 */
export function createTileCache(onClick) {
  /** @type {WeakMap<Photo, Map<Target, { tile: HTMLElement, inputs: unknown[] }>>} */
  const entriesByPhoto = new WeakMap();
  return (photo, target) => {
    const entries = entriesByPhoto.get(photo) ?? new Map();
    entriesByPhoto.set(photo, entries);
    const [previous, result] = [entries.get(target), getResult(photo, target)];
    const tile = previous?.tile ?? Object.assign(cloneTemplate("tile"), { onclick: () => onClick({ photo, target }) });
    const inputs = [result, result.status, result.preview, photo.status];
    if (inputs.some((input, index) => input !== previous?.inputs[index])) renderTile(tile, photo, result);
    entries.set(target, { tile, inputs });
    return tile;
  };
}

/** @param {HTMLElement} tile @param {Photo} photo @param {Result} result */
function renderTile(tile, photo, result) {
  const { target } = result;
  const [frame, preview, messages] = [getElement(".frame", tile), getPreview(photo, target), listReviewMessages(result)];
  setCssVariables(tile, { "tile-ratio": getTileRatio(photo, target) });
  tile.classList.toggle("flagged", isFlagged(result));
  tile.classList.toggle("failed", result.status === "failed");
  tile.ariaBusy = String(!isSettled(result));
  tile.ariaDisabled = String(!photo.source);
  tile.ariaLabel = [`${getPhotoPath(photo)} as ${target.name}`, ...messages].join(", ");
  tile.ariaDescription = preview?.method ?? null;
  renderResultFrame(frame, photo, target);
  getElement("b", tile).textContent = target.name;
  if (preview?.image) frame.dataset.altered = preview.method;
  else delete frame.dataset.altered;
  getElement(".review-flags", tile).textContent = messages.join(". ");
}
