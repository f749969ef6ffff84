//! The graph whose nodes are functions and whose edges are the tables that trigger them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tabletide_common::Name;
use tabletide_proto::stored::Function;

use crate::Catalog;

/// All that is reachable from `roots`, each node before its successors; or else a cycle, with its
/// first node repeated at the end.
///
/// Iterative, since a chain may be thousands of functions long.
pub(crate) fn dependency_order<N: Copy + Ord>(
    roots: impl DoubleEndedIterator<Item = N>,
    successors: impl Fn(N) -> Vec<N>,
) -> Result<Vec<N>, Vec<N>> {
    let mut finished = BTreeMap::new();
    let mut order = Vec::new();
    // Nodes are taken from the back, so that the reversed result keeps their given order.
    for root in roots.rev() {
        if finished.contains_key(&root) {
            continue;
        }
        finished.insert(root, false);
        let mut path = vec![(root, successors(root))];
        while let Some((node, pending)) = path.last_mut() {
            match pending.pop().map(|next| (next, finished.get(&next).copied())) {
                Some((_, Some(true))) => {}
                Some((next, Some(false))) => {
                    let nodes = path.iter().map(|(node, _)| *node);
                    return Err(nodes.skip_while(|node| *node != next).chain([next]).collect());
                }
                Some((next, None)) => {
                    finished.insert(next, false);
                    path.push((next, successors(next)));
                }
                None => {
                    finished.insert(*node, true);
                    order.push(*node);
                    path.pop();
                }
            }
        }
    }
    order.reverse();
    Ok(order)
}

impl Catalog {
    /// Every function, after those that trigger it.
    pub fn functions_in_dependency_order(&self) -> Vec<&Function> {
        self.walk_triggers(self.functions.keys(), |_| true)
    }

    /// The other functions that read `tables`, or read what those write, and so on; nearest first.
    pub fn downstream_of<'a>(
        &'a self,
        function: &Name,
        tables: impl Iterator<Item = &'a Name>,
    ) -> Vec<&'a Function> {
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for function in self.functions.values() {
            let inputs = function.definition.inputs.iter().map(|input| &input.table);
            for table in inputs.chain(&function.definition.trigger_tables) {
                readers.entry(table).or_default().push(function);
            }
        }
        let mut seen = BTreeSet::from([function]);
        let mut pending: VecDeque<_> = tables.collect();
        let mut found = Vec::new();
        while let Some(table) = pending.pop_front() {
            for reader in readers.remove(table).into_iter().flatten() {
                if seen.insert(&reader.name) {
                    pending.extend(reader.definition.output_tables());
                    found.push(reader);
                }
            }
        }
        found
    }

    pub(crate) fn triggered_by(&self, table: &Name) -> impl Iterator<Item = &Name> + use<'_> {
        self.triggered.get(table).into_iter().flatten()
    }

    /// `roots` and all that they trigger through functions that are `included`, in order.
    pub(crate) fn walk_triggers<'a>(
        &'a self,
        roots: impl DoubleEndedIterator<Item = &'a Name>,
        included: impl Fn(&Function) -> bool,
    ) -> Vec<&'a Function> {
        let successors = |name: &Name| {
            let outputs = self.functions[name].definition.output_tables();
            let triggered = outputs.flat_map(|table| self.triggered_by(table));
            triggered.filter(|&next| included(&self.functions[next])).collect()
        };
        let order = dependency_order(roots, successors).expect("registration refuses cycles");
        order.into_iter().map(|name| &self.functions[name]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order_of(edges: &[(u32, u32)]) -> Result<Vec<u32>, Vec<u32>> {
        let successors = |node| edges.iter().filter(|e| e.0 == node).map(|e| e.1).collect();
        dependency_order([0].into_iter(), successors)
    }

    #[test]
    fn a_diamond_joins_once_and_last() {
        assert_eq!(order_of(&[(0, 1), (0, 2), (1, 3), (2, 3)]), Ok(vec![0, 1, 2, 3]));
    }

    #[test]
    fn a_cycle_is_given_without_the_way_to_it() {
        assert_eq!(order_of(&[(0, 1), (1, 2), (2, 1)]), Err(vec![1, 2, 1]));
    }

    #[test]
    fn a_long_chain_needs_no_deep_stack() {
        let next = |node: u32| if node < 100_000 { vec![node + 1] } else { vec![] };
        assert_eq!(dependency_order([0].into_iter(), next).unwrap().len(), 100_001);
    }
}
