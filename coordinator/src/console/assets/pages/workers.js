import { moment } from "../format.js";
import { badge, empty, facts, grid, heading } from "../parts.js";

export function workersPage({ server: { status, workers } }) {
  const row = (worker) => [
    worker.name,
    badge(worker.draining ? "draining" : "ready"),
    `${worker.runs} of ${worker.slots}`,
    worker.streams,
    moment(worker.connected_at),
  ];
  const titles = ["Worker", "State", "Slots in use#", "Streams#", "Connected"];
  const none = empty(
    "No worker is connected",
    "Nothing runs until one is.",
    "tdkserver worker --etcd URLS --store URL",
  );
  return [
    heading("", "Workers"),
    facts({
      Leader: status.leader,
      Since: moment(status.started_at),
      Release: status.version,
      "Active plans": status.active_plans,
    }),
    workers.length ? grid("Workers", titles, workers.map(row)) : none,
  ];
}
