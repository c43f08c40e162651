// The lists of a job's stages, of its tasks, and of the attempts that failed or were lost.

import { changed, choice, filters, offsetOf, pager, query } from "./address.js";
import { badge, bar, card, el, link, patch, table } from "./dom.js";
import { count, counted, duration, moment } from "./format.js";

const PAGE_STAGES = 100;
const PAGE_TASKS = 25;
const PAGE_SETBACKS = 10;

// An attempt's id is JOB.STAGE.TASK.NONCE.
export const stageOf = (job, attemptId) => job.stages[attemptId.split(".")[1]];
export const taskName = (job, attemptId) => `${stageOf(job, attemptId)?.name ?? "task"} ${attemptId.split(".")[2]}`;
export const stateOf = (attempt) => (attempt.lost ? "lost" : attempt.state);

const logLink = (attempt) => el("a", { href: changed({ log: attempt.id }), ariaLabel: `Log on ${attempt.worker}` }, attempt.worker);
const attemptLine = (attempt) => el("span.attempt", badge(stateOf(attempt)), " on ", logLink(attempt), attempt.speculative && [" ", badge("speculative")]);

function reason({ message }) {
  const lines = message.trimEnd().split("\n");
  const gist = lines.findLast((line) => /^[\w.]*(Error|Exception)\b/.test(line)) ?? lines[0];
  return lines.length > 1 ? el("details", el("summary", gist), el("pre", message)) : message;
}

export function stageCard({ stages }) {
  const offset = offsetOf("stage_offset");
  return card("Stages",
    el(".records", table([...stages.entries()].slice(offset, offset + PAGE_STAGES), [
      ["Stage", ([index, stage]) => link(changed({ stage: String(index), offset: 0 }), stage.name)],
      ["Progress", ([, stage]) => bar(stage.progress)],
      ["Done", ([, stage]) => `${count(stage.done)} / ${count(stage.tasks)}`, "number"],
      ["Running", ([, stage]) => stage.running, "number"],
    ], "")),
    pager("stage_offset", stages.length, PAGE_STAGES));
}

export function setbackCard(job, { counts, setbacks }) {
  const total = counts.failed + counts.lost;
  return total > 0 && el("section", { id: "setbacks" }, el("h2", "Failed and lost attempts"),
    table(setbacks, [
      ["Task", ({ attempt }) => taskName(job, attempt.id)],
      ["Attempt", ({ attempt }) => attemptLine(attempt)],
      ["Why", ({ attempt }) => reason(attempt), "long"],
      ["Ran again", ({ next }) => (next ? attemptLine(next) : job.ended ? "no" : "not yet")],
      ["Started", ({ attempt }) => moment(attempt.started), "number"],
    ], ""),
    pager("setback_offset", total, PAGE_SETBACKS));
}

export function taskCard() {
  const form = filters({
    State: choice("state", { "": "any", running: "running", pending: "pending", succeeded: "succeeded", stopped: "stopped", setback: "failed or lost once" }),
    "At least (s)": el("input", { type: "number", name: "least_s", min: 0, step: "any" }),
    Order: choice("order", { "": "by state", longest: "longest first", shortest: "shortest first", latest: "latest first", number: "by number" }),
  }, "offset");
  const [heading, list] = [el(""), el("")];

  function show(job, { tasks, matching }) {
    const stage = job.stages[query().get("stage")];
    form.showAddress();
    patch(heading, el(".row", el("h2", counted(matching, "task"), stage && ` of ${stage.name}`), stage && link(changed({ stage: "", offset: 0 }), "All stages")));
    patch(list,
      table(tasks, [
        ["Task", ({ task }) => `${job.stages[task.stage]?.name ?? task.kind} ${task.index}`],
        ["State", ({ task }) => badge(task.state)],
        ["Attempts and their logs", ({ task }) => task.attempts.map(attemptLine), "long"],
        ["Input", ({ task }) => task.attempts.at(-1)?.locality],
        ["Note", ({ task }) => task.attempts.length > 0 && reason(task.attempts.at(-1)), "long.faint"],
        ["Time", ({ took_s: took }) => took !== null && duration(took), "number"],
      ], matching ? "" : "No task matches."),
      pager("offset", matching, PAGE_TASKS));
  }

  return { element: el("section", { id: "tasks" }, heading, form.element, list), show };
}
