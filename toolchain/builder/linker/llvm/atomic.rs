//! What it takes to follow the address of an atomic to its origin, and to write the atomic anew.

use super::*;

/// The operation of an `atomicrmw` that PTX lacks.
const SUBTRACT: i32 = 2;

impl Opcode {
    pub const FENCE: Self = Self(55);
    pub const COMPARE_EXCHANGE: Self = Self(56);
    pub const SPACE_CAST: Self = Self(60);
}

impl Value {
    pub fn is_pointer(self) -> bool {
        const POINTER: i32 = 12;
        llvm!(LLVMGetTypeKind(self.ty().0)) == POINTER
    }

    pub fn is_global_variable(self) -> bool {
        !llvm!(LLVMIsAGlobalVariable(self.0)).is_null()
    }

    /// The opcode of an instruction, or of a constant expression.
    pub fn operator(self) -> Opcode {
        match Self::new(llvm!(LLVMIsAConstantExpr(self.0))) {
            Some(constant) => Opcode(llvm!(LLVMGetConstOpcode(constant.0))),
            None => self.opcode(),
        }
    }

    /// The operation of an `atomicrmw` on integers, as PTX's `red` names it, up to the width.
    /// If it [`subtracts`](Self::subtracts), that takes the negated operand.
    pub fn reduction(self) -> Option<&'static str> {
        Some(match llvm!(LLVMGetAtomicRMWBinOp(self.0)) {
            1 | SUBTRACT => "add.u",
            3 => "and.b",
            5 => "or.b",
            6 => "xor.b",
            7 => "max.s",
            8 => "min.s",
            9 => "max.u",
            10 => "min.u",
            _ => return None,
        })
    }

    pub fn subtracts(self) -> bool {
        self.opcode() == Opcode::ATOMIC_RMW && llvm!(LLVMGetAtomicRMWBinOp(self.0)) == SUBTRACT
    }
}

impl Builder<'_> {
    pub fn negate(&self, integer: Value) -> Value {
        Value(llvm!(LLVMBuildNeg(self.0, integer.0, UNNAMED)))
    }

    /// The instruction `opcode result, [address], value, ...;` as inline PTX.
    pub fn memory_instruction(
        &self,
        opcode: &str,
        result: Option<Type>,
        inputs: &[Value],
    ) -> Value {
        let types: Vec<_> = inputs.iter().map(|input| input.ty()).collect();
        let register = |ty: &Type| match ty.float_bits().or(ty.integer_bytes().map(|it| 8 * it)) {
            Some(16) => "h",
            Some(32) => "r",
            _ => "l",
        };
        let registers: Vec<_> = result.iter().chain(&types).map(register).collect();
        let mut operands: Vec<_> = (0..registers.len()).map(|index| format!("${index}")).collect();
        let address = usize::from(result.is_some());
        operands[address] = format!("[${address}]");
        let text = format!("{opcode} {};", operands.join(", "));
        let constraints = format!("{}{},~{{memory}}", "=".repeat(address), registers.join(","));

        let void = llvm!(LLVMVoidTypeInContext(self.1.context()));
        let (types, count): (Vec<_>, _) =
            (types.iter().map(|ty| ty.0).collect(), types.len() as u32);
        let ty = llvm!(LLVMFunctionType(result.map_or(void, |ty| ty.0), types.as_ptr(), count, 0));
        let [(text, text_len), (constraints, len)] =
            [&text, &constraints].map(|it| (it.as_ptr().cast(), it.len()));
        let code = llvm!(LLVMGetInlineAsm(ty, text, text_len, constraints, len, 1, 0, 0, 0));
        Value(llvm!(LLVMBuildCall2(self.0, ty, code, inputs.as_ptr().cast(), count, UNNAMED)))
    }
}
