// Draws a result. A crop is the source's picture seen through a window, so it needs no request.

import { clamp, sizeOf } from "./boxes.js";
import { $, fromTemplate, place, sentence, update } from "./dom.js";
import { choiceFor } from "./edits.js";
import { isFlagged, isSettled, resultOf } from "./state.js";

/** What to show now: the server's answer, or the user's box while that answer is on its way. */
export function viewOf(photo, shape) {
  const { status, data } = resultOf(photo, shape);
  const { box } = choiceFor(photo.edit, shape.name);
  if (status === "failed") return null;
  return box && status !== "done" ? { method: "crop", box, size: shape.size ?? sizeOf(box) } : data;
}

export const ratioOf = (shape, view) => shape.ratio ?? (view ? view.size[0] / view.size[1] : 1.5);
/** A tile's width over its height. Extreme shapes sit inside a less extreme tile. */
export const spanOf = (photo, shape) => clamp(ratioOf(shape, viewOf(photo, shape)), 0.5625, 3);
/** The server sends a PNG only for a picture with transparency. */
export const isPng = (dataUrl) => dataUrl.startsWith("data:image/png");

export function drawFrame(frame, photo, shape, view) {
  frame.style.setProperty("--ratio", ratioOf(shape, view));
  frame.style.setProperty("--backdrop", shape.background ?? "");
  frame.classList.toggle("blank", !view);
  frame.classList.toggle("clear", Boolean(view) && (view.picture ? isPng(view.picture) : photo.source.transparent));
  if (!view) return;
  const image = $("img", frame);
  update(image, { src: view.picture ?? photo.source.url });
  if (view.picture) return place(image, [0, 0, 1, 1], [1, 1]);
  const [[x0, y0], [width, height]] = [view.box, photo.source.size];
  place(image, [-x0, -y0, width - x0, height - y0], sizeOf(view.box));
}

export function drawResult(frame, photo, shape) {
  const result = resultOf(photo, shape);
  drawFrame(frame, photo, shape, viewOf(photo, shape));
  const known = choiceFor(photo.edit, shape.name).box;
  frame.classList.toggle("waiting", !isSettled(result) && !known);
  frame.classList.toggle("working", result.status === "working" || photo.status === "working");
}

export const reasonsOf = (result) => (result.status === "failed" ? [result.error] : result.data?.review ?? []).map(sentence);

/** Returns a function that gives the up-to-date button for a photo and a shape. */
export function tileMaker(onOpen) {
  const made = new WeakMap();
  return (photo, shape) => {
    if (!made.has(photo)) made.set(photo, new Map());
    const tiles = made.get(photo);
    if (!tiles.has(shape)) tiles.set(shape, { node: Object.assign(fromTemplate("tile"), { onclick: () => onOpen(photo, shape) }) });
    const [tile, result] = [tiles.get(shape), resultOf(photo, shape)];
    const facts = [result, result.status, result.data, photo.status];
    if (facts.some((fact, index) => fact !== tile.facts?.[index])) drawTile(tile.node, photo, shape, result);
    tile.facts = facts;
    return tile.node;
  };
}

function drawTile(tile, photo, shape, result) {
  const [view, reasons] = [viewOf(photo, shape), reasonsOf(result)];
  tile.style.setProperty("--span", spanOf(photo, shape));
  tile.classList.toggle("flagged", isFlagged(result));
  tile.classList.toggle("failed", result.status === "failed");
  tile.ariaBusy = !isSettled(result);
  tile.ariaDisabled = !photo.source;
  tile.ariaLabel = [`${photo.folder}${photo.name} as ${shape.name}`, ...reasons].join(", ");
  tile.ariaDescription = view?.method ?? null;
  drawResult($(".frame", tile), photo, shape);
  $("b", tile).textContent = shape.name;
  if (view?.picture) $(".frame", tile).dataset.altered = view.method;
  else delete $(".frame", tile).dataset.altered;
  $(".reasons", tile).textContent = reasons.join(". ");
}
