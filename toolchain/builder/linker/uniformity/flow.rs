//! The control flow of one function, and where threads that have parted at a branch meet again.

use std::collections::{HashMap, HashSet};

use crate::llvm::Value;

/// The blocks of a function from which a thread can still reach a goal, such as a `ret`. A thread that
/// takes a branch to any other block is as good as gone, so that branch parts no threads.
pub struct Flow {
    /// In reverse post-order. The other fields refer to a block by its position here.
    pub blocks: Vec<Value>,
    numbers: HashMap<Value, usize>,
    successors: Vec<Vec<usize>>,
    post_dominators: Tree,
}

/// What lies between a branch and the first block that all ways from it lead to.
pub struct Region {
    /// If the branch leaves a loop, all of that loop is among these.
    pub blocks: Vec<Value>,
    /// Absent if the ways end without meeting.
    pub join: Option<Value>,
    /// The blocks from which those ways enter `join`.
    pub arrivals: HashSet<Value>,
}

impl Flow {
    pub fn new(function: Value, is_goal: impl Fn(Value) -> bool) -> Self {
        let mut kept: HashSet<_> = function.blocks().filter(|&block| is_goal(block)).collect();
        let mut pending: Vec<_> = kept.iter().copied().collect();
        while let Some(block) = pending.pop() {
            pending.extend(block.predecessors().filter(|&earlier| kept.insert(earlier)));
        }
        let following = |block: Value| block.successors().filter(|next| kept.contains(next));
        let entry = function.blocks().next().expect("the function has a body");
        let blocks = reverse_post_order(entry, following);
        let numbers: HashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let distinct_successors = |&block: &Value| {
            let mut all: Vec<_> = following(block).map(|next| numbers[&next]).collect();
            all.sort();
            all.dedup();
            all
        };
        let successors: Vec<_> = blocks.iter().map(distinct_successors).collect();
        Self { post_dominators: post_dominators(&successors), blocks, numbers, successors }
    }

    pub fn number(&self, block: Value) -> Option<usize> {
        self.numbers.get(&block).copied()
    }

    /// The region of the branch that ends the block of this `number`, unless it has only one way.
    pub fn region(&self, number: usize) -> Option<Region> {
        let ways = Some(&self.successors[number]).filter(|ways| ways.len() > 1)?;
        let join =
            ways.iter().copied().reduce(|a, b| self.post_dominators.common_ancestor(a, b))?;
        let (mut blocks, mut arrivals) = (Vec::new(), HashSet::new());
        let (mut pending, mut seen) = (vec![number], HashSet::new());
        while let Some(from) = pending.pop() {
            for &to in &self.successors[from] {
                if to == join {
                    arrivals.insert(self.blocks[from]);
                } else if seen.insert(to) {
                    blocks.push(self.blocks[to]);
                    pending.push(to);
                }
            }
        }
        Some(Region { blocks, join: self.blocks.get(join).copied(), arrivals })
    }
}

struct Tree {
    parents: Vec<Option<usize>>,
    /// Each node has a higher rank than its parent.
    ranks: Vec<usize>,
}

impl Tree {
    fn common_ancestor(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            let lower = if self.ranks[a] > self.ranks[b] { &mut a } else { &mut b };
            *lower = self.parents[*lower].expect("both nodes are in the tree");
        }
        a
    }
}

/// The iterative algorithm of Cooper, Harvey and Kennedy. The root is an extra node after the last block.
fn post_dominators(successors: &[Vec<usize>]) -> Tree {
    let root = successors.len();
    let mut predecessors = vec![Vec::new(); root];
    for (from, all) in successors.iter().enumerate() {
        all.iter().for_each(|&to| predecessors[to].push(from));
    }
    let ends = ends(successors, &predecessors);
    let mut successors = successors.to_vec();
    ends.iter().for_each(|&end| successors[end].push(root));
    predecessors.push(ends);

    let order = reverse_post_order(root, |node| predecessors[node].iter().copied());
    let mut tree = Tree { parents: vec![None; root + 1], ranks: vec![0; root + 1] };
    order.iter().enumerate().for_each(|(rank, &node)| tree.ranks[node] = rank);
    tree.parents[root] = Some(root);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &node in &order[1..] {
            let placed = successors[node].iter().copied().filter(|&it| tree.parents[it].is_some());
            let parent = placed.reduce(|a, b| tree.common_ancestor(a, b));
            has_changed |= std::mem::replace(&mut tree.parents[node], parent) != parent;
        }
    }
    tree
}

/// The blocks without a successor, and the header of each loop without an exit: there its threads meet at
/// the latest. These are the first blocks of the strongly connected components that no edge leaves.
fn ends(successors: &[Vec<usize>], predecessors: &[Vec<usize>]) -> Vec<usize> {
    let (mut components, mut ends) = (vec![None; successors.len()], Vec::new());
    // In reverse post-order, the unassigned blocks that lead to `first` are exactly its component.
    for first in 0..successors.len() {
        let (mut pending, mut members) = (vec![first], Vec::new());
        while let Some(block) = pending.pop() {
            if components[block].is_none() {
                components[block] = Some(first);
                members.push(block);
                pending.extend(&predecessors[block]);
            }
        }
        let mut next = members.iter().flat_map(|&member| &successors[member]);
        if !members.is_empty() && next.all(|&block| components[block] == Some(first)) {
            ends.push(first);
        }
    }
    ends
}

fn reverse_post_order<T: Copy + Eq + std::hash::Hash, I: Iterator<Item = T>>(
    start: T,
    following: impl Fn(T) -> I,
) -> Vec<T> {
    let (mut order, mut seen) = (Vec::new(), HashSet::from([start]));
    let mut path = vec![(start, following(start))];
    while let Some((node, rest)) = path.last_mut() {
        match rest.find(|&next| seen.insert(next)) {
            Some(next) => path.push((next, following(next))),
            None => {
                order.push(*node);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
