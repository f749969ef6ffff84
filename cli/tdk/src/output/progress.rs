//! Lines on standard error that show long work, and vanish when it ends. Only a terminal gets them.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::grid::one_line;

const TICK: Duration = Duration::from_millis(100);

/// Shared, so that a warning can step between them.
pub(super) static LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3}  {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        let line = LINES.add(ProgressBar::new_spinner().with_style(style));
        if !line.is_hidden() {
            line.enable_steady_tick(TICK);
        }
        Self(line)
    }

    pub(crate) fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    /// The line is cut to the window's width.
    pub(crate) fn say(&self, text: impl Display) {
        if self.is_shown() {
            self.0.set_message(one_line(&text.to_string()));
        }
    }

    /// For an exit that drops nothing.
    pub(crate) fn end_all() {
        // Progress that cannot be cleared is no reason to stay.
        let _ = LINES.clear();
        LINES.set_draw_target(ProgressDrawTarget::hidden());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        LINES.remove(&self.0);
    }
}
