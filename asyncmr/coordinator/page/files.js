import { encodePath, get, head, request } from "./api.js";
import { card, el, link, patch, table } from "./dom.js";
import { counted, moment, size } from "./format.js";

const PREVIEW_CHARACTERS = 32_000;
const SHOWN_BLOCKS = 1000;

const address = (path) => `#/files${encodePath(path)}`;

function heading({ path, type }) {
  const names = path.split("/").filter(Boolean);
  const crumbs = names.flatMap((name, index) => [" / ", link(address(`/${names.slice(0, index + 1).join("/")}`), name)]);
  return el(".row", el("h1", link(address("/"), "Files"), crumbs), names.length > 0 && el("a.button.end", { href: `/v1/files${encodePath(path)}` }, type === "file" ? "Download" : "Download files joined"));
}

function directory({ path, entries, next }) {
  const ifFile = (of) => (entry) => (entry.type === "file" ? of(entry) : "");
  const inside = (entry) => address(`${path.replace(/\/$/, "")}/${entry.name}`);
  return [
    el("section", table(entries, [
      ["Name", (entry) => link(inside(entry), entry.name + (entry.type === "file" ? "" : "/"))],
      ["Size", ifFile((entry) => size(entry.size)), "number"],
      ["Copies", ifFile((entry) => entry.replication), "number.wide"],
      ["Modified", (entry) => moment(entry.modified), "number.wide"],
    ], "This directory is empty.")),
    next && link(`${address(path)}?after=${encodeURIComponent(next)}`, "Next page"),
  ];
}

async function preview({ path, size: bytes }) {
  if (!bytes) return el("p.faint", "This file is empty.");
  const { body } = await request(`/v1/files${encodePath(path)}`, { headers: { Range: "bytes=0-1048575" } });
  const stream = path.endsWith(".gz") ? body.pipeThrough(new DecompressionStream("gzip")) : body;
  const { text, isCut } = await head(stream, PREVIEW_CHARACTERS);
  if (text.includes("\0")) return el("p.faint", "This is not text.");
  return [el("pre", text), isCut && el("p.faint", "Only its start is shown.")];
}

async function file(status) {
  const about = `${size(status.size)} · ${counted(status.blocks.length, "block")} · ${counted(status.replication, "copy", "copies")} wanted · ${moment(status.modified)}`;
  return [
    el(".faint", about),
    card("Preview", await preview(status).catch((error) => el("p.bad", `No preview: ${error.message}`))),
    card("Blocks", table([...status.blocks.slice(0, SHOWN_BLOCKS).entries()], [
      ["#", ([index]) => index],
      ["Id", ([, block]) => el("code", block.id), "wide"],
      ["Size", ([, block]) => size(block.size)],
      ["Workers", ([, block]) => block.workers.toSorted().join(", ") || el("span.bad", "none")],
    ], "It has none.")),
  ];
}

export const filesView = (rest, main) => async () => {
  const status = await get(`/v1/stat${rest}`);
  document.title = `${status.path} · asyncmr`;
  patch(main, heading(status), status.type === "file" ? await file(status) : directory(status));
  return status.type !== "file";
};
