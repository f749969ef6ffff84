import { get, getOnce } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, moment } from "../format.js";
import {
  address,
  card,
  columns,
  empty,
  facts,
  failure,
  fullName,
  grid,
  heading,
  link,
  note,
  versionLink,
} from "../parts.js";
import { plot } from "../plot.js";

const [ROWS, VERSIONS, RELATIVES] = [50, 200, 30];

const mode = (table) => (table.mode === "unspecified" ? "replace" : table.mode);

export async function tablesPage() {
  const { tables } = await get("tables");
  const row = (table) => [
    link("table", fullName(table)),
    mode(table),
    table.writer && link("function", table.writer),
    table.head?.version,
    table.head && count(table.head.rows),
    bytes(table.bytes_kept),
    table.head && moment(table.head.committed_at),
  ];
  const titles = ["Table", "Mode", "Writer", "Version#", "Rows#", "Kept#", "Written"];
  const how = "A table exists from the moment that its function is registered.";
  const list = () => grid("Tables", titles, tables.map(row));
  return [
    heading("", "Tables"),
    tables.length
      ? list()
      : empty("No tables yet", how, "tdk fn register --coll shop --path pipeline.py"),
  ];
}

export async function tablePage({ subject: [collection, name], query }) {
  const { table, versions, more } = await get("table", { collection, name, limit: VERSIONS });
  const title = heading("table", fullName(table));
  if (!table.head) {
    const trigger =
      table.writer && `tdk fn trigger --coll ${collection} --name ${table.writer.split("/")[1]}`;
    return [
      title,
      empty("No version yet", "It gets one when its function's plan commits.", trigger),
    ];
  }
  const picked = { collection, name: `${name}@${query.version ?? table.head.version}` };
  const [chosen] = query.version
    ? (await get("table", { ...picked, limit: 1 })).versions
    : [table.head];
  const [rows, quality, lineage] = await Promise.all([
    getOnce("table/rows", { ...picked, limit: ROWS, plan: chosen.plan }).catch((error) => ({
      error,
    })),
    getOnce("table/quality", { ...picked, plan: chosen.plan }),
    get("table/lineage", { ...picked, limit: RELATIVES }),
  ]);
  const newest = h("a", { href: address("table", fullName(table)) }, "follow the newest");
  const sizes = versions.map((version) => [version.committed_at, version.bytes]).reverse();
  return [
    title,
    facts({
      Version: [chosen.version, query.version && [" (", newest, ")"]],
      Rows: count(chosen.rows),
      Size: bytes(chosen.bytes),
      Committed: moment(chosen.committed_at),
      Plan: link("plan", chosen.plan),
      Writer: table.writer && link("function", table.writer),
      Mode: [mode(table), table.keys.length > 0 && ` on ${table.keys.join(", ")}`],
    }),
    card(
      chosen.rows > ROWS ? `The first ${ROWS} rows` : "Rows",
      rows.error ? failure(rows.error) : cells("Rows", rows),
    ),
    columns(
      card("Size over time", plot("Size", sizes, bytes)),
      card("Schema", grid("Schema", ["Column", "Type"], rows.columns ?? [])),
      card(
        more ? `The last ${VERSIONS} versions` : "Versions",
        versionList(fullName(table), versions),
      ),
      card("Lineage", relatives(lineage)),
    ),
    card(
      "Data quality",
      quality.length
        ? quality.map(qualityTable)
        : note("No DataQuality action wrote beside this version."),
    ),
  ];
}

function cells(label, { columns: fields, rows }) {
  if (!rows.length) return note("This version has no rows.");
  const cell = (text) =>
    text === null ? h("span", { class: "note" }, "null") : h("span", { class: "cell" }, text);
  return grid(
    label,
    fields.map(([name]) => [name]),
    rows.map((row) => row.map(cell)),
  );
}

function versionList(table, versions) {
  const row = ({ version, plan, committed_at, rows, has_data }) => [
    h("a", { href: address("table", table, { version }) }, version),
    link("plan", plan),
    moment(committed_at),
    has_data ? count(rows) : "no data",
  ];
  return grid("Versions", ["Version", "Plan", "Committed", "Rows#"], versions.map(row));
}

function relatives({ upstream, downstream }) {
  const row = (relation) => (origin) => [
    origin.depth ? relation : "this",
    versionLink(origin),
    link("function", origin.function),
    origin.source_position,
  ];
  const later = downstream.versions.filter(({ depth }) => depth);
  const rows = [
    ...upstream.versions.map(row("made from")).reverse(),
    ...later.map(row("went into")),
  ];
  const more =
    (upstream.more || downstream.more) && note("There are more: `tdk table lineage` lists all.");
  return [grid("Lineage", ["Relation", "Version", "By", "Source position"], rows), more];
}

function qualityTable(written) {
  const size = note(versionLink(written), `, ${count(written.rows)} row(s)`);
  return [size, written.summary && cells("Data quality", written.summary)];
}
