//! Which bucket, and how it is reached. No error here quotes a value, as any may be a secret.

use object_store::RetryConfig;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path as Location;
use tabletide_common::{Code, Context, Result};
use url::Url;

use super::failure::Connector;

pub(super) struct Address {
    pub(super) bucket: String,
    /// What every key starts with: nothing, or a folder and `/`.
    pub(super) prefix: String,
}

impl Address {
    pub(super) fn parse(location: &str) -> Result<Self> {
        let parse = || {
            let rest = location.strip_prefix("s3://")?;
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            let prefix = match Location::parse(prefix).ok()?.as_ref() {
                "" => String::new(),
                folder => format!("{folder}/"),
            };
            is_name(bucket).then(|| Self { bucket: bucket.to_owned(), prefix })
        };
        parse().ok_or_else(|| {
            Code::InvalidArgument
                .because("the store is neither a folder nor a URL such as s3://bucket/prefix")
                .fix("Keys, a region and an endpoint go in the AWS_* variables.")
        })
    }

    /// Blocks, as it reads the machine's certificates.
    pub(super) fn client(&self) -> Result<AmazonS3> {
        let mut builder = AmazonS3Builder::new();
        for (name, value) in std::env::vars_os() {
            let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
            // A mounted secret often ends in a newline, and a template leaves unset values empty.
            let value = value.trim();
            if name.starts_with("AWS_")
                && !value.is_empty()
                && let Ok(key) = name.to_ascii_lowercase().parse::<Key>()
            {
                check(name, key, value)?;
                builder = builder.with_config(key, value);
            }
        }
        let endpoint = builder.get_config_value(&Key::S3Endpoint);
        let endpoint = endpoint.or_else(|| builder.get_config_value(&Key::Endpoint));
        builder
            .with_bucket_name(&self.bucket)
            .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http:")))
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_http_connector(Connector)
            .build()
            .context(Code::InvalidArgument, "the AWS_* variables cannot be used")
    }
}

/// The library panics at what fits no URL or header.
fn check(name: &str, key: Key, value: &str) -> Result<()> {
    let is_printable = value.bytes().all(|byte| byte.is_ascii_graphic());
    let expected = match key {
        Key::Endpoint | Key::S3Endpoint | Key::StsEndpoint
            if !(is_printable && is_endpoint(value)) =>
        {
            "a URL such as https://host:9000, with no user or query"
        }
        Key::Region | Key::DefaultRegion if !is_name(value) => "a name such as eu-west-1",
        Key::AccessKeyId | Key::Token if !is_printable => "one word of ASCII",
        _ => return Ok(()),
    };
    Err(Code::InvalidArgument.because(format!("{name} must be {expected}")))
}

fn is_endpoint(text: &str) -> bool {
    (text.starts_with("http://") || text.starts_with("https://"))
        && !text.contains(['@', '?', '#'])
        && Url::parse(text).is_ok()
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|each| each.is_ascii_alphanumeric() || "-._".contains(each))
}
