//! Seeded damage to good input, for tests that nothing panics.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Copies of `samples` with a few bytes changed, added, repeated or cut off.
pub(crate) fn mutations<S: AsRef<[u8]>>(samples: &[S], count: usize) -> Vec<Vec<u8>> {
    let mut rng = StdRng::seed_from_u64(2457);
    let mutate = |index: usize| {
        let mut bytes = samples[index % samples.len()].as_ref().to_vec();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..=bytes.len());
            let familiar = bytes.get(rng.random_range(0..=bytes.len())).copied().unwrap_or(0xff);
            match rng.random_range(0..5) {
                0 => bytes.truncate(at),
                1 => bytes.insert(at, familiar),
                2 => drop(bytes.splice(at..at, [familiar; 24])),
                3 if at < bytes.len() => bytes[at] = familiar,
                _ if at < bytes.len() => bytes[at] = rng.random(),
                _ => {}
            }
        }
        bytes
    };
    (0..count).map(mutate).collect()
}
