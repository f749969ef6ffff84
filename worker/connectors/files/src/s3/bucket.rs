//! The calls of S3 that the connector makes. Paths are relative to `base_path`.

use std::path::Path;

use bytes::Bytes;
use chrono::DateTime;
use futures::TryStreamExt;
use object_store::client::HttpResponse;
use object_store::signer::Method;
use percent_encoding::percent_decode_str;
use quick_xml::escape::partial_escape;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tabletide_common::{Code, Context, Result, Secret};
use tokio::fs::File;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::client::{Client, Failure, PATIENCE, Request, retried};
use super::connection::Connection;
use crate::blocking;
use crate::source::{Found, Version};

/// Says which delivery wrote an object.
const STAMP_HEADER: &str = "x-amz-meta-tabletide-delivery";
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Bucket(Client);

/// An object as it is now.
pub(super) struct Current {
    pub(super) e_tag: String,
    pub(super) stamp: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Listed>,
    is_truncated: bool,
    next_continuation_token: Option<String>,
    encoding_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    key: String,
    size: u64,
    last_modified: String,
    #[serde(default)]
    e_tag: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Begun {
    key: String,
    upload_id: String,
}

#[derive(Deserialize)]
struct Unfinished {
    #[serde(default, rename = "Upload")]
    uploads: Vec<Begun>,
}

#[derive(Deserialize)]
struct Completed {
    /// An answer that was cut short lacks it.
    #[serde(rename = "ETag")]
    _e_tag: IgnoredAny,
}

impl Bucket {
    pub(super) async fn open(connection: &Secret<Value>) -> Result<Self> {
        let connection = Connection::parse(connection.expose())?;
        blocking::run(move |_| Client::new(connection).map(Self)).await
    }

    fn key(&self, path: &str) -> String {
        format!("{}{path}", self.0.connection.prefix)
    }

    /// Whether any object's path starts so.
    pub(super) async fn has_any(&self, start: &str) -> Result<bool> {
        Ok(!self.page(start, &[("max-keys", "1")]).await?.contents.is_empty())
    }

    /// The objects whose paths start so and are `wanted`. Unless `is_deep`, none in a folder below.
    pub(super) async fn list(
        &self,
        start: &str,
        is_deep: bool,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Found>> {
        let (mut found, mut token) = (Vec::new(), None::<String>);
        loop {
            let mut query = if is_deep { vec![] } else { vec![("delimiter", "/")] };
            query.extend(token.as_deref().map(|token| ("continuation-token", token)));
            let page = self.page(start, &query).await?;
            for object in page.contents {
                let object = self.found(object, page.encoding_type.is_some())?;
                found.extend(Some(object).filter(|object| wanted(&object.path)));
            }
            if !page.is_truncated {
                return Ok(found);
            }
            let next = page.next_continuation_token.filter(|next| Some(next) != token.as_ref());
            token = Some(next.ok_or_else(|| self.0.garbled("", "a listing does not go on"))?);
        }
    }

    async fn page(&self, start: &str, more: &[(&str, &str)]) -> Result<Page> {
        let prefix = self.key(start);
        // XML cannot hold every character that a key can.
        let query = [&[("list-type", "2"), ("encoding-type", "url"), ("prefix", &*prefix)], more];
        Ok(self.0.ask(&Request::new(Method::GET, "", &query.concat())).await?)
    }

    fn found(&self, object: Listed, is_encoded: bool) -> Result<Found> {
        let Listed { mut key, size, last_modified, e_tag } = object;
        if is_encoded {
            key = percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned();
        }
        let path = key.strip_prefix(&self.0.connection.prefix);
        let path = path.ok_or_else(|| self.0.garbled(&key, "it was listed outside the prefix"))?;
        let modified = DateTime::parse_from_rfc3339(&last_modified);
        let modified = modified.map_err(|error| self.0.garbled(&key, error))?.timestamp_micros();
        let e_tag = e_tag.trim_matches('"').to_owned();
        Ok(Found { path: path.to_owned(), version: Version { size, modified, e_tag } })
    }

    /// Returns the size and the ETag of what it has written to `to`.
    pub(super) async fn download(&self, path: &str, to: &Path) -> Result<(u64, String), Failure> {
        let key = self.key(path);
        retried(|| self.download_once(&key, to)).await
    }

    async fn download_once(&self, key: &str, to: &Path) -> Result<(u64, String), Failure> {
        let response = self.0.send_once(&Request::new(Method::GET, key, &[])).await?;
        let e_tag = header(&response, "etag").unwrap_or_default().trim_matches('"').to_owned();
        let mut chunks = response.into_body().bytes_stream();
        // A write of an earlier try may still be under way, so this one gets a file of its own.
        tokio::fs::remove_file(to).await.ok();
        let file = File::create(to).await.context(Code::Storage, to.display())?;
        let (mut file, mut size) = (BufWriter::with_capacity(BUFFER_BYTES, file), 0);
        while let Some(chunk) = self.0.within(PATIENCE, key, chunks.try_next()).await? {
            file.write_all(&chunk).await.context(Code::Storage, to.display())?;
            size += chunk.len() as u64;
        }
        file.flush().await.context(Code::Storage, to.display())?;
        Ok((size, e_tag))
    }

    pub(super) async fn current(&self, path: &str) -> Result<Option<Current>> {
        let key = self.key(path);
        match self.0.send(&Request::new(Method::HEAD, &key, &[])).await {
            Ok(response) => Ok(Some(Current {
                e_tag: self.e_tag(&key, &response)?,
                stamp: header(&response, STAMP_HEADER).map(str::to_owned),
            })),
            Err(Failure { status: Some(404), .. }) => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Begins a multipart upload, and returns its id.
    pub(super) async fn begin(&self, path: &str, stamp: &str) -> Result<String> {
        let (key, headers) = (self.key(path), [(STAMP_HEADER, stamp)]);
        let request =
            Request { headers: &headers, ..Request::new(Method::POST, &key, &[("uploads", "")]) };
        Ok(self.0.ask::<Begun>(&request).await?.upload_id)
    }

    /// Returns the part's ETag. Parts are numbered from 1.
    pub(super) async fn put_part(
        &self,
        path: &str,
        id: &str,
        number: u64,
        body: Bytes,
    ) -> Result<String> {
        let (key, number) = (self.key(path), number.to_string());
        let query = [("partNumber", &*number), ("uploadId", id)];
        let response =
            self.0.send(&Request { body, ..Request::new(Method::PUT, &key, &query) }).await?;
        self.e_tag(&key, &response)
    }

    /// Makes the parts the object, provided that it is still `replaced`.
    pub(super) async fn complete(
        &self,
        path: &str,
        id: &str,
        parts: &[String],
        replaced: Option<&Current>,
    ) -> Result<(), Failure> {
        let mut body = String::from("<CompleteMultipartUpload>");
        for (number, e_tag) in (1..).zip(parts) {
            let e_tag = partial_escape(e_tag);
            body += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{e_tag}</ETag></Part>");
        }
        body += "</CompleteMultipartUpload>";
        let headers =
            [replaced.map_or(("if-none-match", "*"), |object| ("if-match", &*object.e_tag))];
        let (key, query) = (self.key(path), [("uploadId", id)]);
        let request = Request::new(Method::POST, &key, &query);
        self.0
            .ask(&Request { headers: &headers, body: body.into(), ..request })
            .await
            .map(|_: Completed| ())
    }

    pub(super) async fn abort(&self, path: &str, id: &str) -> Result<()> {
        match self.0.send(&Request::new(Method::DELETE, &self.key(path), &[("uploadId", id)])).await
        {
            Ok(_) | Err(Failure { status: Some(404), .. }) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// The ids of up to a thousand unfinished uploads of this very path.
    pub(super) async fn unfinished(&self, path: &str) -> Result<Vec<String>> {
        let key = self.key(path);
        let query = [("uploads", ""), ("prefix", &*key)];
        let Unfinished { uploads } = self.0.ask(&Request::new(Method::GET, "", &query)).await?;
        Ok(uploads.into_iter().filter(|each| each.key == key).map(|each| each.upload_id).collect())
    }

    fn e_tag(&self, key: &str, response: &HttpResponse) -> Result<String> {
        let e_tag = header(response, "etag").ok_or_else(|| self.0.garbled(key, "it has no ETag"));
        e_tag.map(str::to_owned)
    }
}

fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
