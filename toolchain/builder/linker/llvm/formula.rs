//! What it takes to write integer arithmetic down for the host.

use super::*;

impl Value {
    /// The width of an integer of up to 64 bits, or of a pointer.
    pub fn word_bits(self) -> Option<u32> {
        const INTEGER: i32 = 8;
        let is_integer = llvm!(LLVMGetTypeKind(self.ty().0)) == INTEGER;
        let bits = is_integer.then(|| llvm!(LLVMGetIntTypeWidth(self.ty().0)));
        bits.filter(|&bits| bits <= 64).or(self.is_pointer().then_some(64))
    }

    pub fn is_array(self) -> bool {
        const ARRAY: i32 = 11;
        llvm!(LLVMGetTypeKind(self.ty().0)) == ARRAY
    }

    /// Whether this instruction gives the same bits as its operand has.
    pub fn keeps_its_operand(self) -> bool {
        // `ptrtoint`, `inttoptr`, `freeze` and `ptrtoaddr`.
        matches!(self.opcode(), Opcode(39 | 40 | 68 | 69))
            && self.operand(0).word_bits() == self.word_bits()
    }

    /// LLVM's name for this instruction, or for its predicate if it is a comparison.
    pub fn integer_operation(self) -> Option<&'static str> {
        const PREDICATES: [&str; 10] =
            ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];
        Some(match self.opcode() {
            Opcode::COMPARE_INTEGERS => {
                PREDICATES[llvm!(LLVMGetICmpPredicate(self.0)) as usize - 32]
            }
            Opcode::ADD => "add",
            Opcode::SUB => "sub",
            Opcode::MUL => "mul",
            Opcode::DIVIDE => "udiv",
            Opcode::REMAINDER => "urem",
            Opcode::SHIFT_LEFT => "shl",
            Opcode::SHIFT_RIGHT => "lshr",
            Opcode(22) => "ashr",
            Opcode::AND => "and",
            Opcode::OR => "or",
            Opcode::XOR => "xor",
            Opcode::SELECT => "select",
            Opcode::TRUNCATE => "trunc",
            Opcode::ZERO_EXTEND => "zext",
            Opcode::SIGN_EXTEND => "sext",
            _ => return None,
        })
    }
}

impl Builder<'_> {
    /// Inline PTX without side effects, which computes `$0` from `$1`. Both have 32 bits.
    pub fn word_assembly(&self, text: &str, input: Value) -> Value {
        let ty = input.ty().function_of(&[input.ty()]).0;
        let (start, len) = (text.as_ptr().cast(), text.len());
        let code = llvm!(LLVMGetInlineAsm(ty, start, len, c"=r,r".as_ptr(), 4, 0, 0, 0, 0));
        Value(llvm!(LLVMBuildCall2(self.0, ty, code, &input.0, 1, UNNAMED)))
    }
}
