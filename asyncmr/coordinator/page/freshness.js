// The notice that says when the page is out of date, why, and by how much.

import { el } from "./dom.js";
import { sentence } from "./format.js";

const PATIENCE_MS = 3000;
const [reason, age] = [el("span", { role: "alert" }), el("span")];
const banner = document.getElementById("trouble");
banner.append(reason, age);
let watched, isProbing = false, isSilent = false;

// A request that costs the coordinator nothing tells one that is frozen from one that is busy.
async function probe() {
  if (isProbing || document.hidden) return;
  isProbing = true;
  isSilent = await fetch("/healthz", { signal: AbortSignal.timeout(PATIENCE_MS), cache: "no-store" }).then(() => false, () => true);
  isProbing = false;
}

function reasonOf({ askedAt, error, pauseMs }) {
  if (error instanceof TypeError) return "The coordinator cannot be reached. Trying again.";
  if (isSilent || ["TimeoutError", "AbortError"].includes(error?.name)) return "The coordinator is not answering.";
  if (error) return sentence(error.message);
  if (pauseMs > 3 * PATIENCE_MS) return "This view takes long to compute, so it is refreshed less often.";
  return askedAt && performance.now() - askedAt > PATIENCE_MS ? "The coordinator is slow to answer." : "";
}

function update() {
  const text = reasonOf(watched);
  if (reason.textContent !== text) reason.textContent = text;
  age.textContent = text && watched.shownAt ? ` These figures are ${Math.round((Date.now() - watched.shownAt) / 1000)} s old.` : "";
  banner.hidden = !text;
}

// Starts to watch a new view. `attempt` runs one refresh, and tells whether it worked. The caller
// sets `pauseMs` to the time until the next one.
export function watch() {
  async function attempt(refresh) {
    own.askedAt = performance.now();
    try {
      await refresh();
      [own.shownAt, own.error] = [Date.now(), null];
    } catch (error) {
      own.error = error;
    }
    own.askedAt = null;
    update();
    return !own.error;
  }
  const own = (watched = { attempt });
  update();
  return own;
}

setInterval(update, 500);
setInterval(probe, 1000);
