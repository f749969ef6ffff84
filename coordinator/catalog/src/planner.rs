//! Works out a plan's steps from the tables that functions declare.

use std::collections::BTreeMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use tabletide_proto::stored::{Function, Step, StepStatus};

use crate::Catalog;
use crate::graph::dependency_order;

/// `reader` sees what `writer` wrote in the same plan. Both index the plan's functions.
struct Edge {
    writer: usize,
    reader: usize,
    triggers: bool,
}

impl Catalog {
    /// `root`, then every enabled function downstream of it, each after those that it reads from.
    pub(crate) fn plan_steps(&self, root: &Function) -> Vec<Step> {
        let functions = self.walk_triggers([&root.name].into_iter(), |function| function.enabled);
        let edges = without_loops(functions.len(), edges_among(&functions));

        let mut readers = vec![Vec::new(); functions.len()];
        let mut writers = vec![Vec::new(); functions.len()];
        for edge in &edges {
            readers[edge.writer].push(edge.reader);
            writers[edge.reader].push(edge.writer);
        }
        let order = dependency_order([0].into_iter(), |node| readers[node].clone())
            .expect("only trigger edges are left in a loop, and those form none");
        let mut place = vec![0; order.len()];
        for (index, &node) in (0..).zip(&order) {
            place[node] = index;
        }

        let step = |&node: &usize| {
            let mut after: Vec<u32> = writers[node].iter().map(|&writer| place[writer]).collect();
            after.sort_unstable();
            after.dedup();
            let status = StepStatus::Waiting.into();
            Step { function: functions[node].name.clone(), after, status, ..Step::default() }
        };
        order.iter().map(step).collect()
    }
}

fn edges_among(functions: &[&Function]) -> Vec<Edge> {
    let mut writer_of = BTreeMap::new();
    for (node, function) in functions.iter().enumerate() {
        writer_of.extend(function.definition.output_tables().map(|table| (table, node)));
    }
    let mut edges = Vec::new();
    for (reader, Function { definition, .. }) in functions.iter().enumerate() {
        let triggers = definition.trigger_tables.iter().map(|table| (table, true));
        let inputs = definition.inputs.iter().map(|input| (&input.table, false));
        for (table, triggers) in triggers.chain(inputs) {
            edges.extend(writer_of.get(table).map(|&writer| Edge { writer, reader, triggers }));
        }
    }
    edges
}

/// Where inputs form a loop, the trigger edges decide, and the other inputs are read as they were
/// before the plan. A function that reads its own output is the smallest such loop.
fn without_loops(nodes: usize, mut edges: Vec<Edge>) -> Vec<Edge> {
    let mut graph = DiGraph::<(), ()>::with_capacity(nodes, edges.len());
    let indexes: Vec<NodeIndex> = (0..nodes).map(|_| graph.add_node(())).collect();
    graph.extend_with_edges(edges.iter().map(|edge| (indexes[edge.writer], indexes[edge.reader])));

    let mut component_of = vec![0; nodes];
    for (component, members) in kosaraju_scc(&graph).into_iter().enumerate() {
        for member in members {
            component_of[member.index()] = component;
        }
    }
    edges.retain(|edge| edge.triggers || component_of[edge.writer] != component_of[edge.reader]);
    edges
}
