// Toasts and screen reader announcements. A modal dialog makes the page inert, so it has its own live regions.

import { createElement, createIcon, getElement } from "./dom.js";

const DISMISS_DELAY_MS = 8000;

/** @type {(selector: string) => Element} */
const getLiveRegion = (selector) => document.querySelector(`dialog[open] > ${selector}`) ?? getElement(`body > ${selector}`);

/**
 * Shows a toast, and returns a function that dismisses it.
 * @param {string} text
 * @param {{ action?: { label: string, run: () => void }, isPersistent?: boolean }} options
 */
export function showNotification(text, { action, isPersistent = false } = {}) {
  const notification = createElement("div", { className: "notification" }, createElement("p", {}, text));
  const dismiss = () => notification.remove();
  if (action) notification.append(createElement("button", { onclick: () => (dismiss(), action.run()) }, action.label));
  notification.append(createElement("button", { className: "icon", ariaLabel: "Dismiss", onclick: dismiss }, createIcon("close")));
  getLiveRegion(".notifications").append(notification);
  if (!isPersistent) setTimeout(dismiss, DISMISS_DELAY_MS);
  return dismiss;
}

/** Moves the toasts to the visible region after a dialog opens or closes. */
export function reparentNotifications() {
  getLiveRegion(".notifications").append(...document.querySelectorAll(".notification"));
}

/** Sends text to screen readers only. @param {string} text */
export function announce(text) {
  getLiveRegion(".announcer").textContent = text;
}
