// Small settings in localStorage, which the browser may have disabled.

/** @template T @param {string} name @param {T} fallback @returns {T} */
export function loadSetting(name, fallback) {
  try {
    return JSON.parse(localStorage.getItem(`anyratio.${name}`) ?? "null") ?? fallback;
  } catch {
    return fallback;
  }
}

/** @param {string} name @param {unknown} value */
export function saveSetting(name, value) {
  try {
    localStorage.setItem(`anyratio.${name}`, JSON.stringify(value));
  } catch {} // the setting then lasts until the page is closed
}
