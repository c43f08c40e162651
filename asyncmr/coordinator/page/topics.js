import { get, request } from "./api.js";
import { card, code, el, link, patch, table } from "./dom.js";
import { count, counted, duration, moment, size } from "./format.js";
import { members, parts } from "./json.js";

const PAGE_RECORDS = 50;
const LISTED_CHARACTERS = 300;

const address = (name, partition, offset) => `#/topics/${name}?${new URLSearchParams({ partition, offset })}`;

export const topicsView = (query, main) => async () => {
  const { topics, next } = await get(`/v1/topics${query}`);
  document.title = "Topics · asyncmr";
  patch(main, card("Topics", table(topics, [
    ["Name", ({ name }) => link(`#/topics/${name}`, name)],
    ["Size", (found) => size(found.size), "number"],
    ["Partitions", (found) => count(found.partitions), "number"],
    ["Created", (found) => moment(found.created), "number"],
  ], "None yet. Make one with: asyncmr topic create NAME")), next && link(`#/topics?after=${next}`, "Next page"));
  return true;
};

function partitions({ name, start_offsets: starts, end_offsets: ends, workers }) {
  return table([...starts.keys()], [
    ["Partition", (at) => link(address(name, at, Math.max(starts[at], ends[at] - PAGE_RECORDS)), at)],
    ["Start", (at) => link(address(name, at, "earliest"), count(starts[at])), "number"],
    ["End", (at) => count(ends[at]), "number"],
    ["Worker", (at) => workers[at] ?? el("span.warn", "not served")],
  ]);
}

async function records(name, { partition, offset }) {
  const answer = await request(`/v1/topics/${name}/records?${new URLSearchParams({ partition, offset, limit: PAGE_RECORDS })}`);
  const found = parts(members(await answer.text()).get("records")).map(members);
  return [
    table(found, [
      ["Offset", (record) => count(Number(record.get("offset"))), "number"],
      ["Key", (record) => code(record.get("key"), LISTED_CHARACTERS)],
      ["Value", (record) => code(record.get("value"), LISTED_CHARACTERS), "whole"],
    ], "There are none."),
    found.length && link(address(name, partition, Number(found.at(-1).get("offset")) + 1), "Next page"),
  ];
}

export function topicView(rest, main) {
  const [, name, search] = rest.match(/^([^?]*)(.*)/s);
  const query = Object.fromEntries(new URLSearchParams(search));
  const shown = el("", { id: "records" }, el("p.faint", "Reading…"));
  const found = "partition" in query && card(`Records of partition ${query.partition}`, shown);
  if (found) records(name, query).then((content) => patch(shown, content), (error) => patch(shown, el("p.bad", error.message)));

  return async () => {
    const info = await get(`/v1/topics/${name}`);
    const kept = `kept for ${info.retention ? duration(info.retention) : "ever"}`;
    const most = info.retention_size && `up to ${size(info.retention_size)} in each partition`;
    document.title = `${info.name} · asyncmr`;
    patch(main,
      el("h1", link("#/topics", "Topics"), " / ", info.name),
      el(".faint", [size(info.size), counted(info.partitions, "partition"), kept, most, moment(info.created)].filter(Boolean).join(" · ")),
      found,
      card("Partitions", partitions(info)));
    return true;
  };
}
