//! Names as SQL writes them. Each database has its own rule for a name without quotes.

/// Reads `name` or `qualifier.name`. `identifier` gives the name that its text starts with, and
/// what follows it.
pub fn qualified(
    text: &str,
    identifier: fn(&str) -> Option<(String, &str)>,
) -> Option<(Option<String>, String)> {
    let (first, rest) = identifier(text.trim())?;
    if rest.is_empty() {
        return Some((None, first));
    }
    let (second, rest) = identifier(rest.strip_prefix('.')?)?;
    rest.is_empty().then_some((Some(first), second))
}

/// The name that `text` holds up to its closing `mark`, and what follows that.
pub fn unquote(mut text: &str, mark: char) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (part, rest) = text.split_once(mark)?;
        name.push_str(part);
        match rest.strip_prefix(mark) {
            Some(more) => text = more,
            None => return Some((name, rest)),
        }
        name.push(mark);
    }
}
