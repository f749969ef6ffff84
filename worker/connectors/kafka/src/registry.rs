//! A client for the two calls of Confluent's schema registry that a reader needs.
//!
//! Only the registry's own "schema not found" makes a message bad. Any other failure is the
//! registry's, and the message is read once that is over.

use std::error::Error as _;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use tabletide_common::{Code, Context, Error, Result};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use crate::connection::RegistryAddress;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Between attempts. After the last the reader fails, and the stream's own backoff takes over.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_REFERENCES: usize = 200;
const SCHEMA_NOT_FOUND: u32 = 40403;

pub(crate) struct Registered {
    /// `AVRO`, `JSON` or `PROTOBUF`.
    pub(crate) language: String,
    pub(crate) text: String,
    /// All that it refers to, directly or not.
    pub(crate) references: Vec<Reference>,
}

pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Link>>,
}

#[derive(Deserialize)]
struct Link {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

pub(crate) struct Registry {
    address: RegistryAddress,
    http: Client,
    runtime: Runtime,
}

impl Registry {
    pub(crate) fn new(address: RegistryAddress) -> Result<Self> {
        // Nothing drives the runtime between calls, so a kept connection would go stale.
        let http = Client::builder().timeout(TIMEOUT).pool_max_idle_per_host(0).no_proxy();
        let cannot = "cannot make a client for the schema registry";
        Ok(Self {
            address,
            http: http.redirect(Policy::none()).build().context(Code::SourceSetup, cannot)?,
            runtime: Builder::new_current_thread()
                .enable_all()
                .build()
                .context(Code::Internal, cannot)?,
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.entry(self.url(&["schemas", "ids", "1"])).map(drop)
    }

    /// `None` if the registry says that it has no such id.
    pub(crate) fn schema(&self, id: u32) -> Result<Option<Registered>> {
        // An id is a signed number to the registry, which has no answer of its own for others.
        let Ok(id) = i32::try_from(id) else { return Ok(None) };
        let Some(entry) = self.entry(self.url(&["schemas", "ids", &id.to_string()]))? else {
            return Ok(None);
        };
        let (mut links, mut references) =
            (entry.references.unwrap_or_default(), Vec::<Reference>::new());
        while let Some(Link { name, subject, version }) = links.pop() {
            if references.iter().any(|known| known.name == name) {
                continue;
            }
            if references.len() == MAX_REFERENCES {
                let cause = format!("schema {id} refers to more than {MAX_REFERENCES} others");
                return Err(self.fault(Code::SourceProtocol, cause));
            }
            let mut url = self.url(&["subjects", &subject, "versions", &version.to_string()]);
            url.set_query(Some("deleted=true"));
            let missing = || {
                self.fault(
                    Code::SourceProtocol,
                    format!("it lacks {name:?}, which schema {id} needs"),
                )
            };
            let other = self.entry(url)?.ok_or_else(missing)?;
            links.extend(other.references.unwrap_or_default());
            references.push(Reference { name, text: other.schema });
        }
        let language = entry.schema_type.unwrap_or_else(|| "AVRO".to_owned());
        Ok(Some(Registered { language, text: entry.schema, references }))
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.address.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    fn entry(&self, url: Url) -> Result<Option<Entry>> {
        for pause in PAUSES {
            match self.runtime.block_on(self.get(&url)) {
                Err(error) if error.code == Code::SourceUnavailable => std::thread::sleep(pause),
                outcome => return outcome,
            }
        }
        self.runtime.block_on(self.get(&url))
    }

    async fn get(&self, url: &Url) -> Result<Option<Entry>> {
        let mut request = self.http.get(url.clone());
        if let Some(login) = &self.address.login {
            request = request.basic_auth(&login.user, Some(&login.password));
        }
        let mut response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(self.fault(Code::SourceProtocol, "its answer is larger than 16 MiB"));
            }
        }
        let status = response.status();
        let answered = |code| self.fault(code, format!("it answered {status} to {}", url.path()));
        let foreign = || {
            answered(Code::SourceProtocol)
                .fix("That is not the answer of a registry. Check its url.")
        };
        match status {
            StatusCode::OK => serde_json::from_slice(&body).map(Some).map_err(|_| foreign()),
            StatusCode::NOT_FOUND => match serde_json::from_slice(&body) {
                Ok(Refusal { error_code: SCHEMA_NOT_FOUND }) => Ok(None),
                _ => Err(answered(Code::SourceSetup).fix("Check the url of schema_registry.")),
            },
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Err(answered(Code::SourceLogin).fix("Check the credentials of schema_registry."))
            }
            _ => Err(answered(Code::SourceUnavailable)),
        }
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        self.fault(Code::SourceUnavailable, root.unwrap_or(error).to_string())
    }

    fn fault(&self, code: Code, cause: impl Into<String>) -> Error {
        code.because(cause).about(format_args!("the schema registry at {}", self.address.url))
    }
}
