//! Finds how a database's keys are spread, by striding through them with short queries.

use tabletide_common::Result;

use super::fetcher::Landmark;
use super::keys::Key;

const FIRST_STRIDE_ROWS: usize = 16 << 10;
const MAX_STRIDE_ROWS: usize = 200_000;

/// At least `wanted` landmarks, or every key. `stride(after, rows)` gives the key that many rows
/// on, or else the last.
///
/// The size of the table is unknown, so a walk takes long strides, and is repeated with shorter ones
/// if it ends too soon. Only a small table is walked more than once.
pub(super) async fn survey<F>(
    wanted: usize,
    stride: impl Fn(Option<Key>, usize) -> F,
) -> Result<Vec<Landmark>>
where
    F: Future<Output = Result<Option<Key>>>,
{
    let mut shortest = FIRST_STRIDE_ROWS;
    loop {
        let (mut landmarks, mut seen) = (Vec::<Landmark>::new(), 0);
        loop {
            let rows = (seen / wanted).clamp(shortest, MAX_STRIDE_ROWS);
            let before = landmarks.last().map(|(key, _)| key);
            let reached = stride(before.cloned(), rows).await?;
            // Keys that do not rise end the walk, and the page that meets them says why.
            let Some(key) = reached.filter(|key| Some(key) > before) else { break };
            landmarks.push((key, rows as f64));
            seen += rows;
        }
        if landmarks.is_empty() || landmarks.len() >= wanted || shortest == 1 {
            return Ok(landmarks);
        }
        shortest = (seen / (2 * wanted)).max(1);
    }
}
