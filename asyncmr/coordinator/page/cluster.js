import { encodePath, get } from "./api.js";
import { badge, bar, card, el, link, notice, patch, table, tile } from "./dom.js";
import { count, counted, size, sum } from "./format.js";
import { jobTable } from "./jobs.js";

const RECENT_JOBS = 8;

function tiles({ workers, queues }, health) {
  const live = workers.filter((worker) => !["away", "dead"].includes(worker.state));
  const total = (field) => sum(live, (worker) => worker[field]);
  const [state, tone] = health.missing_blocks
    ? [`${count(health.missing_blocks)} missing`, "bad"]
    : health.healthy ? ["Healthy", "good"] : [`${count(health.under_replicated_blocks)} short`, "warn"];
  return el(".tiles",
    tile("Workers", `${live.length} of ${workers.length}`, "connected", live.length < workers.length ? "warn" : ""),
    tile("Slots", `${total("busy_slots")} of ${total("slots")}`, `in use; active jobs: ${sum(queues, (queue) => queue.jobs)}`),
    tile("Stored", size(total("used_bytes")), `${size(total("free_bytes"))} free`),
    tile("Replication", state, counted(health.blocks, "block"), tone));
}

const workerTable = (workers) => table(workers, [
  ["Name", (worker) => worker.name],
  ["State", (worker) => [badge(worker.state), worker.avoided && badge("avoided")]],
  ["Rack", (worker) => worker.rack, "wide"],
  ["Address", (worker) => worker.url, "wide.faint"],
  ["Slots", (worker) => `${worker.busy_slots} / ${worker.slots}`, "number"],
  ["", (worker) => bar(worker.busy_slots / worker.slots), "wide"],
  ["Blocks", (worker) => count(worker.blocks), "number.wide"],
  ["Stored", (worker) => size(worker.used_bytes), "number"],
  ["Free", (worker) => size(worker.free_bytes), "number.wide"],
], `None yet. Start one with: asyncmr worker --coordinator ${location.origin}`);

const coordinatorTable = (coordinators) => table(coordinators, [
  ["Address", (coordinator) => coordinator.url],
  ["Role", (coordinator) => [badge(coordinator.role), coordinator.problem && badge("stuck")]],
  ["Lag", (coordinator) => (coordinator.role === "standby" ? counted(coordinator.lag, "commit") : ""), "number"],
]);

const queueTable = (queues) => table(queues, [
  ["Name", (queue) => queue.name],
  ["Weight", (queue) => queue.weight, "number"],
  ["Jobs", (queue) => queue.jobs, "number"],
  ["Slots in use", (queue) => queue.busy_slots, "number"],
]);

export const clusterView = (_, main) => async () => {
  const { cluster, health, jobs } = await get("/");
  const warnings = cluster.workers.flatMap((worker) => worker.warnings.map((text) => `${worker.name}: ${text}`));
  const address = (path) => (path.startsWith("/") ? `#/files${encodePath(path)}` : `#/${path.replace("://", "s/")}`);
  const damaged = [["Path", (path) => link(address(path), path)]];
  document.title = "asyncmr";
  patch(main,
    tiles(cluster, health),
    [...cluster.warnings, ...warnings].map((text) => notice("warn", text)),
    health.damaged_files.length && card("Files, tables and topics that cannot be read", table(health.damaged_files, damaged)),
    card("Recent jobs", jobTable(jobs.slice(0, RECENT_JOBS))),
    card("Workers", workerTable(cluster.workers)),
    cluster.coordinators.length && card("Coordinators", coordinatorTable(cluster.coordinators)),
    card("Queues", queueTable(cluster.queues)));
  return true;
};
