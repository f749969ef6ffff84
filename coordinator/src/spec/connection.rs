//! Connections. No error here quotes a value, since any of them may be a password.

use serde_json::Value;
use tabletide_common::descriptor::{ConnectionDescriptor, ConnectionInfo};
use tabletide_common::nearest::did_you_mean;
use tabletide_common::{Code, Error, Result, limits};
use tabletide_proto::{api, stored};

use super::Descriptors;
use crate::vault::Vault;

/// What a connection file may have as its `type`.
struct ConnectionType<'a> {
    name: String,
    system: &'static str,
    descriptor: &'a dyn ConnectionDescriptor,
}

impl Descriptors {
    pub(crate) fn connection(
        &self,
        given: api::Connection,
        vault: &Vault,
    ) -> Result<stored::Connection> {
        limits::check_size("the connection", given.spec_json.len(), limits::CONNECTION_BYTES)?;
        let ConnectionType { system, descriptor, .. } = self
            .types()
            .find(|known| known.name == given.r#type)
            .ok_or_else(|| self.unknown_type(&given.r#type))?;
        let spec = serde_json::from_str::<Value>(&given.spec_json).ok().filter(Value::is_object);
        let spec =
            spec.ok_or_else(|| Code::InvalidConnection.because("`spec` must be a mapping"))?;

        let plain = unwrap(spec.clone(), &|secret| secret.into())?;
        let ConnectionInfo { address, warnings } = descriptor.check_connection(&plain)?;
        let mut shown = unwrap(spec, &|_| "***".into())?;
        descriptor.redact(&mut shown);
        Ok(stored::Connection {
            r#type: given.r#type,
            system: system.to_owned(),
            sealed_spec: vault.seal(&plain.to_string())?,
            shown_spec: shown.to_string(),
            address,
            warnings,
        })
    }

    /// `wanted` is a connection type or its class, with or without `Conn`, or a system.
    pub(crate) fn template(&self, wanted: &str) -> Result<String> {
        let wanted = if wanted.eq_ignore_ascii_case("postgresql") { "postgres" } else { wanted };
        let matches = |known: &ConnectionType| {
            let class = known.name.rsplit(':').next().unwrap_or(&known.name);
            [known.name.as_str(), class, known.system]
                .into_iter()
                .flat_map(|name| [name, name.trim_end_matches("Conn")])
                .any(|name| name.eq_ignore_ascii_case(wanted))
        };
        let ConnectionType { name, descriptor, .. } =
            self.types().find(matches).ok_or_else(|| self.unknown_type(wanted))?;
        let spec = descriptor.template();
        Ok(format!("kind: connectionDef\napiVersion: '1.0'\ntype: {name}\nspec:\n{spec}"))
    }

    fn types(&self) -> impl Iterator<Item = ConnectionType<'_>> {
        self.0.iter().flat_map(|of_system| {
            let system = of_system.system();
            of_system.classes().iter().filter_map(move |class| {
                let name = format!("tabsdatak.conn.{system}:{class}Conn");
                Some(ConnectionType { name, system, descriptor: of_system.connection()? })
            })
        })
    }

    fn unknown_type(&self, given: &str) -> Error {
        let known: Vec<_> = self.types().map(|known| known.name).collect();
        let systems = self.types().map(|known| known.system);
        let guess = did_you_mean(given, known.iter().map(String::as_str).chain(systems));
        Code::InvalidConnection
            .because(format!("{given:?} is not a connection type"))
            .fix(format!("{guess}Use one of: {}.", known.join(", ")))
    }
}

/// Takes off the prefixes of text values, and the `kind`/`spec` wrapping of credentials.
fn unwrap(value: Value, reveal: &dyn Fn(&str) -> Value) -> Result<Value> {
    match value {
        Value::String(text) if text.starts_with("$secret:") => Err(Code::InvalidConnection
            .because("a `$secret:` value names a variable of the client, which must fill it in")
            .fix("Send it as `secret:` and the value.")),
        Value::String(text) => {
            Ok(match (text.strip_prefix("secret:"), text.strip_prefix("str:")) {
                (Some(secret), _) => reveal(secret),
                (_, plain) => plain.unwrap_or(&text).into(),
            })
        }
        Value::Array(items) => items.into_iter().map(|item| unwrap(item, reveal)).collect(),
        Value::Object(mut fields) => {
            let is_wrapping =
                fields.keys().all(|key| ["kind", "apiVersion", "type", "spec"].contains(&&**key));
            if is_wrapping && let Some(inner) = fields.remove("spec") {
                return unwrap(inner, reveal);
            }
            // Sorted, so that a file whose keys have only moved changes nothing.
            fields.sort_keys();
            fields.into_iter().map(|(key, field)| Ok((key, unwrap(field, reveal)?))).collect()
        }
        other => Ok(other),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_gives_one_shape() {
        let spec = json!({
            "uri": "str:secret:not one",
            "credentials": {"kind": "k", "type": "t", "spec": {"user": "u", "password": "secret:str:p"}},
        });
        let shape = |password| json!({"uri": "secret:not one", "credentials": {"user": "u", "password": password}});
        assert_eq!(unwrap(spec.clone(), &|secret| secret.into()).unwrap(), shape("str:p"));
        assert_eq!(unwrap(spec, &|_| "***".into()).unwrap(), shape("***"));
    }
}
