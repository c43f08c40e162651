import { get, now } from "./api.js";
import { badge, bar, card, link, patch, table } from "./dom.js";
import { count, duration, moment } from "./format.js";

export const isShown = (stage) => !["plan", "poll", "publish", "cleanup"].includes(stage.kind);
export const elapsed = (job) => duration((job.ended ?? now()) - job.submitted);

function activity(job) {
  const stage = job.stages.findLast(isShown);
  if (job.state === "failed") return job.error.message.match(/^[\w.]*(Error|Exception)\b.*/m)?.[0] ?? job.error.message.split("\n")[0];
  if (job.ended) return "";
  if (job.checkpoint && !job.waiting_for) return `continuous: lag ${count(job.lag ?? 0)}, ${count(Math.round(job.records_per_second))} records/s`;
  return job.waiting_for ? `waiting for ${job.waiting_for}` : stage ? `${stage.name} ${stage.done}/${stage.tasks}` : "";
}

export const jobTable = (jobs) => table(jobs, [
  ["Name", (job) => link(`#/jobs/${job.id}`, job.name || job.id)],
  ["State", (job) => badge(job.state)],
  ["", (job) => job.state === "running" && !job.checkpoint && bar(job.stages.findLast(isShown)?.progress), "wide"],
  ["", activity, "wide.faint"],
  ["User", (job) => job.user, "wide"],
  ["Queue", (job) => job.queue, "wide"],
  ["Submitted", (job) => moment(job.submitted), "wide"],
  ["Time", elapsed, "number"],
], "No jobs yet.");

export const jobsView = (query, main) => async () => {
  const { jobs, next } = await get(`/v1/jobs${query}`);
  document.title = "Jobs · asyncmr";
  patch(main, card("Jobs", jobTable(jobs)), next && link(`#/jobs?after=${next}`, "Older jobs"));
  return true;
};
