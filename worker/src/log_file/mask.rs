use memchr::memmem;

const MASKED: &[u8] = b"***";

/// Replaces secrets in a stream of bytes, wherever its pieces happen to be cut.
#[derive(Clone, Default)]
pub(crate) struct Mask {
    /// Longest first, so that a secret that holds another is masked whole.
    secrets: Vec<Vec<u8>>,
    /// The end of the stream so far, if it may be the start of a secret.
    held: Vec<u8>,
}

impl Mask {
    pub(crate) fn new<'a>(secrets: impl Iterator<Item = &'a String>) -> Self {
        // Line by line as well, since a key file is often printed or quoted in pieces.
        let lines =
            |secret: &'a String| secret.lines().map(str::trim).filter(|line| line.len() >= 8);
        let mut secrets: Vec<Vec<u8>> = secrets
            .flat_map(|secret| lines(secret).chain([secret.as_str()]))
            .filter(|secret| !secret.is_empty())
            .map(Vec::from)
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets, held: Vec::new() }
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.replace(text.into())).into_owned()
    }

    /// What can be shown of the stream now.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend_from_slice(bytes);
        let longest = self.secrets.first().map_or(0, Vec::len);
        let starts_secret = |&from: &usize| {
            let end = &text[from..];
            self.secrets.iter().any(|secret| secret.len() > end.len() && secret.starts_with(end))
        };
        if let Some(from) = (text.len().saturating_sub(longest)..text.len()).find(starts_secret) {
            self.held = text.split_off(self.clear_of_secrets(&text, from));
        }
        self.replace(text)
    }

    pub(super) fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        self.replace(held)
    }

    /// Moves a cut back so that it splits no secret that is already whole.
    fn clear_of_secrets(&self, text: &[u8], cut: usize) -> usize {
        let start_of_split = |secret: &Vec<u8>| {
            (cut.saturating_sub(secret.len() - 1)..cut).find(|&at| text[at..].starts_with(secret))
        };
        self.secrets.iter().filter_map(start_of_split).min().unwrap_or(cut)
    }

    fn replace(&self, mut text: Vec<u8>) -> Vec<u8> {
        for secret in &self.secrets {
            let (mut masked, mut copied) = (Vec::new(), 0);
            for at in memmem::find_iter(&text, secret) {
                masked.extend_from_slice(&text[copied..at]);
                masked.extend_from_slice(MASKED);
                copied = at + secret.len();
            }
            masked.extend_from_slice(&text[copied..]);
            text = masked;
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        let secrets = ["abcab".to_owned(), "abcab-and-more".to_owned(), String::new()];
        let text = b"x abcab y abcab-and-more abc";
        for size in 1..=text.len() {
            let mut mask = Mask::new(secrets.iter());
            let mut shown: Vec<u8> = text.chunks(size).flat_map(|piece| mask.feed(piece)).collect();
            shown.extend(mask.finish());
            assert_eq!(String::from_utf8(shown).unwrap(), "x *** y *** abc", "pieces of {size}");
        }
    }
}
