import { get, request } from "./api.js";
import { card, code, el, link, patch, table } from "./dom.js";
import { count, counted, moment, size } from "./format.js";
import { members, parts } from "./json.js";

const PAGE_HITS = 10;
const DEEPEST_HIT = 10_000;
const FACET_VALUES = 10;
const LISTED_CHARACTERS = 300;
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

export const indexesView = (query, main) => async () => {
  const { indexes, next } = await get(`/v1/indexes${query}`);
  document.title = "Indexes · asyncmr";
  patch(main, card("Indexes", table(indexes, [
    ["Name", ({ name }) => link(`#/indexes/${name}`, name)],
    ["Size", (found) => size(found.size), "number"],
    ["Shards", (found) => count(found.shards), "number"],
    ["Created", (found) => moment(found.created), "number"],
  ], "None yet. Make one with: asyncmr index create NAME --field body=text")), next && link(`#/indexes?after=${next}`, "Next page"));
  return true;
};

const address = (name, { q, filters, offset = 0 }) =>
  `#/indexes/${name}?${new URLSearchParams([["q", q], ...filters.map((each) => ["filter", each]), ["offset", offset]])}`;

// A fragment is HTML. It is turned back into text, so that the page never takes markup from data.
const marked = (fragment) => el("p", fragment.split(/<\/?em>/).map((piece, index) => {
  const text = piece.replace(/&[^;]+;/g, (entity) => ENTITIES[entity]);
  return index % 2 ? el("mark", text) : text;
}));

function hit(text) {
  const own = members(text);
  const fragments = Object.values(JSON.parse(own.get("highlights"))).flat();
  return el(".hit",
    el(".row", el("b", JSON.parse(own.get("id"))), el("span.faint.end", Number(own.get("score")).toFixed(2))),
    fragments.map(marked),
    el(".faint", code(own.get("fields"), LISTED_CHARACTERS)));
}

function facet(name, wanted, field, text) {
  const narrowed = (value) => `${field.replace(/[^\p{L}\p{N}_]/gu, "\\$&")}:"${value.replace(/["\\]/g, "\\$&")}"`;
  const values = [...members(text)];
  return values.length > 0 && card(field, table(values, [
    ["Value", ([value]) => link(address(name, { q: wanted.q, filters: [...wanted.filters, narrowed(value)] }), value)],
    ["Hits", ([, hits]) => count(Number(hits)), "number"],
  ]));
}

async function results({ name, fields }, wanted) {
  const having = (test) => Object.keys(fields).filter((field) => field !== "id" && !field.includes(",") && test(fields[field]));
  const search = (...more) => request(`/v1/indexes/${name}/search?${new URLSearchParams([
    ["q", wanted.q || "*:*"], ["offset", wanted.offset], ...wanted.filters.map((each) => ["filter", each]), ...more,
  ])}`).then(async (answer) => members(await answer.text()));
  const found = await search(["limit", PAGE_HITS], ["highlight", having((type) => type.startsWith("text"))]);
  // Each is asked for by itself, since one may have too many values to be counted.
  const facets = await Promise.all(having((type) => ["keyword", "bool", "int"].includes(type)).map((field) =>
    search(["limit", 0], ["facets", field], ["facet_limit", FACET_VALUES]).then(
      (counted) => facet(name, wanted, field, members(counted.get("facets")).get(field)),
      (error) => card(field, el("p.faint", error.message)))));
  const total = Number(found.get("total"));
  const page = (offset, text) => offset >= 0 && offset < Math.min(total, DEEPEST_HIT) && link(address(name, { ...wanted, offset }), text);
  return el(".results",
    card(counted(total, "hit"), parts(found.get("hits")).map(hit),
      el(".row", page(wanted.offset - PAGE_HITS, "Previous page"), page(wanted.offset + PAGE_HITS, "Next page"))),
    el(".stack", facets));
}

export function indexView(rest, main) {
  const [, name, search] = rest.match(/^([^?]*)(.*)/s);
  const query = new URLSearchParams(search);
  const wanted = { q: query.get("q") ?? "", filters: query.getAll("filter"), offset: Number(query.get("offset") ?? 0) };
  const box = el("input.grows", { type: "search", value: wanted.q, ariaLabel: "Query", placeholder: 'title:"two words" -not' });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address(name, { q: box.value, filters: wanted.filters });
  };
  const without = (filter) => address(name, { q: wanted.q, filters: wanted.filters.filter((each) => each !== filter) });

  return async () => {
    const info = await get(`/v1/indexes/${name}`);
    document.title = `${info.name} · asyncmr`;
    const shown = el("", { id: "found" }, el("p.faint", "Searching…"));
    main.replaceChildren(
      el("h1", link("#/indexes", "Indexes"), " / ", info.name),
      el(".faint", [counted(info.documents, "document"), size(info.size), counted(info.shards, "shard"), moment(info.created)].join(" · ")),
      el("form.row", { onsubmit }, box, el("button", "Search"), wanted.filters.map((filter) => link(without(filter), `${filter} ✕`))),
      shown,
      card("Fields", table(Object.entries(info.fields), [["Name", ([field]) => field], ["Type", ([, type]) => type]])));
    box.focus();
    patch(shown, await results(info, wanted).catch((error) => el("p.notice.bad", error.message)));
    return false;
  };
}
