// Turns the server's functions, tables and streams into nodes and edges, and lays them out.

import dagre from "../vendor/dagre.js";
import { count } from "../format.js";
import { address, fullName } from "../parts.js";

export const NODE_HEIGHT = 46;
const LONGEST_LABEL = 26;

/** With a `collection`, only its functions and what they touch. */
export function model({ functions, tables, streams }, collection) {
  const [nodes, edges] = [new Map(), []];
  const tablesByName = new Map(tables.map((table) => [fullName(table), table]));
  const streamStates = new Map(streams.map((stream) => [fullName(stream), stream.state]));
  const add = (node) => (nodes.set(node.id, node), node.id);
  const addTable = (name) => add(tableNode(name, tablesByName.get(name)));
  const isShown = (name) => !collection || name.startsWith(`${collection}/`);

  for (const each of functions.filter(({ name }) => isShown(name))) {
    const id = add(functionNode(each, streamStates.get(each.name)));
    for (const table of new Set([...each.inputs, ...each.triggers])) {
      edges.push({ from: addTable(table), to: id, triggers: each.triggers.includes(table) });
    }
    for (const table of each.outputs) edges.push({ from: id, to: addTable(table), triggers: true });
    if (each.system) {
      const outside = add(outsideNode(each, nodes.get(id).state));
      const [from, to] = each.kind === "subscriber" ? [id, outside] : [outside, id];
      edges.push({ from, to, triggers: true });
    }
  }
  [...tablesByName.keys()].filter(isShown).forEach(addTable);
  return { nodes: [...nodes.values()], edges };
}

function functionNode({ name, kind, enabled, activity }, streamState) {
  const state = streamState ?? (enabled ? (activity?.state ?? "idle") : "disabled");
  const href = address(streamState ? "stream" : "function", name);
  const detail = `${streamState ? "stream" : kind} · ${state}`;
  return { id: `function ${name}`, kind: "function", name, detail, state, href };
}

function tableNode(name, table) {
  const head = table?.head;
  const detail = head
    ? `v${head.version} · ${count(head.rows)} ${head.rows === 1 ? "row" : "rows"}`
    : table
      ? "no version yet"
      : "missing";
  const state = head ? "ready" : "idle";
  return { id: `table ${name}`, kind: "table", name, detail, state, href: address("table", name) };
}

function outsideNode({ name, kind, system, slots }, state) {
  const role = kind === "subscriber" ? "destination" : "source";
  const detail = slots?.join(", ") || role;
  const href = address("function", name);
  return { id: `${role} ${name}`, kind: role, name: system, detail, state, href };
}

export function shorten(text) {
  return text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text;
}

let laidOut = { shape: null };

/** Kept until the shape changes, since a large graph takes a moment. */
export function layout({ nodes, edges }) {
  const shape = JSON.stringify([nodes.map(({ id }) => id), edges]);
  if (shape !== laidOut.shape) {
    const graph = new dagre.graphlib.Graph();
    graph.setGraph({ rankdir: "LR", nodesep: 22, ranksep: 34, marginx: 16, marginy: 16 });
    for (const { id, name } of nodes) {
      const width = Math.max(156, shorten(name).length * 7.6 + 26);
      graph.setNode(id, { width, height: NODE_HEIGHT });
    }
    for (const { from, to, triggers } of edges)
      graph.setEdge(from, to, { weight: triggers ? 2 : 1 });
    dagre.layout(graph);
    laidOut = { shape, graph };
  }
  return laidOut.graph;
}
