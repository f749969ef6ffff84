//! Finds keys among some rows of one file, deleted or not, so it is right for as long as the file.

use super::key::Key;

/// The most that a row takes. One with an integer key, in a file that is sorted by it, takes 4.
pub(super) const MAX_ROW_BYTES: usize = size_of::<Key>() + size_of::<u32>();

pub(super) struct Index {
    least: Key,
    /// How far each key is above the least, ascending.
    offsets: Offsets,
    positions: Positions,
}

enum Offsets {
    Narrow(Vec<u32>),
    Wide(Vec<u128>),
}

enum Positions {
    CountingFrom(u32),
    Listed(Vec<u32>),
}

impl Index {
    pub(super) fn new(mut rows: Vec<(Key, u32)>) -> Self {
        rows.sort_unstable_by_key(|(key, _)| *key);
        let (least, first) = rows.first().copied().unwrap_or_default();
        let offsets = rows.iter().map(|(key, _)| key - least);
        let offsets = match offsets.clone().next_back().map(u32::try_from) {
            Some(Ok(_)) => Offsets::Narrow(offsets.map(|offset| offset as u32).collect()),
            _ => Offsets::Wide(offsets.collect()),
        };
        let positions = rows.iter().map(|(_, position)| *position);
        let positions = if positions.clone().zip(first..).all(|(own, counted)| own == counted) {
            Positions::CountingFrom(first)
        } else {
            Positions::Listed(positions.collect())
        };
        Self { least, offsets, positions }
    }

    pub(super) fn bytes(&self) -> usize {
        let offsets = match &self.offsets {
            Offsets::Narrow(offsets) => size_of_val(&offsets[..]),
            Offsets::Wide(offsets) => size_of_val(&offsets[..]),
        };
        match &self.positions {
            Positions::CountingFrom(_) => offsets,
            Positions::Listed(positions) => offsets + size_of_val(&positions[..]),
        }
    }

    /// Reports the key and position of each row that has one of `keys`, which ascend.
    pub(super) fn find(&self, keys: &[Key], mut found: impl FnMut(Key, u32)) {
        let keys = &keys[keys.partition_point(|key| *key < self.least)..];
        let found = |key, at: usize| match &self.positions {
            Positions::CountingFrom(first) => found(key, first + at as u32),
            Positions::Listed(positions) => found(key, positions[at]),
        };
        match &self.offsets {
            Offsets::Narrow(offsets) => intersect(keys, self.least, offsets, found),
            Offsets::Wide(offsets) => intersect(keys, self.least, offsets, found),
        }
    }
}

/// Counters and hashes are both evenly spread, so a key's place is guessed from its distance to
/// the last one. That takes a cache miss or two, however large the index is.
fn intersect<T: Copy + Into<u128>>(
    keys: &[Key],
    least: Key,
    offsets: &[T],
    mut found: impl FnMut(Key, usize),
) {
    let Some(greatest) = offsets.last().map(|last| (*last).into()) else { return };
    let spacing = (greatest / offsets.len() as u128).max(1);
    // A shift and one small division stand in for a slow one of 128 bits.
    let shift = (u128::BITS - greatest.leading_zeros()).saturating_sub(u64::BITS);
    let spacing = ((spacing >> shift) as u64).max(1);
    let mut at = 0;
    for &key in keys.iter().take_while(|key| *key - least <= greatest) {
        let wanted = key - least;
        let Some(here) = offsets.get(at).map(|here| (*here).into()) else { return };
        if here < wanted {
            let ahead = ((wanted - here) >> shift) as u64 / spacing;
            let guess = at.saturating_add(ahead as usize).min(offsets.len() - 1);
            at = first_not_below(offsets, wanted, guess);
        }
        while offsets.get(at).is_some_and(|offset| (*offset).into() == wanted) {
            found(key, at);
            at += 1;
        }
    }
}

/// Searches outwards from `guess` in doubling steps, so a bad guess costs only its logarithm.
fn first_not_below<T: Copy + Into<u128>>(offsets: &[T], wanted: u128, guess: usize) -> usize {
    let below = |offset: &T| (*offset).into() < wanted;
    let (mut start, mut end, mut step) = (guess, guess, 1);
    while start > 0 && !below(&offsets[start - 1]) {
        (start, end, step) = (start.saturating_sub(step), start, step * 2);
    }
    while offsets.get(end).is_some_and(below) {
        (start, end, step) = (end, (end + step).min(offsets.len()), step * 2);
    }
    start + offsets[start..end].partition_point(below)
}
