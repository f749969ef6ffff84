//! A worker that reads nothing and runs nothing, for the benchmark `commits`.
//!
//! It closes an empty batch of each stream as soon as the last has committed, and answers every run
//! with the same file. So a real coordinator commits as fast as it and its log can.
//!
//! Usage: `phantom URL STORE FILE STREAMS COMMITS`, with `TDK_WORKER_TOKEN` set. It drives `STREAMS`
//! of the streams until they have made `COMMITS`, and prints the median seconds of one.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::time::Instant;

use tabletide_common::ids::Epoch;
use tabletide_common::{Name, layout};
use tabletide_proto::stored::{Nothing, Written};
use tabletide_proto::worker::worker_service_client::WorkerServiceClient;
use tabletide_proto::worker::{
    BatchReady, Hello, Leaving, Report, RunFinished, RunOutput, StreamReport, order, report,
    stream_report,
};
use tabletide_table::Store;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

struct Stream {
    name: Name,
    sequence: u64,
    sent_at: Instant,
}

impl Stream {
    fn next_batch(&mut self, epoch: Epoch) -> report::Kind {
        (self.sequence, self.sent_at) = (self.sequence + 1, Instant::now());
        let ready = BatchReady { sequence: self.sequence, closes: true, ..BatchReady::default() };
        let kind = Some(stream_report::Kind::Ready(ready));
        report::Kind::Stream(StreamReport { name: self.name.clone(), epoch, kind })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, store, file, at_once, commits] = &arguments[..] else {
        return Err("usage: phantom URL STORE FILE STREAMS COMMITS".into());
    };
    let (at_once, commits): (usize, usize) = (at_once.parse()?, commits.parse()?);
    let cache = tempfile::tempdir()?;
    let store = Store::open(store, cache.path(), 1 << 20).await?;
    let path = format!("{}/phantom.parquet", layout::DATA);
    let returned = store.import(path, Path::new(file)).await?;
    let output = RunOutput { written: Some(Written { returned, ..Written::default() }) };

    let (outbox, reports) = mpsc::unbounded_channel();
    let send = |kind| outbox.send(Report { kind: Some(kind) }).map_err(|_| "the session ended");
    let store_identity = store.get(layout::IDENTITY).await?.ok_or("the store is new")?;
    let hello = Hello { name: "phantom".into(), slots: 1000, store_identity, ..Hello::default() };
    send(report::Kind::Hello(hello))?;
    let mut request = tonic::Request::new(UnboundedReceiverStream::new(reports));
    let bearer = format!("Bearer {}", std::env::var("TDK_WORKER_TOKEN")?);
    request.metadata_mut().insert("authorization", bearer.parse()?);
    let mut client = WorkerServiceClient::connect(url.clone()).await?;
    let mut orders = client.session(request).await?.into_inner();

    let (mut streams, mut took, mut begun) = (HashMap::new(), Vec::new(), 0);
    while let Some(order) = orders.message().await?.and_then(|order| order.kind) {
        let epoch = match order {
            order::Kind::StartStream(start) if streams.len() < at_once => {
                let stream = Stream { name: start.name, sequence: 0, sent_at: Instant::now() };
                streams.insert(start.epoch, stream);
                start.epoch
            }
            order::Kind::UpdateStream(update) if !update.busy => {
                took.extend(streams.get(&update.epoch).map(|stream| stream.sent_at.elapsed()));
                update.epoch
            }
            order::Kind::Run(job) => {
                let (attempt, outputs) = (job.attempt, vec![output.clone()]);
                send(report::Kind::RunFinished(RunFinished {
                    attempt,
                    outputs,
                    ..Default::default()
                }))?;
                continue;
            }
            order::Kind::Heartbeat(_) => {
                send(report::Kind::Heartbeat(Nothing {}))?;
                continue;
            }
            order::Kind::Dismiss(_) => {
                took.sort_unstable();
                println!("{}", took[took.len() / 2].as_secs_f64());
                return Ok(());
            }
            _ => continue,
        };
        if took.len() == commits {
            send(report::Kind::Leaving(Leaving { at_once: true }))?;
        } else if let Some(stream) = streams.get_mut(&epoch).filter(|_| begun < commits) {
            begun += 1;
            send(stream.next_batch(epoch))?;
        }
    }
    Err("the session ended".into())
}
