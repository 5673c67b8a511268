// The inspector's side panel: the verdict, method, fill, suggested crops and the list of corrections.

import { sizeOf } from "./boxes.js";
import { $, $$, element, icon, rebuild, sentence, update } from "./dom.js";
import { forgetDetails } from "./details.js";
import { choiceFor, choose, correct } from "./edits.js";
import { changed, isSettled, resultOf, retry, state } from "./state.js";
import { drawFrame, ratioOf, reasonsOf, viewOf } from "./tiles.js";
import { chooseBox } from "./tools.js";
import { hold } from "./work.js";

const PICKING_MS = 200; // a colour picker reports every shade that it passes
const METHOD_NOTES = {
  auto: "The least change that keeps what matters.",
  crop: "Cuts a window. Nothing is altered.",
  extend: "Keeps every pixel and adds margins.",
  retarget: "Narrows the background, then adds margins.",
  carve: "Removes seams all the way. It may bend things.",
};
const FILL_NOTES = {
  patch: "Continues the photo's own background.",
  blur: "The photo, enlarged and blurred.",
  transparent: "Leaves the margins transparent.",
  colour: "One flat colour.",
};

const colour = $("#colour");

function drawVerdict(result) {
  const reasons = reasonsOf(result);
  const kind = !isSettled(result) ? "waiting" : result.error ? "problem" : reasons.length ? "flag" : "good";
  const lines = { waiting: ["Checking…"], good: ["Nothing flagged"] }[kind] ?? reasons;
  $("#verdict").dataset.kind = kind;
  rebuild($("#verdict"), [kind, lines], () => [
    ...lines.map((line) => element("p", {}, kind === "waiting" ? "" : icon(kind), line)),
    kind === "problem" ? element("button", { onclick: tryAgain }, "Try again") : "",
  ]);
}

function tryAgain() {
  forgetDetails();
  retry(resultOf(state.open.photo, state.open.shape));
  $("#stage").focus();
}

function drawMethodAndFill(photo, shape) {
  const choice = choiceFor(photo.edit, shape.name);
  const method = choice.box || !shape.ratio ? "crop" : (choice.method ?? photo.edit.method ?? "auto");
  for (const radio of $$("#methods input")) update(radio, { checked: radio.value === method, disabled: !shape.ratio && radio.value !== "crop" });
  update($("#method-note"), { textContent: METHOD_NOTES[method] });

  const named = choice.fill ?? "patch";
  const fill = named in FILL_NOTES ? named : "colour";
  const unused = shape.background
    ? `This shape's margins are always ${shape.background}.`
    : !viewOf(photo, shape)?.fill && !(choice.fill && method === "auto") && "This result has no margins.";
  for (const radio of $$("#fills [type=radio]")) update(radio, { checked: radio.value === fill, disabled: Boolean(unused) });
  colour.disabled = Boolean(unused);
  if (/^#[0-9a-f]{6}$/.test(named) && !photo.held) colour.value = named;
  const gaveWay = fill === "patch" && resultOf(photo, shape).status === "done" && viewOf(photo, shape).fill === "blur";
  update($("#fill-note"), { textContent: unused || (gaveWay ? "Blurred here, as patches would show." : FILL_NOTES[fill]) });
}

function drawCrops(photo, shape, details) {
  const [list, crops, view] = [$("#crops"), details?.crops ?? [], viewOf(photo, shape)];
  list.style.setProperty("--across", ratioOf(shape) > 1.2 ? 2 : 4);
  list.style.setProperty("--ratio", ratioOf(shape));
  rebuild(list, [photo.source.key, shape.name, crops, details?.error], () => details?.error ? [sentence(details.error)] : crops.map((box, index) => {
    const frame = element("span", { className: "frame" }, element("img", { alt: "", draggable: false }));
    drawFrame(frame, photo, shape, { box, size: sizeOf(box) });
    const onclick = () => chooseBox(state.open.photo, shape, box);
    return element("button", { ariaLabel: `Suggested crop ${index + 1}`, onclick }, element("span", { className: "well" }, frame));
  }));
  $$("button", list).forEach((button, index) => (button.ariaPressed = view?.method === "crop" && String(view.box) === String(crops[index])));
}

/** Each correction's name, and the change that takes it away. */
function removals(photo, shape) {
  const { focus, keep = [], mask, method } = photo.edit;
  const choice = choiceFor(photo.edit, shape.name);
  const own = { box: "Crop box", method: "Method", fill: "Fill" };
  return [
    ...Object.keys(choice).map((key) => [own[key], () => choose(photo, shape, { [key]: null })]),
    focus && ["Focal point", () => correct(photo, { focus: null })],
    ...keep.map((_, index) => [`Keep area ${index + 1}`, () => correct(photo, { keep: keep.toSpliced(index, 1) })]),
    mask && ["Painted subject", () => correct(photo, { mask: null })],
    method && [`All shapes: ${method}`, () => correct(photo, { method: null })],
  ].filter(Boolean);
}

function drawCorrections(photo, shape) {
  const names = removals(photo, shape).map(([name]) => name);
  $("#corrections").hidden = !names.length;
  rebuild($("#corrections .chips"), names, () => names.map((name, index) => {
    function onclick() {
      removals(state.open.photo, state.open.shape)[index][1]();
      $("#stage").focus({ preventScroll: true }); // this button is about to go
    }
    return element("button", { ariaLabel: `Remove: ${name}`, onclick }, name, icon("close"));
  }));
}

/** Which overlays are on. Those with nothing to show for this result are disabled. */
export function drawOverlayChoices(shape, view) {
  const has = { subject: true, seams: view?.seams, painted: view?.painted, safe: shape.safe.some(Boolean) };
  for (const box of $$("#overlays input")) box.disabled = !has[box.name];
  return Object.fromEntries($$("#overlays input").map((box) => [box.name, box.checked && !box.disabled]));
}

export function drawPanel(photo, shape, details) {
  drawVerdict(resultOf(photo, shape));
  drawMethodAndFill(photo, shape);
  drawCrops(photo, shape, details);
  drawCorrections(photo, shape);
}

export function startPanel() {
  let picking = {};
  $("#methods").onchange = ({ target: { value } }) => {
    const { photo, shape } = state.open;
    choose(photo, shape, { box: null, method: value === (photo.edit.method ?? "auto") ? null : value });
  };
  $("#fills .segments").onchange = ({ target: { value } }) => {
    choose(state.open.photo, state.open.shape, { fill: value === "colour" ? colour.value : value === "patch" ? null : value });
  };
  colour.onclick = () => (picking = {});
  colour.oninput = () => {
    hold(state.open.photo, PICKING_MS);
    choose(state.open.photo, state.open.shape, { fill: colour.value }, picking);
  };
  $("#overlays").onchange = changed;
}
