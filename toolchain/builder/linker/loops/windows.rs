//! Finds the windows of a loop over items: the ranges of arrays that consecutive iterations access.

use super::affine::Affine;
use super::shape::Loop;
use crate::arrays::{Array, Arrays, Kind};
use crate::llvm::{Module, Opcode, Value};

/// The widest access that a GPU has, in bytes.
pub const VECTOR: i64 = 16;

/// The most bytes of one array that a group may step over. With more, a warp's accesses are too far
/// apart, and the window takes too many registers.
const WIDEST: i64 = 64;

/// One pointer operand of a load, a store or a copy.
#[derive(Clone, Copy)]
pub struct Access {
    pub instruction: Value,
    pub operand: u32,
    /// The constant part of its address, and its size in bytes.
    pub offset: i64,
    pub bytes: i64,
    pub writes: bool,
}

pub struct Window {
    pub array: Array,
    /// The terms of the address, which the accesses share.
    pub terms: Vec<(Value, i64)>,
    /// The distance between the accesses of consecutive iterations.
    pub stride: i64,
    pub accesses: Vec<Access>,
}

/// The windows of a loop whose `position` grows by one. It has none if giving a thread consecutive
/// items would scatter its writes, or if the address of an item goes anywhere but to its accesses.
pub fn find(
    module: &Module,
    body: &Loop,
    arrays: &Arrays,
    position: Value,
    counters: &[(Value, i64)],
) -> Option<Vec<Window>> {
    let mut found = Vec::new();
    for instruction in body.instructions() {
        for (operand, pointer) in
            (0..).zip(instruction.operands()).filter(|(_, it)| it.is_pointer())
        {
            let access = module.access_through(instruction, operand);
            let narrow = access.filter(|&(bytes, _)| bytes <= WIDEST);
            let place = Affine::of_address(module, arrays, pointer).and_then(|(array, address)| {
                let stride = address.slope(body, counters)?;
                (stride != 0 && stride.abs() <= WIDEST / 2).then_some((array, address, stride))
            });
            if let Some(((array, address, stride), (bytes, writes))) = place.zip(narrow) {
                let access =
                    Access { instruction, operand, offset: address.constant, bytes, writes };
                found.push(Window { array, terms: address.terms, stride, accesses: vec![access] });
                continue;
            }
            let is_owned = arrays.containing(pointer).is_some_and(|it| it.is_owned());
            let is_harmless = [Opcode::ELEMENT_POINTER, Opcode::COMPARE_INTEGERS];
            let scatters = access.is_some_and(|(_, writes)| writes) && !pointer.is_in_a_local();
            if scatters || (is_owned && !is_harmless.contains(&instruction.opcode())) {
                return None;
            }
        }
        let is_owned = instruction.is_pointer()
            && arrays.containing(instruction).is_some_and(|it| it.is_owned());
        if is_owned
            && !instruction.users().all(|user| body.computes(user) && user.opcode() != Opcode::PHI)
        {
            return None;
        }
    }
    found.sort_by_key(|window| window.accesses[0].offset);
    let mut windows: Vec<Window> = Vec::new();
    for new in found {
        match windows.iter_mut().find(|window| window.can_take(&new)) {
            Some(window) => window.accesses.extend(new.accesses),
            None => windows.push(new),
        }
    }
    let is_alone =
        |it: &Window| windows.iter().filter(|other| other.array == it.array).count() == 1;
    let mut owned = windows.iter().filter(|window| window.array.is_owned());
    let is_fit = |it: &Window| it.is_one_item(body, position) && is_alone(it) && !it.is_staggered();
    owned.all(is_fit).then_some(())?;
    windows.retain(|window| !window.is_staggered());
    Some(windows)
}

/// The most iterations in a group with which each of `windows` is a few whole vectors, or less
/// than one.
pub fn most_lanes(windows: &[Window]) -> i64 {
    let lanes = |window: &Window| {
        let fitting = 1 << (WIDEST / window.stride.abs()).ilog2();
        (VECTOR / lowest_bit(window.stride).min(VECTOR)).min(fitting)
    };
    windows.iter().map(lanes).min().unwrap_or(1)
}

pub fn lowest_bit(number: i64) -> i64 {
    1 << number.trailing_zeros()
}

impl Window {
    fn can_take(&self, other: &Self) -> bool {
        let distance = other.accesses[0].offset - self.accesses[0].offset;
        let is_parallel = self.terms.len() == other.terms.len()
            && self.terms.iter().all(|term| other.terms.contains(term));
        self.array == other.array && is_parallel && distance < WIDEST
    }

    /// Whether an iteration accesses only fixed parts of the item that the iterator has given it.
    fn is_one_item(&self, body: &Loop, position: Value) -> bool {
        let Array { kind, size, .. } = self.array;
        let is_allowed = |&(value, factor): &(Value, i64)| match body.computes(value) {
            true => (value, factor) == (position, size),
            false => kind == Kind::Owned { has_rows: true } && factor % size == 0,
        };
        let is_inside = |it: &Access| it.offset >= 0 && it.offset + it.bytes <= size;
        self.terms.iter().all(is_allowed) && self.accesses.iter().all(is_inside)
    }

    /// Whether two accesses overlap only in part, in one iteration or in two. LLVM would then leave the
    /// window in local memory.
    fn is_staggered(&self) -> bool {
        let steps = 2 * WIDEST / self.stride.abs();
        let overlap_in_part = |first: &Access, second: &Access| {
            let end = first.offset + first.bytes;
            let mut starts = (-steps..=steps).map(|step| second.offset + step * self.stride);
            starts.any(|start| first.offset < start && start < end && end < start + second.bytes)
        };
        self.accesses.iter().any(|first| self.accesses.iter().any(|it| overlap_in_part(first, it)))
    }

    /// Whether each iteration that writes at all could write its whole item, and none reads it.
    pub fn is_only_overwritten(&self) -> bool {
        let covers =
            |byte| self.accesses.iter().any(|it| (it.offset..it.offset + it.bytes).contains(&byte));
        self.accesses.iter().all(|access| access.writes) && (0..self.stride).all(covers)
    }
}
