//! A function's code, addressed by its content.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use prost::Message;
use tabletide_common::{Code, Result, limits};
use tabletide_proto::{api, stored};

pub(crate) struct Packed {
    pub code_hash: String,
    pub encoded: Bytes,
    paths: BTreeSet<String>,
}

impl Packed {
    /// Workers write these files to disk, so each path must stay inside the bundle's folder.
    pub(crate) fn new(bundle: api::Bundle) -> Result<Self> {
        let bytes = bundle.files.iter().map(|file| file.path.len() + file.contents.len()).sum();
        limits::check_size("the bundle", bytes, limits::BUNDLE_BYTES).map_err(|error| {
            error.fix("Give the function a folder of its own, or include less.")
        })?;

        let mut paths = BTreeSet::new();
        let mut files = Vec::new();
        for api::BundleFile { path, contents } in bundle.files {
            let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('\0');
            if !path.split('/').all(is_plain) || !paths.insert(path.clone()) {
                let cause =
                    format!("the bundle's path {path:?} is repeated, or not plainly relative");
                return Err(Code::InvalidFunction.because(cause));
            }
            files.push(stored::BundleFile { path, contents });
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let encoded = Bytes::from(stored::Bundle { files }.encode_to_vec());
        Ok(Self { code_hash: hex::encode(digest(&SHA256, &encoded)), encoded, paths })
    }

    pub(super) fn holds(&self, path: &str) -> bool {
        self.paths.contains(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pack(paths: &[&str]) -> Result<Packed> {
        let file = |path: &&str| api::BundleFile { path: (*path).into(), contents: "x = 1".into() };
        Packed::new(api::Bundle { files: paths.iter().map(file).collect() })
    }

    #[test]
    fn the_order_of_files_does_not_change_the_hash() {
        let hash = |paths| pack(paths).unwrap().code_hash;
        assert_eq!(hash(&["a.py", "lib/b.py"]), hash(&["lib/b.py", "a.py"]));
        assert_ne!(hash(&["a.py"]), hash(&["b.py"]));
    }

    #[test]
    fn no_path_leaves_the_bundle() {
        for path in ["../a.py", "/a.py", "a/../../b.py", "", "a//b.py", "./a.py"] {
            assert!(pack(&[path]).is_err(), "{path}");
        }
        assert!(pack(&["a.py", "a.py"]).is_err());
    }
}
