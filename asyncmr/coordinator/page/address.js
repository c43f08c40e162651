// Filters and pages are kept in the address, so that reloading, going back and links keep them.

import { el, link } from "./dom.js";
import { count } from "./format.js";

export const pathOf = (hash) => hash.split("?")[0];
export const query = () => new URLSearchParams(location.hash.slice(pathOf(location.hash).length));

// The part of the query that a route takes.
export const queryOf = (...names) => new URLSearchParams([...query()].filter(([name]) => names.includes(name)));

// The present address with some changes. An empty value removes its name.
export function changed(changes) {
  const next = query();
  for (const [name, value] of Object.entries(changes)) value ? next.set(name, value) : next.delete(name);
  return `${pathOf(location.hash) || "#/"}${next.size ? "?" : ""}${next}`;
}

export const offsetOf = (name) => Number(query().get(name));

export function pager(name, total, pageSize) {
  const [offset, last] = [offsetOf(name), Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize];
  const to = (target, text) => link(changed({ [name]: target }), text);
  const shown = offset < total ? `${count(offset + 1)}–${count(Math.min(total, offset + pageSize))}` : "None";
  return (offset > 0 || total > pageSize) && el(".row.pager",
    el("span.faint", `${shown} of ${count(total)}`),
    offset > 0 && [to(0, "First page"), to(Math.min(last, Math.max(0, offset - pageSize)), "Previous page")],
    offset < last && [to(offset + pageSize, "Next page"), to(last, "Last page")]);
}

export const choice = (name, options) => el("select", { name }, Object.entries(options).map(([value, text]) => el("option", { value }, text)));

// A form of controls by their labels, each named after a part of the query. A change to one of them
// goes back to the first page, whose place in the query is `pageName`.
export function filters(controls, pageName) {
  function oninput({ target }) {
    history.replaceState(null, "", changed({ [target.name]: target.value, [pageName]: "" }));
    dispatchEvent(new Event("filter"));
  }
  const labels = Object.entries(controls).map(([label, control]) => el("label", label, Object.assign(control, { ariaLabel: label })));
  const element = el("form.row.filters", { oninput, onsubmit: (event) => event.preventDefault() }, labels);

  function showAddress() {
    for (const control of element.elements) {
      const value = query().get(control.name) ?? "";
      if (control.value !== value) control.value = value;
    }
  }
  return { element, showAddress };
}
