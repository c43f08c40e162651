// The end of an attempt's log, or of all a job's logs. It follows unless the reader has scrolled up.

import { changed, query } from "./address.js";
import { getText, SLOW_MS } from "./api.js";
import { el, link, patch } from "./dom.js";
import { withStop } from "./format.js";

const ATTEMPT_BYTES = 128 * 1024;
const WORKER_BYTES = 16 * 1024;
const ALL_LOGS_MS = 3000; // They take a request to each worker, so they are asked for less often.

export function logCard(route, nameOf) {
  const [heading, text, state] = [el(""), el("pre", { id: "log", tabIndex: 0 }), el("p.faint")];
  const element = el("section", heading, text, state);
  let chosen, latest = "", isLive, fault, askedAt = -Infinity, isAsking = false;

  function render() {
    const isAtEnd = text.scrollHeight - text.scrollTop - text.clientHeight < 4;
    if (isAtEnd && text.textContent !== latest) {
      text.textContent = latest;
      text.scrollTop = text.scrollHeight;
    }
    const isBehind = isLive || text.textContent !== latest;
    state.textContent = fault ?? (!isBehind ? "" : isAtEnd ? "Following." : "Paused. Scroll to the end to follow.");
  }
  text.onscroll = render;

  async function load(attempt, isNew) {
    [askedAt, isAsking] = [performance.now(), true];
    const own = askedAt;
    const [found, error] = await getText(`${route}/logs?${new URLSearchParams({ attempt, tail: attempt ? ATTEMPT_BYTES : WORKER_BYTES })}`, SLOW_MS)
      .then((answer) => [answer || "Nothing was printed."], (failure) => [latest, failure]);
    if (own !== askedAt) return;
    [latest, fault, isAsking] = [found, error && `The log is out of date: ${withStop(error.message)}`, false];
    render();
    if (isNew && attempt) element.scrollIntoView({ block: "nearest" });
  }

  function refresh(job) {
    const attempt = query().get("log") ?? "";
    const isNew = attempt !== chosen;
    [chosen, isLive] = [attempt, !job.ended];
    if (isNew) text.textContent = latest = "";
    patch(heading, el(".row",
      el("h2", attempt ? `Log of ${nameOf(attempt)}` : "Logs"),
      attempt && link(changed({ log: "" }), "All logs"),
      el("a.button.end", { href: `${route}/logs?${new URLSearchParams({ attempt })}`, download: `${attempt || job.id}.log` }, "Download")));
    const isDue = !isAsking && (attempt || performance.now() - askedAt > ALL_LOGS_MS);
    if (isNew || isDue || job.ended) load(attempt, isNew);
  }

  return { element, refresh };
}
