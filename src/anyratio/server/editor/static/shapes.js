// The bar of shapes. The choice is remembered in this browser.

import { $, element } from "./dom.js";
import { notify } from "./notices.js";
import { ask } from "./server.js";
import { changed, state } from "./state.js";

const STORED = "anyratio.shapes";
const FIRST_CHOICE = ["square", "story", "banner"];

const offered = new Map(); // by name: { shape, box }

export const sizeText = ([width, height]) => `${width} × ${height}`;

function offer(shape) {
  if (!offered.has(shape.name)) {
    const box = element("input", { type: "checkbox", onchange: takeChoice });
    const outline = element("i", { className: shape.ratio ? "" : "free" });
    outline.style.setProperty("--ratio", shape.ratio ?? 1.2);
    const title = shape.size ? sizeText(shape.size) : shape.name === "free" ? "The best crop of any shape" : "";
    $("#shapes").append(element("label", { className: "chip", title }, box, outline, shape.name));
    offered.set(shape.name, { shape, box });
  }
  return offered.get(shape.name).box;
}

function takeChoice() {
  state.shapes = [...offered.values()].filter(({ box }) => box.checked).map(({ shape }) => shape);
  changed();
  try {
    localStorage.setItem(STORED, JSON.stringify(state.shapes.map(({ name }) => name)));
  } catch {} // the browser may forbid storage
}

function remembered() {
  try {
    return [...JSON.parse(localStorage.getItem(STORED))];
  } catch {
    return FIRST_CHOICE;
  }
}

async function pick(text) {
  const shapes = offered.has(text) ? [offered.get(text).shape] : (await ask(`shapes?to=${encodeURIComponent(text)}`)).shapes;
  for (const shape of shapes) offer(shape).checked = true;
}

export async function startShapes(shapes) {
  shapes.forEach(offer);
  // A name from another server's targets file is simply dropped.
  for (const name of remembered()) await pick(name).catch(() => {});
  takeChoice();
  $("#own-shape").onsubmit = async (event) => {
    event.preventDefault();
    const form = event.target;
    try {
      await pick(form.shape.value);
      form.reset();
      takeChoice();
    } catch (error) {
      notify(error.message);
    }
  };
}
