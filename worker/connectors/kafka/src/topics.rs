//! Which topics a stream reads.

use regex::Regex;
use tabletide_common::{Code, Result};

const MAX_NAME_BYTES: usize = 249;
/// Such as `__consumer_offsets`.
const INTERNAL: &str = "__";

pub(crate) struct Topics {
    /// As the user wrote them.
    pub(crate) given: Vec<String>,
    pub(crate) names: Vec<String>,
    patterns: Vec<Regex>,
}

impl Topics {
    pub(crate) fn parse(given: &[String]) -> Result<Self> {
        let (mut names, mut patterns) = (Vec::new(), Vec::new());
        for topic in given {
            if topic.starts_with('^') {
                patterns.push(Regex::new(topic).map_err(|error| {
                    Code::InvalidFunction.because(format!("topic is not a valid pattern: {error}"))
                })?);
            } else if !names.contains(topic) {
                check_name("topic", topic)?;
                names.push(topic.clone());
            }
        }
        Ok(Self { given: given.to_vec(), names, patterns })
    }

    pub(crate) fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub(crate) fn is_named(&self, topic: &str) -> bool {
        self.names.iter().any(|name| name == topic)
    }

    /// Kafka's own topics count only if they are named.
    pub(crate) fn contains(&self, topic: &str) -> bool {
        let matches = || self.patterns.iter().any(|pattern| pattern.is_match(topic));
        self.is_named(topic) || (!topic.starts_with(INTERNAL) && matches())
    }
}

pub(crate) fn check_name(parameter: &str, name: &str) -> Result<()> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.len() <= MAX_NAME_BYTES
        && name.bytes().all(is_legal)
        && !["", ".", ".."].contains(&name)
    {
        return Ok(());
    }
    Err(Code::InvalidFunction.because(format!("{parameter} {name:?} is not a topic's name")).fix(
        "A name has up to 249 letters, digits, `.`, `_` and `-`. For several topics give a list, \
         or a pattern that starts with ^.",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_the_start_of_a_name_but_no_internal_topic() {
        let topics = Topics::parse(&["^.*ers".to_owned(), "__mine".to_owned()]).unwrap();
        assert!(["orders", "orders.eu", "__mine"].iter().all(|name| topics.contains(name)));
        assert!(!topics.contains("items") && !topics.contains("__consumers"));
    }

    #[test]
    fn what_is_neither_a_name_nor_a_pattern_is_refused() {
        for topic in ["", "..", "a,b", "orders.*", "^(", "é", &"x".repeat(250)] {
            assert!(Topics::parse(&[topic.to_owned()]).is_err(), "{topic}");
        }
    }
}
