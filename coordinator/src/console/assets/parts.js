// The pieces that pages are made of.

import { h } from "./dom.js";

const TONES = {
  good: ["committed", "succeeded", "reused", "finished", "ready"],
  busy: ["running", "loading", "starting", "delivering"],
  late: ["queued", "waiting", "backoff", "draining"],
  bad: ["failed", "blocked"],
};

/** The colour of a state. The word is always shown too. */
export const tone = (state) => Object.keys(TONES).find((it) => TONES[it].includes(state)) ?? "idle";

export const badge = (state) => h("span", { class: `badge ${tone(state)}` }, state);

export const fullName = ({ collection, name }) => `${collection}/${name}`;

/** `subject` is a plan's id, or `collection/name`. */
export function address(page, subject, query = {}) {
  const path = [page, ...(subject?.split("/") ?? [])].map(encodeURIComponent).join("/");
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${path}${search.size ? `?${search}` : ""}`;
}

export const link = (page, subject) => h("a", { href: address(page, subject) }, subject);

export function versionLink({ table, version }) {
  return h("a", { href: address("table", table, { version }) }, `${table}@${version}`);
}

export const listed = (items) => items.flatMap((item, index) => (index ? [", ", item] : [item]));

export function heading(kind, name, ...beside) {
  return h(
    "div",
    { class: "heading" },
    h("h1", {}, kind && h("small", {}, kind, " "), name),
    beside,
  );
}

export const card = (title, ...content) => h("section", {}, h("h2", {}, title), content);

export const columns = (...cards) => h("div", { class: "columns" }, cards);

/** Those whose value is null, undefined or false are left out. */
export function facts(pairs) {
  const shown = Object.entries(pairs).filter(([, value]) => value != null && value !== false);
  return h(
    "dl",
    {},
    shown.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** Can be scrolled by keyboard. */
export function scroller(label, content, kind = "") {
  return h(
    "div",
    { class: `scroller ${kind}`, tabindex: 0, role: "region", "aria-label": label },
    content,
  );
}

/** A title that ends in `#` is that of numbers. */
export function grid(label, titles, rows) {
  const kind = (index) => (titles[index].endsWith?.("#") ? "number" : null);
  const title = (it, index) =>
    h("th", { scope: "col", class: kind(index) }, kind(index) ? it.slice(0, -1) : it);
  const row = (cells) =>
    h(
      "tr",
      {},
      cells.map((cell, index) => h("td", { class: kind(index) }, cell)),
    );
  const table = h(
    "table",
    {},
    h("thead", {}, h("tr", {}, titles.map(title))),
    h("tbody", {}, rows.map(row)),
  );
  return scroller(label, table);
}

export const note = (...text) => h("p", { class: "note" }, text);

export const command = (line) => h("pre", { class: "command" }, line);

export const log = (label, text) => scroller(label, h("pre", {}, text));

/** Says why there is nothing, and what would change that. */
export function empty(what, how, line) {
  return h("div", { class: "empty" }, h("h2", {}, what), note(how), line && command(line));
}

export function failure({ code, cause, fix, traceback }, ...waysOut) {
  const says = h("p", {}, h("strong", {}, code), ` ${cause}`);
  return h(
    "div",
    { class: "notice bad" },
    says,
    fix && h("p", {}, fix),
    traceback && log("Traceback", traceback),
    waysOut,
  );
}

export const warning = (...text) => h("div", { class: "notice late" }, text);

/** Links that each set `query[key]` to one of `values`. */
export function choices(page, query, key, values) {
  const choice = (value) => {
    const href = address(page, null, { ...query, [key]: value });
    return h("a", { href, "aria-current": (query[key] ?? "") === value && "true" }, value || "all");
  };
  return h("nav", { class: "choices", "aria-label": `By ${key}` }, ["", ...values].map(choice));
}
