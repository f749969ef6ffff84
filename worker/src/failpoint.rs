//! Named places where a test can crash, panic or stall a debug build. A release build has none.
//!
//! `TDK_FAILPOINTS` lists `name=action`, separated by commas. `abort` ends the process, `panic`
//! panics the first time, and `pause` waits while the file `$TDK_HOME/pause-NAME` exists.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tabletide_common::home;

static FAILPOINTS: LazyLock<String> =
    LazyLock::new(|| std::env::var("TDK_FAILPOINTS").unwrap_or_default());
static PANICKED: AtomicBool = AtomicBool::new(false);

pub(crate) async fn reach(name: &str) {
    if !cfg!(debug_assertions) {
        return;
    }
    let action =
        FAILPOINTS.split(',').find_map(|point| point.strip_prefix(name)?.strip_prefix('='));
    match action {
        Some("abort") => std::process::abort(),
        Some("panic") if !PANICKED.swap(true, Ordering::Relaxed) => panic!("failpoint {name}"),
        Some("pause") => {
            let file = home::locate().unwrap_or_default().join(format!("pause-{name}"));
            if file.exists() {
                tracing::info!("paused at failpoint {name}");
            }
            while file.exists() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        _ => {}
    }
}
