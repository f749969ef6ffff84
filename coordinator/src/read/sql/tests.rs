use super::tokens::{MAX_NESTING, MAX_TERMS};
use super::*;

fn refusal(text: &str) -> String {
    let error = parse(text).expect_err(text);
    assert_eq!(error.code, Code::InvalidQuery, "{text}");
    error.to_string()
}

#[test]
fn tables_and_qualifiers_become_one_identifier() {
    for (text, sql) in [
        ("select 1;", "select 1;"),
        ("select * from s . /* x */ `t`", r#"select * from "s.t""#),
        ("select t.a, s.t.b, T.* from s.t", r#"select "s.t".a, "s.t".b, "s.t".* from "s.t""#),
        ("select t.l[1], t.p.x from s.t", r#"select "s.t".l[1], "s.t".p.x from "s.t""#),
        ("select t[1] from s.t order by t.a", r#"select t[1] from "s.t" order by "s.t".a"#),
        ("select t.a from s.u t, s.t u", r#"select t.a from "s.u" t, "s.t" u"#),
        (
            "select 1 from a.t where exists (select 1 from b.t where t.k = a.t.k)",
            r#"select 1 from "a.t" where exists (select 1 from "b.t" where "b.t".k = "a.t".k)"#,
        ),
        (
            "with t as (select t.a from s.t), u as (from T) select t.a from t, u",
            r#"with t as (select "s.t".a from "s.t"), u as (from T) select t.a from t, u"#,
        ),
        ("select * from unnest([1, -2]) n(x)", "select * from unnest([1, -2]) n(x)"),
    ] {
        assert_eq!(parse(text).expect(text).sql, sql);
    }
    let query = parse("select (select 1 from b.t) from a.u union select 1 from b.t");
    assert_eq!(query.expect("a query").tables, [Name::new("a", "u"), Name::new("b", "t")]);
}

#[test]
fn sums_are_widened_and_nothing_else_of_that_name() {
    let text = "with sum(a) as (select SUM (distinct (t.a) + 1) from s.t) select sum(a) from sum";
    let sql = r#"with sum(a) as (select SUM (distinct (("s.t".a) + 1)*1::BIGINT) from "s.t") select sum((a)*1::BIGINT) from sum"#;
    assert_eq!(parse(text).expect(text).sql, sql);
}

#[test]
fn quoted_text_stays_text_and_comments_go() {
    for (text, sql) in [
        (r"select 'é\', 'b''''c' -- from s.t", r"select 'é\', 'b''''c'  "),
        (r"select E'\' from read_csv(\'x'", "select ''' from read_csv(''x'"),
        ("select $q$it's$q$ /* a /* b */ c */", "select 'it''s'  "),
        (r#"select `a"b`, "c""""d", x'0A'"#, r#"select "a""b", "c""""d", X'0A'"#),
    ] {
        assert_eq!(parse(text).expect(text).sql, sql);
    }
    assert!(refusal("select r'a'").contains("quoting"));
    assert!(refusal("select $$a$$'b'").contains("two ways"));
}

#[test]
fn nothing_writes() {
    for text in [
        "insert into s.t values (1)",
        "update s.t set a = 1",
        "delete from s.t",
        "truncate s.t",
        "drop table s.t",
        "create table u as select 1",
        "explain select 1",
        "select 1 union select a into u from s.t",
        "select * from (select * from s.t for update) u",
        "with u as (delete from s.t returning a) select * from u",
        "with u as (select 1) insert into s.t select * from u",
    ] {
        assert!(refusal(text).contains("read-only"), "{text}");
    }
    assert!(refusal("select 1; select 2").contains("several"));
    assert!(refusal(" -- nothing").contains("empty"));
}

#[test]
fn table_functions_are_refused_at_any_depth() {
    let calls = ["read_csv('f')", "\"READ_ipc\" /**/ ('f')", "s.other('f')", "unnest(a)"];
    for place in [
        "select * from @",
        "select * from s.t, lateral @",
        "select * from (s.t join @ u on true)",
        "select * from s.t /*! , @ */",
        "with read_csv as (select 1), u as (select * from @) select 1",
        "select 1 union all (select 1 except select * from @)",
        "select 1 order by (select 1 from @)",
        "select max(a) filter (where a in (select * from @)) from s.t",
    ] {
        for call in calls {
            let text = place.replace('@', call);
            assert!(refusal(&text).contains("table functions"), "{text}");
        }
    }
    assert!(refusal("select Read_Parquet('f')").contains("table functions"));
}

#[test]
fn a_bare_name_must_be_a_cte_in_scope() {
    for text in [
        "select * from t",
        "select * from a.b.c",
        "select * from \"s.t\"",
        "select * from 'file.csv'",
        "with t as (select * from t) select 1",
        "with u as (select * from t), t as (select 1) select 1",
        "select * from (with t as (select 1) select 1) u, t",
    ] {
        assert!(refusal(text).contains("collection.table"), "{text}");
    }
    assert!(refusal("select * from s.\"../t\"").contains("not a valid table name"));
    assert!(refusal("select t.a from a.t, b.t").contains("several tables"));
}

#[test]
fn no_input_overflows_the_stack() {
    for (start, link, end) in [
        ("select 1", "+1", ""),
        ("select 1", " union select 1", ""),
        ("select a", "[1]", ""),
        ("select a", "::int", ""),
        ("select a::int", "[]", ""),
        ("select a::", "array<", "int"),
        ("select ", "(", "1"),
        ("select ", "not ", "a"),
        ("select ", "case when ", "a"),
        ("select ", "interval ", "a"),
        ("select ", "cast(", "a"),
        ("select ", "/*!", "*/"),
        ("select 1 from ", "(", "s.t"),
        ("select 1 from ", "(select 1 from ", "s.t"),
        ("select 1 from s.t", " join u", ""),
        ("select 1 from s.t match_recognize(pattern (a", "|a", "))"),
        ("", "explain ", "select 1"),
        ("", "if a then ", "select 1"),
    ] {
        let chain = |links| format!("{start}{}{end}", link.repeat(links));
        for links in [MAX_NESTING, MAX_TERMS / 2 - 10, MAX_TERMS - 10] {
            let outcome = parse(&chain(links)).map(drop).map_err(|error| error.code);
            assert!(matches!(outcome, Ok(()) | Err(Code::InvalidQuery)), "{link}");
        }
        assert!(parse(&chain(2 * MAX_TERMS)).is_err(), "{link}");
    }
}

#[test]
fn a_chain_that_polars_cannot_plan_is_refused() {
    for link in [" or a", " union select a"] {
        assert!(parse(&format!("select a{}", link.repeat(MAX_CHAIN - 1))).is_ok());
        assert!(refusal(&format!("select a{}", link.repeat(MAX_CHAIN + 1))).contains("chains"));
    }
}

#[test]
fn only_bytes_limit_a_list_of_literals() {
    let list = |count| format!("select 1 from s.t where a in (0{})", ",1234567".repeat(count));
    assert!(parse(&list(50_000)).is_ok());
    assert_eq!(parse(&list(150_000)).expect_err("too long").code, Code::TooLarge);
}
