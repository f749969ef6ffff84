use std::collections::VecDeque;

use tabletide_common::limits::LOG_END_BYTES;

/// The start and the end of a text of any length.
#[derive(Default)]
pub(super) struct Excerpt {
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: usize,
}

impl Excerpt {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (start, end) = bytes.split_at(bytes.len().min(LOG_END_BYTES - self.start.len()));
        self.start.extend_from_slice(start);
        self.end.extend(end);
        let excess = self.end.len().saturating_sub(LOG_END_BYTES);
        self.end.drain(..excess);
        self.left_out += excess;
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let gap = match self.left_out {
            0 => String::new(),
            bytes => format!("\n[... {bytes} bytes left out ...]\n"),
        };
        let (older, newer) = self.end.as_slices();
        [&self.start[..], gap.as_bytes(), older, newer].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_both_ends_and_counts_the_rest() {
        let mut excerpt = Excerpt::default();
        excerpt.push(b"first");
        assert_eq!(excerpt.to_bytes(), b"first");
        excerpt.push(&vec![b'.'; 2 * LOG_END_BYTES]);
        excerpt.push(b"last");

        let text = String::from_utf8(excerpt.to_bytes()).unwrap();
        assert!(text.starts_with("first") && text.ends_with("last"));
        assert!(text.contains("[... 9 bytes left out ...]"));
    }
}
