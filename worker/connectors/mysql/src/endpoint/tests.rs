use serde_json::json;

use super::*;

#[test]
fn a_spec_gives_every_part() {
    let endpoint = Endpoint::parse(&json!({
        "uri": "mysql://a%40b:p%2Fw@[::1]:6000/my%20db?ssl_mode=required",
        "conn_cfg": {"connect_timeout": 3, "mysql.pool": 2},
        "server_id": 4_000_000_000_u32,
    }))
    .unwrap();
    assert_eq!(endpoint.to_string(), "::1:6000/my db as a@b");
    assert_eq!(endpoint.password.as_ref().unwrap().expose(), "p/w");
    assert_eq!((endpoint.server_id, endpoint.connect_timeout.as_secs()), (Some(4_000_000_000), 3));
    assert!(!endpoint.tls.is_optional() && endpoint.warnings.len() == 1);
    assert!(!format!("{endpoint:?}").contains("p/w"));
}

#[test]
fn other_clients_spellings_are_understood() {
    let spec = json!({"uri": "mysql+pymysql://me@db/shop?charset=utf8mb4&sslmode=require"});
    let endpoint = Endpoint::parse(&spec).unwrap();
    assert!(!endpoint.tls.is_optional() && endpoint.warnings.len() == 1);
}

#[test]
fn mistakes_are_refused_without_quoting_the_password() {
    for spec in [
        json!({"uri": "postgres://u:hunter2@db/shop"}),
        json!({"uri": "mysql://u:hunter2/x@db/shop"}),
        json!({"uri": "mysql://u:hunter2"}),
        json!({"uri": "mysql://u:hunter2@db/shop?ssl-mode=VERIFY_CA"}),
        json!({"uri": "mysql://u:hunter2@db/shop?ssl-mode=hunter2"}),
        json!({"uri": "mysql://u:hunter2@db/shop?ssl-key=/key"}),
        json!({"uri": "mysql://u:hunter2@db/shop?socket=/run/mysqld.sock"}),
        json!({"uri": "mysql://u:hunter2@db/shop", "server_id": 0}),
    ] {
        let error = Endpoint::parse(&spec).unwrap_err();
        assert_eq!(error.code, Code::InvalidConnection);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn redaction_hides_every_password() {
    let mut spec = json!({
        "uri": "mysql://u:p@ss@db:3306/shop?ssl_mode=REQUIRED&password=x",
        "credentials": {"user": "u", "password": "y"},
        "server_id": 7,
    });
    DIALECT.redact(&mut spec);
    let expected = json!({
        "uri": "mysql://u:***@db:3306/shop?ssl_mode=REQUIRED&password=***",
        "credentials": {"user": "u", "password": "***"},
        "server_id": 7,
    });
    assert_eq!(spec, expected);
}

#[test]
fn other_servers_are_refused_by_name() {
    let cause = |text, numbers| session::check_version(text, numbers).unwrap_err().cause;
    assert!(cause("10.11.19-MariaDB-0+deb12u1", (10, 11, 19)).starts_with("MariaDB is not"));
    assert!(cause("5.7.44-log", (5, 7, 44)).starts_with("MySQL before 8.0 is not"));
    assert_eq!(session::check_version("8.0.33", (8, 0, 33)), Ok(()));
}
