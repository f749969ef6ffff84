//! Decodes messages into what a test can compare.

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use rdkafka::Timestamp;
use rdkafka::message::OwnedMessage;

use super::{Decoder, Format, Rejection};
use crate::registry::Registered;

pub(super) fn decoder(format: Format) -> Decoder {
    Decoder::new(format, None, Vec::new())
}

/// With a registry whose ids count from 1.
pub(super) fn with_registry(format: Format, language: &'static str, schemas: &[&str]) -> Decoder {
    let schemas: Vec<_> = schemas.iter().map(ToString::to_string).collect();
    let lookup = move |id: u32| {
        let text = schemas.get((id as usize).wrapping_sub(1)).cloned();
        Ok(text.map(|text| Registered { language: language.into(), text, references: Vec::new() }))
    };
    Decoder::new(format, Some(Box::new(lookup)), Vec::new())
}

/// `Err` holds the flaw.
pub(super) fn add(decoder: &mut Decoder, value: impl AsRef<[u8]>) -> Result<(), String> {
    let value = Some(value.as_ref().to_vec());
    let message = OwnedMessage::new(value, None, "t".into(), Timestamp::NotAvailable, 0, 0, None);
    decoder.add(&message).map_err(|rejection| match rejection {
        Rejection::Bad(flaw) => flaw.to_string(),
        Rejection::Failed(error) => panic!("{error}"),
    })
}

/// Each row as `name=value`s, without the envelope.
pub(super) fn rows(decoder: &mut Decoder) -> Vec<String> {
    let row = |chunk: &RecordBatch, index| {
        let options = FormatOptions::new().with_null("null");
        let columns = chunk.schema_ref().fields().iter().zip(chunk.columns());
        let own = columns.filter(|(field, _)| !field.name().starts_with("@td."));
        let shown = own.map(|(field, column)| {
            format!(
                "{}={}",
                field.name(),
                ArrayFormatter::try_new(column, &options).unwrap().value(index)
            )
        });
        shown.collect::<Vec<_>>().join(" ")
    };
    let chunks = decoder.take_rows().unwrap();
    chunks
        .iter()
        .flat_map(|chunk| (0..chunk.num_rows()).map(move |index| row(chunk, index)))
        .collect()
}

/// Feeds damaged copies of `sample`: each must give one row or none, and leave the next alone.
pub(super) fn survives_damage(mut decoder: Decoder, sample: &[u8]) {
    const TELLING_BYTES: &[u8] = b"\x00\x01\x02\x7f\x80\xff\"{}[],.-e9";
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let (mut taken, mut refused) = (0, 0);
    for _ in 0..1000 {
        let mut damaged = sample.to_vec();
        for _ in 0..=below(3) {
            let (at, byte) = (below(damaged.len()), TELLING_BYTES[below(TELLING_BYTES.len())]);
            match below(8) {
                0 => damaged.truncate(at + 1),
                1 | 2 => damaged.insert(at, byte),
                3 | 4 => damaged[at] = byte,
                _ => damaged[at] ^= 1 << below(8),
            }
        }
        let is_taken = add(&mut decoder, &damaged).is_ok();
        *if is_taken { &mut taken } else { &mut refused } += 1;
        add(&mut decoder, sample).unwrap();
        add(&mut decoder, sample).unwrap();
        let chunks = decoder.take_rows().unwrap();
        let count: usize = chunks.iter().map(RecordBatch::num_rows).sum();
        assert_eq!(count, 2 + usize::from(is_taken), "{damaged:?}");
        let last = chunks.last().unwrap();
        let end = last.num_rows();
        assert_eq!(last.slice(end - 2, 1), last.slice(end - 1, 1), "{damaged:?}");
    }
    assert!(taken > 0 && refused > 0);
}
