//! Encrypts secrets before they reach the log or the store.
//!
//! The nonce is a keyed hash of the text, so equal texts give equal bytes. That reveals only that
//! two secrets are the same, and lets the catalog see that an update changed nothing without
//! holding the key.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use bytes::Bytes;
use tabletide_common::{Code, Context, Result, Secret};

pub(crate) struct Vault {
    cipher: LessSafeKey,
    nonces: hmac::Key,
    signatures: hmac::Key,
}

impl Vault {
    pub(crate) fn new(secret_key: &Secret) -> Result<Self> {
        let master = hmac::Key::new(HMAC_SHA256, secret_key.expose().as_bytes());
        let cipher = UnboundKey::new(&AES_256_GCM_SIV, hmac::sign(&master, b"cipher").as_ref());
        Ok(Self {
            cipher: LessSafeKey::new(cipher.context(Code::Internal, "cannot derive a key")?),
            nonces: hmac::Key::new(HMAC_SHA256, hmac::sign(&master, b"nonces").as_ref()),
            signatures: hmac::Key::new(HMAC_SHA256, hmac::sign(&master, b"signatures").as_ref()),
        })
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        hmac::sign(&self.signatures, message).as_ref().to_vec()
    }

    pub(crate) fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        hmac::verify(&self.signatures, message, signature).is_ok()
    }

    /// The nonce, then the encrypted text with its tag.
    pub(crate) fn seal(&self, text: &str) -> Result<Bytes> {
        let hash = hmac::sign(&self.nonces, text.as_bytes());
        let prefix = &hash.as_ref()[..NONCE_LEN];
        let mut body = text.as_bytes().to_vec();
        Nonce::try_assume_unique_for_key(prefix)
            .and_then(|nonce| self.cipher.seal_in_place_append_tag(nonce, Aad::empty(), &mut body))
            .context(Code::Internal, "cannot encrypt a secret")?;
        Ok([prefix, &body].concat().into())
    }

    pub(crate) fn open(&self, sealed: &[u8]) -> Result<String> {
        let open = || {
            let (nonce, body) = sealed.split_at_checked(NONCE_LEN)?;
            let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
            let mut body = body.to_vec();
            let text = self.cipher.open_in_place(nonce, Aad::empty(), &mut body).ok()?;
            String::from_utf8(text.to_vec()).ok()
        };
        open().ok_or_else(|| {
            Code::Corrupt.because("a stored secret cannot be decrypted with this server's key").fix(
                "Start the server with the key that it had before, or give the secret again with \
                 `tdk collection update` or `tdk fn update --secret`.",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vault(key: &str) -> Vault {
        Vault::new(&Secret::new(key.to_owned())).unwrap()
    }

    #[test]
    fn only_the_same_key_opens_only_the_same_bytes() {
        let sealed = vault("one").seal("hunter2").unwrap();
        assert!(!sealed.windows(7).any(|window| window == b"hunter2"));
        assert_eq!(vault("one").open(&sealed).unwrap(), "hunter2");
        assert!(vault("two").open(&sealed).is_err());
        assert!(vault("one").open(&sealed[..sealed.len() - 1]).is_err());
        assert!(vault("one").open(b"").is_err());
    }

    #[test]
    fn equal_texts_seal_alike() {
        assert_eq!(vault("k").seal("a").unwrap(), vault("k").seal("a").unwrap());
        assert_ne!(vault("k").seal("a").unwrap(), vault("k").seal("b").unwrap());
    }
}
