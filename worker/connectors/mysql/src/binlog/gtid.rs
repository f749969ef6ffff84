//! Global transaction identifiers, and sets of them as MySQL prints them.

use std::collections::BTreeMap;
use std::fmt;

/// A server's UUID, and a tag, which is mostly empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) uuid: Uuid,
    pub(crate) tag: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Uuid(pub(crate) u128);

#[derive(Clone, Debug)]
pub(crate) struct Gtid {
    pub(crate) origin: Origin,
    pub(crate) number: u64,
}

/// For each origin, runs of numbers with both ends included: in order, and with gaps between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct GtidSet(BTreeMap<Origin, Vec<(u64, u64)>>);

impl GtidSet {
    /// Reads `uuid:1-4:6:tag:1,uuid:7`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for group in text.split(',').map(str::trim).filter(|group| !group.is_empty()) {
            let (uuid, parts) = group.split_once(':')?;
            let mut origin = Origin { uuid: Uuid::parse(uuid.trim())?, tag: String::new() };
            for part in parts.split(':').map(str::trim) {
                if part.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
                    let is_tag = part.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
                    origin.tag = is_tag.then(|| part.to_ascii_lowercase())?;
                    continue;
                }
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                let (first, last) = (first.parse().ok()?, last.parse().ok()?);
                (1..=last).contains(&first).then(|| set.add_run(&origin, first, last))?;
            }
        }
        Some(set)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, gtid: &Gtid) -> bool {
        self.has_run(&gtid.origin, gtid.number, gtid.number)
    }

    pub(crate) fn includes(&self, other: &Self) -> bool {
        other.runs().all(|(origin, first, last)| self.has_run(origin, first, last))
    }

    pub(crate) fn insert(&mut self, gtid: &Gtid) {
        self.add_run(&gtid.origin, gtid.number, gtid.number);
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        other.runs().for_each(|(origin, first, last)| self.add_run(origin, first, last));
    }

    fn runs(&self) -> impl Iterator<Item = (&Origin, u64, u64)> {
        self.0.iter().flat_map(|(origin, runs)| runs.iter().map(move |run| (origin, run.0, run.1)))
    }

    fn has_run(&self, origin: &Origin, first: u64, last: u64) -> bool {
        let runs = self.0.get(origin).map_or(&[][..], Vec::as_slice);
        runs.get(runs.partition_point(|run| run.1 < last)).is_some_and(|run| run.0 <= first)
    }

    fn add_run(&mut self, origin: &Origin, first: u64, last: u64) {
        let runs = self.0.entry(origin.clone()).or_default();
        let from = runs.partition_point(|run| run.1.saturating_add(1) < first);
        let to = runs.partition_point(|run| run.0 <= last.saturating_add(1));
        let joined = runs[from..to]
            .iter()
            .fold((first, last), |all, run| (all.0.min(run.0), all.1.max(run.1)));
        runs.splice(from..to, [joined]);
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (origin, runs)) in self.0.iter().enumerate() {
            write!(f, "{}{origin}", if index == 0 { "" } else { "," })?;
            for (first, last) in runs {
                write!(f, ":{first}")?;
                if last > first {
                    write!(f, "-{last}")?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.origin, self.number)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.uuid, if self.tag.is_empty() { "" } else { ":" }, self.tag)
    }
}

impl Uuid {
    fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text.replace('-', ""), &mut bytes).ok()?;
        Some(Self(u128::from_be_bytes(bytes)))
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |shift: u32| (self.0 >> shift) as u16;
        let (head, tail) = (self.0 >> 96, self.0 as u64 & 0xffff_ffff_ffff);
        write!(f, "{head:08x}-{:04x}-{:04x}-{:04x}-{tail:012x}", short(80), short(64), short(48))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(runs: &str) -> GtidSet {
        GtidSet::parse(&format!("{A}:{runs}")).unwrap()
    }

    #[test]
    fn runs_join_and_holes_stay() {
        assert_eq!(set("6:1-2:4:3:Etl:2:1").to_string(), format!("{A}:1-4:6,{A}:etl:1-2"));
        assert_eq!(set("9:3:5:2-8"), set("2-9"));
        assert!(set("1-4:6").includes(&set("2-3:6")) && !set("1-4:6").includes(&set("4-6")));
        assert!(!set("1-4").includes(&set("etl:1")) && set("1").includes(&GtidSet::default()));
    }

    #[test]
    fn anything_else_is_refused() {
        for runs in ["", "0", "3-2", "1-", "a b", "99999999999999999999"] {
            assert_eq!(GtidSet::parse(&format!("{A}:{runs}")), None, "{runs}");
        }
        assert_eq!(GtidSet::parse("3e11:1"), None);
    }
}
