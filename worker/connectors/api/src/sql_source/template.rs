//! Finds each `:name` in a query, so that the server's own placeholder can stand in its place.
//!
//! Only placeholders are ever written into the text; values travel apart. So if this lexer and the
//! server's disagree, the statement fails, and no value can become SQL.

use tabletide_common::{Code, Error, Result};

/// Whose rules of quoting apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    MySql,
}

/// One statement, cut at its parameters.
#[derive(Clone, Debug, Default)]
pub struct Template {
    /// Each parameter's name, after the text that leads up to it.
    parts: Vec<(String, String)>,
    tail: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token {
    Space,
    Comment,
    /// A name, a keyword or a number.
    Word,
    Quoted,
    /// `:name`, unless its place says otherwise.
    Named,
    /// `$1` or `?`.
    Positional,
    Symbol,
}

impl Template {
    /// `a[:n]` may be a slice up to a column. It is a parameter if `is_declared` says so of `n`.
    pub(super) fn parse(
        sql: &str,
        dialect: Dialect,
        is_declared: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut template = Self::default();
        // For each open bracket or parenthesis, whether it is a subscript.
        let mut subscripts = Vec::new();
        // The last token that means something, and whether the next one touches it.
        let (mut last, mut touches) = (None, false);
        let (mut rest, mut has_ended) = (sql, false);
        while let Some((token, text, after)) = next_token(rest, dialect)? {
            rest = after;
            match (token, text) {
                (Token::Symbol, ";") => has_ended = last.is_some(),
                (Token::Space | Token::Comment, _) if has_ended => {}
                _ if has_ended => {
                    return Err(invalid("it holds more than one statement")
                        .fix("Give each as a query of its own; all see one snapshot."));
                }
                (Token::Positional, _) => {
                    return Err(invalid(format!("{text} cannot be given a value"))
                        .fix("Write :name, and put its first value in initial_values."));
                }
                (Token::Named, _) => {
                    let (name, in_subscript) = (&text[1..], subscripts.last() == Some(&true));
                    // In `a[1 :n]` and `json_object('k':v)`, the colon separates.
                    let is_parameter = match last {
                        Some((_, "[")) if in_subscript => is_declared(name),
                        Some(last) if ends_operand(last) => !(in_subscript || touches),
                        _ => true,
                    };
                    match is_parameter {
                        true => template.cut(name),
                        false => template.tail.push_str(text),
                    }
                }
                _ => template.tail.push_str(text),
            }
            match text {
                "(" => subscripts.push(false),
                "[" => subscripts.push(last.is_some_and(ends_operand)),
                ")" | "]" => drop(subscripts.pop()),
                _ => {}
            }
            touches = !matches!(token, Token::Space | Token::Comment) && text != ";";
            if touches {
                last = Some((token, text));
            }
        }
        last.map(|_| template).ok_or_else(|| invalid("it is empty"))
    }

    fn cut(&mut self, name: &str) {
        self.parts.push((std::mem::take(&mut self.tail), name.to_owned()));
    }

    /// The name at each place where a parameter stands.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|(_, name)| name.as_str())
    }

    /// The statement, with `placeholder(place)` for each of [`Self::names`].
    pub fn render(&self, placeholder: impl Fn(usize) -> String) -> String {
        let parts = self.parts.iter().enumerate();
        parts.map(|(place, (text, _))| text.clone() + &placeholder(place)).collect::<String>()
            + &self.tail
    }
}

fn ends_operand((token, text): (Token, &str)) -> bool {
    match token {
        Token::Word => !text.eq_ignore_ascii_case("array"),
        Token::Quoted | Token::Named => true,
        _ => matches!(text, ")" | "]"),
    }
}

/// The first token of `sql`, its text, and what follows it.
fn next_token(sql: &str, dialect: Dialect) -> Result<Option<(Token, &str, &str)>> {
    use Dialect::{MySql, Postgres};

    let Some(first) = sql.chars().next() else { return Ok(None) };
    let (token, length) = match (sql.as_bytes(), dialect) {
        ([b'-', b'-', ..], Postgres) => (Token::Comment, Some(run(sql, |c| !"\r\n".contains(c)))),
        ([b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ', ..], MySql) => {
            (Token::Comment, Some(run(sql, |c| c != '\n')))
        }
        ([b'/', b'*', ..], _) => (Token::Comment, comment(sql, dialect == Postgres)),
        ([b'\'' | b'"', ..], _) => (Token::Quoted, quoted(sql, dialect == MySql)),
        ([b'`', ..], MySql) => (Token::Quoted, quoted(sql, false)),
        ([b'e' | b'E', b'\'', ..], Postgres) => {
            (Token::Quoted, quoted(&sql[1..], true).map(|length| 1 + length))
        }
        ([b'?', ..], MySql) => (Token::Positional, Some(1)),
        ([b'$', b'0'..=b'9', ..], Postgres) => {
            (Token::Positional, Some(1 + run(&sql[1..], |c| c.is_ascii_digit())))
        }
        ([b'$', ..], Postgres) if let Some(tag) = dollar_tag(sql) => {
            (Token::Quoted, sql[tag.len()..].find(tag).map(|body| body + 2 * tag.len()))
        }
        ([b':', b':', ..], _) => (Token::Symbol, Some(2)),
        ([b':', ..], _) if sql[1..].starts_with(|c: char| c.is_alphabetic() || c == '_') => {
            (Token::Named, Some(1 + run(&sql[1..], is_in_name)))
        }
        _ if is_in_name(first) => (Token::Word, Some(run(sql, |c| is_in_name(c) || c == '$'))),
        _ if first.is_whitespace() => (Token::Space, Some(run(sql, char::is_whitespace))),
        _ => (Token::Symbol, Some(first.len_utf8())),
    };
    let (text, rest) = length.and_then(|length| sql.split_at_checked(length)).ok_or_else(|| {
        let what = if token == Token::Comment { "comment" } else { "quoted text" };
        invalid(format!("the {what} that starts with {sql:.30} never ends"))
    })?;
    Ok(Some((token, text, rest)))
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The length of the characters at the start of `text` that `belong`.
fn run(text: &str, belong: impl Fn(char) -> bool) -> usize {
    text.len() - text.trim_start_matches(belong).len()
}

/// `$$` or `$tag$`.
fn dollar_tag(sql: &str) -> Option<&str> {
    sql.get(..2 + run(&sql[1..], is_in_name)).filter(|tag| tag.ends_with('$'))
}

/// The length of the text that `sql` opens, in which its quote is doubled or escaped.
fn quoted(sql: &str, backslash_escapes: bool) -> Option<usize> {
    let (quote, mut rest) = sql.as_bytes().split_first()?;
    loop {
        rest = match rest {
            [b'\\', _, rest @ ..] if backslash_escapes => rest,
            [one, two, rest @ ..] if one == quote && two == quote => rest,
            [one, rest @ ..] if one == quote => return Some(sql.len() - rest.len()),
            _ => rest.get(1..)?,
        };
    }
}

/// The length of the `/* */` comment that `sql` opens.
fn comment(sql: &str, nests: bool) -> Option<usize> {
    let (mut depth, mut rest) = (1_usize, sql.as_bytes().get(2..)?);
    while depth > 0 {
        (depth, rest) = match rest {
            [b'*', b'/', rest @ ..] => (depth - 1, rest),
            [b'/', b'*', rest @ ..] if nests => (depth + 1, rest),
            _ => (depth, rest.get(1..)?),
        };
    }
    Some(sql.len() - rest.len())
}

fn invalid(cause: impl Into<String>) -> Error {
    Code::InvalidQuery.because(cause)
}

#[cfg(test)]
mod tests {
    use super::Dialect::{MySql, Postgres};
    use super::*;

    /// The statement with each parameter as `<name>`.
    fn marked(dialect: Dialect, sql: &str) -> Result<String> {
        let template = Template::parse(sql, dialect, |name| name == "declared")?;
        let names: Vec<_> = template.names().collect();
        Ok(template.render(|place| format!("<{}>", names[place])))
    }

    #[test]
    fn parameters_are_found_wherever_a_value_can_stand() {
        for (dialect, expected) in [
            (Postgres, "SELECT <a>, (<a>), x=<B_2>, <año>::date, -<_c> LIMIT <n>"),
            (Postgres, "SELECT ARRAY[<a>, <b>], array [[<a>], [<b>]], a[<declared>]"),
            (Postgres, "SELECT a[(<i>)], a[1 + <i>], a[1: <i>], a[f(x, <i>):n]"),
            (Postgres, r"SELECT '\', <a>, a$b$, <b>, j ? 'k', 1 # <c>, date'\', <d>"),
            (Postgres, "SELECT 1 -- it's\n, <a> /* ' */, <b>"),
            (MySql, r"SELECT @v:=<a>, '\'', <b>, `\`, <c>, 1--<d>, $1, /* /* */ <e>"),
        ] {
            let sql = expected.replace('<', ":").replace('>', "");
            assert_eq!(marked(dialect, &sql).unwrap(), expected);
        }
    }

    #[test]
    fn other_colons_are_left_alone() {
        for (dialect, sql) in [
            (Postgres, r#"SELECT a::text, ':a'':b;', ":a"":b", E'\':a''\' :b', f(a := 1)"#),
            (Postgres, "SELECT $$ :a; $1 $$, $x$ $$ :a $x$ /* /* :a */ :b */ -- :c; $1"),
            (Postgres, "SELECT a[1:n], a[lo:hi], a[lo :hi], a[:n], a[:2], a[f(1):n][i :j]"),
            (Postgres, "SELECT json_object('k':v, k:v)"),
            (MySql, "SELECT @v := 1, @w:=x, \"\\\" :a?\", ` :a;` # :b?\n -- :c\n /* :d */"),
        ] {
            assert_eq!(marked(dialect, sql).unwrap(), sql);
        }
    }

    #[test]
    fn semicolons_may_end_the_statement() {
        for dialect in [Postgres, MySql] {
            assert_eq!(marked(dialect, "SELECT :a; ;\n-- done\n").unwrap(), "SELECT <a>");
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (dialect, sql, named) in [
            (Postgres, " ; -- nothing", "is empty"),
            (Postgres, "SELECT 1; SELECT 2", "more than one statement"),
            (Postgres, "SELECT $12", "$12 cannot"),
            (MySql, "SELECT ?", "? cannot"),
            (Postgres, "SELECT $a$ $b$", "starts with $a$"),
            (Postgres, "SELECT /* /* */", "comment"),
            (MySql, r"SELECT 'ñ\'", "quoted text"),
        ] {
            let error = marked(dialect, sql).unwrap_err();
            assert!(error.cause.contains(named), "{error}");
        }
    }

    #[test]
    fn no_short_text_is_altered_but_at_its_parameters() {
        let pieces = ["'", "\"", "\\", "$", ":", "e", "ñ", "—", "-", "/*", "*/", "[", ")", " "];
        for number in 0..pieces.len().pow(4) {
            let piece = |place| pieces[number / pieces.len().pow(place) % pieces.len()];
            let sql: String = (0..4).map(piece).collect();
            for marked in [Postgres, MySql].into_iter().flat_map(|each| marked(each, &sql)) {
                assert_eq!(marked.replace('<', ":").replace('>', ""), sql);
            }
        }
    }
}
