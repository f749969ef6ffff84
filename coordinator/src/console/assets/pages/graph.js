import { get } from "../api.js";
import { h, svg } from "../dom.js";
import { choices, empty, heading, note, scroller, tone } from "../parts.js";
import { NODE_HEIGHT, layout, model, shorten } from "./graph-model.js";

const CORNERS = { function: NODE_HEIGHT / 2, table: 5, source: 0, destination: 0 };
// Below this, names cannot be read, so a large graph scrolls until it is zoomed out by hand.
const SMALLEST_UNASKED = 0.6;
let [asked, shown] = [null, 1];

/** Takes a factor, or `fit`. */
export function zoom(value) {
  asked = value === "fit" ? value : Math.min(2, Math.max(0.02, shown * value));
}

export async function graphPage({ query }) {
  const all = await get("graph");
  const { nodes, edges } = model(all, query.collection);
  if (!nodes.length) {
    const how = "Register a function, and it appears here with its tables. To start a project:";
    return [heading("", "Graph"), empty("Nothing is registered yet", how, "tdk init shop")];
  }
  const collections = [...new Set(all.functions.map(({ name }) => name.split("/")[0]))];
  const button = (value, text) => h("button", { "data-action": "zoom", "data-value": value }, text);
  const buttons = h(
    "div",
    { class: "tools" },
    button(0.75, "Zoom out"),
    button(1.33, "Zoom in"),
    button("fit", "Fit"),
  );
  return [
    heading(
      "",
      "Graph",
      collections.length > 1 && choices("graph", query, "collection", collections),
      buttons,
    ),
    scroller("The graph", picture(nodes, edges), "graph"),
    note(
      "Round: a function. Square: a table. Dotted: a source or destination. A dashed arrow is an input that does not trigger.",
    ),
  ];
}

function picture(nodes, edges) {
  const graph = layout({ nodes, edges });
  const { width, height } = graph.graph();
  const fitting = Math.min(
    1,
    (document.querySelector("main").clientWidth - 60) / width,
    (innerHeight - 220) / height,
  );
  shown = asked === "fit" ? fitting : (asked ?? Math.max(SMALLEST_UNASKED, fitting));
  const tip = {
    id: "tip",
    viewBox: "0 0 8 8",
    refX: 8,
    refY: 4,
    markerWidth: 6,
    markerHeight: 6,
    orient: "auto",
  };
  // In the order of the flow, which is then that of the Tab key.
  const placed = nodes
    .map((node) => [node, graph.node(node.id)])
    .sort(([, a], [, b]) => a.x - b.x || a.y - b.y);
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width: width * shown, height: height * shown },
    svg("marker", tip, svg("path", { d: "M0 0L8 4L0 8z" })),
    edges.map((edge) => arrow(edge, graph)),
    placed.map(([node, place]) => box(node, place)),
  );
}

function arrow({ from, to, triggers }, graph) {
  const [start, end] = [graph.node(from), graph.node(to)];
  const way = Math.sign(end.x - start.x);
  const between = graph.edge(from, to).points.slice(2, -2);
  const side = ({ x, y, width }, sign) => ({
    x: x + (sign * width) / 2,
    y: y + (way < 0 ? 12 : 0),
  });
  const [first, ...rest] = [side(start, way), ...between, side(end, -way)];
  const bend = ({ x, y }, index) => {
    const before = rest[index - 1] ?? first;
    const middle = (before.x + x) / 2;
    return `C${middle} ${before.y} ${middle} ${y} ${x} ${y}`;
  };
  const d = `M${first.x} ${first.y}${rest.map(bend).join("")}`;
  return svg("path", { class: triggers ? "edge" : "edge passive", d, "marker-end": "url(#tip)" });
}

function box({ kind, name, detail, state, href }, { x, y, width, height }) {
  return svg(
    "a",
    { class: `node ${kind} ${tone(state)}`, href, transform: `translate(${x} ${y})` },
    svg("title", {}, `${kind} ${name}: ${detail}`),
    svg("rect", { x: -width / 2, y: -height / 2, width, height, rx: CORNERS[kind] }),
    svg("text", { class: "name", y: -3 }, shorten(name)),
    svg("text", { y: 13 }, shorten(detail)),
  );
}
