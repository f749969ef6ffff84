//! The query as a tree.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, Expr, Ident, ObjectName, OrderBy, Select, SelectItem, SelectItemQualifiedWildcardKind,
    SetExpr, Statement, TableFactor, TableWithJoins, Visitor,
};
use sqlparser::tokenizer::Location;
use tabletide_common::{Code, Error, Name, Result, check_name};

use super::tokens::Renames;
use super::{HOW_TO_NAME, MAX_CHAIN, invalid, read_only, table_function, too_long_a_chain};

/// Visits the whole tree: refuses what is not a plain read, and finds what names mean.
#[derive(Default)]
pub(super) struct Walk {
    pub(super) tables: BTreeSet<Name>,
    pub(super) renames: Renames,
    /// Where each call of `SUM` starts.
    pub(super) sums: HashSet<Location>,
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
        if let Expr::Function(function) = expr
            && let [name] = parts(&function.name)[..]
            && name.value.eq_ignore_ascii_case("sum")
        {
            self.sums.insert(name.span.start);
        }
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
