import { Refusal } from "./api.js";
import { byId } from "./dom.js";
import { problem } from "./format.js";

export const POLL_MS = 2000;

/**
 * Shows a failure above the page. A login that has ended leads back to the form.
 * @param {unknown} error
 */
export function report(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  if (error instanceof Refusal && error.code === "login") {
    dispatchEvent(new Event("loginneeded"));
    return;
  }
  byId("trouble").textContent = problem(error);
  byId("trouble").hidden = false;
}

/**
 * Calls `refresh` now and then again and again, while the tab is visible and until the signal ends it.
 * @param {AbortSignal} signal
 * @param {() => Promise<number | void>} refresh may ask for a longer pause, in ms
 */
export async function poll(signal, refresh) {
  for (let failed = false; !signal.aborted;) {
    let pauseMs = POLL_MS;
    try {
      pauseMs = Math.max(pauseMs, (await refresh()) ?? 0);
      if (failed) byId("trouble").hidden = true;
      failed = false;
    } catch (error) {
      failed = true;
      report(error);
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    // A hidden tab gets no frames.
    await new Promise(requestAnimationFrame);
  }
}
