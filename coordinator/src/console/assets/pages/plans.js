import { get, now } from "../api.js";
import { svg } from "../dom.js";
import { duration, moment } from "../format.js";
import {
  badge,
  card,
  choices,
  command,
  empty,
  facts,
  failure,
  grid,
  heading,
  link,
  listed,
  log,
  note,
  tone,
  versionLink,
  warning,
} from "../parts.js";

const STATUSES = ["queued", "running", "delivering", "committed", "failed", "cancelled"];

const took = (plan) => duration((plan.finished_at ?? now()) - plan.created_at);

export async function plansPage({ query }) {
  const { plans, more } = await get("plans", { status: query.status ?? "", limit: 100 });
  const none = query.status
    ? empty(`No plan is ${query.status}`, "Pick another status above.")
    : empty(
        "Nothing has run yet",
        "A trigger starts a plan.",
        "tdk fn trigger --coll shop --name load_orders",
      );
  return [
    heading("", "Plans", choices("plans", query, "status", STATUSES)),
    plans.length ? planList(plans) : none,
    more && note("These are the newest. `tdk plan list --max-result N` goes further back."),
  ];
}

export function planList(plans) {
  const row = (plan) => [
    link("plan", plan.id),
    badge(plan.status),
    link("function", plan.function),
    plan.trigger,
    moment(plan.created_at),
    plan.runs,
    took(plan),
  ];
  return grid(
    "Plans",
    ["Plan", "Status", "Function", "Trigger", "Started", "Runs#", "Took#"],
    plans.map(row),
  );
}

export async function planPage({ subject: [id] }) {
  const [{ plan, recoverable }, logs] = await Promise.all([
    get("plan", { plan: id }),
    get("plan/logs", { plan: id }),
  ]);
  const raised = plan.runs.find((run) => run.status === "failed")?.error;
  const error = plan.error && {
    ...plan.error,
    traceback: plan.error.traceback || raised?.traceback,
  };
  const recovery = (recoverable || plan.retry_at) && [
    note("Once the cause is mended:"),
    command(`tdk plan recover --plan ${plan.id}`),
  ];
  const printed = logs.filter(({ text }) => text);
  return [
    heading("plan", plan.id, badge(plan.status)),
    facts({
      Function: link("function", plan.function),
      Trigger: plan.trigger,
      Started: moment(plan.created_at),
      Took: took(plan),
      "Next try": plan.retry_at && moment(plan.retry_at),
    }),
    error ? failure(error, recovery) : recovery,
    plan.warnings.map((text) => warning(text)),
    card("Runs", timeline(plan)),
    card(
      "Logs",
      printed.length
        ? printed.map((it) => [note(it.function), log(`Log of ${it.function}`, it.text)])
        : note("No run has printed anything."),
    ),
  ];
}

function timeline(plan) {
  const end = plan.finished_at ?? now();
  const start = Math.min(end, ...plan.runs.map((run) => run.started_at ?? end));
  const share = (millis) => (millis / (end - start || 1)) * 100;
  const row = (run) => {
    const length = run.started_at && (run.finished_at ?? end) - run.started_at;
    const bar =
      run.started_at &&
      svg("rect", {
        x: `${share(run.started_at - start)}%`,
        width: `${Math.max(share(length), 0.5)}%`,
        height: "100%",
        rx: 3,
      });
    return [
      link("function", run.function),
      badge(run.status),
      svg("svg", { class: `bar ${tone(run.status)}`, "aria-hidden": true }, bar),
      run.started_at && duration(length),
      run.worker,
      listed(run.reads.slice(0, 5).map(versionLink)).concat(run.reads.length > 5 ? ", …" : []),
      listed(run.writes.map(versionLink)),
    ];
  };
  return grid(
    "Runs",
    ["Function", "Status", "Timeline", "Took#", "Worker", "Read", "Wrote"],
    plan.runs.map(row),
  );
}
