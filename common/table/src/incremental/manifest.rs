//! Stores a version's files as an edit of the version before.
//!
//! An edit is as large as the change, whatever the table's size. Now and then a base, which lists
//! everything, ends the chain, so that a cold load reads a bounded number of objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tabletide_common::{Code, Result};
use tabletide_proto::stored::{Addition, Contents, Deletion, Manifest, ObjectRef};

use super::rewrite::Rewrite;
use super::{Entry, Job};
use crate::deleted;

/// What a manifest comes to.
#[derive(Clone, Default)]
pub(super) struct Listing {
    files: Vec<Entry>,
    /// The paths of the manifests that it is made of, from the base to itself.
    pub(super) chain: Vec<Arc<str>>,
    parent: Option<ObjectRef>,
}

/// The listing of the manifest, and the files after the rewrites.
pub(super) fn load(job: &Job, contents: &Contents) -> Result<(Arc<Listing>, Vec<Entry>)> {
    let listing = resolve(job, &contents.manifest)?;
    let mut files = listing.files.clone();
    for rewrite in &contents.rewrites {
        Rewrite::decode(job.get(rewrite)?)?.apply(&mut files);
    }
    Ok((listing, files))
}

/// Those of `files` that `parent` has too must be in the same order.
pub(super) fn save(
    job: &Job,
    parent: Option<&(ObjectRef, Arc<Listing>)>,
    files: Vec<Entry>,
) -> Result<ObjectRef> {
    let ids: HashSet<_> = files.iter().map(|entry| entry.id).collect();
    if let Some((object, before)) = parent {
        let gone = before.files.iter().filter(|old| !ids.contains(&old.id));
        job.shared().keys.forget(&gone.map(Entry::path).collect());
        job.shared().listings.forget(object);
    }
    let parent = parent.filter(|(_, listing)| {
        listing.chain.len() < job.limits().chain
            && listing.files.iter().any(|entry| ids.contains(&entry.id))
    });
    let nothing = Listing::default();
    let before = parent.map_or(&nothing, |(_, listing)| listing);
    let mut manifest = Manifest {
        parent: parent.map(|(object, _)| object.clone()),
        removed: before.files.iter().map(|old| old.id).filter(|id| !ids.contains(id)).collect(),
        ..Manifest::default()
    };
    let older: HashMap<_, _> = before.files.iter().map(|old| (old.id, &old.deleted)).collect();
    for (index, entry) in (0..).zip(&files) {
        match older.get(&entry.id) {
            None => manifest.additions.push(Addition { index, entry: entry.encode()? }),
            Some(old) if Arc::ptr_eq(old, &entry.deleted) => {}
            Some(old) => {
                let rows = deleted::encode(&(&*entry.deleted - &***old))?;
                manifest.deletions.extend(rows.map(|rows| Deletion { entry: entry.id, rows }));
            }
        }
    }
    let object = job.put("manifest", &manifest)?;
    let chain = before.chain.iter().cloned().chain([object.path.as_str().into()]).collect();
    Listing { files, chain, parent: manifest.parent }.remember(job, &object);
    Ok(object)
}

/// A listing takes the place of its forebears in the cache, so that neither a busy table nor a walk
/// through its history fills that.
fn resolve(job: &Job, object: &ObjectRef) -> Result<Arc<Listing>> {
    let listings = &job.shared().listings;
    let (mut edits, mut next) = (Vec::new(), Some(object.clone()));
    let known = loop {
        let Some(object) = next else { break Arc::default() };
        if let Some(known) = listings.get(&object) {
            known.parent.iter().for_each(|parent| listings.forget(parent));
            if !edits.is_empty() {
                listings.forget(&object);
            }
            break known;
        }
        let manifest: Manifest = job.get(&object)?;
        next = manifest.parent.clone();
        edits.push((object.path, manifest));
    };
    if edits.is_empty() {
        return Ok(known);
    }
    let mut listing = Arc::unwrap_or_clone(known);
    for (path, manifest) in edits.into_iter().rev() {
        listing.edit(&path, manifest)?;
    }
    Ok(listing.remember(job, object))
}

impl Listing {
    fn edit(&mut self, path: &str, manifest: Manifest) -> Result<()> {
        let misfit =
            || Code::Corrupt.because(format!("{path} does not fit the manifest before it"));
        let removed: HashSet<_> = manifest.removed.into_iter().collect();
        self.files.retain(|entry| !removed.contains(&entry.id));
        for Deletion { entry: id, rows } in manifest.deletions {
            let entry = self.files.iter_mut().find(|entry| entry.id == id).ok_or_else(misfit)?;
            entry.delete(&deleted::decode(Some(&rows))?);
        }
        for Addition { index, entry } in manifest.additions {
            if index > self.files.len() as u64 {
                return Err(misfit());
            }
            self.files.insert(index as usize, Entry::decode(entry)?);
        }
        self.chain.push(path.into());
        self.parent = manifest.parent;
        Ok(())
    }

    fn remember(self, job: &Job, object: &ObjectRef) -> Arc<Self> {
        let entry_bytes = |entry: &Entry| 256 + entry.deleted.serialized_size();
        let bytes = self.files.iter().map(entry_bytes).sum::<usize>() + 64 * self.chain.len();
        let listing = Arc::new(self);
        job.shared().listings.put(object.clone(), listing.clone(), bytes);
        listing
    }
}
