//! What a logged statement does: to its transaction, or to tables without any row events.

use super::tokens::{Token, Tokens};
use crate::table_name::TableName;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Statement {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    /// Each of these has the XA transaction's id.
    XaStart(String),
    XaCommit(String),
    XaRollback(String),
    Effect(Effect),
    Harmless,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Truncate(TableName),
    Drop(Vec<TableName>),
    DropDatabase(String),
    /// These names stand for other rows afterwards.
    Replace(Vec<TableName>),
    Alter {
        table: TableName,
        /// Whether rows that exist may have other values afterwards.
        rewrites: bool,
        /// Whether it may add a foreign key that changes rows.
        cascades: bool,
    },
    /// Data was changed by a statement, surely or perhaps in these tables.
    Write(Vec<TableName>),
}

impl Statement {
    pub(crate) fn parse(text: &str, sql_mode: u64) -> Self {
        let mut tokens = Tokens::new(text, sql_mode);
        let Some(Token::Word(verb)) = tokens.find(|token| *token != Token::Symbol('(')) else {
            return Self::Harmless;
        };
        // The server quotes a savepoint's name in its own way, and compares it without case.
        let savepoint = |mut tokens: Tokens<'_>| {
            tokens.next().and_then(|name| Some(name.name()?.to_lowercase())).unwrap_or_default()
        };
        match verb.to_ascii_uppercase().as_str() {
            "BEGIN" => Self::Begin,
            "COMMIT" => Self::Commit,
            "ROLLBACK" if tokens.eat(&["TO"]) => Self::RollbackTo(savepoint(tokens)),
            "ROLLBACK" => Self::Rollback,
            "SAVEPOINT" => Self::Savepoint(savepoint(tokens)),
            "XA" if tokens.eat(&["START"]) => Self::XaStart(tokens.rest().to_owned()),
            "XA" if tokens.eat(&["COMMIT"]) => Self::XaCommit(tokens.rest().to_owned()),
            "XA" if tokens.eat(&["ROLLBACK"]) => Self::XaRollback(tokens.rest().to_owned()),
            verb => effect(verb, tokens).map_or(Self::Harmless, Self::Effect),
        }
    }
}

fn effect(verb: &str, mut tokens: Tokens<'_>) -> Option<Effect> {
    let tokens = &mut tokens;
    Some(match verb {
        "TRUNCATE" => {
            tokens.eat(&["TABLE"]);
            Effect::Truncate(name(tokens)?)
        }
        "DROP" if tokens.eat(&["DATABASE", "SCHEMA"]) => {
            while tokens.eat(&["IF", "EXISTS"]) {}
            Effect::DropDatabase(name(tokens)?.table)
        }
        "DROP" if tokens.eat(&["TABLE", "TABLES"]) => Effect::Drop(names(tokens, None)),
        "RENAME" if tokens.eat(&["TABLE", "TABLES"]) => Effect::Replace(names(tokens, None)),
        "ALTER" if tokens.eat(&["TABLE"]) => alteration(name(tokens)?, tokens),
        "INSERT" | "REPLACE" => {
            while tokens.eat(&["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO"]) {}
            Effect::Write(name(tokens).into_iter().collect())
        }
        "UPDATE" => Effect::Write(names(tokens, Some("SET"))),
        "DELETE" => Effect::Write(names(tokens, Some("WHERE"))),
        "WITH" | "LOAD" | "SELECT" | "DO" | "CALL" => Effect::Write(names(tokens, None)),
        _ => return None,
    })
}

fn name(tokens: &mut Tokens<'_>) -> Option<TableName> {
    let first = tokens.next()?.name()?.to_owned();
    Some(match tokens.eat_symbol('.') {
        true => TableName { database: Some(first), table: tokens.next()?.name()?.to_owned() },
        false => TableName { database: None, table: first },
    })
}

/// All that could be a table's name, up to the keyword `end` outside parentheses.
fn names(tokens: &mut Tokens<'_>, end: Option<&str>) -> Vec<TableName> {
    let (mut found, mut depth) = (Vec::new(), 0_usize);
    while let Some(token) = tokens.peek() {
        match token {
            Token::Symbol('(') => depth += 1,
            Token::Symbol(')') => depth = depth.saturating_sub(1),
            _ if depth == 0 && end.is_some_and(|end| token.is(end)) => break,
            _ => {}
        }
        if !tokens.eat(&["IF", "EXISTS", "TO"]) {
            found.extend(name(tokens));
        }
    }
    found
}

fn alteration(table: TableName, tokens: &mut Tokens<'_>) -> Effect {
    let (mut replaced, mut rewrites, mut cascades) = (Vec::new(), false, false);
    let (mut adds, mut refers, mut reorganizes) = (false, false, false);
    while let Some(token) = tokens.next() {
        let Token::Word(word) = token else { continue };
        match word.to_ascii_uppercase().as_str() {
            "DROP" | "TRUNCATE" | "EXCHANGE" | "DISCARD" | "IMPORT"
                if tokens.eat(&["PARTITION", "TABLESPACE"]) =>
            {
                replaced.push(table.clone());
            }
            "WITH" if tokens.eat(&["TABLE"]) => replaced.extend(name(tokens)),
            "RENAME" if tokens.eat(&["INDEX", "KEY"]) => {}
            "RENAME" if tokens.eat(&["COLUMN"]) => rewrites = true,
            "RENAME" => {
                let _ = tokens.eat(&["TO", "AS"]) || tokens.eat_symbol('=');
                replaced.extend(name(tokens).into_iter().chain([table.clone()]));
            }
            "MODIFY" | "CHANGE" | "CONVERT" => rewrites = true,
            // A column that is dropped may come back under its name, without its values.
            "DROP" => {
                let kinds =
                    ["INDEX", "KEY", "PRIMARY", "FOREIGN", "CHECK", "CONSTRAINT", "DEFAULT"];
                rewrites |= !tokens.eat(&kinds);
            }
            "ADD" => adds = true,
            "DEFAULT" => rewrites |= adds && !tokens.eat(&["NULL"]),
            "NOT" => rewrites |= adds && tokens.eat(&["NULL"]),
            "AS" | "AUTO_INCREMENT" | "SERIAL" => rewrites |= adds,
            "PRIMARY" => rewrites |= adds && tokens.eat(&["KEY"]) && !tokens.eat_symbol('('),
            // The rows of a value that no list has any more are deleted, without an error.
            "REORGANIZE" => reorganizes = true,
            "VALUES" => rewrites |= reorganizes && tokens.eat(&["IN"]),
            "REFERENCES" => refers = true,
            "CASCADE" | "SET" => cascades |= refers,
            _ => {}
        }
    }
    match replaced.is_empty() {
        true => Effect::Alter { table, rewrites, cascades },
        false => Effect::Replace(replaced),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let list = |names: &[TableName]| names.iter().map(|n| format!(" {n}")).collect::<String>();
        match Statement::parse(text, 0) {
            Statement::Effect(Effect::Truncate(name)) => format!("truncate {name}"),
            Statement::Effect(Effect::Drop(names)) => format!("drop{}", list(&names)),
            Statement::Effect(Effect::Replace(names)) => format!("replace{}", list(&names)),
            Statement::Effect(Effect::Write(names)) => format!("write{}", list(&names)),
            Statement::Effect(Effect::Alter { table, rewrites, cascades }) => {
                format!("alter {table} {rewrites} {cascades}")
            }
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn each_statement_names_the_tables_that_it_changes() {
        for (text, meaning) in [
            ("/* job */ truncate t", "truncate t"),
            ("-- a\n# b\n/*!50000 TRUNCATE TABLE `a``b` . t */", "truncate `a``b`.t"),
            ("DROP TABLE IF EXISTS `a`,d.b /* generated by server */", "drop a d.b"),
            ("DROP TEMPORARY TABLE t", "Harmless"),
            ("drop schema if exists d", "Effect(DropDatabase(\"d\"))"),
            ("RENAME TABLE t TO old, fresh TO t", "replace t old fresh t"),
            ("ALTER TABLE a ADD x int, RENAME TO t", "replace t a"),
            ("ALTER TABLE a EXCHANGE PARTITION p WITH TABLE t", "replace a t"),
            ("ALTER TABLE t DROP PARTITION p", "replace t"),
            ("ALTER TABLE t ADD PARTITION (PARTITION p VALUES IN (1))", "alter t false false"),
            ("ALTER TABLE t COMMENT 'it\\'s RENAME x', RENAME KEY a TO b", "alter t false false"),
            ("ALTER TABLE t ADD w int DEFAULT NULL, DROP INDEX i", "alter t false false"),
            (
                "ALTER TABLE t REORGANIZE PARTITION p INTO (PARTITION q VALUES IN (1))",
                "alter t true false",
            ),
            ("ALTER TABLE t ADD w int DEFAULT 5", "alter t true false"),
            (
                "ALTER TABLE t ADD FOREIGN KEY (p) REFERENCES u(id) ON DELETE SET NULL",
                "alter t false true",
            ),
            ("INSERT IGNORE INTO sums SELECT * FROM t", "write sums"),
            ("UPDATE a, d.b SET t = 1", "write a d.b"),
            ("ROLLBACK TO `S 1`", "RollbackTo(\"s 1\")"),
            ("XA COMMIT X'78',X'',1", "XaCommit(\"X'78',X'',1\")"),
            ("CREATE TRIGGER g AFTER INSERT ON a FOR EACH ROW DELETE FROM t", "Harmless"),
        ] {
            assert_eq!(read(text), meaning, "{text}");
        }
    }

    #[test]
    fn quotes_follow_the_writers_sql_mode() {
        let truncate = Effect::Truncate(TableName::parse("t").unwrap());
        assert_eq!(Statement::parse("TRUNCATE \"t\"", 1 << 2), Statement::Effect(truncate));
        let renames = Statement::parse("ALTER TABLE t COMMENT '\\', RENAME u", 1 << 20);
        assert!(matches!(renames, Statement::Effect(Effect::Replace(_))));
    }
}
