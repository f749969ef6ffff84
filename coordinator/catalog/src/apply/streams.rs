use std::mem;

use tabletide_common::{Name, Result};
use tabletide_proto::stored::stream_event::Change;
use tabletide_proto::stored::{Batch, RowsStaged, Setback, Stream};

use super::present;
use crate::{Catalog, Subject};

impl Catalog {
    pub(super) fn apply_to_stream(&mut self, name: Name, change: Change) -> Result<()> {
        let stream = present(self.streams.get_mut(&name), &name)?;
        match change {
            Change::Enabled(enabled) => stream.enabled = enabled,
            Change::Started(started) => {
                (stream.epoch, stream.worker, stream.sequence) =
                    (started.epoch, Some(started.worker), 0);
                stream.parts_logged = 0;
                end_wait(&mut stream.reader_setback);
                self.take_id(started.epoch.0);
            }
            Change::Stopped(epoch) => {
                (stream.epoch, stream.worker) = (epoch, None);
                end_wait(&mut stream.reader_setback);
                self.take_id(epoch.0);
            }
            Change::ReaderFailed(setback) => stream.reader_setback = Some(setback),
            Change::Staged(staged) => {
                let batch = staged.closes.unwrap_or_default();
                stage(stream, staged);
                self.take_id(batch.0);
            }
            Change::Warned(warning) => stream.warnings.push(warning),
            Change::Reset(_) => {
                let former_position = stream.position.take().or(stream.former_position.take());
                let Stream { name, enabled, epoch, published, .. } = mem::take(stream);
                *stream = Stream {
                    name,
                    enabled,
                    epoch,
                    published,
                    former_position,
                    ..Stream::default()
                };
                self.recheck_plans();
            }
            Change::Blocked(setback) => stream.batch_setback = Some(setback),
            Change::Released(_) => end_wait(&mut stream.batch_setback),
            Change::Skipped(_) => {
                take_first_batch(stream)?;
                self.recheck_plans();
            }
            Change::WorkerLost(_) => stream.workers_lost += 1,
            Change::Finished(finished) => stream.finished = finished,
            Change::BadMessageMet(message) => stream.bad_message = Some(message),
            Change::BadMessageSkipped(_) => {
                stream.position = Some(present(stream.bad_message.take(), "a bad message")?.past);
                stream.reader_setback = None;
            }
        }
        self.agenda.insert(Subject::Batches(name));
        Ok(())
    }

    pub(super) fn commit_batch(&mut self, name: &Name) -> Result<()> {
        let stream = present(self.streams.get_mut(name), name)?;
        for rows in take_first_batch(stream)?.rows {
            if !stream.published.contains(&rows.table) {
                stream.published.push(rows.table);
            }
        }
        self.agenda.insert(Subject::Batches(name.clone()));
        Ok(())
    }
}

fn stage(stream: &mut Stream, staged: RowsStaged) {
    stream.parts_logged += staged.rows.len() as u64;
    stream.open.extend(staged.rows);
    if let Some(id) = staged.closes {
        stream.waiting.push(Batch {
            id,
            rows: mem::take(&mut stream.open),
            position: staged.position.text.clone(),
            is_load: staged.is_load,
            plan: None,
        });
    }
    stream.sequence = staged.sequence;
    stream.bad_message.take_if(|_| stream.position.as_ref() != Some(&staged.position));
    stream.position = Some(staged.position);
    (stream.reader_setback, stream.workers_lost) = (None, 0);
}

fn take_first_batch(stream: &mut Stream) -> Result<Batch> {
    present(stream.waiting.first(), format_args!("a batch of {}", stream.name))?;
    stream.batch_setback = None;
    Ok(stream.waiting.remove(0))
}

pub(super) fn end_wait(setback: &mut Option<Setback>) {
    if let Some(setback) = setback {
        setback.retry_at = None;
    }
}
