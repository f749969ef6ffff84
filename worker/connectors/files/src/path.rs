//! The paths that a function names: relative to `base_path`, with `/` between their names.

use std::fmt;
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use tabletide_common::ids::PlanId;
use tabletide_common::{Code, Error, Result, Timestamp};

/// Starts the name of a file that is being delivered. No pattern matches it.
pub(crate) const DRAFT_PREFIX: &str = ".tabletide-draft.";

const WILDCARDS: [char; 2] = ['*', '?'];
const PLAN_ID: &str = "${EXEC_PLAN_ID}";
const TRIGGERED_ON: &str = "${TRIGGERED_ON}";

/// Drops `.` and doubled slashes, and refuses what does not name a file under `base_path`.
fn normalize(text: &str) -> Result<String> {
    if text.starts_with('/') || text.contains("://") {
        return Err(invalid(text, "is absolute")
            .fix("Write it relative to the connection's base_path, which it cannot leave."));
    }
    if text.split('/').any(|name| name == "..") {
        return Err(
            invalid(text, "has `..`").fix("A path cannot leave the connection's base_path.")
        );
    }
    if text.contains('\0') {
        return Err(invalid(text, "has a null character"));
    }
    if matches!(text.rsplit('/').next(), Some("" | ".")) {
        return Err(invalid(text, "names no file").fix("End it with a file's name."));
    }
    let names: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    Ok(names.join("/"))
}

fn invalid(path: &str, fault: &str) -> Error {
    Code::InvalidFunction.because(format!("the path {path:?} {fault}"))
}

/// A source's path. As in a shell, a wildcard stays within one name, and does not match the dot
/// that starts a hidden one.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(String);

impl Pattern {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        if text.contains("**") {
            return Err(invalid(text, "has `**`")
                .fix("Write a `*` for each level of folders, as in `*/*/*.csv`."));
        }
        normalize(text).map(Self)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split('/')
    }

    pub(crate) fn is_literal(&self) -> bool {
        !has_wildcard(&self.0)
    }

    /// The text before the first wildcard, and the rest.
    pub(crate) fn split_at_wildcard(&self) -> (&str, &str) {
        self.0.split_at(self.0.find(WILDCARDS).unwrap_or(self.0.len()))
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        self.names().count() == path.split('/').count()
            && self.names().zip(path.split('/')).all(|(pattern, name)| name_matches(pattern, name))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(WILDCARDS)
}

pub(crate) fn name_matches(pattern: &str, name: &str) -> bool {
    // An object's key may have any of these three, and a URL would resolve the dots.
    let is_no_name = matches!(name, "" | "." | "..");
    let is_hidden = name.starts_with('.') && !pattern.starts_with('.');
    if is_no_name || is_hidden || name.starts_with(DRAFT_PREFIX) {
        return false;
    }
    let (mut pattern, mut name) = (pattern.chars(), name.chars());
    // Where to go on from if the last `*` has to take one character more.
    let mut fallback = None;
    loop {
        match pattern.next() {
            Some('*') => fallback = Some((pattern.clone(), name.clone())),
            wanted => match (wanted, name.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == found || wanted == '?' => {}
                _ => {
                    let Some((after_star, rest)) = &mut fallback else { return false };
                    if rest.next().is_none() {
                        return false;
                    }
                    (pattern, name) = (after_star.clone(), rest.clone());
                }
            },
        }
    }
}

/// A destination's path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Template(String);

impl Template {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let placeholders = format!("The placeholders are {PLAN_ID} and {TRIGGERED_ON}.");
        let template = Self(normalize(text)?);
        if has_wildcard(text) {
            return Err(invalid(text, "has a wildcard, but is a destination's").fix(placeholders));
        }
        if template.example().contains("${") {
            return Err(invalid(text, "has an unknown placeholder").fix(placeholders));
        }
        if template.0.split('/').any(|name| name.starts_with(DRAFT_PREFIX)) {
            return Err(invalid(text, "has a name that is kept for drafts"));
        }
        Ok(template)
    }

    pub(crate) fn is_fixed(&self) -> bool {
        !self.0.contains("${")
    }

    /// The deepest folder that all its paths are in. Empty for `base_path` itself.
    pub(crate) fn fixed_folder(&self) -> &str {
        let fixed = self.0.split("${").next().unwrap_or_default();
        fixed.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub(crate) fn fill(&self, plan: PlanId, triggered_on: Timestamp) -> String {
        let time = DateTime::<Utc>::from(SystemTime::from(triggered_on));
        let time = time.format("%Y%m%dT%H%M%S%.3fZ").to_string();
        self.0.replace(PLAN_ID, &plan.to_string()).replace(TRIGGERED_ON, &time)
    }

    /// One of its paths, for checks.
    pub(crate) fn example(&self) -> String {
        self.fill(PlanId(0), Timestamp(0))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_leaves_the_base() {
        for bad in ["", ".", "a/", "a/.", "/a", "../a", "a/../b", "a/..", "s3://b/a", "a\0b"] {
            assert!(Pattern::parse(bad).is_err() && Template::parse(bad).is_err(), "{bad:?}");
        }
        assert_eq!(Pattern::parse("./a//..b/./c..").unwrap().to_string(), "a/..b/c..");
    }

    #[test]
    fn wildcards_match_characters_within_one_visible_name() {
        let draft = format!("{DRAFT_PREFIX}k.1.1.1.0");
        for (pattern, path, expected) in [
            ("*.csv", "a.csv", true),
            ("*.csv", "a.csv.csv", true),
            ("*.csv", "a.csv.gz", false),
            ("*.csv", "a/b.csv", false),
            ("*.csv", "A.CSV", false),
            ("a*b*c", "abxbc", true),
            ("a*", "a", true),
            ("caf?", "café", true),
            ("a?", "a", false),
            ("[a]{b,c}\\*", "[a]{b,c}\\d", true),
            ("[ab]", "a", false),
            ("*/*", "a/b", true),
            ("*/*", "a/", false),
            ("*", ".a", false),
            (".*", ".a", true),
            (".*/a", "../a", false),
            (".*", &draft, false),
        ] {
            let matches = Pattern::parse(pattern).unwrap().matches(path);
            assert_eq!(matches, expected, "{pattern} against {path}");
        }
        assert!(Pattern::parse("**/a.csv").is_err());
    }

    #[test]
    fn placeholders_are_filled_and_others_refused() {
        let template = Template::parse("a/b/at_${TRIGGERED_ON}/$1_${EXEC_PLAN_ID}.csv").unwrap();
        let path = template.fill(PlanId(7), Timestamp(1_927_857_906_789_999));
        assert_eq!(path, "a/b/at_20310203T040506.789Z/$1_7.csv");
        assert_eq!((template.fixed_folder(), template.is_fixed()), ("a/b", false));
        assert_eq!(Template::parse("a.csv").unwrap().fixed_folder(), "");
        for bad in ["${PLAN}.csv", "${EXEC_PLAN_ID.csv", "*.csv"] {
            assert!(Template::parse(bad).is_err(), "{bad}");
        }
    }
}
