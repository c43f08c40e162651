import { get, getText, request } from "./api.js";
import { card, code, el, link, patch, table } from "./dom.js";
import { count, counted, duration, moment, size } from "./format.js";
import { members, parts } from "./json.js";

const PAGE_ROWS = 50;
const SHOWN_CELLS = 1000;
const LISTED_CHARACTERS = 300;
const CELL_CHARACTERS = 10_000;

// Without a timeout, since the coordinator waits for a region and then says why it is not served.
const getRows = async (url) => (await request(url)).text();
const address = (name, query) => `#/tables/${name}?${new URLSearchParams(query)}`;

export const tablesView = (query, main) => async () => {
  const { tables, next } = await get(`/v1/tables${query}`);
  document.title = "Tables · asyncmr";
  patch(main, card("Tables", table(tables, [
    ["Name", ({ name }) => link(`#/tables/${name}`, name)],
    ["Size", (found) => size(found.size), "number"],
    ["Regions", (found) => count(found.region_count), "number"],
    ["Created", (found) => moment(found.created), "number"],
  ], "None yet. Make one with: asyncmr table create NAME")), next && link(`#/tables?after=${next}`, "Next page"));
  return true;
};

function forms(name, query) {
  const keys = el("select", el("option", { value: "text" }, "text"), el("option", { value: "json" }, "JSON"));
  keys.value = query.keys ?? "text";

  function form(action, ...labels) {
    const inputs = labels.map((label) => el("input", { name: label.toLowerCase(), value: query[label.toLowerCase()] ?? "", required: labels.length === 1 }));
    function onsubmit(event) {
      event.preventDefault();
      const given = inputs.filter((input) => input.value).map((input) => [input.name, input.value]);
      const hash = address(name, [...given, ["keys", keys.value]]);
      if (location.hash === hash) dispatchEvent(new Event("hashchange")); // Read the rows again.
      else location.hash = hash;
    }
    return el("form.row", { onsubmit }, labels.map((label, index) => el("label", label, inputs[index])), el("button", action));
  }

  return el("section.stack",
    el(".row", form("Look up", "Key"), el("label.faint.end", "Keys are ", keys)),
    form("Scan", "Prefix", "Start", "Stop"));
}

async function row(name, { key, keys }) {
  // Always as JSON, because a browser would take the text ".." for a step in the path.
  const spelled = keys === "json" ? key : JSON.stringify(key);
  const cells = [...members(await getRows(`/v1/tables/${name}/rows/${encodeURIComponent(spelled)}?keys=json`))];
  return [
    table(cells.slice(0, SHOWN_CELLS), [
      ["Cell", ([cell]) => cell],
      ["Value", ([, value]) => code(value, CELL_CHARACTERS), "whole"],
    ]),
    cells.length > SHOWN_CELLS && el("p.faint", `These are the first ${count(SHOWN_CELLS)} of ${count(cells.length)} cells.`),
  ];
}

async function scan(name, query) {
  const page = members(await getRows(`/v1/tables/${name}/rows?${new URLSearchParams({ ...query, limit: PAGE_ROWS })}`));
  const after = JSON.parse(page.get("next"));
  return [
    table(parts(page.get("rows")).map(members), [
      ["Key", (found) => link(address(name, { key: found.get("key"), keys: "json" }), code(found.get("key"), LISTED_CHARACTERS))],
      ["Cells", (found) => code(found.get("cells"), LISTED_CHARACTERS), "whole"],
    ], "There are none."),
    after && link(address(name, { ...query, after }), "Next page"),
  ];
}

function regions(text) {
  const bound = (which, end) => (region) => (region.get(which) === "null" ? el("span.faint", end) : code(region.get(which), LISTED_CHARACTERS));
  return table(parts(members(text).get("regions")).map(members), [
    ["Start", bound("start", "first")],
    ["Stop", bound("stop", "last")],
    ["Worker", (region) => JSON.parse(region.get("worker")) ?? el("span.warn", "not served")],
    ["Size", (region) => size(Number(region.get("size"))), "number"],
  ]);
}

const retention = ({ versions, ttl }) => `${counted(versions, "version")}${ttl ? ` for ${duration(ttl)}` : ""}`;

export function tableView(rest, main) {
  const [, name, search] = rest.match(/^([^?]*)(.*)/s);
  const query = Object.fromEntries(new URLSearchParams(search));
  const [controls, rows] = [forms(name, query), el("", { id: "rows" }, el("p.faint", "Reading…"))];
  const found = card("key" in query ? "Row" : "Rows", rows);
  // Rows are read once and not awaited, so that the regions show even while one is not served.
  ("key" in query ? row : scan)(name, query).then(
    (content) => patch(rows, content),
    (error) => patch(rows, el("p.bad", error.message)));

  return async () => {
    const text = await getText(`/v1/tables/${name}`);
    const info = JSON.parse(text);
    const families = Object.entries(info.families).map(([family, kept]) => `${family}: ${retention(kept)}`);
    document.title = `${info.name} · asyncmr`;
    patch(main,
      el("h1", link("#/tables", "Tables"), " / ", info.name),
      el(".faint", [size(info.size), retention(info), ...families, `regions split at ${size(info.region_size)}`, moment(info.created)].join(" · ")),
      controls,
      found,
      card("Regions", regions(text)));
    return true;
  };
}
