//! Keeps a running stream from publishing past the loss of a table.
//!
//! When a table is replaced, or taken out of the publication, its changes just stop. The other
//! tables' go on, and a batch of them would look complete. The worker may end a batch at any safe
//! point, so the catalog is asked before each one that covers new rows.
//!
//! That must be cheap. A [`Probe`] tells only whether anything has changed, and the full checks run
//! if so. An answer holds for all the log written before the question, so a backlog needs few.
//!
//! A server that is shutting down streams on, and takes no questions until all is acknowledged. So
//! a probe that fails lets the rows pass. The loss is then noticed later: OIDs do not come back.

use std::mem::replace;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use tabletide_common::Result;
use tabletide_connector::{Position, change};
use tokio::time::{Instant, timeout};

use super::Reader;
use super::bookmark::Bookmark;
use super::continuity::check_tables;
use super::prerequisites::Survey;
use crate::catalog::publication::Probe;
use crate::lsn::Lsn;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a failed probe excuses the stream from the next.
const RESPITE: Duration = Duration::from_secs(2);

/// A bookmark that is checked against the catalog.
#[derive(Clone)]
pub(super) struct Guard {
    reader: Arc<Reader>,
    bookmark: Bookmark,
    probe: Probe,
    /// The last answer that passed the full checks, and how far it is known to hold.
    answer: String,
    verified: Lsn,
    /// Read just after that answer's snapshot, so only the next answer is sure to hold up to it.
    log_end: Lsn,
    excused_until: Instant,
}

impl Guard {
    pub(super) async fn new(reader: Arc<Reader>, bookmark: Bookmark) -> Result<Self> {
        let probe = Probe::new(&reader.settings, bookmark.tables());
        let answer = probe.ask(&reader.catalog).await?;
        let mut guard = Self {
            reader,
            bookmark,
            probe,
            answer: String::new(),
            verified: Lsn::default(),
            log_end: Lsn::default(),
            excused_until: Instant::now(),
        };
        guard.judge(answer).await?;
        Ok(guard)
    }

    /// Asks the catalog now.
    pub(super) async fn check(&mut self) -> Result<()> {
        match timeout(PROBE_TIMEOUT, self.probe.ask(&self.reader.catalog)).await {
            Ok(Ok(answer)) => self.judge(answer).await?,
            _ => self.excused_until = Instant::now() + RESPITE,
        }
        Ok(())
    }

    async fn judge(&mut self, (answer, log_end): (String, Lsn)) -> Result<()> {
        if answer != self.answer {
            let Reader { catalog, settings, .. } = &*self.reader;
            let survey = Survey::take(catalog, settings).await?;
            check_tables(&self.reader, &survey, &self.bookmark).await?;
            if let Some(publication) = &survey.publication {
                publication.check(settings, &survey.tables)?;
            }
        }
        (self.answer, self.verified) = (answer, replace(&mut self.log_end, log_end));
        Ok(())
    }
}

impl change::Bookmark for Guard {
    fn position(&self) -> Position {
        self.bookmark.position()
    }

    async fn verify(&mut self) -> Result<()> {
        if self.lsn() <= self.verified || Instant::now() < self.excused_until {
            return Ok(());
        }
        self.check().await
    }
}

impl Deref for Guard {
    type Target = Bookmark;

    fn deref(&self) -> &Bookmark {
        &self.bookmark
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Bookmark {
        &mut self.bookmark
    }
}
