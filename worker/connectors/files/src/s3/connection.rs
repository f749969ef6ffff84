//! A connection's `spec`.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::{ClientOptions, RetryConfig, StaticCredentialProvider};
use serde_json::Value;
use tabletide_common::{Code, Context, Result};
use tabletide_connector::spec::{HIDDEN, unknown_key};
use url::Url;

use super::SYSTEM;
use crate::spec::{Spec, redact_unused};

const KEYS: [&str; 6] = ["bucket", "region", "base_path", "endpoint", "credentials", "conn_cfg"];
const CREDENTIAL_KEYS: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Connection {
    /// The bucket's, with no `/` at the end.
    pub(super) url: String,
    pub(super) bucket: String,
    pub(super) region: String,
    /// What every key starts with: nothing, or a folder and `/`.
    pub(super) prefix: String,
    identity: Identity,
    options: ClientOptions,
}

enum Identity {
    Keys(AwsCredential),
    /// Whatever the worker's environment or machine provides. Never a default: a connection file
    /// that forgot its keys must not borrow the server's.
    Platform,
}

impl Connection {
    pub(super) fn parse(fields: &Value) -> Result<Self> {
        let spec = Spec::new(SYSTEM, "spec", fields, &KEYS)?;
        let bucket = spec.required("bucket")?;
        if !is_word(bucket, &['-', '.', '_']) {
            return Err(spec.invalid("`bucket` must be a bucket's bare name, with no s3:// or /"));
        }
        let region = spec.optional("region")?.unwrap_or("us-east-1");
        if !is_word(region, &['-', '_']) {
            return Err(spec.invalid("`region` must be a name such as eu-west-1"));
        }
        let url = match spec.optional("endpoint")? {
            Some(endpoint) => format!("{}/{bucket}", checked_endpoint(&spec, endpoint)?),
            // Amazon's certificates cover only names that are one label of a host name.
            None if bucket.contains(['.', '_']) || bucket.contains(char::is_uppercase) => {
                format!("https://s3.{region}.amazonaws.com/{bucket}")
            }
            None => format!("https://{bucket}.s3.{region}.amazonaws.com"),
        };
        Ok(Self {
            bucket: bucket.to_owned(),
            region: region.to_owned(),
            prefix: prefix(&spec)?,
            identity: identity(&spec, &fields["credentials"])?,
            options: options(&spec)?.with_allow_http(url.starts_with("http:")),
            url,
        })
    }

    /// Blocks, as it reads the machine's certificates.
    pub(super) fn http(&self) -> Result<HttpClient> {
        // The library's message may quote a proxy's password.
        ReqwestConnector::default().connect(&self.options).map_err(|_| {
            Code::InvalidConnection.because("no HTTP client can be set up").fix(
                "Check the values in conn_cfg, and that the server's machine has CA certificates.",
            )
        })
    }

    pub(super) fn credentials(&self) -> Result<AwsCredentialProvider> {
        match &self.identity {
            Identity::Keys(AwsCredential { key_id, secret_key, token }) => {
                let (key_id, secret_key, token) =
                    (key_id.clone(), secret_key.clone(), token.clone());
                Ok(Arc::new(StaticCredentialProvider::new(AwsCredential {
                    key_id,
                    secret_key,
                    token,
                })))
            }
            Identity::Platform => {
                let store = AmazonS3Builder::from_env()
                    .with_bucket_name(&self.bucket)
                    .with_region(&self.region)
                    .with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() })
                    .build()
                    .context(
                        Code::InvalidConnection,
                        "the server's AWS_* variables are unusable",
                    )?;
                Ok(Arc::clone(store.credentials()))
            }
        }
    }
}

fn is_word(text: &str, marks: &[char]) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(&c))
}

fn checked_endpoint(spec: &Spec, endpoint: &str) -> Result<String> {
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && (url.username(), url.password()) == ("", None)
            && (url.query(), url.fragment()) == (None, None)
    };
    let url = Url::parse(endpoint).ok().filter(is_plain);
    let url =
        url.ok_or_else(|| spec.invalid("`endpoint` must be a URL such as https://host:9000"))?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn prefix(spec: &Spec) -> Result<String> {
    let base_path = spec.optional("base_path")?.unwrap_or_default();
    if base_path.contains("://") || base_path.split('/').any(|name| name == "..") {
        return Err(
            spec.invalid("`base_path` must be a folder in the bucket, such as exports/daily")
        );
    }
    let names = base_path.split('/').filter(|name| !matches!(*name, "" | "."));
    Ok(names.flat_map(|name| [name, "/"]).collect())
}

fn identity(spec: &Spec, credentials: &Value) -> Result<Identity> {
    if credentials.is_null() {
        return Err(spec.invalid("`credentials` is missing"));
    }
    if credentials == "platform" {
        return Ok(Identity::Platform);
    }
    let keys = Spec::new(SYSTEM, "credentials", credentials, &CREDENTIAL_KEYS)?;
    // These go into headers, and the signer panics at what a header cannot hold.
    for key in ["access_key_id", "session_token"] {
        if keys.optional(key)?.is_some_and(|text| !text.chars().all(|c| c.is_ascii_graphic())) {
            return Err(spec.invalid(format!("`{key}` has a space, a line break or an accent")));
        }
    }
    Ok(Identity::Keys(AwsCredential {
        key_id: keys.required("access_key_id")?.to_owned(),
        secret_key: keys.required("secret_access_key")?.to_owned(),
        token: keys.optional("session_token")?.map(str::to_owned),
    }))
}

fn options(spec: &Spec) -> Result<ClientOptions> {
    // The client times each request by its size.
    let mut options =
        ClientOptions::new().with_timeout_disabled().with_connect_timeout(CONNECT_TIMEOUT);
    for (key, value) in spec.driver_settings()? {
        let key = key.parse().map_err(|_| {
            unknown_key("conn_cfg", key)
                .fix("Its keys are those of object_store's HTTP client, such as proxy_url.")
        })?;
        options =
            options.with_config(key, value.as_str().map_or_else(|| value.to_string(), Into::into));
    }
    Ok(options)
}

pub(super) fn redact(spec: &mut Value) {
    redact_unused(spec);
    let credentials = CREDENTIAL_KEYS.map(|key| format!("/credentials/{key}"));
    for pointer in credentials.iter().map(String::as_str).chain(["/conn_cfg/proxy_url"]) {
        if let Some(secret) = spec.pointer_mut(pointer) {
            *secret = HIDDEN.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec(changes: Value) -> Value {
        let credentials = json!({"access_key_id": "hunter1", "secret_access_key": "hunter2"});
        let mut spec = json!({"bucket": "b", "region": "eu-west-1", "credentials": credentials});
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        spec
    }

    #[test]
    fn the_bucket_and_its_folder_are_addressed() {
        for (changes, url, prefix) in [
            (json!({"base_path": "/"}), "https://b.s3.eu-west-1.amazonaws.com", ""),
            (json!({"bucket": "a.b"}), "https://s3.eu-west-1.amazonaws.com/a.b", ""),
            (
                json!({"endpoint": "http://[::1]:9/", "base_path": "/x//y"}),
                "http://[::1]:9/b",
                "x/y/",
            ),
        ] {
            let connection = Connection::parse(&spec(changes)).unwrap();
            assert_eq!((&*connection.url, &*connection.prefix), (url, prefix));
        }
    }

    #[test]
    fn mistakes_are_refused_without_quoting_a_value() {
        for changes in [
            json!({"credentials": null}),
            json!({"credentials": {}}),
            json!({"credentials": "hunter2"}),
            json!({"credentials": {"user": "u", "password": "hunter2"}}),
            json!({"credentials": {"access_key_id": "hunter1\n", "secret_access_key": "s"}}),
            json!({"bucket": "s3://b"}),
            json!({"bucket": ".."}),
            json!({"region": "x/y"}),
            json!({"base_path": "a/../b"}),
            json!({"endpoint": "localhost:9000"}),
            json!({"endpoint": "http://u:hunter2@localhost"}),
            json!({"conn_cfg": {"proxi": "hunter2"}}),
            json!({"secret_access_key:hunter2": null}),
            json!({"conn_cfg": {"proxy_url:hunter2": null}}),
        ] {
            let error = Connection::parse(&spec(changes.clone())).err();
            assert!(error.is_some_and(|error| !error.to_string().contains("hunter")), "{changes}");
        }
    }

    #[test]
    fn keys_and_proxies_are_redacted() {
        let mut spec = spec(json!({"conn_cfg": {"proxy_url": "http://u:hunter3@localhost"}}));
        redact(&mut spec);
        assert!(!spec.to_string().contains("hunter") && spec["bucket"] == "b");
    }
}
