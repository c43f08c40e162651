// The figures of a continuous job, now and over the last hour.

import { encodePath } from "./api.js";
import { card, el, link, notice, tile } from "./dom.js";
import { count, counted, moment } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";
const rounded = (number) => count(Math.round(number));

export function continuousTiles(job) {
  const own = job.counters.job;
  const kept = job.rejects ? link(`#/files${encodePath(job.rejects)}`, "see them") : "";
  return [
    el(".tiles",
      tile("Lag", job.lag === null ? "–" : count(job.lag), "not yet committed"),
      tile("Records a second", rounded(job.records_per_second), counted(own.batches, "batch", "batches")),
      tile("Watermark", job.watermark === null ? "–" : moment(job.watermark), job.watermark_held_by && `held by ${job.watermark_held_by}`),
      tile("Late records", count(own.late_records), [`${count(own.bad_records ?? 0)} bad `, kept], own.late_records ? "warn" : "")),
    job.waiting_for && job.waiting_for !== "a free slot" && notice("warn", `Waiting for ${job.waiting_for}`),
  ].filter(Boolean);
}

function drawn(tag, attributes, ...children) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// An amount is drawn from zero, and a time from its lowest value.
function chart(title, history, field, shown, isTime = false) {
  const known = history.filter((sample) => sample[field] !== null);
  if (known.length < 2) return card(title, el("p.faint", "Nothing to draw yet."));
  const values = known.map((sample) => sample[field]);
  const [low, high] = [isTime ? Math.min(...values) : 0, Math.max(...values)];
  const [first, last] = [known[0].time, known.at(-1).time];
  const points = known.map((sample) => [(sample.time - first) / (last - first), 1 - (sample[field] - low) / (high - low || 1)]);
  const line = drawn("polyline", { points: points.join(" ") });
  return card(title,
    el(".faint", `${shown(low)} to ${shown(high)}`),
    drawn("svg", { class: "chart", viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": `${title} over time` }, line),
    el(".row.faint", el("span", moment(first).slice(11)), el("span.end", moment(last).slice(11))));
}

export const continuousCharts = (history) => el(".columns.pairs",
  chart("Lag", history, "lag", count),
  chart("Records a second", history, "records_per_second", rounded),
  chart("Watermark", history, "watermark", moment, true),
  chart("Late records", history, "late_records", count));
