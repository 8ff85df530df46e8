//! Finds the array parameter that an address points into, and says how far that array reaches.

use std::collections::HashSet;

use crate::llvm::{Builder, Comparison, Module, Opcode, Value};
use crate::mode::{Mode, ParameterLine};
use crate::signature::Signature;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A slice that nothing changes during the launch, with the parameter that has its length.
    Slice { len: Value },
    /// Nothing changes a view during the launch either.
    View { rank: u32 },
    /// An `Output` or `Rows`, in which each item belongs to one thread.
    Owned { has_rows: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub struct Array {
    /// The address, or an array of integers that starts with it.
    parameter: Value,
    pub kind: Kind,
    /// The size of an item, and its alignment.
    pub size: i64,
    pub align: i64,
}

/// Whether the kernel cannot write a slice of this `item`.
pub fn is_immutable(item: &str) -> bool {
    !item.contains("atomic") && !item.contains("cell")
}

/// The arrays among one kernel's parameters.
pub struct Arrays(Vec<Array>);

impl Arrays {
    pub fn of(kernel: Value, signature: &Signature) -> Self {
        let array = |(index, line): (u32, ParameterLine<'_>)| {
            let kind = match line.mode {
                Mode::Slice if is_immutable(line.item) => {
                    Kind::Slice { len: kernel.parameter(index + 1) }
                }
                Mode::View if is_immutable(line.item) => Kind::View { rank: line.rank as u32 },
                Mode::Output | Mode::Rows => Kind::Owned { has_rows: line.mode == Mode::Rows },
                _ => return None,
            };
            let (size, align) = (line.size as i64, line.align as i64);
            (size > 0).then(|| Array { parameter: kernel.parameter(index), kind, size, align })
        };
        Self(signature.parameters().filter_map(array).collect())
    }

    pub fn owned(&self) -> impl Iterator<Item = Array> {
        self.0.iter().copied().filter(|array| array.is_owned())
    }

    /// The array whose address is `pointer`.
    pub fn starting_at(&self, mut pointer: Value) -> Option<Array> {
        use Opcode as Is;
        while [Is::SPACE_CAST, Is::INT_TO_POINTER, Is::FREEZE].contains(&pointer.opcode())
            || (pointer.opcode() == Is::EXTRACT_VALUE && pointer.first_index() == 0)
        {
            pointer = pointer.operand(0);
        }
        self.0.iter().copied().find(|array| array.parameter == pointer)
    }

    /// The array that `pointer` is derived from, if that is the same on every path.
    pub fn containing(&self, pointer: Value) -> Option<Array> {
        let (mut pending, mut seen, mut found) = (vec![pointer], HashSet::new(), None);
        while let Some(next) = pending.pop() {
            if !seen.insert(next) {
                continue;
            }
            if let Some(array) = self.starting_at(next) {
                if *found.get_or_insert(array) != array {
                    return None;
                }
                continue;
            }
            match next.opcode() {
                Opcode::ELEMENT_POINTER | Opcode::SPACE_CAST | Opcode::FREEZE => {
                    pending.push(next.operand(0));
                }
                Opcode::PHI | Opcode::SELECT => {
                    pending.extend(next.operands().filter(|operand| operand.is_pointer()));
                }
                _ => return None,
            }
        }
        found
    }

    /// The input that the instruction `load` reads.
    pub fn read_by(&self, load: Value) -> Option<Array> {
        let is_plain_load = load.opcode() == Opcode::LOAD && load.is_plain_access();
        self.containing(is_plain_load.then(|| load.operand(0))?).filter(|it| !it.is_owned())
    }

    /// Tells LLVM that the inputs never change. It can then merge their loads across stores and
    /// barriers, and reads them through the read-only cache, whose loads ptxas may issue early.
    pub fn mark_inputs(&self, module: &Module, kernel: Value) {
        let loads = kernel.instructions().filter(|&load| self.read_by(load).is_some());
        loads.for_each(|load| module.set_mark(load, "invariant.load", true));
    }
}

impl Array {
    pub fn is_owned(self) -> bool {
        matches!(self.kind, Kind::Owned { .. })
    }

    pub fn start(self, builder: &Builder<'_>) -> Value {
        match self.kind {
            Kind::Slice { .. } => self.parameter,
            _ => builder.global_pointer(builder.field(self.parameter, 0)),
        }
    }

    /// The same as an integer.
    pub fn address(self, builder: &Builder<'_>) -> Value {
        match self.kind {
            Kind::Slice { .. } => builder.address(self.parameter),
            _ => builder.field(self.parameter, 0),
        }
    }

    /// Whether the `bytes` from `offset` on are all within this array, and whether none of them is.
    /// The gaps between a view's items count as within it: they are in the same allocation.
    pub fn locate(self, builder: &Builder<'_>, offset: Value, bytes: i64) -> (Value, Value) {
        let (low, high) = self.extent(builder);
        let at_most = |left, right| builder.compare(Comparison::SIGNED_AT_MOST, left, right);
        let before = |place| builder.apply_number(Opcode::SUB, place, bytes);
        let is_inside = builder.all([at_most(low, offset), at_most(offset, before(high))]);
        let is_outside = [at_most(offset, before(low)), at_most(high, offset)];
        (is_inside, builder.apply(Opcode::OR, is_outside[0], is_outside[1]))
    }

    /// The offsets from the address at which its bytes start and end.
    fn extent(self, builder: &Builder<'_>) -> (Value, Value) {
        let zero = builder.number(0);
        let rank = match self.kind {
            Kind::Slice { len } => {
                return (zero, builder.apply_number(Opcode::MUL, len, self.size));
            }
            Kind::View { rank } => rank,
            Kind::Owned { has_rows } => {
                assert!(has_rows, "the position in an `Output` says all about its window");
                let [rows, len] = [1, 2].map(|at| builder.field(self.parameter, at));
                // The top bit of the count says who chose the teams.
                let rows = builder.apply_number(Opcode::AND, rows, i64::MAX);
                let items = builder.apply(Opcode::MUL, rows, len);
                return (zero, builder.apply_number(Opcode::MUL, items, self.size));
            }
        };
        let (mut low, mut high) = (zero, builder.number(self.size));
        let mut has_items = builder.truth(true);
        for axis in 1..=rank {
            let [len, stride] = [axis, rank + axis].map(|at| builder.field(self.parameter, at));
            let span =
                builder.apply(Opcode::MUL, builder.apply_number(Opcode::SUB, len, 1), stride);
            let is_reversed = builder.compare(Comparison::SIGNED_LESS, span, zero);
            low = builder.apply(Opcode::ADD, low, builder.select(is_reversed, span, zero));
            high = builder.apply(Opcode::ADD, high, builder.select(is_reversed, zero, span));
            has_items =
                builder.all([has_items, builder.compare(Comparison::UNSIGNED_LESS, zero, len)]);
        }
        (low, builder.select(has_items, high, low))
    }
}
