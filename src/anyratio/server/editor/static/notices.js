// Passing messages. An open dialog hides the rest of the page, so it has regions of its own.

import { $, element, icon } from "./dom.js";

const SHOWN_MS = 8000;
const region = (selector) => $(`dialog[open] > ${selector}`) ?? $(`body > ${selector}`);

/** Shows a message, with a button for `action` if there is one. A `lasting` one stays until closed. */
export function notify(text, { action, onAction, lasting = false } = {}) {
  const notice = element("div", { className: "notice" }, element("p", {}, text));
  const close = () => notice.remove();
  if (action) notice.append(element("button", { onclick: () => (close(), onAction()) }, action));
  notice.append(element("button", { className: "icon", ariaLabel: "Dismiss", onclick: close }, icon("close")));
  region(".notices").append(notice);
  if (!lasting) setTimeout(close, SHOWN_MS);
  return close;
}

/** Brings the messages along when a dialog opens or closes. */
export function keepNoticesInView() {
  region(".notices").append(...document.querySelectorAll(".notice"));
}

/** For screen readers alone. */
export function announce(text) {
  region(".spoken").textContent = text;
}
