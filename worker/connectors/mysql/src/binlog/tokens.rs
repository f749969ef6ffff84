//! Cuts a statement into words, as far as it takes to find the tables that it names.

use tabletide_connector::identifier::unquote;

use crate::table_name::is_plain;

const ANSI_QUOTES: u64 = 1 << 2;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A keyword, a number or a name without quotes.
    Word(&'a str),
    Quoted(String),
    Literal,
    Symbol(char),
}

impl Token<'_> {
    pub(super) fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Word(name) => Some(name),
            Self::Quoted(name) => Some(name),
            Self::Literal | Self::Symbol(_) => None,
        }
    }
}

/// The tokens, without comments. What stands in `/*! … */` is code.
#[derive(Clone)]
pub(super) struct Tokens<'a> {
    rest: &'a str,
    sql_mode: u64,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str, sql_mode: u64) -> Self {
        Self { rest: text, sql_mode }
    }

    pub(super) fn rest(&self) -> &'a str {
        self.rest.trim()
    }

    pub(super) fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    /// Takes the next token if it is one of the keywords.
    pub(super) fn eat(&mut self, keywords: &[&str]) -> bool {
        self.eat_if(|token| keywords.iter().any(|keyword| token.is(keyword)))
    }

    pub(super) fn eat_symbol(&mut self, symbol: char) -> bool {
        self.eat_if(|token| *token == Token::Symbol(symbol))
    }

    fn eat_if(&mut self, wanted: impl Fn(&Token<'_>) -> bool) -> bool {
        let mut ahead = self.clone();
        let found = ahead.next().is_some_and(|token| wanted(&token));
        if found {
            *self = ahead;
        }
        found
    }

    fn skip_blanks(&mut self) {
        loop {
            let text = self.rest.trim_ascii_start();
            let after = |text: &'a str, end| text.split_once(end).map_or("", |(_, after)| after);
            let dashes = text.strip_prefix("--");
            self.rest = if let Some(code) = text.strip_prefix("/*!") {
                code.trim_start_matches(|c: char| c.is_ascii_digit())
            } else if let Some(comment) = text.strip_prefix("/*") {
                after(comment, "*/")
            } else if let Some(rest) = text.strip_prefix("*/") {
                rest
            } else if text.starts_with('#') || dashes.is_some_and(|t| t.starts_with(|c| c <= ' ')) {
                after(text, "\n")
            } else {
                self.rest = text;
                return;
            };
        }
    }

    /// A doubled mark reads as two literals, which does no harm.
    fn after_literal(&self, inside: &'a str, mark: char) -> &'a str {
        let mut characters = inside.chars();
        while let Some(c) = characters.next().filter(|c| *c != mark) {
            if c == '\\' && self.sql_mode & NO_BACKSLASH_ESCAPES == 0 {
                characters.next();
            }
        }
        characters.as_str()
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        let mut characters = self.rest.chars();
        let (first, inside) = (characters.next()?, characters.as_str());
        let (token, rest) = if first == '`' || first == '"' && self.sql_mode & ANSI_QUOTES != 0 {
            let (name, rest) = unquote(inside, first).unwrap_or_default();
            (Token::Quoted(name), rest)
        } else if first == '\'' || first == '"' {
            (Token::Literal, self.after_literal(inside, first))
        } else if is_plain(first) {
            let end = self.rest.find(|c| !is_plain(c)).unwrap_or(self.rest.len());
            (Token::Word(&self.rest[..end]), &self.rest[end..])
        } else {
            (Token::Symbol(first), inside)
        };
        self.rest = rest;
        Some(token)
    }
}
