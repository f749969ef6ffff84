//! Guesses what a mistyped name was meant to be.

/// More slips than this make another name, however long.
const MAX_SLIPS: usize = 3;

/// `Did you mean orders? `, to put before an error's way out, or nothing if no name is near.
///
/// It compares `typed` with every name, so it is for errors that reach a user.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map(|name| format!("Did you mean {name}? ")).unwrap_or_default()
}

/// A slip is a letter added, dropped, changed or swapped with the next; case is free. Every three
/// letters may hold one. Of equally near names the first wins.
fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = (typed.len() / 3).min(MAX_SLIPS);
    let typed = typed.to_ascii_lowercase();
    known
        .into_iter()
        .filter(|name| name.len().abs_diff(typed.len()) <= allowed)
        .map(|name| (strsim::osa_distance(&typed, &name.to_ascii_lowercase()), name))
        .filter(|(slips, _)| *slips <= allowed)
        .min_by_key(|(slips, _)| *slips)
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let known = ["a", "order_lines", "orders", "revenue"];
        for typed in ["order", "odrers", "ORDERS", "orderss", "ordars"] {
            assert_eq!(nearest(typed, known), Some("orders"), "{typed}");
        }
        for typed in ["", "b", "invoices", "é", &"orders".repeat(1000)] {
            assert_eq!(did_you_mean(typed, known), "", "{typed}");
        }
    }
}
