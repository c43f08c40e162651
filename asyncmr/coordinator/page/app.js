// A view is given its part of the address and an element. It returns a function that brings the
// element up to date, and says whether that is worth doing again.

import { pathOf } from "./address.js";
import { request } from "./api.js";
import { clusterView } from "./cluster.js";
import { el } from "./dom.js";
import { filesView } from "./files.js";
import { watch } from "./freshness.js";
import { indexesView, indexView } from "./indexes.js";
import { jobView } from "./job.js";
import { jobsView } from "./jobs.js";
import { tablesView, tableView } from "./tables.js";
import { topicsView, topicView } from "./topics.js";

const REFRESH_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
const RESOURCES = new Map([["tables", [tablesView, tableView]], ["topics", [topicsView, topicView]], ["indexes", [indexesView, indexView]]]);
// These read the query at each refresh, so they stay in place when only that changes.
const READ_THE_QUERY = [clusterView, jobsView, jobView, filesView];
let shown; // The present view, and its address.

function viewFor(hash) {
  const [, name, rest] = hash.match(/^#?\/?([^/?]*)(.*)/s);
  if (name === "files") return [filesView, pathOf(rest), "#/files/"];
  if (RESOURCES.has(name)) {
    const [all, one] = RESOURCES.get(name);
    return [/^\/[^?]/.test(rest) ? one : all, rest.replace(/^\//, ""), `#/${name}`];
  }
  if (name !== "jobs") return [clusterView, "", "#/"];
  return /^\/[^?]/.test(rest) ? [jobView, pathOf(rest).slice(1), "#/jobs"] : [jobsView, "", "#/jobs"];
}

async function keepFresh(own, refresh, main) {
  const freshness = watch();
  for (let isLive = true, lastMs = 0; main.isConnected; ) {
    const woken = new Promise((resume) => (own.wake = resume));
    const [started, scroll] = [performance.now(), own.scroll];
    const isWanted = !document.hidden || !main.firstChild;
    const hasWorked = isWanted && (await freshness.attempt(async () => (isLive = await refresh())));
    if (hasWorked && main.isConnected && scroll && scroll === own.scroll) {
      own.scroll = null;
      scroll();
    }
    // A view that is always slow is asked for less often, so that watching it costs the coordinator
    // little. One slow answer is only a stall.
    const tookMs = hasWorked ? performance.now() - started : 0;
    const pauseMs = Math.min(LONGEST_PAUSE_MS, Math.max(REFRESH_MS, 8 * Math.min(tookMs, lastMs)));
    [lastMs, freshness.pauseMs] = [tookMs, isLive ? pauseMs : 0];
    await (isLive || !hasWorked ? Promise.race([woken, new Promise((resume) => setTimeout(resume, pauseMs))]) : woken);
  }
}

const keepScroll = () => shown && sessionStorage.setItem(shown.hash || "#/", scrollY);

function show() {
  keepScroll();
  const [hash, kept] = [location.hash, sessionStorage.getItem(location.hash || "#/")];
  const [view, rest, section] = viewFor(hash);
  const toKept = () => scrollTo(0, Number(kept));
  if (READ_THE_QUERY.includes(view) && shown?.view === view && shown.rest === rest) {
    const card = document.activeElement.closest("section"); // Its next page is read from its top.
    const toCard = () => card?.getBoundingClientRect().top < 0 && card.scrollIntoView();
    Object.assign(shown, { hash, scroll: kept === null ? toCard : toKept }).wake();
    return;
  }
  const main = el("main");
  document.querySelector("main").replaceWith(main);
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === section ? "page" : null;
  shown?.wake();
  shown = { view, rest, hash, scroll: toKept };
  keepFresh(shown, view(rest, main), main);
}

async function signOut() {
  await request("/internal/page/sign-out", { method: "POST" });
  removeEventListener("pagehide", keepScroll);
  sessionStorage.clear();
  location.replace("/");
}

history.scrollRestoration = "manual"; // The browser would try before there is anything to scroll.
addEventListener("hashchange", show);
addEventListener("pagehide", keepScroll);
addEventListener("filter", () => Object.assign(shown, { hash: location.hash }).wake());
document.addEventListener("visibilitychange", () => document.hidden || shown.wake());
document.getElementById("sign-out").onclick = () => signOut().catch((error) => alert(`You are still signed in: ${error.message}`));
show();
