//! Connection files.
//!
//! Any value may be a password, so no error quotes one. The YAML library's own messages sometimes
//! do. Hence the visitors below keep their complaint aside and take only the line from the library,
//! whose words are used for faults of syntax alone.

use std::cell::Cell;
use std::fmt;
use std::path::Path;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use tabletide_common::limits::{CONNECTION_BYTES, check_size};
use tabletide_common::{Code, Error, Result};
use tabletide_proto::api::Connection;

use super::text;

const KEYS: [&str; 4] = ["kind", "apiVersion", "type", "spec"];
/// The YAML scanner takes quadratic time over deep nesting, before it counts the levels.
const MAX_BRACKETS: usize = 256;
const SEE_TEMPLATE: &str = "Compare it with `tdk connection template --type postgres`.";
const QUOTE_IT: &str = "Indent with spaces, and put quotes around a value with special characters.";

pub(crate) fn read(path: &Path) -> Result<Connection> {
    let text = text::read(path, CONNECTION_BYTES)?;
    parse(&text, &|name| std::env::var(name).ok()).map_err(|error| error.about(path.display()))
}

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

fn parse(text: &str, environment: Environment) -> Result<Connection> {
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(invalid(format!("it opens more than {MAX_BRACKETS} brackets")));
    }
    let reader = Reader { environment, complaint: Cell::new(None), bytes: Cell::new(0) };
    let root = Node { reader: &reader, is_root: true };
    let file = root.deserialize(serde_norway::Deserializer::from_str(text)).map_err(|error| {
        let complaint = reader.complaint.take().unwrap_or_else(|| syntax_error(text));
        match error.location() {
            Some(location) => at_line(complaint, text, location.line()),
            None => complaint,
        }
    })?;
    if let Some(key) = KEYS.iter().find(|key| file.get(key).is_none()) {
        return Err(invalid(format!("`{key}` is missing")));
    }
    match (&file["type"], &file["spec"]) {
        (Value::String(name), spec @ Value::Object(_)) => {
            Ok(Connection { r#type: name.clone(), spec_json: spec.to_string() })
        }
        _ => Err(invalid("`spec` must be a mapping, with its keys indented under it")),
    }
}

fn invalid(cause: impl Into<String>) -> Error {
    Code::InvalidConnection.because(cause).fix(SEE_TEMPLATE)
}

/// Text pasted from a web page often fails on a character that looks like a space.
fn at_line(error: Error, text: &str, line: usize) -> Error {
    let error = error.about(format_args!("line {line}"));
    let is_false_space = |c: char| c.is_whitespace() && !c.is_ascii() || c == '\u{200b}';
    // The scanner may notice only on the next line.
    let mut near = text.lines().enumerate().take(line).skip(line.saturating_sub(2));
    match near.find(|(_, text)| text.contains(is_false_space)) {
        Some((index, _)) => error
            .fix(format!("Line {} has a no-break or other special space. Retype it.", index + 1)),
        None => error,
    }
}

fn syntax_error(text: &str) -> Error {
    let cause = match serde_norway::from_str::<IgnoredAny>(text) {
        Ok(_) => "this kind of value does not belong here".to_owned(),
        Err(error) => {
            let message = error.to_string();
            format!("not valid YAML: {}", message.split(" at line ").next().unwrap_or_default())
        }
    };
    invalid(cause).fix(QUOTE_IT)
}

struct Reader<'a> {
    environment: Environment<'a>,
    complaint: Cell<Option<Error>>,
    /// The size so far with aliases and secrets expanded.
    bytes: Cell<usize>,
}

impl Reader<'_> {
    /// Counts a value of this length, and sets the complaint about it aside.
    fn accept<T, E: de::Error>(&self, length: usize, value: Result<T>) -> Result<T, E> {
        self.bytes.set(self.bytes.get() + length + 1);
        let size = check_size("the expanded file", self.bytes.get(), CONNECTION_BYTES);
        size.and(value).map_err(|complaint| {
            self.complaint.set(Some(complaint));
            E::custom("")
        })
    }

    /// Turns `$secret:NAME` into `secret:` and the variable's value.
    fn resolve(&self, text: &str) -> Result<Value> {
        let Some(name) = text.strip_prefix("$secret:") else {
            let is_literal = text.starts_with("str:") || text.starts_with("secret:");
            if text.contains("$secret:") && !is_literal {
                return Err(invalid("`$secret:` must start its value").fix(
                    "Give the password under `credentials`, or the whole value as a secret.",
                ));
            }
            return Ok(text.into());
        };
        let value = (self.environment)(name).ok_or_else(|| {
            invalid(format!("the environment variable {name} is not set"))
                .fix("Export it in the shell that runs `tdk`.")
        })?;
        Ok(format!("secret:{value}").into())
    }
}

/// A scalar exactly as it is spelled, passed through a check. So `007` stays a password.
struct Spelled<'a, F>(&'a Reader<'a>, F);

impl<'de, T, F: FnOnce(&str) -> Result<T>> DeserializeSeed<'de> for Spelled<'_, F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<T, F: FnOnce(&str) -> Result<T>> Visitor<'_> for Spelled<'_, F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.0.accept(text.len(), self.1(text))
    }
}

/// Leaves a value unset if it is empty, `~` or `null`, without quotes.
struct OrNull<S>(S);

impl<'de, S: DeserializeSeed<'de, Value = Value>> DeserializeSeed<'de> for OrNull<S> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de, S: DeserializeSeed<'de, Value = Value>> Visitor<'de> for OrNull<S> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.0.deserialize(deserializer)
    }
}

/// Any YAML value, as JSON.
#[derive(Clone, Copy)]
struct Node<'a> {
    reader: &'a Reader<'a>,
    is_root: bool,
}

impl Node<'_> {
    fn child(self) -> Self {
        Self { is_root: false, ..self }
    }

    fn check_key(self, key: &str, earlier: &Map<String, Value>) -> Result<String> {
        if self.is_root && !KEYS.contains(&key) {
            return Err(invalid("unknown key; the top level has kind, apiVersion, type and spec"));
        }
        if earlier.contains_key(key) {
            return Err(invalid("this key is given twice").fix("Remove one of the two."));
        }
        Ok(key.to_owned())
    }

    fn entry<'de, A: MapAccess<'de>>(self, key: &str, map: &mut A) -> Result<Value, A::Error> {
        let exactly = |expected: &'static str| {
            Spelled(self.reader, move |found: &str| match found == expected {
                true => Ok(found.into()),
                false => Err(invalid(format!("`{key}` must be '{expected}'"))),
            })
        };
        match (self.is_root, key) {
            (true, "kind") => map.next_value_seed(exactly("connectionDef")),
            (true, "apiVersion") => map.next_value_seed(exactly("1.0")),
            (true, "type") => map.next_value_seed(Spelled(self.reader, |x: &str| Ok(x.into()))),
            (
                false,
                "apiVersion" | "user" | "password" | "access_key_id" | "secret_access_key"
                | "session_token" | "bucket" | "base_path" | "group_id",
            ) => {
                let resolved = Spelled(self.reader, |text: &str| self.reader.resolve(text));
                map.next_value_seed(OrNull(resolved))
            }
            _ => map.next_value_seed(self.child()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($value:ident: $type:ty)?),)*) => {$(
        fn $visit<E: de::Error>(self $(, $value: $type)?) -> Result<Value, E> {
            self.reader.accept(0, Ok(Value::from(($($value)?))))
        }
    )*};
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    scalars! {
        visit_unit(),
        visit_none(),
        visit_bool(value: bool),
        visit_i64(value: i64),
        visit_u64(value: u64),
        visit_f64(value: f64),
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.reader.accept(text.len(), self.reader.resolve(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self.child()).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) =
            map.next_key_seed(Spelled(self.reader, |key: &str| self.check_key(key, &object)))?
        {
            let value = self.entry(&key, &mut map)?;
            object.insert(key, value);
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HEAD: &str = "kind: connectionDef\napiVersion: 1.0\ntype: a:BConn\n";

    fn parsed(text: &str) -> Result<Connection> {
        parse(text, &|name| (name == "SET").then(|| "$secret:x".into()))
    }

    #[test]
    fn secrets_are_resolved_once_and_passwords_keep_their_spelling() {
        let spec =
            "spec:\n  key: $secret:SET\n  port: 5\n  credentials: {user: no, password: 1.10}";
        let connection = parsed(&format!("{HEAD}{spec}")).unwrap();
        assert_eq!(connection.r#type, "a:BConn");
        let credentials = json!({"user": "no", "password": "1.10"});
        let expected = json!({"key": "secret:$secret:x", "port": 5, "credentials": credentials});
        assert_eq!(connection.spec_json, expected.to_string());
    }

    #[test]
    fn null_is_text_only_in_quotes() {
        let spec = "spec:\n  base_path: null\n  group_id: ~\n  user:\n  password: 'null'";
        let expected =
            json!({"base_path": null, "group_id": null, "user": null, "password": "null"});
        assert_eq!(parsed(&format!("{HEAD}{spec}")).unwrap().spec_json, expected.to_string());
    }

    #[test]
    fn an_error_has_the_line_and_never_the_value() {
        for (spec, cause) in [
            ("spec:\n  password: 'hunter2", "not valid YAML"),
            ("spec:\n  password: @hunter2", "line 5: not valid YAML"),
            ("spec:\n  password: *hunter2", "line 5: not valid YAML"),
            ("spec:\n  key: !hunter2", "line 5: this kind of value"),
            ("spec:\n  key: !!int hunter2", "line 5: this kind of value"),
            ("spec:\n  password: [hunter2]", "line 5: this kind of value"),
            ("spec:\n  hunter2: 1\n  hunter2: 2", "line 6: this key is given twice"),
            ("spec:\n  key: $secret:UNSET", "line 5: the environment variable UNSET"),
            ("spec:\n\u{a0} key: hunter2", "Line 5 has a no-break"),
            ("spec:\n  uri: a://u:$secret:hunter2@h", "line 5: `$secret:` must start"),
            ("hunter2: 1", "line 4: unknown key"),
            ("spec: hunter2", "`spec` must be a mapping"),
            ("", "`spec` is missing"),
        ] {
            let error = parsed(&format!("{HEAD}{spec}")).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{spec}: {error}");
        }
        assert_eq!(parsed("kind: x").unwrap_err().cause, "line 1: `kind` must be 'connectionDef'");
        assert_eq!(parsed("").unwrap_err().cause, "`kind` is missing");
    }

    #[test]
    fn aliases_count_towards_the_limit() {
        let spec = format!("spec: {{a: &a {}, b: [{}]}}", "x".repeat(10_000), "*a,".repeat(200));
        assert_eq!(parsed(&format!("{HEAD}{spec}")).unwrap_err().code, Code::TooLarge);
    }
}
