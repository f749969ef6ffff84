//! Which log a server is writing.
//!
//! A promoted standby keeps the system identifier, and writes on from wherever it had come to. Its
//! LSNs from there on are those of other changes on the old primary. What tells the two logs apart
//! is the timeline, whose history says where each earlier one was left.

use tabletide_common::{Code, Context, Result};
use tokio_postgres::error::SqlState;

use crate::failure::unexpected;
use crate::lsn::Lsn;
use crate::wire::Session;

pub(super) struct System {
    pub(super) id: u64,
    pub(super) timeline: u32,
    pub(super) log_end: Lsn,
    /// The earlier timelines, oldest first, and where this log left each.
    forks: Vec<(u32, Lsn)>,
}

impl System {
    pub(super) async fn identify(session: &mut Session) -> Result<Self> {
        let [id, timeline, log_end] = session.query_row("IDENTIFY_SYSTEM").await?;
        let timeline = timeline.parse().context(Code::SourceProtocol, "the timeline")?;
        Ok(Self {
            id: id.parse().context(Code::SourceProtocol, "the system identifier")?,
            timeline,
            log_end: log_end.parse()?,
            forks: forks(&history(session, timeline).await?)?,
        })
    }

    /// Zero for the first timeline, and where the history has been removed.
    pub(super) fn timeline_start(&self) -> Lsn {
        self.forks.last().map(|(_, lsn)| *lsn).unwrap_or_default()
    }

    /// Why this log does not hold `lsn` of `timeline`, which began at `start` unless that is zero.
    pub(super) fn divergence(&self, timeline: u32, start: Lsn, lsn: Lsn) -> Option<String> {
        let mut begun = Lsn::default();
        for (own, left) in self.forks.iter().copied().chain([(self.timeline, Lsn(u64::MAX))]) {
            // Two standbys that are promoted may choose the same number.
            if own == timeline && (start == begun || start.min(begun) == Lsn::default()) {
                return (lsn > left).then(|| {
                    format!("it left timeline {timeline} at {left}, before the position {lsn}")
                });
            }
            begun = left;
        }
        Some(format!(
            "its timeline {} does not descend from the stream's timeline {timeline}",
            self.timeline
        ))
    }
}

async fn history(session: &mut Session, timeline: u32) -> Result<String> {
    if timeline == 1 {
        return Ok(String::new());
    }
    match session.query_row(&format!("TIMELINE_HISTORY {timeline}")).await {
        Ok([_file, text]) => Ok(text),
        Err(failure) if failure.is(&SqlState::UNDEFINED_FILE) => {
            session.skip_to(b'Z').await?;
            Ok(String::new())
        }
        Err(failure) => Err(failure.into()),
    }
}

/// Each line has a timeline, an LSN and a reason.
fn forks(history: &str) -> Result<Vec<(u32, Lsn)>> {
    let fork = |line: &str| {
        let mut words = line.split_whitespace();
        words.next()?.parse().ok().zip(words.next()?.parse().ok())
    };
    let lines = history.lines().map(str::trim).filter(|l| !l.is_empty() && !l.starts_with('#'));
    lines.map(|line| fork(line).ok_or_else(|| unexpected("a malformed timeline history"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_holds_only_up_to_where_the_log_left_its_timeline() {
        let forks =
            forks("1\t0/100\tno recovery target\n\n# note\n3\t0/200\tat a point\n").unwrap();
        let system = System { id: 7, timeline: 4, log_end: Lsn(0x900), forks };
        let holds =
            |timeline, start, lsn| system.divergence(timeline, Lsn(start), Lsn(lsn)).is_none();

        assert!(holds(1, 0, 0x100) && holds(3, 0x100, 0x200) && holds(4, 0x200, 0x800));
        assert!(!holds(1, 0, 0x101) && !holds(3, 0x100, 0x201), "past a fork");
        assert!(!holds(2, 0x80, 0x90) && !holds(5, 0x300, 0x400), "no ancestor");
        assert!(!holds(4, 0x180, 0x800), "another timeline of that number");
        assert!(holds(4, 0, 0x800), "stored before the start was");
    }
}
