// A view is given its part of the address and an element. It returns a function that brings the
// element up to date, and says whether that is worth doing again.

import { clusterView } from "./cluster.js";
import { el } from "./dom.js";
import { filesView } from "./files.js";
import { indexesView, indexView } from "./indexes.js";
import { jobView } from "./job.js";
import { jobsView } from "./jobs.js";
import { tablesView, tableView } from "./tables.js";
import { topicsView, topicView } from "./topics.js";

const REFRESH_MS = 1000;
const RESOURCES = new Map([["tables", [tablesView, tableView]], ["topics", [topicsView, topicView]], ["indexes", [indexesView, indexView]]]);
const trouble = document.getElementById("trouble");

function viewFor(hash) {
  const [, name, rest] = hash.match(/^#?\/?([^/?]*)(.*)/s);
  if (name === "files") return [filesView, rest, "#/files/"];
  if (RESOURCES.has(name)) {
    const [all, one] = RESOURCES.get(name);
    return [/^\/[^?]/.test(rest) ? one : all, rest.replace(/^\//, ""), `#/${name}`];
  }
  if (name !== "jobs") return [clusterView, "", "#/"];
  return rest.startsWith("/") ? [jobView, rest.slice(1), "#/jobs"] : [jobsView, rest, "#/jobs"];
}

async function show() {
  const main = el("main");
  document.querySelector("main").replaceWith(main);
  const [view, rest, section] = viewFor(location.hash);
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === section ? "page" : null;
  const refresh = view(rest, main);
  for (let isLive = true; isLive && main.isConnected; ) {
    const started = performance.now();
    try {
      if (!document.hidden || !main.firstChild) isLive = await refresh();
      trouble.hidden = true;
    } catch (error) {
      trouble.textContent = error instanceof TypeError ? "The coordinator cannot be reached. Trying again…" : error.message;
      trouble.hidden = !main.isConnected;
    }
    // A large job is asked for less often, so that watching it costs the coordinator little.
    await new Promise((resume) => setTimeout(resume, Math.max(REFRESH_MS, 8 * (performance.now() - started))));
  }
}

addEventListener("hashchange", show);
show();
