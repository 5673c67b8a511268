// The dialog that shows one result beside its source.

import { clamp } from "./boxes.js";
import { stepHistory } from "./corrections.js";
import { getDetails, invalidateDetails } from "./details.js";
import { capitalize, formatSize, getElement, getHistoryShortcut, positionElement, reconcileChildren, setCssVariables, updateElement } from "./dom.js";
import { downloadResult } from "./downloads.js";
import { getGalleryTile } from "./gallery.js";
import { announce, reparentNotifications } from "./notifications.js";
import { initPanel, renderOverlayToggles, renderPanel } from "./panel.js";
import { initStage, renderStage, setLayerMask } from "./stage.js";
import { addRenderer, getOpenItem, getPhotoPath, getSource, partitionResults, scheduleRender, state } from "./state.js";
import { createTileCache, getDisplayRatio, getPreview, renderResultFrame } from "./tiles.js";

/** @type {HTMLDialogElement} */
const dialog = getElement("#inspector");
const getFilmstripTile = createTileCache(showItem);
/**
 * Frozen while the dialog is open, so that clearing a result's flag does not change its neighbors.
 * @type {ResultItem[]}
 */
let navigationOrder = [];
/** Whether our own `history.back()`, which is asynchronous, is in progress. */
let isPoppingHistory = false;

const getOpenIndex = () => navigationOrder.findIndex(({ photo, target }) => photo === state.openItem?.photo && target === state.openItem.target);
/** @type {(fraction: number) => string} */
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** @param {ResultItem} [item] */
function showItem(item) {
  if (!item) return;
  state.openItem = item;
  announce(`${item.photo.name} as ${item.target.name}`);
  scheduleRender();
}

/** @param {1 | -1} direction */
function findAdjacentItem(direction) {
  const candidates = direction > 0 ? navigationOrder.slice(getOpenIndex() + 1) : navigationOrder.slice(0, getOpenIndex()).reverse();
  return candidates.find(({ photo }) => photo.status === "done");
}

/** @param {Preview} preview */
function formatResultSummary({ method, subject_kept, invented }) {
  const retained = subject_kept !== undefined && `${formatPercent(subject_kept)} of the subject kept`;
  return [capitalize(method), retained, invented && `${formatPercent(invented)} painted`].filter(Boolean).join(" · ");
}

/** @param {ResultItem} item @param {Overlays} overlays */
function renderResultPane({ photo, target }, overlays) {
  const [frame, preview] = [getElement("#result"), getPreview(photo, target)];
  setCssVariables(getElement(".result .frame-container"), { ratio: getDisplayRatio(target, preview) });
  renderResultFrame(frame, photo, target);
  updateElement(frame, { ariaLabel: `${photo.name} as ${target.name}` });
  updateElement(getElement("#target-name"), { textContent: target.name });
  updateElement(getElement("#target-size"), { textContent: preview ? formatSize(preview.size) : "" });
  updateElement(getElement("#result-summary"), { textContent: preview ? formatResultSummary(preview) : "" });
  setLayerMask(getElement("#painted"), overlays.painted ? preview?.painted : null);
  const [left, top, right, bottom] = target.safe;
  positionElement(getElement("#safe"), [left, top, 1 - right, 1 - bottom], [1, 1]).hidden = !overlays.safe;
}

/** Gives the wider image the wider pane. @param {ResultItem} item */
function setPaneWidths({ photo, target }) {
  const [width, height] = getSource(photo).size;
  setCssVariables(dialog, { "source-width": `${clamp(width / height, 1.2, 1.8)}fr`, "result-width": `${clamp(target.ratio ?? width / height, 1, 2)}fr` });
}

function renderInspector() {
  const item = state.openItem;
  if (!item) return;
  const { photo, target } = item;
  if (photo.status === "failed" && navigationOrder.length) return dialog.close(); // the gallery shows the error
  if (!navigationOrder.length) {
    navigationOrder = Object.values(partitionResults()).flat();
    dialog.showModal();
    if (!isPoppingHistory) pushHistoryEntry();
    reparentNotifications();
  }
  const [details, overlays] = [getDetails(photo, target), renderOverlayToggles(item)];
  updateElement(getElement("#open-name"), { textContent: getPhotoPath(photo) });
  updateElement(getElement("#position"), { textContent: `${getOpenIndex() + 1} of ${navigationOrder.length}` });
  getElement("#previous").ariaDisabled = String(!findAdjacentItem(-1));
  getElement("#next").ariaDisabled = String(!findAdjacentItem(1));
  getElement("#undo").ariaDisabled = String(!photo.undoStack.length);
  getElement("#redo").ariaDisabled = String(!photo.redoStack.length);
  setPaneWidths(item);
  renderStage(item, details, overlays);
  renderResultPane(item, overlays);
  renderPanel(item, details);
  reconcileChildren(getElement("#filmstrip"), state.targets.map((other) => Object.assign(getFilmstripTile(photo, other), { ariaCurrent: String(other === target) })));
}

/** Gives the open dialog a history entry, so that Back closes it and stays on the page. */
function pushHistoryEntry() {
  if (history.state !== dialog.id) history.pushState(dialog.id, "");
}

function handlePopState() {
  if (!isPoppingHistory) dialog.close();
  else if (dialog.open) pushHistoryEntry(); // it was reopened meanwhile
  isPoppingHistory = false;
}

function handleClose() {
  if (history.state === dialog.id && !isPoppingHistory) {
    isPoppingHistory = true;
    history.back();
  }
  const { photo, target } = getOpenItem();
  state.openItem = null;
  navigationOrder = [];
  invalidateDetails();
  reparentNotifications();
  scheduleRender();
  queueMicrotask(() => getGalleryTile(photo, target).focus()); // after the gallery has rendered
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  if (!state.openItem || document.querySelector("#stage.dragging")) return;
  const shortcut = getHistoryShortcut(event);
  if (shortcut) stepHistory(state.openItem.photo, shortcut);
  else if (event.key === "[" && !event.metaKey) showItem(findAdjacentItem(-1));
  else if (event.key === "]" && !event.metaKey) showItem(findAdjacentItem(1));
  else return;
  event.preventDefault();
}

export function initInspector() {
  initStage();
  initPanel();
  getElement("#close").onclick = () => dialog.close();
  getElement("#previous").onclick = () => showItem(findAdjacentItem(-1));
  getElement("#next").onclick = () => showItem(findAdjacentItem(1));
  getElement("#undo").onclick = () => stepHistory(getOpenItem().photo, "undo");
  getElement("#redo").onclick = () => stepHistory(getOpenItem().photo, "redo");
  getElement("#download").onclick = ({ detail: clickCount }) => clickCount < 2 && downloadResult(getOpenItem());
  addEventListener("keydown", handleKeyDown);
  addEventListener("popstate", handlePopState);
  dialog.onclose = handleClose;
  addRenderer(renderInspector);
}
