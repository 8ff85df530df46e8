//! How values refer to each other.

use super::*;

impl Value {
    /// The instructions, constants and globals that have this value as an operand.
    pub fn users(self) -> impl Iterator<Item = Self> {
        list(llvm!(LLVMGetFirstUse(self.0)), LLVMGetNextUse)
            .map(|it| Self(llvm!(LLVMGetUser(it.0))))
    }

    /// Makes this instruction use `new` wherever it uses `old`.
    pub fn replace_operand(self, old: Self, new: Self) {
        for (index, _) in (0..).zip(self.operands()).filter(|&(_, operand)| operand == old) {
            self.set_operand(index, new);
        }
    }

    /// The function that this value is in, if it is an instruction.
    pub fn enclosing_function(self) -> Option<Self> {
        let instruction = Self::new(llvm!(LLVMIsAInstruction(self.0)))?;
        Some(Self(llvm!(LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction.0)))))
    }

    pub fn is_function(self) -> bool {
        !llvm!(LLVMIsAFunction(self.0)).is_null()
    }

    pub fn is_call_of(self, name: &str) -> bool {
        self.opcode() == Opcode::CALL && self.callee().name() == name
    }

    /// The arguments of a call.
    pub fn arguments(self) -> impl Iterator<Item = Self> {
        (0..llvm!(LLVMGetNumArgOperands(self.0))).map(move |index| self.operand(index))
    }

    /// The template, if this value is inline assembly.
    pub fn assembly_text(self) -> Option<String> {
        let mut len = 0;
        self.is_inline_assembly()
            .then(|| owned_bytes(llvm!(LLVMGetInlineAsmAsmString(self.0, &mut len)), len))
    }
}

impl Module {
    /// Makes the users of `instruction` use the value that `wrap` builds right after it.
    pub fn wrap_result(&self, instruction: Value, wrap: impl FnOnce(Builder<'_>) -> Value) {
        let users: Vec<_> = instruction.users().collect();
        let wrapped = wrap(self.builder_before(instruction.next_instruction()));
        users.into_iter().for_each(|user| user.replace_operand(instruction, wrapped));
    }
}
