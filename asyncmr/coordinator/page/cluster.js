import { pager, queryOf } from "./address.js";
import { encodePath, get } from "./api.js";
import { badge, bar, card, el, link, patch, table, tile } from "./dom.js";
import { count, counted, size, sum } from "./format.js";
import { jobTable } from "./jobs.js";

const PAGE_DAMAGED = 20;
const TABS = { table: "tables", topic: "topics", index: "indexes" };

function tiles({ workers, queues, free_bytes: free }, health) {
  const live = workers.filter((worker) => !["away", "dead"].includes(worker.state));
  const total = (field) => sum(live, (worker) => worker[field]);
  const [state, tone] = health.missing_blocks
    ? [`${count(health.missing_blocks)} missing`, "bad"]
    : health.healthy ? ["Healthy", "good"] : [`${count(health.under_replicated_blocks)} short`, "warn"];
  return el(".tiles",
    tile("Workers", `${live.length} of ${workers.length}`, "connected", live.length < workers.length ? "warn" : ""),
    tile("Slots", `${total("busy_slots")} of ${total("slots")}`, `in use; active jobs: ${sum(queues, (queue) => queue.jobs)}`),
    tile("Stored", size(total("used_bytes")), `${size(free)} free`),
    tile("Replication", state, counted(health.blocks, "block"), tone));
}

const workerTable = (workers) => table(workers, [
  ["Name", (worker) => worker.name],
  ["State", (worker) => [badge(worker.state), worker.avoided && badge("avoided")]],
  ["Rack", (worker) => worker.rack],
  ["Address", (worker) => worker.url, "faint"],
  ["Slots", (worker) => `${worker.busy_slots} / ${worker.slots}`, "number"],
  ["", (worker) => bar(worker.busy_slots / worker.slots)],
  ["Blocks", (worker) => count(worker.blocks), "number"],
  ["Stored", (worker) => size(worker.used_bytes), "number"],
  ["Free on its disks", (worker) => size(worker.free_bytes), "number"],
], `None yet. Start one with: asyncmr worker --coordinator ${location.origin}`);

const coordinatorTable = (coordinators) => table(coordinators, [
  ["Address", (coordinator) => coordinator.url],
  ["Role", (coordinator) => badge(coordinator.role)],
  ["Could take over", ({ role, problem }) => role === "standby" && (problem ? el("span.warn", `no: ${problem}`) : "yes"), "long"],
  ["Lag", (coordinator) => (coordinator.role === "standby" ? counted(coordinator.lag, "commit") : ""), "number"],
]);

const queueTable = (queues) => table(queues, [
  ["Name", (queue) => queue.name],
  ["Weight", (queue) => queue.weight, "number"],
  ["Jobs", (queue) => queue.jobs, "number"],
  ["Slots in use", (queue) => queue.busy_slots, "number"],
]);

const withCommands = (text) => text.split("`").map((piece, index) => (index % 2 ? el("code", piece) : piece));
const toneOf = (problems) => (problems.some((problem) => problem.is_grave) ? "bad" : problems.length ? "warn" : "good");

function checkCard(checks) {
  const all = checks.flatMap((check) => check.problems);
  const described = ({ what, advice, job }) => el("p",
    el("b", withCommands(what)), " ", withCommands(advice), job && [" ", link(`#/jobs/${job}`, "Open the job")]);
  return el("section", { id: "checks" },
    el(`h1.${toneOf(all)}`, all.length ? `${counted(all.length, "thing needs", "things need")} attention` : "Nothing is wrong"),
    checks.map(({ topic, summary, problems }) => el(".check",
      el(`span.${toneOf(problems)}`, `${problems.length ? "!" : "✓"} ${topic}`),
      el("", problems.length ? problems.map(described) : el("p.faint", withCommands(summary))))));
}

function damagedCard({ damaged_files: paths, damaged_total: total }) {
  function linked(path) {
    const [kind, name] = path.split("://");
    return path.startsWith("/") ? link(`#/files${encodePath(path)}`, path) : TABS[kind] ? link(`#/${TABS[kind]}/${name}`, path) : path;
  }
  return total > 0 && card(`Cannot be read: ${count(total)}`, table(paths, [["Path", linked, "long"]], ""), pager("offset", total, PAGE_DAMAGED));
}

export const clusterView = (_, main) => async () => {
  const { checks, cluster, health, jobs } = await get(`/internal/page/cluster?${queryOf("offset")}`);
  document.title = "asyncmr";
  patch(main,
    checkCard(checks),
    tiles(cluster, health),
    damagedCard(health),
    card("Recent jobs", jobTable(jobs)),
    card("Workers", workerTable(cluster.workers)),
    cluster.coordinators.length && card("Coordinators", coordinatorTable(cluster.coordinators)),
    card("Queues", queueTable(cluster.queues)));
  return true;
};
