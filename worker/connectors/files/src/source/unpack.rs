//! `.gz` and `.zst`, of any number of members.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use tabletide_common::{Code, Context, Result};

use crate::blocking::{self, Stop};

const BUFFER_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Packing {
    Gzip,
    Zstd,
}

/// Where the contents of the file `name` are, given its `copy`, which this may remove.
pub(super) async fn unpack(name: &str, copy: PathBuf) -> Result<PathBuf> {
    let packing = match name.rsplit_once('.') {
        Some((_, extension)) if extension.eq_ignore_ascii_case("gz") => Packing::Gzip,
        Some((_, extension)) if extension.eq_ignore_ascii_case("zst") => Packing::Zstd,
        _ => return Ok(copy),
    };
    let name = name.to_owned();
    blocking::run(move |stop| {
        let unpacked = copy.with_extension("unpacked");
        decode(packing, &copy, &unpacked, stop).map_err(|error| {
            let cause = format!("{name:?} cannot be unpacked: {error}");
            match error.raw_os_error() {
                Some(_) => Code::Storage.because(cause),
                None => Code::BadFile
                    .because(cause)
                    .fix("It is cut short, damaged, or not packed as its name says."),
            }
        })?;
        fs::remove_file(&copy).context(Code::Storage, copy.display())?;
        Ok(unpacked)
    })
    .await
}

fn decode(packing: Packing, from: &Path, to: &Path, stop: &Stop) -> io::Result<u64> {
    let packed = File::open(from)?;
    if packed.metadata()?.len() == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let decoder: Box<dyn Read> = match packing {
        Packing::Gzip => Box::new(MultiGzDecoder::new(packed)),
        Packing::Zstd => Box::new(zstd::Decoder::new(packed)?),
    };
    stop.copy(&mut BufReader::with_capacity(BUFFER_BYTES, decoder), &mut File::create(to)?)
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::GzEncoder;

    use super::*;

    fn gzip(text: &str) -> Vec<u8> {
        let mut packed = Vec::new();
        GzEncoder::new(text.as_bytes(), Compression::fast()).read_to_end(&mut packed).unwrap();
        packed
    }

    fn zstd(text: &str) -> Vec<u8> {
        zstd::encode_all(text.as_bytes(), 1).unwrap()
    }

    async fn unpacked(name: &str, bytes: &[u8]) -> Result<String, Code> {
        let scratch = tempfile::tempdir().unwrap();
        let copy = scratch.path().join("0");
        fs::write(&copy, bytes).unwrap();
        let path = unpack(name, copy).await.map_err(|error| error.code)?;
        Ok(fs::read_to_string(path).unwrap())
    }

    #[tokio::test]
    async fn every_member_is_read_and_every_cut_inside_one_is_an_error() {
        for (name, pack) in [("a.csv.GZ", gzip as fn(&str) -> Vec<u8>), ("a.csv.zst", zstd)] {
            let (first, second) = (pack("a\n1\n"), pack("2\n3\n"));
            let whole = [&first[..], &second].concat();
            assert_eq!(unpacked(name, &whole).await.unwrap(), "a\n1\n2\n3\n");
            for length in (0..whole.len()).filter(|length| *length != first.len()) {
                let cut = unpacked(name, &whole[..length]).await;
                assert_eq!(cut, Err(Code::BadFile), "{name} cut at {length}");
            }
            assert_eq!(unpacked(name, b"a,b\n1,2\n3,4\n").await, Err(Code::BadFile));
        }
    }
}
