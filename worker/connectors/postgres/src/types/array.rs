//! One-dimensional arrays, from their text form: `{1,NULL,"a \"b\""}`.

use std::sync::Arc;

use arrow::array::{ListArray, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, FieldRef};
use tabletide_connector::change::ColumnBuilder;

use super::{Decoder, Kind, MALFORMED, Unfit};

pub(super) struct ListDecoder {
    elements: Decoder,
    element_count: i32,
    delimiter: u8,
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
    /// The current quoted element without its escapes. Kept for its memory.
    unquoted: Vec<u8>,
}

impl ListDecoder {
    pub(super) fn new(element: &Kind, delimiter: u8) -> Self {
        Self {
            elements: Decoder::new(element),
            element_count: 0,
            delimiter,
            offsets: vec![0],
            nulls: NullBufferBuilder::new(0),
            unquoted: Vec::new(),
        }
    }

    pub(super) fn field(&self) -> FieldRef {
        Arc::new(Field::new_list_field(self.elements.data_type(), true))
    }

    pub(super) fn append_text(&mut self, text: &[u8]) -> Result<(), Unfit> {
        let mut rest = match text {
            [b'{', b'{', ..] => return Err("has more than one dimension, which a list cannot"),
            [b'[', ..] => return Err("is not numbered from 1, which a list cannot show"),
            [b'{', elements @ .., b'}'] => elements,
            _ => return Err(MALFORMED),
        };
        while !rest.is_empty() {
            rest = match self.append_element(rest)? {
                [] => &[],
                [delimiter, more @ ..] if *delimiter == self.delimiter => more,
                _ => return Err(MALFORMED),
            };
            self.element_count += 1;
        }
        self.offsets.push(self.element_count);
        self.nulls.append_non_null();
        Ok(())
    }

    /// Appends the element that `text` starts with, and returns what follows it.
    fn append_element<'a>(&mut self, text: &'a [u8]) -> Result<&'a [u8], Unfit> {
        if let Some(quoted) = text.strip_prefix(b"\"") {
            self.unquoted.clear();
            let mut bytes = quoted.iter();
            loop {
                match bytes.next().ok_or(MALFORMED)? {
                    b'"' => break,
                    b'\\' => self.unquoted.push(*bytes.next().ok_or(MALFORMED)?),
                    byte => self.unquoted.push(*byte),
                }
            }
            self.elements.append_text(&self.unquoted)?;
            return Ok(bytes.as_slice());
        }
        let end = text.iter().position(|byte| *byte == self.delimiter).unwrap_or(text.len());
        match &text[..end] {
            b"NULL" => self.elements.append_nulls(1),
            element => self.elements.append_text(element)?,
        }
        Ok(&text[end..])
    }

    pub(super) fn append_nulls(&mut self, count: usize) {
        self.offsets.extend(std::iter::repeat_n(self.element_count, count));
        self.nulls.append_n_nulls(count);
    }

    pub(super) fn finish(&mut self) -> ListArray {
        self.element_count = 0;
        let offsets = OffsetBuffer::new(std::mem::replace(&mut self.offsets, vec![0]).into());
        ListArray::new(self.field(), offsets, self.elements.finish(), self.nulls.finish())
    }
}
