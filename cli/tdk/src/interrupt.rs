//! What Ctrl-C does to long work: it says what goes on, removes what is temporary, and exits.
//!
//! The handler runs beside the command, so it acts even while that is blocked on a pipe or on
//! Python. A quick command never installs it, and dies of the signal as any program does.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use tokio::signal::unix::{SignalKind, signal};

use crate::output::{Progress, note};
use crate::stop::Exit;

struct Aftermath {
    message: String,
    temporary: Vec<PathBuf>,
}

/// From now on Ctrl-C prints `message`.
pub(crate) fn would_say(message: impl Into<String>) {
    static HANDLER: Once = Once::new();
    aftermath().message = message.into();
    HANDLER.call_once(|| {
        // Without the handler, Ctrl-C still ends the program.
        let Ok(mut interrupts) = signal(SignalKind::interrupt()) else { return };
        tokio::spawn(async move {
            if interrupts.recv().await.is_some() {
                leave();
            }
        });
    });
}

/// Makes a file or a folder that Ctrl-C removes, once [`would_say`] has been called.
pub(crate) fn temporary<T: AsRef<Path>>(make: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut aftermath = aftermath();
    make().inspect(|made| aftermath.temporary.push(made.as_ref().into()))
}

fn leave() {
    let aftermath = aftermath();
    for path in &aftermath.temporary {
        // It may be gone already.
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    Progress::end_all();
    let after_echo = if io::stderr().is_terminal() { "\n" } else { "" };
    note(format_args!("{after_echo}Interrupted. {}", aftermath.message));
    std::process::exit(Exit::Interrupted as i32);
}

fn aftermath() -> MutexGuard<'static, Aftermath> {
    static AFTERMATH: Mutex<Aftermath> =
        Mutex::new(Aftermath { message: String::new(), temporary: Vec::new() });
    AFTERMATH.lock().unwrap_or_else(PoisonError::into_inner)
}
