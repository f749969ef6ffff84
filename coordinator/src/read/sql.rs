//! Checks that SQL is one read-only query over tables, and respells it for Polars.
//!
//! Polars parses the text again, with its own release of the parser, and would read a worker's
//! files for `FROM read_csv(..)`. So what it sees must be what was checked here:
//!
//! - The text that leaves is the checked *tokens*, never a rendered syntax tree. They are written
//!   without comments and with only `'..'` and `".."` for quotes, which every release reads alike,
//!   and the result must split into the same tokens again.
//! - The tree may hold only tables, subqueries and joins as sources of rows. In case another
//!   release builds another tree, no token that names a file reader may be called anywhere.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::{fmt, thread};

use sqlparser::ast::{
    self, Expr, Ident, ObjectName, OrderBy, Select, SelectItem, SelectItemQualifiedWildcardKind,
    SetExpr, Statement, TableFactor, TableWithJoins, Visit, Visitor,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace, Word};
use tabletide_common::{Code, Context, Error, Name, Result, check_name};

const MAX_BYTES: usize = 1 << 20;
/// Each level of a tree takes a bracket or a *term*: a token other than a literal or a comma.
/// With both bounded, a stack of a fixed size holds every recursion, that of `drop` included.
const MAX_TERMS: usize = 10_000;
const MAX_NESTING: usize = 32;
/// Of operators or of UNIONs. Polars plans a chain in quadratic time, and a long one crashes it.
const MAX_CHAIN: usize = 500;
/// Address space: only the pages that a query touches cost memory.
const STACK_BYTES: usize = 256 << 20;
const MAX_QUOTED_CHARS: usize = 300;
const FILE_READERS: [&str; 4] = ["read_csv", "read_ipc", "read_json", "read_parquet"];
const USE_IN: &str = "Write a long chain of ORs as IN (...): literals do not count.";
const HOW_TO_NAME: &str = "Name a table as collection.table, such as shop.orders.";

#[derive(Debug)]
pub(crate) struct Query {
    /// Names each table by the one quoted identifier `"collection.table"`.
    pub sql: String,
    /// Sorted, each once.
    pub tables: Vec<Name>,
}

/// Blocks for as long as the parsing takes.
pub(crate) fn parse(text: &str) -> Result<Query> {
    if text.len() > MAX_BYTES {
        return Err(Code::TooLarge.because("the query is longer than 1 MiB"));
    }
    thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || check_and_respell(text))
            .context(Code::Unavailable, "cannot start a thread to parse the query")?
            .join()
            .unwrap_or_else(|_| Err(invalid("the query cannot be parsed")))
    })
}

fn check_and_respell(text: &str) -> Result<Query> {
    let tokens: Vec<_> = tokenize(text)?.into_iter().map(plain).collect::<Result<_>>()?;
    check_size(&tokens)?;
    let statements = Parser::new(&GenericDialect)
        .with_tokens_with_locations(tokens.clone())
        .parse_statements()
        .map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(),
            ParserError::TokenizerError(why) | ParserError::ParserError(why) => invalid(why),
        })?;
    let query = match statements.as_slice() {
        [Statement::Query(query)] => query,
        [] => return Err(invalid("the query is empty")),
        [_] => return Err(read_only()),
        _ => return Err(invalid("there are several statements").fix("Send one query at a time.")),
    };
    let mut walk = Walk::default();
    if let ControlFlow::Break(error) = query.visit(&mut walk) {
        return Err(error);
    }
    let tokens = rename(tokens, &walk.renames);
    check_no_file_reader(&tokens)?;
    Ok(Query { sql: spell(&tokens)?, tables: walk.tables.into_iter().collect() })
}

fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(invalid)
}

/// The same token in the simplest spelling.
fn plain(TokenWithSpan { token, span }: TokenWithSpan) -> Result<TokenWithSpan> {
    let token = match token {
        Token::Whitespace(_) => Token::Whitespace(Whitespace::Space),
        Token::Word(word) if word.quote_style.is_some() => {
            Token::Word(Word { quote_style: Some('"'), ..word })
        }
        Token::DollarQuotedString(text) => Token::SingleQuotedString(text.value),
        Token::SingleQuotedString(text)
        | Token::EscapedStringLiteral(text)
        | Token::NationalStringLiteral(text)
        | Token::UnicodeStringLiteral(text) => Token::SingleQuotedString(text),
        Token::HexStringLiteral(ref digits) | Token::SingleQuotedByteStringLiteral(ref digits)
            if digits.bytes().all(|digit| digit.is_ascii_hexdigit()) =>
        {
            token
        }
        other if other.to_string().contains(['\'', '"', '`']) => {
            return Err(invalid(format!("this kind of quoting is not supported{}", span.start))
                .fix("Write text as 'text', and double a quote inside it."));
        }
        other => other,
    };
    Ok(TokenWithSpan { token, span })
}

fn check_size(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut terms, mut nesting) = (0, 0_usize);
    for token in tokens {
        match token.token {
            Token::Whitespace(_) | Token::Comma => {}
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::LParen => nesting += 1,
            // `a[1][1]..` deepens the tree without nesting.
            Token::LBracket | Token::LBrace => (terms, nesting) = (terms + 1, nesting + 1),
            Token::RParen | Token::RBracket | Token::RBrace => nesting = nesting.saturating_sub(1),
            _ => terms += 1,
        }
        if nesting > MAX_NESTING {
            return Err(too_deep());
        }
    }
    if terms > MAX_TERMS {
        return Err(
            invalid(format!("the query has more than {MAX_TERMS} words and operators")).fix(USE_IN)
        );
    }
    Ok(())
}

fn check_no_file_reader(tokens: &[Token]) -> Result<()> {
    let visible: Vec<_> = tokens.iter().filter(|t| !matches!(t, Token::Whitespace(_))).collect();
    let calls_one = visible.windows(2).any(|pair| match pair {
        [Token::Word(Word { value, .. }) | Token::SingleQuotedString(value), Token::LParen] => {
            FILE_READERS.contains(&value.to_lowercase().as_str())
        }
        _ => false,
    });
    if calls_one { Err(table_function()) } else { Ok(()) }
}

/// For each run of tokens that means a table, by where it starts: where its last token starts.
type Renames = HashMap<Location, (Location, Name)>;

fn rename(tokens: Vec<TokenWithSpan>, renames: &Renames) -> Vec<Token> {
    let mut renamed = Vec::with_capacity(tokens.len());
    let mut rest = tokens.into_iter();
    while let Some(TokenWithSpan { token, span }) = rest.next() {
        let Some((last, table)) = renames.get(&span.start) else {
            renamed.push(token);
            continue;
        };
        if *last != span.start {
            rest.find(|skipped| skipped.span.start == *last);
        }
        let identifier = format!("{}.{}", table.collection, table.local);
        renamed.push(Token::make_word(&identifier, Some('"')));
    }
    renamed
}

fn spell(tokens: &[Token]) -> Result<String> {
    let sql: String = tokens
        .iter()
        .map(|token| match token {
            Token::SingleQuotedString(text) => format!("'{}'", text.replace('\'', "''")),
            Token::Word(Word { value, quote_style: Some(_), .. }) => {
                format!("\"{}\"", value.replace('"', "\"\""))
            }
            other => other.to_string(),
        })
        .collect();
    if tokenize(&sql).is_ok_and(|again| again.iter().map(|found| &found.token).eq(tokens)) {
        return Ok(sql);
    }
    Err(invalid("the query can be read in two ways").fix("Put spaces around its quoted parts."))
}

/// Visits the whole tree: refuses what is not a plain read, and finds what names mean.
#[derive(Default)]
struct Walk {
    tables: BTreeSet<Name>,
    renames: Renames,
    /// The queries that enclose the node being visited, outermost first.
    queries: Vec<QueryScope>,
    /// What the FROM of each enclosing SELECT offers, outermost first.
    selects: Vec<Vec<Source>>,
    /// How many expressions enclose it.
    depth: usize,
}

struct QueryScope {
    ctes: Vec<Ident>,
    /// A CTE is in scope only after its own definition, and they are visited first, in order.
    defined: usize,
    /// ORDER BY stands outside its SELECT in the tree, but sees its sources.
    ordered: Vec<Source>,
}

#[derive(Clone)]
struct Source {
    /// What qualifies its columns.
    qualifier: String,
    /// Set for a table without an alias, which Polars knows by its full name alone.
    table: Option<Name>,
}

impl Walk {
    fn query(&mut self, query: &ast::Query) -> Result<()> {
        if !query.locks.is_empty() {
            return Err(read_only());
        }
        if !query.pipe_operators.is_empty() {
            return Err(invalid("pipe operators are not supported"));
        }
        check_body(&query.body, 0)?;
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let ctes: Vec<_> = ctes.map(|cte| cte.alias.name.clone()).collect();
        if let Some(cte) = ctes.iter().find(|cte| cte.value.contains('.')) {
            return Err(invalid(format!("the name of a CTE cannot hold a dot: {cte}")));
        }
        if query.with.as_ref().is_some_and(|with| with.recursive) {
            return Err(invalid("WITH RECURSIVE is not supported"));
        }
        let ordered = query.body.as_select().map(sources).unwrap_or_default();
        self.queries.push(QueryScope { ctes, defined: 0, ordered });
        Ok(())
    }

    fn select(&mut self, select: &Select) -> Result<()> {
        if select.into.is_some() {
            return Err(read_only());
        }
        if !select.lateral_views.is_empty() {
            return Err(table_function());
        }
        self.selects.push(sources(select));
        for item in &select.projection {
            if let SelectItem::QualifiedWildcard(kind, _) = item
                && let SelectItemQualifiedWildcardKind::ObjectName(name) = kind
            {
                self.qualifier(&parts(name))?;
            }
        }
        Ok(())
    }

    fn source(&mut self, factor: &TableFactor) -> Result<()> {
        match factor {
            TableFactor::Table { name, args: None, .. } => self.relation(name),
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => Ok(()),
            TableFactor::UNNEST { array_exprs, .. } if array_exprs.iter().all(is_literal) => Ok(()),
            _ => Err(table_function()),
        }
    }

    fn relation(&mut self, name: &ObjectName) -> Result<()> {
        let mut ctes = self.queries.iter().flat_map(|query| &query.ctes[..query.defined]);
        match parts(name).as_slice() {
            [cte] if ctes.any(|defined| means(cte, &defined.value)) => Ok(()),
            [collection, local] => {
                check_name("collection", &collection.value)
                    .and_then(|()| check_name("table", &local.value))
                    .map_err(|error| Error { code: Code::InvalidQuery, ..error })?;
                let table = Name::new(&collection.value, &local.value);
                self.renames.insert(collection.span.start, (local.span.start, table.clone()));
                self.tables.insert(table);
                Ok(())
            }
            _ => Err(invalid(format!("{name} does not name a table")).fix(HOW_TO_NAME)),
        }
    }

    /// Renames the start of `path`, all that stands before a column, if it means a table.
    fn qualifier(&mut self, path: &[&Ident]) -> Result<()> {
        if let [collection, local, ..] = path
            && let Some(table) = (self.selects.iter().flatten())
                .filter_map(|source| source.table.as_ref())
                .find(|table| table.collection == collection.value && table.local == local.value)
        {
            self.renames.insert(collection.span.start, (local.span.start, table.clone()));
            return Ok(());
        }
        let Some(first) = path.first() else { return Ok(()) };
        for sources in self.selects.iter().rev() {
            let mut meant: Vec<_> = sources.iter().filter(|s| means(first, &s.qualifier)).collect();
            if meant.iter().any(|source| source.qualifier == first.value) {
                meant.retain(|source| source.qualifier == first.value);
            }
            match meant.as_slice() {
                [] => continue,
                [Source { table: Some(table), .. }] => {
                    self.renames.insert(first.span.start, (first.span.start, table.clone()));
                }
                [_] => {}
                _ => {
                    return Err(invalid(format!("{first} could mean several tables"))
                        .fix("Give each an alias, or write collection.table.column."));
                }
            }
            break;
        }
        Ok(())
    }
}

impl Visitor for Walk {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Error> {
        flow(self.query(query))
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<Error> {
        self.queries.pop();
        if let Some(outer) = self.queries.last_mut() {
            outer.defined = outer.ctes.len().min(outer.defined + 1);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Error> {
        flow(self.select(select))
    }

    fn post_visit_select(&mut self, _: &Select) -> ControlFlow<Error> {
        self.selects.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_order_by(&mut self, _: &OrderBy) -> ControlFlow<Error> {
        let sources = self.queries.last().map(|query| query.ordered.clone());
        self.selects.push(sources.unwrap_or_default());
        ControlFlow::Continue(())
    }

    fn post_visit_order_by(&mut self, _: &OrderBy) -> ControlFlow<Error> {
        self.selects.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        flow(self.source(factor))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.depth += 1;
        flow(match expr {
            _ if self.depth > MAX_CHAIN => Err(too_long_a_chain()),
            Expr::CompoundIdentifier(path) => {
                self.qualifier(&path.iter().take(path.len().saturating_sub(1)).collect::<Vec<_>>())
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                self.qualifier(&subscripted_qualifier(root, access_chain))
            }
            Expr::QualifiedWildcard(name, _) => self.qualifier(&parts(name)),
            _ => Ok(()),
        })
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, _: &Statement) -> ControlFlow<Error> {
        ControlFlow::Break(read_only())
    }
}

fn check_body(body: &SetExpr, depth: usize) -> Result<()> {
    match body {
        _ if depth > MAX_CHAIN => Err(too_long_a_chain()),
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => Ok(()),
        SetExpr::SetOperation { left, right, .. } => {
            check_body(left, depth + 1).and(check_body(right, depth + 1))
        }
        SetExpr::Table(_) => Err(invalid("TABLE is not supported").fix("Write SELECT * FROM.")),
        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
            Err(read_only())
        }
    }
}

fn sources(select: &Select) -> Vec<Source> {
    select.from.iter().flat_map(joined_sources).collect()
}

fn joined_sources(from: &TableWithJoins) -> Vec<Source> {
    let other = |name: &Ident| vec![Source { qualifier: name.value.clone(), table: None }];
    let factors = [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation));
    factors
        .flat_map(|factor| match factor {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::NestedJoin { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. } => other(&alias.name),
            TableFactor::NestedJoin { table_with_joins, .. } => joined_sources(table_with_joins),
            TableFactor::Table { name, .. } => match parts(name).as_slice() {
                [cte] => other(cte),
                [collection, local] => {
                    let table = Some(Name::new(&collection.value, &local.value));
                    vec![Source { qualifier: local.value.clone(), table }]
                }
                _ => Vec::new(),
            },
            _ => Vec::new(),
        })
        .collect()
}

/// The `a.b` of `a.b.column[1]`.
fn subscripted_qualifier<'a>(root: &'a Expr, chain: &'a [ast::AccessExpr]) -> Vec<&'a Ident> {
    let Expr::Identifier(root) = root else { return Vec::new() };
    let dotted = chain.iter().map_while(|access| match access {
        ast::AccessExpr::Dot(Expr::Identifier(part)) => Some(part),
        _ => None,
    });
    let mut path: Vec<_> = [root].into_iter().chain(dotted).collect();
    path.pop();
    path
}

/// Empty if a part is computed.
fn parts(name: &ObjectName) -> Vec<&Ident> {
    name.0.iter().map(|part| part.as_ident()).collect::<Option<_>>().unwrap_or_default()
}

/// Like Polars, lets an unquoted name match in any case.
fn means(written: &Ident, name: &str) -> bool {
    written.value == name
        || written.quote_style.is_none() && written.value.eq_ignore_ascii_case(name)
}

fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Value(_) | Expr::TypedString(_) => true,
        Expr::UnaryOp { expr, .. } => is_literal(expr),
        Expr::Array(array) => array.elem.iter().all(is_literal),
        _ => false,
    }
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

/// The cause may quote the query, so it is cut short.
fn invalid(cause: impl fmt::Display) -> Error {
    Code::InvalidQuery.because(cause.to_string().chars().take(MAX_QUOTED_CHARS).collect::<String>())
}

fn read_only() -> Error {
    invalid("SQL is read-only: a query cannot write, lock or define anything")
        .fix("Send a SELECT. Only functions write tables.")
}

fn table_function() -> Error {
    invalid("a query reads tables, subqueries and joins; table functions are not allowed")
        .fix(HOW_TO_NAME)
}

fn too_long_a_chain() -> Error {
    invalid(format!("the query chains more than {MAX_CHAIN} operators")).fix(USE_IN)
}

fn too_deep() -> Error {
    invalid("the query is nested too deeply").fix("Move inner queries into a WITH clause.")
}

#[cfg(test)]
mod tests {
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
            assert!(parse(&chain(100_000)).is_err(), "{link}");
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
}
