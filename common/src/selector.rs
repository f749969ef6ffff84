//! `[collection/]table[@versions]`: which versions of a table a function or a reader gets.

use std::fmt;
use std::str::FromStr;

use crate::limits::VERSIONS_PER_RUN;
use crate::{Code, Error, Name, Result};

/// One version. Versions without data are not counted by `Head` and `Initial`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    Head { back: u64 },
    Initial,
    Number(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    One(Point),
    List(Vec<Point>),
    /// Both ends included, oldest first.
    Range(Point, Point),
    /// What the reading function has not consumed yet.
    New,
}

impl Selector {
    pub const HEAD: Self = Self::One(Point::Head { back: 0 });
}

/// Reads `[collection/]table[@versions]`. A bare table belongs to `collection`.
pub fn parse_reference(text: &str, collection: &str) -> Result<(Name, Selector)> {
    let (table, selector) = match text.split_once('@') {
        Some((table, versions)) => (table, versions.parse()?),
        None => (text, Selector::HEAD),
    };
    Ok((Name::parse_table(table, collection)?, selector))
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).map_err(|reason| {
            Code::InvalidArgument
                .because(format!("{text:?} is not a version selector: {reason}"))
                .fix(
                    "Use HEAD, HEAD^, HEAD~2, INITIAL, a number, a list such as HEAD^,HEAD, \
                     a range such as HEAD~2..HEAD, or NEW.",
                )
        })
    }
}

fn parse(text: &str) -> Result<Selector, String> {
    if text == "NEW" {
        return Ok(Selector::New);
    }
    if let Some((from, to)) = text.split_once("..") {
        let (from, to) = (parse_point(from)?, parse_point(to)?);
        let span = match (from, to) {
            (Point::Head { back: from }, Point::Head { back: to }) => from.checked_sub(to),
            (Point::Number(from), Point::Number(to)) => to.checked_sub(from),
            _ => Some(0),
        };
        return match span {
            None => Err("a range runs from the older version to the newer".to_owned()),
            Some(span) if span >= VERSIONS_PER_RUN => {
                Err(format!("a range counts out at most {VERSIONS_PER_RUN} versions"))
            }
            Some(_) => Ok(Selector::Range(from, to)),
        };
    }
    let points = text.split(',').map(parse_point).collect::<Result<Vec<_>, _>>()?;
    match points[..] {
        [point] => Ok(Selector::One(point)),
        _ if points.len() as u64 > VERSIONS_PER_RUN => {
            Err(format!("a list holds at most {VERSIONS_PER_RUN} versions"))
        }
        _ => Ok(Selector::List(points)),
    }
}

fn parse_point(text: &str) -> Result<Point, String> {
    let number = |digits: &str| {
        digits.parse::<u64>().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let text = text.trim_matches(' ');
    let point = match text.strip_prefix("HEAD") {
        Some(carets) if carets.bytes().all(|byte| byte == b'^') => {
            Some(Point::Head { back: carets.len() as u64 })
        }
        Some(rest) => rest.strip_prefix('~').and_then(number).map(|back| Point::Head { back }),
        None if text == "INITIAL" => Some(Point::Initial),
        None => number(text).filter(|&version| version > 0).map(Point::Number),
    };
    point.ok_or_else(|| "it names no version".to_owned())
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Head { back: 0 } => f.write_str("HEAD"),
            Self::Head { back } => write!(f, "HEAD~{back}"),
            Self::Initial => f.write_str("INITIAL"),
            Self::Number(number) => number.fmt(f),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(point) => point.fmt(f),
            Self::List(points) => {
                f.write_str(&points.iter().map(Point::to_string).collect::<Vec<_>>().join(","))
            }
            Self::Range(from, to) => write!(f, "{from}..{to}"),
            Self::New => f.write_str("NEW"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_have_one_canonical_spelling() {
        for (typed, canonical) in [
            ("HEAD", "HEAD"),
            ("HEAD^^", "HEAD~2"),
            ("HEAD~0", "HEAD"),
            ("HEAD^, 7,INITIAL", "HEAD~1,7,INITIAL"),
            ("HEAD~2..HEAD", "HEAD~2..HEAD"),
            ("INITIAL..HEAD", "INITIAL..HEAD"),
            ("NEW", "NEW"),
        ] {
            assert_eq!(typed.parse::<Selector>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        let huge = "HEAD~99999999999999999999";
        for bad in ["", "head", "0", "+1", "HEAD~", "NEW,HEAD", "HEAD..HEAD^", "1..2..3", huge] {
            assert!(bad.parse::<Selector>().is_err(), "{bad}");
        }
        assert!("HEAD~1000..HEAD".parse::<Selector>().is_err());
    }
}
