use serde_json::json;

use super::*;

fn with(conn_cfg: Value) -> Connection {
    let credentials = json!({"user": "u", "password": "p"});
    let spec =
        json!({"servers": ["a:1, b:2", "c:3"], "credentials": credentials, "conn_cfg": conn_cfg});
    Connection::parse(&spec).unwrap()
}

#[test]
fn credentials_choose_a_protocol_that_never_sends_a_bare_password_unasked() {
    for (conn_cfg, protocol, mechanism) in [
        (json!({}), "sasl_plaintext", "SCRAM-SHA-256"),
        (json!({"security.protocol": "SSL"}), "sasl_ssl", "SCRAM-SHA-256"),
        (json!({"ssl.ca.location": "ca.pem"}), "sasl_ssl", "SCRAM-SHA-256"),
        (json!({"sasl.mechanisms": "PLAIN"}), "sasl_ssl", "PLAIN"),
        (
            json!({"sasl.mechanism": "PLAIN", "security.protocol": "SASL_PLAINTEXT"}),
            "sasl_plaintext",
            "PLAIN",
        ),
    ] {
        let config = with(conn_cfg).client_config();
        assert_eq!(config.get("bootstrap.servers"), Some("a:1,b:2,c:3"));
        assert_eq!(config.get("security.protocol"), Some(protocol));
        assert_eq!(config.get("sasl.mechanism"), Some(mechanism));
    }
}

#[test]
fn a_tls_property_turns_tls_on_without_credentials_too() {
    let spec = json!({"servers": "a:1", "conn_cfg": {"ssl.ca.location": "ca.pem"}});
    let config = Connection::parse(&spec).unwrap().client_config();
    assert_eq!(config.get("security.protocol"), Some("ssl"));
}

#[test]
fn what_would_skip_or_repeat_messages_cannot_be_set() {
    let connection = with(json!({
        "topic.auto.offset.reset": "latest",
        "isolation.level": "read_uncommitted",
        "enable.auto.commit": false,
        "group.id": "g",
    }));
    assert_eq!((connection.warnings.len(), connection.group.as_deref()), (2, Some("g")));
    let config = connection.client_config().create_native_config().unwrap();
    assert_eq!(config.get("auto.offset.reset").unwrap(), "error");
    assert_eq!(config.get("isolation.level").unwrap(), "read_committed");
}

#[test]
fn an_error_names_the_key_and_never_the_value() {
    for (key, value, cause) in [
        ("servers", json!("u:hunter2@host:1"), "servers must be"),
        ("servers", json!([]), "servers must be"),
        ("password", json!("hunter2"), "unknown key"),
        ("credentials", json!({"password:hunter2": null}), "unknown key"),
        ("credentials", json!({"password": "hunter2"}), "need a user"),
        ("conn_cfg", json!({"sasl.jaas.config": "hunter2"}), "sasl.jaas.config"),
        ("conn_cfg", json!({"security.protocol": "hunter2"}), "security.protocol cannot"),
        ("conn_cfg", json!({"ssl.providers": "hunter2"}), "not supported"),
        ("schema_registry", json!({"url": "http://u:1/hunter2@host"}), "needs a url"),
    ] {
        let mut spec = json!({"servers": "a:1"});
        spec[key] = value;
        let error = Connection::parse(&spec).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn every_secret_is_redacted() {
    let credentials = json!({"user": "u", "password": "hunter2"});
    let mut spec = json!({
        "servers": "a:1",
        "credentials": credentials,
        "schema_registry": {"url": "https://u:hunter2@registry/base", "credentials": credentials},
        "conn_cfg": {"sasl.password": "hunter2", "ssl.key.pem": "hunter2", "kafka.x": "hunter2", "client.id": "me"},
    });
    let registry = Connection::parse(&spec).unwrap().registry.unwrap();
    assert_eq!(registry.url.as_str(), "https://registry/base");
    redact(&mut spec);
    assert!(!spec.to_string().contains("hunter2"), "{spec}");
    assert_eq!(spec["conn_cfg"]["client.id"], "me");
}
