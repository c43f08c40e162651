import { encodePath, get, head, now, request } from "./api.js";
import { continuousCharts, continuousTiles } from "./continuous.js";
import { badge, bar, card, el, link, notice, patch, table, tile } from "./dom.js";
import { count, duration, moment, size } from "./format.js";
import { elapsed, isShown } from "./jobs.js";
import { timeline } from "./timeline.js";

const SHOWN_STAGES = 12;
const SHOWN_ATTEMPTS = 10;
const LOG_REFRESH_S = 3;
const LOG_CHARACTERS = 200_000;

function heading(job) {
  async function cancel() {
    if (!confirm(`Cancel this job? ${job.checkpoint ? "What it has committed stays." : "It will leave no output."}`)) return;
    await request(`/v1/jobs/${job.id}/cancel`, { method: "POST" }).catch((error) => alert(error.message));
  }
  const isBrowsable = (job.state === "succeeded" || job.checkpoint) && job.output.startsWith("/") && !job.output.startsWith("/.");
  return el("",
    el(".row", el("h1", job.name || job.id), badge(job.state), !job.ended && el("button.end", { onclick: cancel }, "Cancel")),
    el(".row.faint", el("code", job.id), el("span", `queue ${job.queue}`), el("span", moment(job.submitted)),
      isBrowsable && link(`#/files${encodePath(job.output)}`, job.output)));
}

function tiles(job, attempts) {
  const own = job.counters.job;
  const having = (test) => count(attempts.filter(test).length);
  const local = own.maps ? `${Math.round((100 * own.data_local_maps) / own.maps)}%` : "–";
  return el(".tiles",
    tile("Time", elapsed(job), job.waiting_for ? `waiting for ${job.waiting_for}` : "since submission"),
    tile("Input", size(own.input_bytes ?? 0), `${size(own.shuffle_bytes ?? 0)} shuffled`),
    tile("Local maps", local, `${count(own.data_local_maps)} of ${count(own.maps)}; ${count(own.rack_local_maps)} in the rack`),
    tile("Attempts", count(attempts.length), `${having((a) => a.state === "failed")} failed, ${having((a) => a.speculative)} speculative`));
}

const stageTable = (stages) => table(stages.filter(isShown).slice(-SHOWN_STAGES), [
  ["Stage", (stage) => stage.name],
  ["Progress", (stage) => bar(stage.progress)],
  ["Done", (stage) => `${count(stage.done)} / ${count(stage.tasks)}`, "number"],
  ["Running", (stage) => stage.running, "number"],
], "It has not been planned yet.");

const took = (attempt) => (attempt.ended ?? now()) - attempt.started;

function attemptTable(attempts, showLog) {
  const rank = (attempt) => ({ failed: 0, running: 1 })[attempt.state] ?? 2;
  const notable = attempts.toSorted((a, b) => rank(a) - rank(b) || took(b) - took(a));
  return table(notable.slice(0, SHOWN_ATTEMPTS), [
    ["Task", (attempt) => attempt.task],
    ["State", (attempt) => [badge(attempt.state), attempt.speculative && badge("speculative")]],
    ["Worker", (attempt) => attempt.worker, "wide"],
    ["Input", (attempt) => attempt.locality, "wide"],
    ["Note", (attempt) => attempt.message.split("\n").at(-1), "wide.faint"],
    ["Time", (attempt) => duration(took(attempt)), "number"],
    ["", (attempt) => el("button", { value: attempt.id, onclick: () => showLog(attempt) }, "Log"), "number"],
  ], "None yet.");
}

function skew({ heaviest_keys: keys, heaviest_partitions: partitions }) {
  return el(".columns",
    keys.length > 0 && card("Heaviest keys", table(keys, [
      ["Key", (key) => el("code", key.key)],
      ["", (key) => bar(key.records / keys[0].records)],
      ["Values", (key) => count(key.records), "number"],
    ])),
    partitions.length > 0 && card("Heaviest partitions", table(partitions, [
      ["Reducer", (part) => part.partition],
      ["", (part) => bar(part.size / partitions[0].size)],
      ["Records", (part) => count(part.records), "number"],
      ["Size", (part) => size(part.size), "number"],
    ])));
}

const counters = (groups) => el(".columns", Object.entries(groups).map(([group, amounts]) =>
  card(`Counters: ${group}`, table(Object.entries(amounts).sort(), [
    ["Name", ([name]) => name],
    ["Amount", ([, amount]) => count(amount), "number"],
  ]))));

export function jobView(id, main) {
  const route = `/v1/jobs/${encodeURIComponent(id)}`;
  const [top, middle, logs, bottom] = [el(".stack"), el(".stack"), el("section"), el(".stack")];
  const chart = timeline((attempt) => showLog(attempt));

  let chosen, shownAt = 0, shownText;

  async function showLog(attempt, isRefresh = false) {
    [chosen, shownAt] = [attempt, now()];
    const response = await request(`${route}/logs${attempt ? `?attempt=${attempt.id}` : ""}`);
    const { text, isCut } = await head(response.body, LOG_CHARACTERS);
    if (isRefresh && (text === shownText || attempt !== chosen)) return;
    const scrolled = isRefresh ? logs.querySelector("pre")?.scrollTop : 0;
    shownText = text;
    logs.replaceChildren(
      el(".row", el("h2", attempt ? `Log of ${attempt.task}` : "Logs"), el("button.end", { onclick: () => showLog() }, "Reload all")),
      el("pre", [attempt?.message, text].filter(Boolean).join("\n\n") || "Nothing was printed."),
      isCut ? link(`${route}/logs`, "The whole log") : "");
    logs.querySelector("pre").scrollTop = scrolled;
    if (!isRefresh && attempt) logs.scrollIntoView({ block: "nearest" });
  }

  return async () => {
    const job = await get(route);
    const { tasks } = await get(`${route}/tasks`);
    const attempts = tasks.filter(isShown).flatMap(({ stage, kind, index, attempts }) =>
      attempts.map((attempt) => ({ ...attempt, kind, task: `${job.stages[stage]?.name ?? kind} ${index}` })));
    const isFirst = !main.firstChild;
    if (isFirst) main.append(top, chart.element, middle, logs, bottom);
    document.title = `${job.name} · ${job.state}`;
    const history = job.checkpoint && !job.ended && (await get(`/v1/checkpoints/${job.checkpoint}`)).history;
    patch(top, heading(job), job.checkpoint ? continuousTiles(job) : tiles(job, attempts),
      job.state === "failed" && card("Error", el("pre.bad", job.error.message)),
      job.warnings.map((text) => notice("warn", text)),
      job.checkpoint ? history && continuousCharts(history) : card("Stages", stageTable(job.stages)));
    // A continuous job has only its current batch's attempts, which matter once they have failed.
    chart.element.hidden = Boolean(job.checkpoint);
    if (!job.checkpoint) chart.draw(attempts, job.ended ?? now());
    const listed = !job.checkpoint || attempts.some((attempt) => attempt.state === "failed");
    patch(middle, listed && card("Failed, running and slowest attempts", attemptTable(attempts, showLog)));
    patch(bottom, skew(job), counters(job.counters));
    if (job.ended || now() - shownAt > LOG_REFRESH_S) showLog(chosen, true);
    return !job.ended;
  };
}
