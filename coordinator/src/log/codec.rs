//! How the catalog's messages are stored: a checksum, then protobuf.

use std::fmt::Display;

use bytes::Bytes;
use prost::Message;
use tabletide_common::{Code, Context, Result};
use tabletide_table::Store;
use xxhash_rust::xxh3::xxh3_64;

pub(super) const RESTORE: &str =
    "Put it back from a backup, or go on from a checkpoint with `tdkserver restore`.";

pub(crate) fn encode(message: &impl Message) -> Bytes {
    with_checksum(&message.encode_to_vec())
}

pub(crate) fn decode<M: Message + Default>(what: impl Display, stored: &[u8]) -> Result<M> {
    M::decode(checked(&what, stored)?).context(Code::Corrupt, what)
}

/// Stores a message compressed: checkpoints and segments repeat the same schemas many times.
pub(crate) async fn put(store: &Store, path: &str, message: impl Message + 'static) -> Result<()> {
    let compress = move || zstd::bulk::compress(&message.encode_to_vec(), 1);
    let compressed = tokio::task::spawn_blocking(compress).await.context(Code::Internal, path)?;
    store.put(path, with_checksum(&compressed.context(Code::Internal, path)?)).await
}

pub(crate) async fn get<M: Message + Default + 'static>(store: &Store, path: &str) -> Result<M> {
    let what = format!("{path} in the store");
    let stored = store.get(path).await?;
    let stored =
        stored.ok_or_else(|| Code::Corrupt.because(format!("{what} is missing")).fix(RESTORE))?;
    let decompress = move || {
        let encoded = zstd::decode_all(checked(&what, &stored)?).context(Code::Corrupt, &what)?;
        M::decode(Bytes::from(encoded)).context(Code::Corrupt, what)
    };
    tokio::task::spawn_blocking(decompress).await.context(Code::Internal, path)?
}

fn with_checksum(body: &[u8]) -> Bytes {
    [&xxh3_64(body).to_le_bytes(), body].concat().into()
}

fn checked<'a>(what: &impl Display, stored: &'a [u8]) -> Result<&'a [u8]> {
    match stored.split_first_chunk() {
        Some((checksum, body)) if u64::from_le_bytes(*checksum) == xxh3_64(body) => Ok(body),
        _ => Err(Code::Corrupt
            .because(format!("{what} is damaged: its checksum does not match"))
            .fix(RESTORE)),
    }
}

#[cfg(test)]
mod tests {
    use tabletide_proto::stored::Identity;

    use super::*;

    #[test]
    fn any_altered_or_missing_byte_is_noticed() {
        let identity = Identity { catalog_id: "abc".into(), format: 1 };
        let stored = encode(&identity);
        assert_eq!(decode::<Identity>("it", &stored).unwrap(), identity);
        for index in 0..stored.len() {
            let mut altered = stored.to_vec();
            altered[index] ^= 1;
            assert_eq!(decode::<Identity>("it", &altered).unwrap_err().code, Code::Corrupt);
            assert_eq!(decode::<Identity>("it", &stored[..index]).unwrap_err().code, Code::Corrupt);
        }
    }
}
