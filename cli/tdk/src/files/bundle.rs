//! Gathers the files that a function needs from its folder.

use std::fs;
use std::path::{Component, Path};

use globset::{GlobBuilder, GlobMatcher};
use tabletide_common::limits::{BUNDLE_BYTES, check_size};
use tabletide_common::{Code, Context, Result};
use tabletide_proto::api::{Bundle, BundleFile};
use walkdir::{DirEntry, WalkDir};

use crate::output::warn;

/// `entry` and the other `.py` files under `folder`, with what `globs` match, sorted by path.
pub(crate) fn gather(folder: &Path, entry: &str, globs: &[String]) -> Result<Bundle> {
    let files = choose(folder, entry, globs)?.into_iter().map(|path| {
        let contents = fs::read(folder.join(&path));
        let contents = contents.context(Code::InvalidArgument, format!("cannot read {path}"))?;
        Ok(BundleFile { path, contents: contents.into() })
    });
    Ok(Bundle { files: files.collect::<Result<_>>()? })
}

/// Goes by the sizes that the file system gives, so an oversized bundle is refused unread.
fn choose(folder: &Path, entry: &str, globs: &[String]) -> Result<Vec<String>> {
    let mut includes = globs.iter().map(|glob| Include::new(glob)).collect::<Result<Vec<_>>>()?;
    let enter_hidden = includes.iter().any(|include| include.names_hidden);
    let walk = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name();
    let walk = walk.into_iter().filter_entry(|found| {
        !found.file_type().is_dir()
            || !is_generated(found) && (enter_hidden || !is_hidden(found.file_name().as_ref()))
    });
    let (mut chosen, mut bytes) = (Vec::new(), 0_usize);
    for found in walk.filter_map(readable).filter(|found| found.file_type().is_file()) {
        let path = found.path().strip_prefix(folder).unwrap_or(found.path());
        let is_code = path.extension().is_some_and(|it| it == "py") && !is_hidden(path);
        let included = includes.iter_mut().fold(false, |any, include| include.takes(path) | any);
        if !(is_code || included || path == entry) {
            continue;
        }
        let what = format!("cannot bundle {}", path.display());
        let size = found.metadata().context(Code::InvalidArgument, &what)?.len();
        bytes = bytes.saturating_add(size as usize);
        let whole = format!("with {}, the bundle of {}", path.display(), folder.display());
        check_size(&whole, bytes, BUNDLE_BYTES).map_err(|error| {
            error.fix("Give the function a folder of its own, and --include only what it needs.")
        })?;
        let text = path.to_str().ok_or("its name is not UTF-8");
        chosen.push(text.context(Code::InvalidArgument, &what)?.to_owned());
    }
    match globs.iter().zip(includes).find(|(_, include)| !include.has_matched) {
        None => Ok(chosen),
        Some((glob, _)) => Err(Code::InvalidArgument
            .because(format!("--include {glob} matches no file under {}", folder.display()))
            .fix("A pattern starts at the function's folder; `**/` reaches into subfolders.")),
    }
}

fn readable(found: walkdir::Result<DirEntry>) -> Option<DirEntry> {
    found.inspect_err(|error| warn(format_args!("left out of the bundle: {error}"))).ok()
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}

/// Python's caches, and virtual environments under any name.
fn is_generated(folder: &DirEntry) -> bool {
    folder.file_name() == "__pycache__"
        || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.path().join(mark).exists())
}

struct Include {
    matcher: GlobMatcher,
    /// As in a shell, a wildcard alone takes nothing hidden: no `.env` goes along by accident.
    names_hidden: bool,
    has_matched: bool,
}

impl Include {
    fn new(glob: &str) -> Result<Self> {
        let pattern = glob.trim_start_matches("./").trim_end_matches('/');
        if Path::new(pattern).components().any(|part| !matches!(part, Component::Normal(_))) {
            return Err(Code::InvalidArgument
                .because(format!("--include {glob} is not inside the function's folder"))
                .fix("Give a pattern relative to that folder, or link the files into it."));
        }
        let built = GlobBuilder::new(pattern).literal_separator(true).build();
        let matcher = built.context(Code::InvalidArgument, "--include")?.compile_matcher();
        Ok(Self { matcher, names_hidden: is_hidden(pattern.as_ref()), has_matched: false })
    }

    /// A pattern that matches a folder takes all that is in it.
    fn takes(&mut self, path: &Path) -> bool {
        let takes = (self.names_hidden || !is_hidden(path))
            && path.ancestors().any(|part| part != "" && self.matcher.is_match(part));
        self.has_matched |= takes;
        takes
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn chosen(globs: &[&str]) -> Result<String> {
        let folder = TempDir::new().unwrap();
        let files = "f.py lib/g.py lib/q.sql q.sql .env .git/h.py __pycache__/f.py \
                     env/pyvenv.cfg env/lib/i.py lib/.secret huge.bin";
        for path in files.split(' ').map(|path| folder.path().join(path)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            let bytes = if path.ends_with("huge.bin") { 1 << 30 } else { 1 };
            fs::File::create(path).unwrap().set_len(bytes).unwrap();
        }
        let globs: Vec<_> = globs.iter().map(ToString::to_string).collect();
        Ok(choose(folder.path(), "f.py", &globs)?.join(" "))
    }

    #[test]
    fn takes_code_and_what_is_asked_for() {
        assert_eq!(chosen(&[]).unwrap(), "f.py lib/g.py");
        assert_eq!(chosen(&["./*.sql"]).unwrap(), "f.py lib/g.py q.sql");
        assert_eq!(chosen(&["**/*.sql"]).unwrap(), "f.py lib/g.py lib/q.sql q.sql");
        assert_eq!(chosen(&["lib/", ".env"]).unwrap(), ".env f.py lib/g.py lib/q.sql");
    }

    #[test]
    fn refuses_a_pattern_that_cannot_be_met() {
        for glob in ["*.csv", "../f.py", "/f.py", "[", ""] {
            assert_eq!(chosen(&[glob]).unwrap_err().code, Code::InvalidArgument, "{glob}");
        }
        assert_eq!(chosen(&["*"]).unwrap_err().code, Code::TooLarge);
    }
}
