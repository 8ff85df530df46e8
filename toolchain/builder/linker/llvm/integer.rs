//! Integer arithmetic, which wraps, and comparisons.

use super::*;

impl Opcode {
    pub const MUL: Self = Self(12);
    /// Division, the remainder and this shift to the right are the unsigned ones.
    pub const DIVIDE: Self = Self(14);
    pub const REMAINDER: Self = Self(17);
    pub const SHIFT_RIGHT: Self = Self(21);
    pub const SHIFT_LEFT: Self = Self(20);
    pub const EXTRACT_ELEMENT: Self = Self(50);
    pub const INSERT_ELEMENT: Self = Self(51);
    pub const AND: Self = Self(23);
}

#[derive(Clone, Copy, PartialEq)]
pub struct Comparison(i32);

impl Comparison {
    pub const EQUAL: Self = Self(32);
    pub const UNSIGNED_LESS: Self = Self(36);
    pub const UNSIGNED_AT_MOST: Self = Self(37);
    pub const SIGNED_LESS: Self = Self(40);
    pub const SIGNED_AT_MOST: Self = Self(41);

    /// `<=` in the order that this comparison uses, and whether it is `<` or `<=` itself. A test for
    /// equality has no order.
    pub fn order(self) -> Option<(Self, bool)> {
        match self.0 {
            34..=37 => Some((Self::UNSIGNED_AT_MOST, self.0 >= Self::UNSIGNED_LESS.0)),
            38..=41 => Some((Self::SIGNED_AT_MOST, self.0 >= Self::SIGNED_LESS.0)),
            _ => None,
        }
    }
}

impl Value {
    pub fn comparison(self) -> Option<Comparison> {
        (self.opcode() == Opcode::COMPARE_INTEGERS)
            .then(|| Comparison(llvm!(LLVMGetICmpPredicate(self.0))))
    }

    /// Whether this is an addition, which LLVM writes as `or` if it can have no carry.
    pub fn is_addition(self) -> bool {
        self.opcode() == Opcode::ADD
            || (self.opcode() == Opcode::OR && llvm!(LLVMGetIsDisjoint(self.0)) != 0)
    }

    pub fn as_signed_number(self) -> Option<i64> {
        let is_number = self.ty().integer_bytes()? <= 8 && self.as_number().is_some();
        is_number.then(|| llvm!(LLVMConstIntGetSExtValue(self.0)))
    }

    /// Whether this instruction only computes, and cannot fail whatever its operands are. It may then
    /// run where the program would not have run it.
    pub fn is_speculatable(self) -> bool {
        match self.opcode() {
            Opcode::CALL => {
                let callee = self.callee();
                callee.is_function() && callee.attribute(FUNCTION, "speculatable").is_some()
            }
            Opcode::DIVIDE | Opcode::REMAINDER => {
                self.operand(1).as_number().is_some_and(|divisor| divisor != 0)
            }
            // The other arithmetic, bit operations, `getelementptr`, casts and comparisons.
            Opcode(8..=13 | 16 | 20..=25 | 29..=43) => true,
            other => {
                use Opcode as Is;
                [Is::SELECT, Is::EXTRACT_VALUE, Is::SPACE_CAST, Is::FNEG, Is::FREEZE]
                    .contains(&other)
            }
        }
    }
}

impl Builder<'_> {
    /// A constant of 64 bits.
    pub fn number(&self, value: i64) -> Value {
        self.1.int_type(64).constant(value as u64)
    }

    pub fn truth(&self, value: bool) -> Value {
        self.1.int_type(1).constant(value.into())
    }

    pub fn apply(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        Value(llvm!(LLVMBuildBinOp(self.0, opcode.0, left.0, right.0, UNNAMED)))
    }

    /// The same, with a constant on the right.
    pub fn apply_number(&self, opcode: Opcode, left: Value, right: i64) -> Value {
        let right = llvm!(LLVMConstInt(left.ty().0, right as u64, 1));
        self.apply(opcode, left, Value(right))
    }

    pub fn low_word(&self, value: Value) -> Value {
        Value(llvm!(LLVMBuildTrunc(self.0, value.0, self.1.int_type(32).0, UNNAMED)))
    }

    /// A copy of an integer of 32 or 64 bits that LLVM cannot see through, and that costs no instruction.
    pub fn hide(&self, value: Value) -> Value {
        let is_wide = value.ty().integer_bytes() == Some(8);
        let name = if is_wide { "llvm.nvvm.move.i64" } else { "llvm.nvvm.move.i32" };
        self.call(self.1.intrinsic(name, &[]), &[value])
    }

    pub fn compare(&self, how: Comparison, left: Value, right: Value) -> Value {
        Value(llvm!(LLVMBuildICmp(self.0, how.0, left.0, right.0, UNNAMED)))
    }

    pub fn is_multiple_of(&self, value: Value, power_of_two: i64) -> Value {
        let low_bits = self.apply_number(Opcode::AND, value, power_of_two - 1);
        self.compare(Comparison::EQUAL, low_bits, value.ty().constant(0))
    }

    pub fn all(&self, conditions: impl IntoIterator<Item = Value>) -> Value {
        let both = |left, right| self.apply(Opcode::AND, left, right);
        conditions.into_iter().reduce(both).unwrap_or(self.truth(true))
    }

    pub fn select(&self, condition: Value, if_true: Value, if_false: Value) -> Value {
        Value(llvm!(LLVMBuildSelect(self.0, condition.0, if_true.0, if_false.0, UNNAMED)))
    }
}
