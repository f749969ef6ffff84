import { get } from "../api.js";
import { bytes, count, duration, moment } from "../format.js";
import {
  badge,
  card,
  columns,
  command,
  empty,
  facts,
  failure,
  fullName,
  grid,
  heading,
  link,
  log,
  note,
  warning,
} from "../parts.js";
import { curve, plot } from "../plot.js";

const lag = (secs) => (secs == null ? null : duration(secs * 1000));
const series = (samples, field) => samples.map((sample) => [sample.at, sample[field]]);

export async function streamsPage() {
  const streams = await get("streams");
  const row = ({ stream, samples }) => [
    link("stream", fullName(stream)),
    badge(stream.state),
    curve("Rows a second", series(samples, "rate")),
    lag(stream.lag),
    count(stream.rows_waiting),
    stream.worker,
    stream.error?.code,
  ];
  const titles = ["Stream", "State", "Throughput", "Lag#", "Rows waiting#", "Worker", "Error"];
  const how = "Registering a stream_publisher starts one. It needs a connection to its source:";
  const list = () => grid("Streams", titles, streams.map(row));
  return [
    heading("", "Streams"),
    streams.length
      ? list()
      : empty("No streams yet", how, "tdk connection template --type postgres"),
  ];
}

export async function streamPage({ subject: [collection, name] }) {
  const [{ stream, samples }, { text }] = await Promise.all([
    get("stream", { collection, name }),
    get("stream/logs", { collection, name }),
  ]);
  const retry = stream.blocked_plan
    ? `tdk plan recover --plan ${stream.blocked_plan}`
    : `tdk stream enable --coll ${collection} --name ${name}`;
  return [
    heading("stream", fullName(stream), badge(stream.state)),
    facts({
      Function: link("function", fullName(stream)),
      Worker: stream.worker,
      Position: stream.position,
      Lag: lag(stream.lag),
      Waiting: `${count(stream.rows_waiting)} row(s), ${count(stream.batches_waiting)} batch(es)`,
      "Log kept by the source": stream.retained_bytes != null && bytes(stream.retained_bytes),
      Pass: stream.pass && `${stream.pass}, ${count(stream.pass_progress * 100)}% done`,
      Failures: stream.failures > 0 && stream.failures,
      "Next retry": stream.retry_at && moment(stream.retry_at),
      "Blocked by": stream.blocked_plan && ["plan ", link("plan", stream.blocked_plan)],
    }),
    stream.error && failure(stream.error, note("To try again at once:"), command(retry)),
    stream.warnings.map((it) => warning(it)),
    columns(
      card("Lag", plot("Lag", series(samples, "lag"), lag)),
      card("Throughput", plot("Rows a second", series(samples, "rate"), count)),
    ),
    card(
      "The reader's log",
      text ? log("The reader's log", text) : note("It has logged nothing yet."),
    ),
  ];
}
