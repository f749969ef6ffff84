//! One step of a range: a page of each side, joined as far as all of them reach.

use arrow::array::RecordBatch;
use tabletide_common::{Code, Result};

use super::fetcher::{Side, Span};
use super::join::join;
use super::keys::{Key, Keys};
use crate::stream::bytes_in_memory;

const PAGE_BYTES: usize = 2 << 20;
/// Until a page has shown how wide the rows are.
const FIRST_PAGE_ROWS: usize = 256;
/// Rows may get wider further on, so a page grows slowly and shrinks fast.
const GROWTH: usize = 4;
const SHRINKAGE: usize = 16;

/// How to read a range's next pages. Only speed and memory depend on it.
#[derive(Clone, Copy)]
pub(super) struct Hint {
    /// At least 1.
    pub page_rows: usize,
    /// The side to read first, so that the others need be read only as far as its page goes.
    densest: usize,
}

impl Hint {
    pub(super) const FIRST: Self = Self { page_rows: FIRST_PAGE_ROWS, densest: 0 };
}

pub(super) struct Step {
    /// The join of all rows of the span up to `through`.
    pub rows: RecordBatch,
    /// `None` if that is the whole span.
    pub through: Option<Key>,
    /// How many rows of all sides went into it.
    pub consumed: u64,
    pub next: Hint,
}

impl Step {
    pub(super) async fn take(
        sides: &[Side],
        keys: &Keys,
        pass: u64,
        span: &Span,
        mut hint: Hint,
    ) -> Result<Self> {
        loop {
            match Self::attempt(sides, keys, pass, span.clone(), hint).await {
                Err(error) if error.code == Code::TooLarge && hint.page_rows > 1 => {
                    hint.page_rows = hint.page_rows.div_ceil(SHRINKAGE);
                }
                outcome => return outcome,
            }
        }
    }

    async fn attempt(
        sides: &[Side],
        keys: &Keys,
        pass: u64,
        mut span: Span,
        Hint { page_rows, mut densest }: Hint,
    ) -> Result<Self> {
        let (mut pages, mut through, first) = (Vec::new(), None, densest);
        for index in (first..sides.len()).chain(0..first) {
            // One row more shows whether the page is full, and a duplicate of its last key.
            let page = sides[index].page(keys, &span, page_rows + 1).await?;
            if page.keys.num_rows() > page_rows {
                through = Some(page.keys.row(page_rows - 1).owned());
                span.until.clone_from(&through);
                densest = index;
            }
            pages.push(page);
        }
        pages.rotate_right(first);

        let (rows, consumed) = join(sides, keys, &pages, through.as_ref(), pass)?;
        let fitting = PAGE_BYTES * rows.num_rows() / (bytes_in_memory(&rows) as usize).max(1);
        let next = Hint { page_rows: fitting.clamp(1, page_rows * GROWTH), densest };
        Ok(Self { rows, through, consumed, next })
    }
}
