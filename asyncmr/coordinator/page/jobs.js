import { changed, choice, filters, query, queryOf } from "./address.js";
import { get, now } from "./api.js";
import { badge, bar, card, el, link, patch, table } from "./dom.js";
import { count, duration, moment } from "./format.js";

const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

const isShown = (stage) => !["plan", "poll", "publish", "cleanup"].includes(stage.kind);
export const elapsed = (job) => duration((job.ended ?? now()) - job.submitted);

function activity(job) {
  const stage = job.stages.findLast(isShown);
  if (job.state === "failed") return job.error.message.match(/^[\w.]*(Error|Exception)\b.*/m)?.[0] ?? job.error.message.split("\n")[0];
  if (job.ended) return "";
  if (job.checkpoint && !job.waiting_for) return `continuous: lag ${count(job.lag ?? 0)}, ${count(Math.round(job.records_per_second))} records/s`;
  return job.waiting_for ? `waiting for ${job.waiting_for}` : stage ? `${stage.name} ${stage.done}/${stage.tasks}` : "";
}

export const jobTable = (jobs, empty = "No jobs yet.") => table(jobs, [
  ["Name", (job) => link(`#/jobs/${job.id}`, job.name || job.id), "long"],
  ["Id", (job) => job.id, "faint"],
  ["State", (job) => badge(job.state)],
  ["", (job) => job.state === "running" && !job.checkpoint && bar(job.stages.findLast(isShown)?.progress)],
  ["", activity, "long.faint"],
  ["User", (job) => job.user],
  ["Queue", (job) => job.queue],
  ["Submitted", (job) => moment(job.submitted)],
  ["Time", elapsed, "number"],
], empty);

export function jobsView(_, main) {
  const form = filters({
    Search: el("input", { type: "search", name: "search", placeholder: "name, id or user" }),
    User: el("input", { type: "search", name: "user" }),
    State: choice("state", { "": "any", ...Object.fromEntries(STATES.map((state) => [state, state])) }),
  }, "after");
  const list = el("");

  return async () => {
    const wanted = queryOf("search", "user", "state", "after");
    const { jobs, next } = await get(`/v1/jobs?${wanted}`);
    document.title = "Jobs · asyncmr";
    if (!main.firstChild) main.append(card("Jobs", form.element, list));
    form.showAddress();
    patch(list,
      jobTable(jobs, wanted.size ? "No job matches." : undefined),
      el(".row.pager", query().has("after") && link(changed({ after: "" }), "Newest jobs"), next && link(changed({ after: next }), "Older jobs")));
    return true;
  };
}
