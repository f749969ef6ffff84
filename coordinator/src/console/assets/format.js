// Numbers and times for people.

import { now } from "./api.js";
import { h } from "./dom.js";

export const count = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });

export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  return `${count(size / 1024 ** power)} ${units[power]}`;
}

export function duration(millis) {
  const units = [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["min", 60_000],
    ["s", 1000],
  ];
  const [unit, length] = units.find(([, length]) => millis >= length) ?? ["ms", 1];
  return `${count(length === 1 ? Math.round(millis) : millis / length)} ${unit}`;
}

export function moment(millis) {
  const datetime = new Date(millis).toISOString();
  const apart = Math.abs(now() - millis);
  const length = duration(apart).replace(/\.\d/, "");
  const text = apart < 1000 ? "now" : millis < now() ? `${length} ago` : `in ${length}`;
  return h("time", { datetime, title: datetime }, text);
}

export const timeOfDay = (millis) => new Date(millis).toLocaleTimeString("en-GB");

export function dayOrTime(millis) {
  const date = new Date(millis);
  return now() - millis < 86_400_000 ? timeOfDay(millis) : date.toLocaleDateString("en-CA");
}
