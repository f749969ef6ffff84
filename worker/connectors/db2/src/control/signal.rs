//! Messages to Capture. A signal is a row that reaches it through the log, in commit order.

use std::time::{Duration, Instant};

use tabletide_common::{Code, Result, Timestamp};

use super::registration::not_logged;
use super::{Capture, Pulse, Subscription};
use crate::odbc::{Cell, Fetch};
use crate::sequence::Sequence;

const IS_MARK: &str = "SIGNAL_TYPE = 'USER' AND SIGNAL_SUBTYPE = 'TABLETIDE'";

/// A `USER` signal. Capture answers with the place of its commit, which is how a client learns
/// where in the log "now" is.
pub(crate) struct Mark {
    text: String,
    /// By Db2's clock.
    sent_at: Timestamp,
}

impl Mark {
    /// How often to look for an answer.
    pub(crate) const POLL: Duration = Duration::from_millis(40);

    pub(crate) fn send(capture: &Capture<'_>, subscription: &Subscription) -> Result<Self> {
        let sent_at = capture.pulse()?.now;
        let text = format!("{subscription} {} {}", sent_at.0, Timestamp::now().0);
        capture.signal("USER", "TABLETIDE", &text)?;
        Ok(Self { text, sent_at })
    }

    /// Its place, once `pulse` has reached it.
    pub(crate) fn place(&self, capture: &Capture<'_>, pulse: &Pulse) -> Result<Option<Sequence>> {
        let signals = capture.table("IBMSNAP_SIGNAL");
        let (is_this, text) =
            (format!("{IS_MARK} AND SIGNAL_INPUT_IN = ?"), [Cell::Text(&self.text)]);
        let sql = format!("SELECT SIGNAL_LSN FROM {signals} WHERE {is_this}");
        let mut places =
            capture.session.all(&sql, &text, &[Fetch::SEQUENCE], |row| row.sequence(0))?;
        match places.pop().flatten() {
            Some(place) if place <= pulse.bound => {
                // Capture prunes the signals that are complete.
                let sql = format!("UPDATE {signals} SET SIGNAL_STATE = 'C' WHERE {is_this}");
                capture.session.execute(&sql, &text).map(|()| Some(place))
            }
            None if pulse.reached > self.sent_at + capture.patience()? => {
                Err(Code::SourceUnavailable
                    .because("the Capture program has passed a signal without answering it")
                    .fix(format!("See {}.", capture.table("IBMSNAP_CAPTRACE"))))
            }
            _ => Ok(None),
        }
    }

    /// Without a `limit`, waits for as long as Capture advances.
    pub(crate) fn wait(&self, capture: &Capture<'_>, limit: Option<Duration>) -> Result<Sequence> {
        let began = Instant::now();
        loop {
            if let Some(place) = self.place(capture, &capture.pulse()?)? {
                return Ok(place);
            }
            if limit.is_some_and(|limit| began.elapsed() > limit) {
                return Err(Code::SourceUnavailable
                    .because("the Capture program is too far behind for a full load to begin"));
            }
            capture.session.pause(Self::POLL)?;
        }
    }
}

impl Capture<'_> {
    pub(super) fn signal(&self, kind: &str, subtype: &str, input: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO {} (SIGNAL_TIME, SIGNAL_TYPE, SIGNAL_SUBTYPE, SIGNAL_INPUT_IN, \
             SIGNAL_STATE) VALUES (CURRENT_TIMESTAMP, ?, ?, ?, 'P')",
            self.table("IBMSNAP_SIGNAL")
        );
        self.session.execute(&sql, &[kind, subtype, input].map(Cell::Text))
    }

    pub(super) fn check_signals(&self) -> Result<()> {
        let sql = "SELECT 1 FROM SYSCAT.TABLES \
                   WHERE TABSCHEMA = ? AND TABNAME = 'IBMSNAP_SIGNAL' AND DATACAPTURE = 'N'";
        let schema = [Cell::Text(&self.schema)];
        match self.session.all(sql, &schema, &[Fetch::Integer], |_| Ok(()))?[..] {
            [] => Ok(()),
            _ => Err(not_logged(&self.table("IBMSNAP_SIGNAL"))),
        }
    }
}
