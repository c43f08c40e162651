// Everything on the page is built by `el`, which takes strings only as text, never as markup.

import { count } from "./format.js";

export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  for (const child of children.flat()) {
    if (child?.constructor === Object) Object.assign(node, child);
    else if (child || child === 0) node.append(child);
  }
  return node;
}

// Whether two elements differ only in their content. The reader may have opened the old one.
function isAlike(old, node) {
  if (old.open) node.open = true;
  return old.cloneNode().isEqualNode(node.cloneNode());
}

// What has not changed stays in place, and so keeps its scrolling, selection and focus.
export function patch(parent, ...children) {
  const fresh = children.flat().filter(Boolean);
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old === node || old.isEqualNode(node)) return;
    else if (node.firstElementChild && isAlike(old, node)) patch(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

export const card = (title, ...content) => el("section", el("h2", title), ...content);
export const code = (text, most) => el("code", text.slice(0, most), text.length > most && el("span.faint", ` … ${count(text.length - most)} more characters`));
export const link = (href, text) => el("a", { href }, text);
export const notice = (tone, text) => el(`p.notice.${tone}`, text);
export const tile = (label, value, note, tone = "") =>
  el(".tile", el("span.faint", label), el(`b.${tone}`, value), el("span.faint", note));

const TONES = {
  live: "good", active: "good", succeeded: "good", running: "busy",
  failed: "bad", lost: "bad", dead: "bad", away: "warn", draining: "warn", avoided: "warn",
};
export const badge = (state) => el(`span.badge.${TONES[state] ?? "faint"}`, state);

export function bar(fraction) {
  const filled = el("i");
  filled.style.width = `${Math.round(100 * (fraction || 0))}%`;
  return el("span.bar", { role: "img", ariaLabel: filled.style.width }, filled);
}

// A column is [heading, the cell for an item, classes].
export function table(items, columns, empty) {
  if (!items.length) return el("p.faint", empty);
  function cell(item, [heading, of, kind = ""]) {
    const node = el(`td.${kind}`, of(item));
    node.dataset.heading = heading; // A phone shows a table of many columns as a list of labelled cells.
    return node;
  }
  const head = el("tr", columns.map(([heading, , kind = ""]) => el(`th.${kind}`, heading)));
  const rows = items.map((item) => el("tr", columns.map((column) => cell(item, column))));
  return el(".scrolls", el(columns.length > 3 ? "table.many" : "table", el("thead", head), el("tbody", rows)));
}
