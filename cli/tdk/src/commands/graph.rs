//! `tdk graph`.

use std::collections::HashMap;

use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Value, json};
use tabletide_common::Result;
use tabletide_proto::api::trigger_spec::Kind;
use tabletide_proto::api::{Function, GetGraphRequest, OutputMode, OutputSpec};

use crate::client::Functions;
use crate::flags::Within;
use crate::output::{keys, label, modes};
use crate::session::Session;

#[derive(Args)]
pub(crate) struct Command {
    #[command(flatten)]
    within: Within,
    /// The language of the drawing
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<()> {
        let request = GetGraphRequest { collection: self.within.collection() };
        let graph = session.connect().await?.call(Functions::get_graph, request).await?;
        let steps: Vec<_> = graph.functions.into_iter().map(Step::from).collect();
        let drawing = match self.format {
            Format::Text => steps.iter().map(Step::text).collect(),
            Format::Mermaid => Drawing::of(&steps).mermaid(),
            Format::Dot => Drawing::of(&steps).dot(),
        };
        session.out.either(drawing, &json!(steps))
    }
}

/// A function and its edges.
#[derive(Serialize)]
struct Step {
    function: String,
    kind: String,
    enabled: bool,
    inputs: Vec<String>,
    /// The tables whose new versions run it.
    triggers: Vec<String>,
    cron: Option<String>,
    outputs: Vec<String>,
    modes: Value,
    keys: Value,
    /// The slots of its source, and of its destination.
    fetches: Vec<String>,
    delivers: Vec<String>,
    /// The outputs for people.
    #[serde(skip)]
    writes: Vec<String>,
}

impl From<Function> for Step {
    fn from(function: Function) -> Self {
        let spec = function.spec.unwrap_or_default();
        let kind = label(spec.kind().as_str_name());
        let (triggers, cron) = match spec.trigger.and_then(|trigger| trigger.kind) {
            Some(Kind::Tables(on)) => (on.tables, None),
            Some(Kind::Cron(on)) => (Vec::new(), Some(on.mask)),
            None => (Vec::new(), None),
        };
        let outputs = [spec.outputs, spec.action_outputs].concat();
        Self {
            function: format!("{}/{}", function.collection, spec.name),
            kind,
            enabled: function.enabled,
            inputs: spec.inputs,
            triggers,
            cron,
            fetches: spec.source.map(|source| source.slots).unwrap_or_default(),
            delivers: spec.destination.map(|destination| destination.slots).unwrap_or_default(),
            modes: modes(&outputs),
            keys: keys(&outputs),
            writes: outputs.iter().map(with_mode).collect(),
            outputs: outputs.into_iter().map(|output| output.table).collect(),
        }
    }
}

fn with_mode(output: &OutputSpec) -> String {
    match output.mode() {
        OutputMode::Unspecified => output.table.clone(),
        OutputMode::Append => format!("{} (append)", output.table),
        OutputMode::Merge => format!("{} (merge on {})", output.table, output.keys.join(", ")),
    }
}

impl Step {
    fn text(&self) -> String {
        let state = if self.enabled { "" } else { ", disabled" };
        let mut text = format!("{} ({}{state})\n", self.function, self.kind.replace('_', " "));
        for (verb, items) in [
            ("runs on", &self.triggers[..]),
            ("runs at", self.cron.as_slice()),
            ("reads", &self.inputs),
            ("fetches", &self.fetches),
            ("writes", &self.writes),
            ("delivers", &self.delivers),
        ] {
            if !items.is_empty() {
                text += &format!("  {verb:<8} {}\n", items.join(", "));
            }
        }
        text
    }
}

/// Nodes go by number, since a function and a table may share a name. Names need no escaping:
/// they hold only letters, digits, `_` and `/`.
#[derive(Default)]
struct Drawing<'a> {
    nodes: Vec<Node<'a>>,
    numbers: HashMap<Node<'a>, usize>,
    edges: Vec<Edge>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node<'a> {
    Function(&'a str),
    Table(&'a str),
}

struct Edge {
    from: usize,
    to: usize,
    /// An input that is read but does not trigger.
    dashed: bool,
}

impl<'a> Drawing<'a> {
    fn of(steps: &'a [Step]) -> Self {
        let mut drawing = Self::default();
        for step in steps {
            let function = Node::Function(&step.function);
            let mut drawn = Vec::new();
            let inputs = step.inputs.iter().map(|input| input.split('@').next().unwrap_or(input));
            let triggers = step.triggers.iter().map(|table| (table.as_str(), false));
            for (table, dashed) in triggers.chain(inputs.map(|table| (table, true))) {
                if !drawn.contains(&table) {
                    drawn.push(table);
                    drawing.connect(Node::Table(table), function, dashed);
                }
            }
            for table in &step.outputs {
                drawing.connect(function, Node::Table(table), false);
            }
        }
        drawing
    }

    fn connect(&mut self, from: Node<'a>, to: Node<'a>, dashed: bool) {
        let [from, to] = [from, to].map(|node| {
            *self.numbers.entry(node).or_insert_with(|| {
                self.nodes.push(node);
                self.nodes.len() - 1
            })
        });
        self.edges.push(Edge { from, to, dashed });
    }

    fn mermaid(&self) -> String {
        let nodes = self.nodes.iter().enumerate().map(|(number, node)| match node {
            Node::Function(name) => format!("  n{number}[\"{name}\"]\n"),
            Node::Table(name) => format!("  n{number}[(\"{name}\")]\n"),
        });
        let edges = self.edges.iter().map(|Edge { from, to, dashed }| {
            format!("  n{from} {} n{to}\n", if *dashed { "-.->" } else { "-->" })
        });
        format!("flowchart LR\n{}", nodes.chain(edges).collect::<String>())
    }

    fn dot(&self) -> String {
        let nodes = self.nodes.iter().enumerate().map(|(number, node)| match node {
            Node::Function(name) => format!("  n{number} [label=\"{name}\", shape=box];\n"),
            Node::Table(name) => format!("  n{number} [label=\"{name}\", shape=cylinder];\n"),
        });
        let edges = self.edges.iter().map(|Edge { from, to, dashed }| {
            format!("  n{from} -> n{to}{};\n", if *dashed { " [style=dashed]" } else { "" })
        });
        format!(
            "digraph tabletide {{\n  rankdir=LR;\n{}}}\n",
            nodes.chain(edges).collect::<String>()
        )
    }
}
