// A value over time. A point is `[milliseconds, value]`, and a null value leaves a gap.

import { h, svg } from "./dom.js";
import { dayOrTime } from "./format.js";
import { note } from "./parts.js";

const [WIDTH, HEIGHT] = [600, 100];

export function plot(label, points, format) {
  const known = points.filter(([, value]) => value != null);
  if (known.length < 2) return note("There is too little to plot yet.");
  const summary = `${label}: now ${format(known.at(-1)[1])}, at most ${format(highest(points))}`;
  const ends = [points[0], points.at(-1)].map(([at]) => h("span", {}, dayOrTime(at)));
  return h(
    "figure",
    {},
    h("figcaption", {}, summary),
    curve(summary, points),
    h("div", { class: "axis" }, ends),
  );
}

/** The plot without its words, for a row of a list. */
export function curve(label, points) {
  const [first, last, top] = [points[0]?.[0], points.at(-1)?.[0], highest(points) || 1];
  const x = (at) => (((at - first) / (last - first || 1)) * WIDTH).toFixed(1);
  const y = (value) => (HEIGHT - (value / top) * HEIGHT).toFixed(1);
  const shapes = stretches(points).flatMap((stretch) => {
    const line = stretch.map(([at, value]) => `${x(at)},${y(value)}`).join(" ");
    const ground = `${x(stretch.at(-1)[0])},${HEIGHT} ${x(stretch[0][0])},${HEIGHT}`;
    return [svg("polygon", { points: `${line} ${ground}` }), svg("polyline", { points: line })];
  });
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" };
  return svg("svg", { class: "curve", role: "img", "aria-label": label, ...frame }, shapes);
}

const highest = (points) => Math.max(0, ...points.map(([, value]) => value ?? 0));

function stretches(points) {
  const all = [[]];
  for (const point of points) {
    if (point[1] == null) all.push([]);
    else all.at(-1).push(point);
  }
  return all.filter((stretch) => stretch.length);
}
