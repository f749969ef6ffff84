//! Going on from a checkpoint whose log is lost.
//!
//! What that log went on to hand out is unknown, and sources, destinations and workers may remember
//! it. So every count jumps past anything that it can have reached, and nothing touches the outside
//! world until someone has looked and resumed.

use tabletide_proto::stored::Nothing;
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::stream_event::Change;

use super::Decision;

const WARNING: &str = "the catalog was restored from a checkpoint, so this stream goes on from an \
    older position; `tdk fn update --reset-stage` starts as new";

impl Decision<'_> {
    pub(super) fn restore(&mut self, floor: u64) {
        self.events.push(Kind::Restored(floor));
        self.last_id = floor;
        for stream in self.catalog.streams() {
            self.stop_reader(&stream.name);
            if !stream.warnings.iter().any(|warning| warning == WARNING) {
                self.change_stream(&stream.name, Change::Warned(WARNING.to_owned()));
            }
        }
    }

    pub(super) fn resume(&mut self) {
        if self.catalog.is_paused() {
            self.events.push(Kind::Resumed(Nothing {}));
        }
    }
}
