// The open result, beside its source.

import { clamp } from "./boxes.js";
import { detailsOf, forgetDetails } from "./details.js";
import { $, arrange, place, sentence, update } from "./dom.js";
import { downloadOne } from "./downloads.js";
import { undo } from "./edits.js";
import { tileFor } from "./gallery.js";
import { announce, keepNoticesInView } from "./notices.js";
import { drawOverlayChoices, drawPanel, startPanel } from "./panel.js";
import { sizeText } from "./shapes.js";
import { drawStage, setStencil, startStage } from "./stage.js";
import { changed, itemsInOrder, onChange, state } from "./state.js";
import { drawResult, ratioOf, tileMaker, viewOf } from "./tiles.js";

const dialog = $("#inspector");
const stripTile = tileMaker((photo, shape) => show({ photo, shape }));
// Fixed while the dialog is open: a result that loses its flag must not take "next" away with it.
let route = null;

const position = () => route.findIndex(({ photo, shape }) => photo === state.open.photo && shape === state.open.shape);
const percent = (share) => `${Math.round(100 * share)}%`;

function show(item) {
  if (!item) return;
  state.open = item;
  announce(`${item.photo.name} as ${item.shape.name}`);
  changed();
}

function neighbour(direction) {
  const onward = direction > 0 ? route.slice(position() + 1) : route.slice(0, position()).reverse();
  return onward.find(({ photo }) => photo.status === "done");
}

function facts(view) {
  if (!view) return "";
  const kept = view.subject_kept !== undefined && `${percent(view.subject_kept)} of the subject kept`;
  return [sentence(view.method), kept, view.invented > 0 && `${percent(view.invented)} painted`].filter(Boolean).join(" · ");
}

function drawResultPane(photo, shape, view, overlays) {
  const frame = $("#result");
  frame.parentElement.style.setProperty("--ratio", ratioOf(shape, view));
  drawResult(frame, photo, shape);
  update(frame, { ariaLabel: `${photo.name} as ${shape.name}` });
  update($("#shape-name"), { textContent: shape.name });
  update($("#shape-size"), { textContent: view ? sizeText(view.size) : "" });
  update($("#facts"), { textContent: facts(view) });
  setStencil($("#painted"), overlays.painted && view.painted);
  const [left, top, right, bottom] = shape.safe;
  place($("#safe"), [left, top, 1 - right, 1 - bottom], [1, 1]).hidden = !overlays.safe;
}

/** The wider picture gets the wider pane. */
function sharePanes(sourceRatio, shapeRatio) {
  dialog.style.setProperty("--source-share", `${clamp(sourceRatio, 1.2, 1.8)}fr`);
  dialog.style.setProperty("--result-share", `${clamp(shapeRatio ?? sourceRatio, 1, 2)}fr`);
}

function draw() {
  if (!state.open) return;
  const { photo, shape } = state.open;
  if (photo.status === "failed" && route) return dialog.close(); // the grid gives the cause
  if (!route) {
    route = Object.values(itemsInOrder()).flat();
    dialog.showModal();
    keepNoticesInView();
  }
  const [view, details] = [viewOf(photo, shape), detailsOf(photo, shape)];
  const overlays = drawOverlayChoices(shape, view);
  update($("#open-name"), { textContent: photo.folder + photo.name });
  update($("#position"), { textContent: `${position() + 1} of ${route.length}` });
  $("#previous").ariaDisabled = !neighbour(-1);
  $("#next").ariaDisabled = !neighbour(1);
  $("#undo").ariaDisabled = !photo.history.length;
  sharePanes(photo.source.size[0] / photo.source.size[1], shape.ratio);
  drawStage(photo, shape, details, overlays);
  drawResultPane(photo, shape, view, overlays);
  drawPanel(photo, shape, details);
  arrange($("#strip"), state.shapes.map((other) => Object.assign(stripTile(photo, other), { ariaCurrent: other === shape })));
}

function close() {
  const { photo, shape } = state.open;
  state.open = route = null;
  forgetDetails();
  keepNoticesInView();
  changed();
  queueMicrotask(() => tileFor(photo, shape).focus()); // once the grid is redrawn
}

function onKey(event) {
  const command = event.ctrlKey || event.metaKey;
  if (!state.open || $("#stage.dragging")) return;
  if (command && !event.shiftKey && event.key.toLowerCase() === "z") undo(state.open.photo);
  else if (event.key === "[" && !event.metaKey) show(neighbour(-1));
  else if (event.key === "]" && !event.metaKey) show(neighbour(1));
  else return;
  event.preventDefault();
}

export function startInspector() {
  startStage();
  startPanel();
  $("#close").onclick = () => dialog.close();
  $("#previous").onclick = () => show(neighbour(-1));
  $("#next").onclick = () => show(neighbour(1));
  $("#undo").onclick = () => undo(state.open.photo);
  $("#download").onclick = () => downloadOne(state.open.photo, state.open.shape);
  addEventListener("keydown", onKey);
  dialog.onclose = close;
  onChange(draw);
}
