// The format, quality and byte limit of downloads. The server validates them.

import { getErrorMessage, sendRequest } from "./api.js";
import { getElement } from "./dom.js";
import { showNotification } from "./notifications.js";
import { loadSetting, saveSetting } from "./settings.js";

const SETTING_NAME = "output";

/** @type {HTMLFormElement} */
const form = getElement("#output-options");

/** Returns the values as typed. An empty one stands for the command's default. */
export const getOutputOptions = () => /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));

/** Shows the server's message and returns false if `options` are invalid. @param {FormFields} options */
export async function validateOutputOptions(options) {
  try {
    if (Object.values(options).some(Boolean)) await sendRequest("validate-output", options);
    return true;
  } catch (error) {
    showNotification(`Invalid output option: ${getErrorMessage(error)}.`);
    return false;
  }
}

export function initOutputOptions() {
  const stored = loadSetting(SETTING_NAME, /** @type {Record<string, string>} */ ({}));
  for (const name of Object.keys(getOutputOptions())) form[name].value = stored[name] ?? "";
  form.onsubmit = (event) => event.preventDefault();
  form.onchange = () => {
    saveSetting(SETTING_NAME, getOutputOptions());
    validateOutputOptions(getOutputOptions());
  };
}
