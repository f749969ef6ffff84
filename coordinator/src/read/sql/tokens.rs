//! The query as tokens: their limits, and their one plain spelling.

use std::collections::{HashMap, HashSet};

use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace, Word};
use tabletide_common::{Name, Result};

use super::{USE_IN, invalid, table_function, too_deep};

/// Each level of a tree takes a bracket or a *term*: a token other than a literal or a comma.
/// With both bounded, a stack of a fixed size holds every recursion, that of `drop` included.
pub(super) const MAX_TERMS: usize = 10_000;
pub(super) const MAX_NESTING: usize = 32;
const FILE_READERS: [&str; 4] = ["read_csv", "read_ipc", "read_json", "read_parquet"];

/// For each run of tokens that means a table, by where it starts: where its last token starts.
pub(super) type Renames = HashMap<Location, (Location, Name)>;

pub(super) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(invalid)
}

/// The same token in the simplest spelling.
pub(super) fn plain(TokenWithSpan { token, span }: TokenWithSpan) -> Result<TokenWithSpan> {
    let token = match token {
        Token::Whitespace(_) => Token::Whitespace(Whitespace::Space),
        Token::Word(word) if word.quote_style.is_some() => {
            Token::Word(Word { quote_style: Some('"'), ..word })
        }
        Token::DollarQuotedString(text) => Token::SingleQuotedString(text.value),
        Token::SingleQuotedString(text)
        | Token::EscapedStringLiteral(text)
        | Token::NationalStringLiteral(text)
        | Token::UnicodeStringLiteral(text) => Token::SingleQuotedString(text),
        Token::HexStringLiteral(ref digits) | Token::SingleQuotedByteStringLiteral(ref digits)
            if digits.bytes().all(|digit| digit.is_ascii_hexdigit()) =>
        {
            token
        }
        other if other.to_string().contains(['\'', '"', '`']) => {
            return Err(invalid(format!("this kind of quoting is not supported{}", span.start))
                .fix("Write text as 'text', and double a quote inside it."));
        }
        other => other,
    };
    Ok(TokenWithSpan { token, span })
}

pub(super) fn check_size(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut terms, mut nesting) = (0, 0_usize);
    for token in tokens {
        match token.token {
            Token::Whitespace(_) | Token::Comma => {}
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::LParen => nesting += 1,
            // `a[1][1]..` deepens the tree without nesting.
            Token::LBracket | Token::LBrace => (terms, nesting) = (terms + 1, nesting + 1),
            Token::RParen | Token::RBracket | Token::RBrace => nesting = nesting.saturating_sub(1),
            _ => terms += 1,
        }
        if nesting > MAX_NESTING {
            return Err(too_deep());
        }
    }
    if terms > MAX_TERMS {
        return Err(
            invalid(format!("the query has more than {MAX_TERMS} words and operators")).fix(USE_IN)
        );
    }
    Ok(())
}

pub(super) fn check_no_file_reader(tokens: &[Token]) -> Result<()> {
    let visible: Vec<_> = tokens.iter().filter(|t| !matches!(t, Token::Whitespace(_))).collect();
    let calls_one = visible.windows(2).any(|pair| match pair {
        [Token::Word(Word { value, .. }) | Token::SingleQuotedString(value), Token::LParen] => {
            FILE_READERS.contains(&value.to_lowercase().as_str())
        }
        _ => false,
    });
    if calls_one { Err(table_function()) } else { Ok(()) }
}

pub(super) fn rename(tokens: Vec<TokenWithSpan>, renames: &Renames) -> Vec<Token> {
    let mut renamed = Vec::with_capacity(tokens.len());
    let mut rest = tokens.into_iter();
    while let Some(TokenWithSpan { token, span }) = rest.next() {
        let Some((last, table)) = renames.get(&span.start) else {
            renamed.push(token);
            continue;
        };
        if *last != span.start {
            rest.find(|skipped| skipped.span.start == *last);
        }
        let identifier = format!("{}.{}", table.collection, table.local);
        renamed.push(Token::make_word(&identifier, Some('"')));
    }
    renamed
}

/// Polars sums 32-bit integers in 32 bits, and wraps around. So each `SUM(x)` that starts at one of
/// `sums` becomes `SUM((x)*1::BIGINT)`, which changes no value of any other type.
pub(super) fn widen_sums(
    tokens: Vec<TokenWithSpan>,
    sums: &HashSet<Location>,
) -> Vec<TokenWithSpan> {
    let mut widened = Vec::with_capacity(tokens.len());
    // For each open bracket, whether it is that of a sum.
    let mut brackets = Vec::new();
    let (mut in_name, mut before_argument) = (false, false);
    for next in tokens {
        let precedes_argument = match &next.token {
            Token::Word(word) => matches!(word.keyword, Keyword::DISTINCT | Keyword::ALL),
            other => matches!(other, Token::Whitespace(_)),
        };
        if before_argument && !precedes_argument {
            before_argument = false;
            widened.push(TokenWithSpan::wrap(Token::LParen));
        }
        if next.token == Token::LParen {
            before_argument = std::mem::take(&mut in_name);
            brackets.push(before_argument);
        } else if next.token == Token::RParen && brackets.pop() == Some(true) {
            let (one, bigint) = (Token::Number("1".into(), false), Token::make_keyword("BIGINT"));
            let times_one = [Token::RParen, Token::Mul, one, Token::DoubleColon, bigint];
            widened.extend(times_one.map(TokenWithSpan::wrap));
        }
        in_name |= sums.contains(&next.span.start);
        widened.push(next);
    }
    widened
}

pub(super) fn spell(tokens: &[Token]) -> Result<String> {
    let sql: String = tokens
        .iter()
        .map(|token| match token {
            Token::SingleQuotedString(text) => format!("'{}'", text.replace('\'', "''")),
            Token::Word(Word { value, quote_style: Some(_), .. }) => {
                format!("\"{}\"", value.replace('"', "\"\""))
            }
            other => other.to_string(),
        })
        .collect();
    if tokenize(&sql).is_ok_and(|again| again.iter().map(|found| &found.token).eq(tokens)) {
        return Ok(sql);
    }
    Err(invalid("the query can be read in two ways").fix("Put spaces around its quoted parts."))
}
