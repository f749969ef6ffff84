import { get } from "../api.js";
import { moment } from "../format.js";
import { address, badge, card, facts, heading, link, listed, note } from "../parts.js";
import { h } from "../dom.js";
import { planList } from "./plans.js";

export async function functionPage({ subject: [collection, name] }) {
  const [{ function: found, activity }, { plans }] = await Promise.all([
    get("function", { collection, name }),
    get("plans", { collection, name, limit: 20 }),
  ]);
  const { spec } = found;
  const table = (text) => {
    const [local] = text.split("@");
    return h(
      "a",
      { href: address("table", local.includes("/") ? local : `${collection}/${local}`) },
      text,
    );
  };
  const outputs = [...spec.outputs, ...spec.action_outputs].map((output) => table(output.table));
  const outside = spec.source ?? spec.destination;
  const howToRun = `It has not run yet. To run it: tdk fn trigger --coll ${collection} --name ${name}`;
  return [
    heading(
      spec.kind.replace("_", " "),
      `${collection}/${name}`,
      badge(found.enabled ? (activity?.state ?? "idle") : "disabled"),
    ),
    facts({
      Reads: spec.inputs.length > 0 && listed(spec.inputs.map(table)),
      Writes: outputs.length > 0 && listed(outputs),
      [spec.source ? "Source" : "Destination"]:
        outside && `${outside.type}: ${outside.slots.join(", ")}`,
      Stream: spec.stream && link("stream", `${collection}/${name}`),
      Schedule: spec.trigger?.cron?.mask,
      "Next tick": found.next_tick_at && moment(found.next_tick_at),
      File: spec.file,
      Code: found.code_hash.slice(0, 12),
      Updated: moment(found.updated_at),
    }),
    card("Recent plans", plans.length ? planList(plans) : note(howToRun)),
  ];
}
