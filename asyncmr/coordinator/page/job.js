import { changed, queryOf } from "./address.js";
import { encodePath, get, getText, now, request, SLOW_MS } from "./api.js";
import { continuousCharts, continuousTiles } from "./continuous.js";
import { badge, bar, card, el, link, notice, patch, table, tile } from "./dom.js";
import { count, moment, size, withStop } from "./format.js";
import { elapsed } from "./jobs.js";
import { members } from "./json.js";
import { logCard } from "./log.js";
import { setbackCard, stageCard, stageOf, stateOf, taskCard, taskName } from "./tasks.js";
import { timeline } from "./timeline.js";

const leftBehind = (job) => (job.checkpoint ? "What it has committed stays." : "It leaves no output.");

function heading(job, cancel) {
  const isBrowsable = (job.state === "succeeded" || job.checkpoint) && job.output.startsWith("/") && !job.output.startsWith("/.");
  return el("",
    el(".row", el("h1", job.name || job.id), badge(job.state), !job.ended && el("button.end", { onclick: cancel }, "Cancel")),
    el(".row.faint", el("code", job.id), el("span", `user ${job.user}`), el("span", `queue ${job.queue}`), el("span", moment(job.submitted)),
      isBrowsable && link(`#/files${encodePath(job.output)}`, job.output)));
}

function tiles(job, { all, failed, lost, speculative }) {
  const own = job.counters.job;
  const local = own.maps ? `${Math.round((100 * own.data_local_maps) / own.maps)}%` : "–";
  return el(".tiles",
    tile("Time", elapsed(job), job.waiting_for ? `waiting for ${job.waiting_for}` : "since submission"),
    tile("Input", size(own.input_bytes ?? 0), `${size(own.shuffle_bytes ?? 0)} shuffled`),
    tile("Local maps", local, `${count(own.data_local_maps)} of ${count(own.maps)}; ${count(own.rack_local_maps)} in the rack`),
    tile("Attempts", count(all), `${count(failed)} failed, ${count(lost)} lost, ${count(speculative)} speculative`, failed + lost ? "warn" : ""));
}

function skew({ stages, heaviest_keys: keys, heaviest_partitions: partitions }) {
  return el(".columns",
    keys.length > 0 && card("Heaviest keys", table(keys, [
      ["Key", (key) => [el("code", key.key), el("small.faint", stages[key.stage].name)], "long"],
      ["", (key) => bar(key.records / keys[0].records)],
      ["Values", (key) => [count(key.records), key.combined && el("small.faint", "after the combiner")], "number"],
    ])),
    partitions.length > 0 && card("Heaviest partitions", table(partitions, [
      ["Reducer", (part) => [`${part.partition}`, el("small.faint", stages[part.stage].name)]],
      ["", (part) => bar(part.size / partitions[0].size)],
      ["Records", (part) => count(part.records), "number"],
      ["Size", (part) => size(part.size), "number"],
    ])));
}

// From the status as text, since JSON.parse would round an amount above 2^53.
const counters = (text) => el(".columns", [...members(members(text).get("counters"))].map(([group, amounts]) =>
  card(`Counters: ${group}`, table([...members(amounts)].sort(), [
    ["Name", ([name]) => name, "long"],
    ["Amount", ([, amount]) => count(BigInt(amount)), "number"],
  ]))));

export function jobView(id, main) {
  const route = `/v1/jobs/${encodeURIComponent(id)}`;
  const [title, feedback, top, bottom] = [el(""), el("", { role: "status" }), el(".stack"), el(".stack")];
  const chart = timeline((attempt) => (location.hash = changed({ log: attempt.id })));
  const [tasks, logs] = [taskCard(), logCard(route, (attempt) => taskName(job, attempt))];
  let job;

  async function cancel() {
    if (!confirm(`Cancel this job? ${leftBehind(job)}`)) return;
    patch(feedback, notice("warn", "Cancelling…"));
    try {
      const { state } = await (await request(`${route}/cancel`, { method: "POST" })).json();
      const outcomes = { cancelled: `The job was cancelled. ${leftBehind(job)}`, running: "The job is stopping.", queued: "The job is stopping." };
      patch(feedback, notice("good", outcomes[state] ?? `The job had already ${state}.`));
    } catch (error) {
      patch(feedback, notice("bad", `${error.status ? "The job was not cancelled" : "The job may not have been cancelled"}: ${withStop(error.message)}`));
    }
  }

  return async () => {
    const text = await getText(route);
    job = JSON.parse(text);
    const found = await get(`/internal/page/jobs/${encodeURIComponent(id)}/tasks?${queryOf("stage", "state", "least_s", "order", "offset", "setback_offset")}`, SLOW_MS);
    const history = job.checkpoint && !job.ended && (await get(`/v1/checkpoints/${job.checkpoint}`)).history;
    if (!main.firstChild) main.append(title, feedback, top, chart.element, tasks.element, logs.element, bottom);
    document.title = `${job.name} · ${job.state}`;
    patch(title, heading(job, cancel));
    patch(top, job.checkpoint ? continuousTiles(job) : tiles(job, found.counts),
      job.state === "failed" && card("Error", el("pre.bad", job.error.message)),
      job.warnings.map((warning) => notice("warn", warning)),
      setbackCard(job, found),
      job.checkpoint ? history && continuousCharts(history) : stageCard(job));
    // A continuous job has only its current batch's tasks, which pass too quickly to be read.
    chart.element.hidden = tasks.element.hidden = Boolean(job.checkpoint);
    if (!job.checkpoint) {
      const drawn = found.timeline.map((attempt) => ({ ...attempt, state: stateOf(attempt), kind: stageOf(job, attempt.id)?.kind, task: taskName(job, attempt.id) }));
      const lastEnd = drawn.reduce((last, attempt) => Math.max(last, attempt.ended ?? now()), 0);
      chart.draw(drawn, lastEnd || now(), found.counts.drawable);
      tasks.show(job, found);
    }
    patch(bottom, skew(job), counters(text));
    logs.refresh(job);
    return !job.ended;
  };
}
