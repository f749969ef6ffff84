//! The two fields of an X.509 certificate that rustls does not hand out.

use aws_lc_rs::digest::{self, Algorithm};

const EXPLICIT_VERSION: u8 = 0xa0;
const RSA_SIGNATURES: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x01];
const ECDSA_SIGNATURES: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x04, 0x03];

/// The `tls-server-end-point` channel binding of RFC 5929, if the signature's algorithm has one.
pub(crate) fn end_point_hash(certificate: &[u8]) -> Option<Vec<u8>> {
    let signature_algorithm = children(certificate)?.nth(1)?;
    let (identifier, _) = content(children(signature_algorithm)?.next()?)?;
    let hash: &Algorithm = match identifier.split_last()? {
        // MD5 and SHA-1 are replaced by SHA-256.
        (4 | 5 | 11, RSA_SIGNATURES) | (2, ECDSA_SIGNATURES) => &digest::SHA256,
        (12, RSA_SIGNATURES) | (3, ECDSA_SIGNATURES) => &digest::SHA384,
        (13, RSA_SIGNATURES) | (4, ECDSA_SIGNATURES) => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(hash, certificate).as_ref().to_vec())
}

/// The `SubjectPublicKeyInfo`, also of a version 1 certificate.
pub(super) fn public_key(certificate: &[u8]) -> Option<&[u8]> {
    let signed = children(certificate)?.next()?;
    // Serial number, algorithm, issuer, validity and subject come first.
    children(signed)?.skip_while(|field| field.first() == Some(&EXPLICIT_VERSION)).nth(5)
}

/// The whole DER elements inside `element`.
fn children(element: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let (mut rest, _) = content(element)?;
    Some(std::iter::from_fn(move || {
        let (_, after) = content(rest)?;
        let child = &rest[..rest.len() - after.len()];
        rest = after;
        Some(child)
    }))
}

/// The content of the first DER element, and what follows that element.
fn content(der: &[u8]) -> Option<(&[u8], &[u8])> {
    match der {
        [_, length @ 0..=0x7f, rest @ ..] => rest.split_at_checked(usize::from(*length)),
        [_, size @ 0x81..=0x83, rest @ ..] => {
            let (length, rest) = rest.split_at_checked(usize::from(size & 0x7f))?;
            rest.split_at_checked(length.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
        }
        _ => None,
    }
}
