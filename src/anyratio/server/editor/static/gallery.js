// The grid: a card for each photo, with flagged results on a shelf of their own at the top.

import { $, arrange, counted, fromTemplate, sentence, update } from "./dom.js";
import { isCorrected } from "./edits.js";
import { removePhoto } from "./intake.js";
import { announce } from "./notices.js";
import { changed, isSettled, itemsInOrder, onChange, resultOf, retry, state } from "./state.js";
import { spanOf, tileMaker } from "./tiles.js";

const MANY_TILES = 60;

export const tileFor = tileMaker((photo, shape) => {
  if (photo.source) state.open = { photo, shape };
  changed();
});

const cards = { failed: new WeakMap(), flagged: new WeakMap(), rest: new WeakMap() };
let wasWorking = false;
let timer = null;

function cardFor(shelf, photo, shapes) {
  if (!cards[shelf].has(photo)) {
    const [card, path] = [fromTemplate("card"), photo.folder + photo.name];
    update($("h3", card), { textContent: path, title: path });
    update($("button", card), { ariaLabel: `Remove ${path}`, title: "Remove this photo", onclick: () => removePhoto(photo) });
    cards[shelf].set(photo, card);
  }
  const card = cards[shelf].get(photo);
  update($(".tag", card), { hidden: !isCorrected(photo) });
  update($(".problem", card), { hidden: shelf !== "failed", textContent: shelf === "failed" ? `${sentence(photo.error)}.` : "" });
  card.style.setProperty("--count", shapes.length);
  card.style.setProperty("--ratios", Math.max(1, shapes.reduce((sum, shape) => sum + spanOf(photo, shape), 0)));
  arrange($(".tiles", card), shapes.map((shape) => tileFor(photo, shape)));
  return card;
}

function drawShelf(shelf, items) {
  const byPhoto = Map.groupBy(items, ({ photo }) => photo);
  update($(`#${shelf}`), { hidden: !items.length });
  update($(`#${shelf} .count`), { textContent: String(items.length) });
  arrange($(`#${shelf} .cards`), [...byPhoto].map(([photo, own]) => cardFor(shelf, photo, own.flatMap(({ shape }) => shape ?? []))));
}

function drawSummary(items, flagged, failed) {
  const done = items.filter(({ photo, shape }) => isSettled(resultOf(photo, shape))).length;
  const working = done < items.length;
  const parts = [
    counted(state.photos.length, "photo"),
    working ? `${done} of ${items.length} results` : counted(done, "result"),
    flagged && `${flagged} to look at`,
    failed && `${failed} not opened`,
  ].filter(Boolean);
  update($("#summary"), { textContent: state.photos.length ? parts.join(" · ") : "" });
  update($("#progress"), { hidden: !working, max: items.length || 1, value: done });
  update($("main"), { ariaBusy: String(working) });
  if (wasWorking && !working && state.photos.length) announce(`Finished: ${parts.join(", ")}`);
  wasWorking = working;
}

function draw() {
  if (state.open) return; // it is covered, and a drag should cost the same with 500 photos
  const { flagged, rest } = itemsInOrder();
  const failed = state.photos.filter(({ status }) => status === "failed").map((photo) => ({ photo }));
  const focused = document.activeElement;
  document.body.classList.toggle("has-photos", state.photos.length > 0);
  update($("#welcome"), { hidden: state.photos.length > 0 });
  update($("#no-shapes"), { hidden: !state.photos.length || state.shapes.length > 0 });
  for (const [shelf, items] of Object.entries({ failed, flagged, rest })) drawShelf(shelf, items);
  drawSummary([...flagged, ...rest], flagged.length, failed.length);
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** Each result's arrival visits every tile, so a large grid takes several arrivals at once. */
function drawSoon() {
  const tiles = state.photos.length * state.shapes.length;
  if (tiles < MANY_TILES) return draw();
  timer ??= setTimeout(() => {
    timer = null;
    draw();
  }, Math.min(1000, tiles / 2));
}

export function startGallery() {
  $("#retry-all").onclick = () => state.photos.filter(({ status }) => status === "failed").forEach(retry);
  onChange(drawSoon);
}
