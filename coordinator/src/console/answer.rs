//! The API's messages and errors as JSON.
//!
//! A time is in milliseconds since 1970, an enum is the end of its name in lower case, and what is
//! absent is null.

use std::sync::LazyLock;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use prost::Message;
use prost_reflect::{DescriptorError, DescriptorPool, DynamicMessage, Kind, ReflectMessage};
use serde_json::{Value, json};
use tabletide_common::{Code, Context, Error, Result};
use tabletide_proto::PUBLIC_DESCRIPTORS;

static MESSAGES: LazyLock<Result<DescriptorPool, DescriptorError>> =
    LazyLock::new(|| DescriptorPool::decode(PUBLIC_DESCRIPTORS));

pub(super) type Answer = Result<Json<Value>, Refusal>;

pub(super) struct Refusal(pub Error);

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Error { code, cause, fix } = self.0;
        let status = match code {
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::NotFound | Code::Expired => StatusCode::NOT_FOUND,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(json!({ "code": code.as_str(), "cause": cause, "fix": fix }))).into_response()
    }
}

/// `message` must be of `tabletide.v1`, where its Rust name is also its protobuf name.
pub(super) fn to_json<M: Message>(message: &M) -> Result<Value> {
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    let messages = MESSAGES.as_ref().context(Code::Internal, "the API's descriptors")?;
    let descriptor = messages.get_message_by_name(&format!("tabletide.v1.{name}"));
    let descriptor = descriptor.ok_or("it is not in the API").context(Code::Internal, name)?;
    let mut dynamic = DynamicMessage::new(descriptor);
    dynamic.transcode_from(message).context(Code::Internal, name)?;
    Ok(object(&dynamic))
}

fn object(message: &DynamicMessage) -> Value {
    let descriptor = message.descriptor();
    if descriptor.full_name() == "google.protobuf.Timestamp" {
        let time: prost_types::Timestamp = message.transcode_to().unwrap_or_default();
        return json!(time.seconds as f64 * 1e3 + f64::from(time.nanos) / 1e6);
    }
    let fields = descriptor.fields().map(|field| {
        let is_there = !field.supports_presence() || message.has_field(&field);
        let shown = is_there.then(|| value(&message.get_field(&field), &field.kind()));
        (field.name().to_owned(), shown.unwrap_or_default())
    });
    Value::Object(fields.collect())
}

fn value(field: &prost_reflect::Value, kind: &Kind) -> Value {
    use prost_reflect::Value as Field;
    match field {
        Field::Bool(flag) => json!(flag),
        Field::I32(number) => json!(number),
        Field::I64(number) => json!(number),
        Field::U32(number) => json!(number),
        Field::U64(number) => json!(number),
        Field::F32(number) => json!(number),
        Field::F64(number) => json!(number),
        Field::String(text) => json!(text),
        Field::EnumNumber(number) => json!(word(kind, *number)),
        Field::Message(message) => object(message),
        Field::List(items) => items.iter().map(|item| value(item, kind)).collect(),
        // No page shows these.
        Field::Bytes(_) | Field::Map(_) => Value::Null,
    }
}

fn word(kind: &Kind, number: i32) -> Option<String> {
    let words = kind.as_enum()?;
    let (zero, chosen) = (words.default_value(), words.get_value(number)?);
    let prefix = zero.name().strip_suffix("UNSPECIFIED")?;
    Some(chosen.name().strip_prefix(prefix)?.to_lowercase())
}
