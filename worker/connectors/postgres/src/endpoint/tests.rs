use serde_json::json;
use tabletide_connector::spec::HIDDEN;

use super::*;
use crate::testing::mutations;

fn from_uri(uri: &str) -> Result<Endpoint> {
    Endpoint::parse(&json!({"uri": uri}))
}

#[test]
fn a_uri_gives_every_part() {
    let endpoint = from_uri("postgresql://a%40b:p%2Fw@[::1]:6000/my%20db?sslmode=require").unwrap();
    assert_eq!(endpoint.to_string(), "::1:6000/my db as a@b");
    assert_eq!(endpoint.password.unwrap().expose(), "p/w");
    assert_eq!(endpoint.tls.attempts(), (Encryption::Required, None));

    let socket = from_uri("postgres://me@/shop?host=/run/postgresql").unwrap();
    assert_eq!(socket.socket_path().unwrap(), "/run/postgresql/.s.PGSQL.5432");
}

#[test]
fn other_clients_spellings_are_understood() {
    let endpoint = from_uri("postgresql+psycopg2://me@db/shop?ssl=true&keepalives=1").unwrap();
    assert_eq!(endpoint.tls.attempts(), (Encryption::Required, None));
    assert_eq!(endpoint.warnings, [r#"the connection's parameter "keepalives" has no effect"#]);
    assert_eq!(from_uri("postgres://me@db/shop?ApplicationName=x").unwrap().application_name, "x");
    assert!(from_uri("postgres://me@db/shop?ssl=true&sslmode=prefer").is_err());
}

#[test]
fn credentials_and_conn_cfg_outrank_the_uri() {
    let endpoint = Endpoint::parse(&json!({
        "uri": "postgres://old:old@db/shop?connect_timeout=1",
        "credentials": {"user": "new", "password": 1234},
        "conn_cfg": {"connect_timeout": 3, "postgres.pool": 2},
    }))
    .unwrap();
    assert_eq!((endpoint.user.as_str(), endpoint.connect_timeout.as_secs()), ("new", 3));
    assert_eq!(endpoint.password.unwrap().expose(), "1234");
    assert_eq!(endpoint.warnings.len(), 1);
}

#[test]
fn mistakes_are_refused_without_quoting_the_password() {
    for spec in [
        json!({}),
        json!({"uri": "mysql://u:hunter2@db/shop"}),
        json!({"uri": "postgres://u:hunter2/x@db/shop"}),
        json!({"uri": "postgres://u:1?hunter2=x@db/shop"}),
        json!({"uri": "postgres://u:hunter2"}),
        json!({"uri": "postgres://db/shop?password=hunter2"}),
        json!({"uri": "postgres://u:hunter2@a,b/shop"}),
        json!({"uri": "postgres://u:hunter2@db/shop?sslmode=verify-ca"}),
        json!({"uri": "postgres://u:hunter2@db/shop?sslmode=require&sslrootcert=system"}),
        json!({"uri": "postgres://u@db/shop?sslpassword=hunter2"}),
        json!({"uri": "postgres://u@db/shop", "password": "hunter2"}),
        json!({"uri": "postgres://u@db/shop", "credentials": "hunter2"}),
        json!({"uri": "postgres://u@db/shop", "credentials": {"password:hunter2": null}}),
        json!({"uri": "postgres://u@db/shop", "credentials": {"password": ["hunter2"]}}),
    ] {
        let error = Endpoint::parse(&spec).unwrap_err();
        assert_eq!(error.code, Code::InvalidConnection);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn redaction_hides_every_password() {
    let mut spec = json!({
        "uri": "postgres://u:p@ss@db:5432/shop?sslmode=require&password=x",
        "credentials": {"user": "u", "password": "y"},
        "conn_cfg": {"password": "z", "connect_timeout": 3},
    });
    redact(&mut spec);
    let expected = json!({
        "uri": "postgres://u:***@db:5432/shop?sslmode=require&password=***",
        "credentials": {"user": "u", "password": "***"},
        "conn_cfg": {"password": "***", "connect_timeout": 3},
    });
    assert_eq!(spec, expected);
}

#[test]
fn no_uri_or_certificate_panics() {
    let uris = ["postgres://u:pw@[::1]:5432/db?sslmode=require&password=%41"];
    for bytes in mutations(&uris, 5000) {
        let mut spec = json!({"uri": String::from_utf8_lossy(&bytes)});
        let accepted = Endpoint::parse(&spec).is_ok();
        redact(&mut spec);
        assert!(!accepted || spec["uri"] != HIDDEN);
    }
    let ecdsa = b"\x30\x81\x0e\x30\x00\x30\x0a\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x03";
    assert_eq!(end_point_hash(ecdsa).unwrap().len(), 48);
    for bytes in mutations(&[ecdsa], 5000) {
        assert!(end_point_hash(&bytes).is_none_or(|hash| hash.len() >= 32));
        assert!(certificate::public_key(&bytes).is_none_or(|key| key.len() < bytes.len()));
    }
}
