//! Delivers to a folder: prepare writes hidden drafts, and confirm renames them.
//!
//! A draft is written beside its target, or in the deepest folder above that exists, so a plan that
//! fails leaves not even a folder. It is never below a placeholder, so that every later delivery
//! knows where to look for it.
//!
//! A draft's name holds its subscriber and its rank, and prepare first removes that subscriber's
//! drafts of a lower rank. That clears what a crash left, and it fences: a worker is told to confirm
//! only after it has written its drafts, and before any successor starts. So if it sleeps and wakes
//! after a later delivery, its drafts are gone and its renames fail.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rustix::fs::{Access, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use tabletide_common::{Code, Context, Result};
use tabletide_connector::{Delivery, Prepared, Shipment};

use super::root::{Root, open_in, subfolder};
use crate::blocking::{self, Stop};
use crate::destination::{check_apart, outgoing};
use crate::path::{DRAFT_PREFIX, Template};

const MAX_NAME_BYTES: usize = 255;
const STICKY: u32 = 0o1000;

/// Orders one subscriber's tries: the delivery's number, then the attempt's term and number.
type Rank = [u64; 3];

fn rank(delivery: &Delivery, shipment: &Shipment) -> Rank {
    [shipment.number, delivery.attempt.term, delivery.attempt.number]
}

fn draft_name(key: &str, [number, term, attempt]: Rank, slot: usize) -> String {
    format!("{DRAFT_PREFIX}{key}.{number}.{term}.{attempt}.{slot}")
}

/// `None` if `name` is no draft of this subscriber.
fn rank_of(name: &str, key: &str) -> Option<Rank> {
    let numbers = name.strip_prefix(DRAFT_PREFIX)?.strip_prefix(key)?.strip_prefix('.')?;
    let mut numbers = numbers.split('.').map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

/// Where a file and its draft go, as real paths.
pub(super) struct Placement {
    target: PathBuf,
    draft_folder: PathBuf,
    /// Those of the file that it replaces.
    permissions: Option<Permissions>,
}

impl Placement {
    /// Tests all that the rename will need, and changes nothing.
    pub(super) fn find(root: &Root, template: &Template, path: &str) -> Result<Self> {
        let refusal = |reason: &str| {
            Code::DestinationRefused.because(format!("{path:?} cannot be written: {reason}"))
        };
        let place = root.resolve(path)?;
        let replaced = place.exists().then_some(&place.metadata);
        let nearest_folder = match replaced {
            Some(file) if file.is_file() => place.real.parent().unwrap_or(&place.real),
            Some(_) => return Err(refusal("it is a folder or a device")),
            None if place.metadata.is_dir() => &place.real,
            None => return Err(refusal(&format!("{:?} is not a folder", place.real))),
        };
        if place.missing.iter().any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(refusal("a name in it is too long"));
        }

        let draft_folder = root.resolve(template.fixed_folder())?.real;
        let writable = |real| check_writable(root, real).map_err(|error| root.failure(path, error));
        let folder = writable(nearest_folder)?;
        if writable(&draft_folder)?.dev() != folder.dev() {
            return Err(refusal(
                "it is on another file system than the folder that its path names",
            ));
        }
        if replaced.is_some_and(|file| is_protected(file, &folder)) {
            return Err(refusal("it belongs to another user, in a folder with the sticky bit"));
        }
        Ok(Self {
            target: place.real.iter().chain(&place.missing).collect(),
            draft_folder,
            permissions: replaced.map(|file| Permissions::from_mode(file.mode() & 0o777)),
        })
    }
}

fn check_writable(root: &Root, real: &Path) -> io::Result<Metadata> {
    let folder = root.open_folder(real)?;
    rustix::fs::accessat(&folder, ".", Access::WRITE_OK | Access::EXEC_OK, AtFlags::empty())?;
    folder.metadata()
}

fn is_protected(file: &Metadata, folder: &Metadata) -> bool {
    let user = rustix::process::geteuid().as_raw();
    folder.mode() & STICKY != 0 && ![0, file.uid(), folder.uid()].contains(&user)
}

pub(super) fn prepare(root: Root, delivery: &Delivery, stop: &Stop) -> Result<Drafts> {
    let slots = outgoing(delivery)?;
    let (mut swept, mut files) = (HashSet::new(), Vec::new());
    for slot in &slots {
        let key = &slot.shipment.key;
        // Folders may have been made since an earlier try put its drafts higher up.
        for folder in Path::new(slot.template.fixed_folder()).ancestors() {
            let place = root.resolve(&folder.to_string_lossy())?;
            if place.metadata.is_dir() && swept.insert((key, place.real.clone())) {
                sweep(&root, &place.real, key, rank(delivery, slot.shipment))
                    .map_err(|error| root.failure(folder, error))?;
            }
        }
        if let Some(contents) = slot.contents {
            files.push((slot, contents, Placement::find(&root, &slot.template, &slot.path)?));
        }
    }
    check_apart(
        files.iter().map(|(slot, _, place)| (place.target.clone(), &*slot.path)).collect(),
    )?;

    let mut drafts = Drafts { root: root.clone(), pending: Vec::new() };
    for (slot, contents, Placement { target, draft_folder, permissions }) in files {
        let mut contents = File::open(contents).context(Code::Storage, contents.display())?;
        let name = draft_name(&slot.shipment.key, rank(delivery, slot.shipment), slot.slot);
        let draft = draft_folder.join(name);
        drafts.pending.push(Draft { path: draft.clone(), target });
        write(&root, &draft, permissions, &mut contents, stop)
            .map_err(|error| root.failure(&slot.path, error))?;
    }
    Ok(drafts)
}

fn sweep(root: &Root, folder: &Path, key: &str, own: Rank) -> io::Result<()> {
    for name in root.list(folder)?.iter().flat_map(|name| str::from_utf8(name)) {
        if rank_of(name, key).is_some_and(|rank| rank < own) {
            remove(root, &folder.join(name))?;
        }
    }
    Ok(())
}

fn remove(root: &Root, draft: &Path) -> io::Result<()> {
    let (folder, name) = root.open_parent(draft)?;
    match rustix::fs::unlinkat(folder, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn write(
    root: &Root,
    draft: &Path,
    permissions: Option<Permissions>,
    contents: &mut File,
    stop: &Stop,
) -> io::Result<()> {
    let (folder, name) = root.open_parent(draft)?;
    let mut file = open_in(&folder, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    // Some file systems refuse any change of mode, but then give all files the same.
    let given = file.metadata()?.mode() & 0o777;
    if let Some(permissions) = permissions.filter(|wanted| wanted.mode() != given) {
        file.set_permissions(permissions)?;
    }
    stop.copy(contents, &mut file)?;
    file.sync_all()
}

struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Draft {
    /// When this returns, the file survives a loss of power.
    fn publish(&self, root: &Root) -> io::Result<()> {
        let (from, draft_name) = root.open_parent(&self.path)?;
        let mut names = self.target.iter();
        let name = names.next_back().ok_or(ErrorKind::IsADirectory)?;
        let to = names.try_fold(root.open_folder(Path::new(""))?, made_subfolder)?;
        rustix::fs::renameat(from, draft_name, &to, name)?;
        to.sync_all()
    }
}

fn made_subfolder(folder: File, name: &OsStr) -> io::Result<File> {
    match rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
        Ok(()) => folder.sync_all()?,
        Err(Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    subfolder(&folder, name)
}

/// Removes its drafts when it is dropped.
pub(super) struct Drafts {
    root: Root,
    pending: Vec<Draft>,
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for draft in &self.pending {
            // What cannot be removed now is left to the next delivery's sweep.
            remove(&self.root, &draft.path).ok();
        }
    }
}

#[async_trait]
impl Prepared for Drafts {
    async fn confirm(mut self: Box<Self>) -> Result<()> {
        blocking::run(move |_| {
            for draft in &self.pending {
                draft
                    .publish(&self.root)
                    .map_err(|error| self.root.failure(&draft.target, error))?;
            }
            self.pending.clear();
            Ok(())
        })
        .await
    }
}
