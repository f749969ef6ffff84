//! The log of a run or a reader, kept in the store while it is written so that it can be followed.

mod excerpt;
mod mask;

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tabletide_table::Store;

use excerpt::Excerpt;
pub(crate) use mask::Mask;

/// How far the stored log may trail.
const SAVE_AFTER: Duration = Duration::from_millis(400);

#[derive(Clone)]
pub(crate) struct LogFile(Arc<Inner>);

struct Inner {
    store: Store,
    path: String,
    text: Mutex<Text>,
    /// Keeps an older copy from overwriting a newer one.
    saving: tokio::sync::Mutex<()>,
}

struct Text {
    mask: Mask,
    excerpt: Excerpt,
    unsaved: bool,
}

impl LogFile {
    /// Nothing is stored until something is written.
    pub(crate) fn new(store: Store, path: String, mask: Mask) -> Self {
        let text = Mutex::new(Text { mask, excerpt: Excerpt::default(), unsaved: false });
        Self(Arc::new(Inner { store, path, text, saving: tokio::sync::Mutex::new(()) }))
    }

    pub(crate) fn write(&self, bytes: &[u8]) {
        let mut text = self.text();
        let masked = text.mask.feed(bytes);
        text.excerpt.push(&masked);
        if !std::mem::replace(&mut text.unsaved, true) {
            let log = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(SAVE_AFTER).await;
                log.save().await;
            });
        }
    }

    /// Writes a line of our own, with the time.
    pub(crate) fn note(&self, line: impl Display) {
        self.write(
            format!("{} {line}\n", humantime::format_rfc3339_millis(SystemTime::now())).as_bytes(),
        );
    }

    /// Stores all that was written.
    pub(crate) async fn finish(&self) {
        {
            let mut text = self.text();
            let rest = text.mask.finish();
            text.unsaved |= !rest.is_empty();
            text.excerpt.push(&rest);
        }
        self.save().await;
    }

    /// Stores what can be shown so far, without the usual delay.
    pub(crate) async fn save(&self) {
        let _saving = self.0.saving.lock().await;
        let bytes = {
            let mut text = self.text();
            if !std::mem::take(&mut text.unsaved) {
                return;
            }
            text.excerpt.to_bytes()
        };
        // A log is not worth failing a run for.
        if let Err(error) = self.0.store.put(&self.0.path, bytes.into()).await {
            tracing::warn!("cannot store a log: {error}");
        }
    }

    fn text(&self) -> MutexGuard<'_, Text> {
        self.0.text.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
