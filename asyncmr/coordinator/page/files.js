import { choice, filters, offsetOf, pager, query, queryOf } from "./address.js";
import { encodePath, get, SLOW_MS } from "./api.js";
import { card, el, link, notice, patch, table } from "./dom.js";
import { count, counted, moment, size, withStop } from "./format.js";

const PAGE_ROWS = 100;
const FORMATS = ["text", "csv", "tsv", "spark-csv", "jsonl", "msgpack", "parquet", "wholefile", "binary"];

const address = (path) => `#/files${encodePath(path)}`;

function heading(path, type) {
  const names = path.split("/").filter(Boolean);
  const crumbs = names.flatMap((name, index) => [" / ", link(address(`/${names.slice(0, index + 1).join("/")}`), name)]);
  return el(".row", el("h1", link(address("/"), "Files"), crumbs),
    type && names.length > 0 && el("a.button.end", { href: `/v1/files${encodePath(path)}` }, type === "file" ? "Download" : "Download files joined"));
}

// A cluster that has fewer workers than a file wants copies is not short of any.
function copies(live, wanted, workers) {
  const tone = live === 0 ? "bad" : live < Math.min(wanted, workers) ? "warn" : "";
  return live !== null && el(`span.${tone}`, `${live} of ${wanted}`);
}

function directory({ path, entries, total, workers }) {
  const inside = (entry) => address(`${path.replace(/\/$/, "")}/${entry.name}`);
  const pages = () => pager("offset", total, PAGE_ROWS);
  return [
    pages(),
    table(entries, [
      ["Name", (entry) => link(inside(entry), entry.name + (entry.type === "file" ? "" : "/")), "long"],
      ["Size", (entry) => entry.type === "file" && size(entry.size), "number"],
      ["Copies", (entry) => copies(entry.copies, entry.replication, workers), "number"],
      ["Modified", (entry) => moment(entry.modified), "number"],
    ], total ? "" : query().has("filter") ? "No name contains that." : "This directory is empty."),
    pages(),
  ];
}

const about = ({ own, total, workers }) => el("p.faint", { id: "about" },
  `${size(own.size)} · ${counted(total, "block")} · `,
  own.copies !== null && [copies(own.copies, own.replication, workers), " copies · "],
  moment(own.modified));

const blockTable = ({ own, blocks, total, workers }) => card("Blocks",
  table([...blocks.entries()], [
    ["#", ([index]) => count(offsetOf("offset") + index)],
    ["Id", ([, block]) => el("code", block.id)],
    ["Size", ([, block]) => size(block.size)],
    ["Copies", ([, block]) => copies(block.workers.length, own.replication, workers)],
    ["Workers", ([, block]) => block.workers.toSorted().join(", ") || el("span.bad", "none"), "long"],
  ], total ? "" : "It has none."),
  pager("offset", total, PAGE_ROWS));

async function preview(route) {
  const { format, records, has_more: hasMore, problem } = await get(`${route}?${queryOf("format")}`, SLOW_MS);
  const extent = hasMore ? `The first ${count(records.length)} records` : counted(records.length, "record");
  return [
    (records.length > 0 || !problem) && el("p.faint", `${extent}, read as ${format}.`),
    records.length > 0 && el(".records", table(records, [
      ["Key", ([key]) => el("code", key)],
      ["Value", ([, value]) => el("code", value), "whole"],
    ])),
    problem && el("p.bad", `A job would fail here: ${withStop(problem)}`),
  ];
}

export function filesView(rest, main) {
  const names = filters({ Filter: el("input", { type: "search", name: "filter" }) }, "offset");
  const format = filters({ "Read as": choice("format", { "": "its name or start suggests", ...Object.fromEntries(FORMATS.map((name) => [name, name])) }) });
  const [top, entries, records, bottom] = [el(".stack"), el(""), el("", { id: "preview" }), el(".stack")];
  const [directoryCard, previewCard] = [el("section", names.element, entries), card("Preview", format.element, records)];
  let previewed;

  // It is not awaited, so that the blocks show even while they cannot be read.
  async function showPreview({ own }) {
    const version = [own.modified, own.size, own.copies === 0, query().get("format")].join();
    if (version === previewed) return;
    previewed = version;
    patch(records, el("p.faint", "Reading…"));
    const content = await preview(`/internal/page/preview${rest}`).catch((error) => el("p.bad", `No preview: ${withStop(error.message)}`));
    if (version === previewed) patch(records, content);
  }

  return async () => {
    const found = await get(`/internal/page/files${rest}?${queryOf("filter", "offset")}`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    const [path, type] = [found?.path ?? decodeURIComponent(rest), found?.own.type];
    document.title = `${path} · asyncmr`;
    if (!main.firstChild) main.append(top, directoryCard, previewCard, bottom);
    [directoryCard.hidden, previewCard.hidden] = [type !== "directory", type !== "file"];
    names.showAddress();
    format.showAddress();
    patch(top, heading(path, type), type === "file" && about(found), !found && notice("warn", `There is no file or directory at ${path}.`));
    patch(entries, type === "directory" && directory(found));
    patch(bottom, type === "file" && blockTable(found));
    if (type === "file") showPreview(found);
    return true;
  };
}
