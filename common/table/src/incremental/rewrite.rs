//! Puts rewritten files in the place of those that they were made from, in any later version.
//!
//! A rewrite is built from one version while merges go on, with no lock. That is safe because all
//! that can happen to an entry meanwhile is that more of its rows are deleted, or that it leaves
//! the table and never returns. The outputs hold the inputs' live rows in order, so a row's place
//! in them is the number of live rows before it, and whatever has gone from the inputs since is
//! deleted there. The outputs then hold just what the remaining inputs do. If none remains, as
//! after a truncate or when the rewrite has been applied already, nothing is done.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use tabletide_common::Result;
use tabletide_proto::stored;

use super::Entry;

pub(super) struct Rewrite {
    /// As they were when they were read.
    pub(super) inputs: Vec<Entry>,
    pub(super) outputs: Vec<Entry>,
}

impl Rewrite {
    pub(super) fn decode(stored: stored::Rewrite) -> Result<Self> {
        let decode =
            |entries: Vec<_>| entries.into_iter().map(Entry::decode).collect::<Result<_>>();
        Ok(Self { inputs: decode(stored.inputs)?, outputs: decode(stored.outputs)? })
    }

    pub(super) fn encode(&self) -> Result<stored::Rewrite> {
        let encode = |entries: &[Entry]| entries.iter().map(Entry::encode).collect::<Result<_>>();
        Ok(stored::Rewrite { inputs: encode(&self.inputs)?, outputs: encode(&self.outputs)? })
    }

    pub(super) fn apply(&self, files: &mut Vec<Entry>) {
        let places: HashMap<_, _> = files.iter().zip(0..).map(|(file, at)| (file.id, at)).collect();
        let remaining: Vec<usize> =
            self.inputs.iter().filter_map(|input| places.get(&input.id).copied()).collect();
        let Some(&start) = remaining.first() else { return };
        let replaced = start..start + remaining.len();
        if !remaining.into_iter().eq(replaced.clone()) {
            return;
        }
        let (mut outputs, mut first) = (self.outputs.clone(), 0);
        for input in &self.inputs {
            match places.get(&input.id) {
                None => delete(&mut outputs, first..first + input.live_rows()),
                Some(&at) => {
                    for position in &*files[at].deleted - &*input.deleted {
                        let row = first + u64::from(position) - input.deleted.rank(position);
                        delete(&mut outputs, row..row + 1);
                    }
                }
            }
            first += input.live_rows();
        }
        files.splice(replaced, outputs.into_iter().filter(|output| output.live_rows() > 0));
    }
}

/// Deletes rows that are counted across `files`.
fn delete(files: &mut [Entry], rows: Range<u64>) {
    let mut first = 0;
    for file in files {
        let position = |row: u64| row.saturating_sub(first).min(file.rows.into()) as u32;
        let positions = position(rows.start)..position(rows.end);
        if !positions.is_empty() {
            Arc::make_mut(&mut file.deleted).insert_range(positions);
        }
        first += u64::from(file.rows);
    }
}
