//! From the text of a `.proto` to a message type. Imports never reach the file system.

use std::collections::HashMap;

use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::decode::flaw::{Fit, Flaw, MAX_NESTING};
use crate::registry::Reference;

const ROOT: &str = "tabletide/schema.proto";
/// A registry knows these by heart, so schemas import them without a reference.
const CONFLUENT: [(&str, &str); 2] = [
    (
        "confluent/meta.proto",
        r#"syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        r#"syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"#,
    ),
];

struct Sources(HashMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.get(name) {
            Some(text) => File::from_source(name, text),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

pub(in crate::decode) fn compile(text: &str, references: &[Reference]) -> Fit<FileDescriptor> {
    let given = references.iter().map(|each| (each.name.as_str(), each.text.as_str()));
    let mut sources = HashMap::new();
    for (name, text) in CONFLUENT.into_iter().chain(given).chain([(ROOT, text)]) {
        check_nesting(text)?;
        sources.insert(name.to_owned(), text.to_owned());
    }
    let mut compiler = protox::Compiler::with_file_resolver(Sources(sources));
    // The library's debug form is the one with line and column.
    compiler
        .open_file(ROOT)
        .map_err(|error| Flaw::new(format_args!("it is not a valid .proto: {error:?}")))?;
    compiler.descriptor_pool().get_file_by_name(ROOT).ok_or_else(|| Flaw::new("it did not compile"))
}

/// The compiler recurses into the values of options without a limit.
fn check_nesting(text: &str) -> Fit {
    let mut depth = 0usize;
    for byte in text.bytes() {
        match byte {
            b'{' if depth == MAX_NESTING => return Err(Flaw::new("its braces nest too deeply")),
            b'{' => depth += 1,
            b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// `name` may leave out the package, or the enclosing messages.
pub(in crate::decode) fn is_named(message: &MessageDescriptor, name: &str) -> bool {
    let before = message.full_name().strip_suffix(name.trim_start_matches('.'));
    before.is_some_and(|before| before.is_empty() || before.ends_with('.'))
}

pub(in crate::decode) fn named(file: &FileDescriptor, name: &str) -> Fit<MessageDescriptor> {
    let pool = file.parent_pool();
    let own: Vec<_> = pool
        .all_messages()
        .filter(|each| each.parent_file() == *file && !each.is_map_entry())
        .collect();
    let matches: Vec<_> = own.iter().filter(|message| is_named(message, name)).collect();
    match (pool.get_message_by_name(name), &matches[..]) {
        (Some(exact), _) => Ok(exact),
        (None, [only]) => Ok((*only).clone()),
        (None, several) => {
            let known: Vec<_> = own.iter().map(MessageDescriptor::full_name).collect();
            let count = if several.is_empty() { "no" } else { "more than one" };
            Err(Flaw::new(format_args!(
                "it has {count} message {name:?} among {}",
                known.join(", ")
            )))
        }
    }
}

/// The type that a Confluent header means: an index among the file's messages, then nested ones.
pub(in crate::decode) fn at(file: &FileDescriptor, indexes: &[usize]) -> Fit<MessageDescriptor> {
    let find = || {
        let (first, nested) = indexes.split_first()?;
        nested.iter().try_fold(file.messages().nth(*first)?, |outer, index| {
            // A registry counts the types that the text declares, and a map's entry is not one.
            outer.child_messages().filter(|inner| !inner.is_map_entry()).nth(*index)
        })
    };
    find().ok_or_else(|| Flaw::new("it lacks the message type that the header names"))
}
