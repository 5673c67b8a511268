// The source photo in the inspector: its overlays, and the pointer and keys that work the tools.

import { clamp, moved, sizeOf, zoomed } from "./boxes.js";
import { Sheet } from "./brush.js";
import { $, element, place, rebuild, update } from "./dom.js";
import { announce } from "./notices.js";
import { changed, state } from "./state.js";
import { viewOf } from "./tiles.js";
import { TOOLS, chooseBox, currentBox } from "./tools.js";
import { hold } from "./work.js";

const KEY_STEP = 0.01; // of the photo's longer side
const ZOOM_STEP = 1.05;
const TYPING_MS = 250; // a run of key presses counts as one drag
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SIZE_KEYS = { "+": 1, "=": 1, "-": -1 };

const [stage, brushSize] = [$("#stage"), $("#brush-size")];
const subject = new Sheet($("#subject"), "--subject");
const stroke = new Sheet($("#stroke"), "--keep");
let painted = null; // the { photo, mask } that the subject's sheet shows
let cursor = [0.5, 0.5]; // as shares of the photo
let drag = null;
let keyGesture = {};

const toolName = () => $("#tools :checked").value;
const sourceSize = () => state.open.photo.source.size;
const cursorPoint = () => cursor.map((share, axis) => share * sourceSize()[axis]);
const radius = () => (brushSize.value / 200) * Math.max(...sourceSize());
const subjectIsShown = (photo) => painted?.photo === photo && painted.mask === photo.edit.mask;

export function setStencil(layer, url) {
  layer.hidden = !url;
  if (url && layer.stencil !== url) layer.style.setProperty("--stencil", `url("${url}")`);
  if (url) layer.stencil = url;
}

function drawBoxes(layer, boxes, size) {
  rebuild(layer, [boxes, size], () => boxes.map((box) => place(element("div", { className: "box" }), box, size)));
}

function drawCursor() {
  place($("#cursor"), cursor, [1, 1]).style.setProperty("--brush", `${(200 * radius()) / sourceSize()[0]}%`);
}

export function drawStage(photo, shape, details, overlays) {
  const [{ size, url }, view, tool] = [photo.source, viewOf(photo, shape), TOOLS[toolName()]];
  stage.parentElement.style.setProperty("--ratio", size[0] / size[1]);
  stage.dataset.tool = toolName();
  stage.classList.toggle("clear", photo.source.transparent);
  stage.classList.toggle("brushing", Boolean(tool.brush));
  update($("#source"), { src: url });
  const trouble = tool.paints && details?.error && `The subject cannot be shown: ${details.error}.`;
  update($("#hint"), { textContent: trouble || (view?.method !== "crop" && tool.hintIfAltered) || tool.hint });
  update($("#keys"), { textContent: tool.keys });
  brushSize.hidden = !tool.brush;

  if (!subjectIsShown(photo) && !drag?.paints && details?.subject && details.mask === photo.edit.mask) {
    subject.show(details.subject, size);
    painted = { photo, mask: details.mask };
  }
  $("#subject").hidden = !(overlays.subject || tool.paints) || painted?.photo !== photo;
  stage.ariaBusy = Boolean(tool.paints) && !subjectIsShown(photo) && !trouble;
  drawBoxes($("#faces"), (overlays.subject && details?.faces) || [], size);
  drawBoxes($("#kept"), photo.edit.keep ?? [], size);
  setStencil($("#seams"), overlays.seams && view?.seams);

  for (const box of [$("#crop"), $("#shade")]) place(box, view?.box ?? [0, 0, ...size], size);
  $("#crop").classList.toggle("fixed", view?.method !== "crop");
  const focus = photo.edit.focus ?? (toolName() === "focus" && view?.focus);
  $("#focus").hidden = !focus;
  if (focus) place($("#focus"), focus, size);
  drawCursor();
}

/** Starts the chosen tool, unless it would paint on a subject that has not arrived. */
function begin(point, corner, gesture = {}) {
  const [{ photo, shape }, tool] = [state.open, TOOLS[toolName()]];
  if (tool.paints && !subjectIsShown(photo)) return null;
  const onPainted = (mask) => {
    painted = mask && { photo, mask };
    changed();
  };
  const started = tool.start({ photo, shape, corner, gesture, radius: radius(), subject, stroke, onPainted }, point);
  started.move(point);
  return { ...started, photo, paints: tool.paints };
}

function follow(event) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  cursor = [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => clamp(share, 0, 1));
  drawCursor();
  return cursorPoint();
}

function endDrag() {
  if (!drag) return;
  drag.end?.();
  hold(drag.photo, 0);
  stage.classList.remove("dragging");
  drag = null;
}

function nudgeCrop(step, zoom) {
  const [{ photo, shape }, size] = [state.open, sourceSize()];
  const from = currentBox(photo, shape, viewOf(photo, shape)?.focus ?? cursorPoint());
  const box = step ? moved(from, step, size) : zoomed(from, ZOOM_STEP ** -zoom, shape.ratio, size);
  chooseBox(photo, shape, box, keyGesture);
  announce(`Left ${box[0]}, top ${box[1]}, ${sizeOf(box).join(" by ")}`);
}

function nudgeCursor(step) {
  const [{ photo, shape }, size] = [state.open, sourceSize()];
  const from = (toolName() === "focus" && (photo.edit.focus ?? viewOf(photo, shape)?.focus)) || cursorPoint();
  cursor = from.map((value, axis) => clamp((value + step[axis]) / size[axis], 0, 1));
  announce(`${Math.round(100 * cursor[0])}% across, ${Math.round(100 * cursor[1])}% down`);
  if (toolName() === "focus") begin(cursorPoint(), undefined, keyGesture);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || drag) return;
  const reach = Math.max(1, KEY_STEP * Math.max(...sourceSize())) * (event.shiftKey ? 5 : 1);
  const [step, zoom] = [ARROWS[event.key]?.map((sign) => sign * reach), SIZE_KEYS[event.key]];
  const paints = TOOLS[toolName()].brush && [" ", "Enter"].includes(event.key);
  if (!step && !zoom && !paints) return;
  event.preventDefault();
  stage.classList.add("keyed");
  if (!state.open.photo.held) keyGesture = {};
  hold(state.open.photo, TYPING_MS);
  if (paints) begin(cursorPoint())?.end();
  else if (toolName() === "crop") nudgeCrop(step, zoom);
  else if (step) nudgeCursor(step);
  else brushSize.valueAsNumber += zoom;
  changed();
}

export function startStage() {
  stage.onpointerdown = (event) => {
    if (event.button || drag) return;
    stage.classList.remove("keyed");
    drag = begin(follow(event), event.target.dataset.corner?.split(",").map(Number));
    if (!drag) return;
    hold(drag.photo);
    stage.setPointerCapture(event.pointerId);
    stage.classList.add("dragging");
  };
  stage.onpointermove = (event) => {
    if (!event.isPrimary || !state.open) return;
    const point = follow(event);
    drag?.move(point);
  };
  stage.onlostpointercapture = endDrag;
  $("#inspector").addEventListener("close", endDrag);
  stage.onkeydown = onKey;
  // It takes focus when the inspector opens, which only a keyboard's user needs to see.
  stage.onfocus = () => stage.classList.toggle("keyed", stage.matches(":focus-visible"));
  $("#tools").onchange = brushSize.oninput = changed;
}
