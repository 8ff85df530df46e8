//! What it takes to walk a function's control flow, and to add to it.

use std::collections::HashSet;

use super::*;

/// Functions.
impl Value {
    /// Its basic blocks. The first is the entry.
    pub fn blocks(self) -> impl Iterator<Item = Self> {
        list(llvm!(LLVMGetFirstBasicBlock(self.0)), LLVMGetNextBasicBlock)
    }
}

/// Basic blocks.
impl Value {
    pub fn contents(self) -> impl Iterator<Item = Self> {
        list(llvm!(LLVMGetFirstInstruction(self.0)), LLVMGetNextInstruction)
    }

    pub fn phis(self) -> impl Iterator<Item = Self> {
        self.contents().take_while(|instruction| instruction.opcode() == Opcode::PHI)
    }

    /// For a conditional branch, the first is taken if the condition is true.
    pub fn successors(self) -> impl Iterator<Item = Self> {
        let end = self.terminator().0;
        (0..llvm!(LLVMGetNumSuccessors(end))).map(move |at| Self(llvm!(LLVMGetSuccessor(end, at))))
    }

    /// The blocks that can run after this one, each once. The walk goes no further than a block that
    /// `is_last`, and comes back to this one only if that is in a loop.
    pub fn blocks_after(self, is_last: impl Fn(Self) -> bool) -> impl Iterator<Item = Self> {
        let mut seen = HashSet::new();
        let mut pending: Vec<_> = self.successors().filter(|&next| seen.insert(next)).collect();
        std::iter::from_fn(move || {
            let block = pending.pop()?;
            if !is_last(block) {
                pending.extend(block.successors().filter(|&next| seen.insert(next)));
            }
            Some(block)
        })
    }

    /// This block, and all that can run after it.
    pub fn blocks_from(self) -> impl Iterator<Item = Self> {
        std::iter::once(self).chain(self.blocks_after(|_| false))
    }

    pub fn predecessors(self) -> impl Iterator<Item = Self> {
        self.users().map(Self::block)
    }

    /// The condition of the branch that ends this block, if it has one.
    pub fn condition(self) -> Option<Self> {
        let end = self.terminator();
        (end.opcode() == Opcode::BRANCH && self.successors().count() == 2).then(|| end.operand(0))
    }
}

/// Instructions.
impl Value {
    pub fn is_instruction(self) -> bool {
        !llvm!(LLVMIsAInstruction(self.0)).is_null()
    }

    pub fn add_incoming(self, value: Self, from: Self) {
        llvm!(LLVMAddIncoming(self.0, &value.0, &from.0, 1));
    }

    /// The value that a `phi` takes on the way from `block`.
    pub fn incoming_from(self, block: Self) -> Self {
        self.incoming().find(|&(_, from)| from == block).expect("the block leads here").0
    }

    pub fn set_incoming_from(self, block: Self, value: Self) {
        for (index, _) in (0..).zip(self.incoming()).filter(|(_, (_, from))| *from == block) {
            self.set_operand(index, value);
        }
    }
}

impl Module {
    pub fn block_before(&self, block: Value) -> Value {
        Value(llvm!(LLVMInsertBasicBlockInContext(self.context(), block.0, UNNAMED)))
    }

    pub fn builder_at_end(&self, block: Value) -> Builder<'_> {
        let builder = Builder(llvm!(LLVMCreateBuilderInContext(self.context())), self);
        builder.move_to_end(block);
        builder
    }

    /// Gives `instruction` the empty metadata of this `kind`, or takes it away.
    pub fn set_mark(&self, instruction: Value, kind: &str, is_set: bool) {
        let context = self.context();
        let kind =
            llvm!(LLVMGetMDKindIDInContext(context, kind.as_ptr().cast(), kind.len() as u32));
        let node = match is_set {
            true => llvm!(LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, null(), 0))),
            false => std::ptr::null_mut(),
        };
        llvm!(LLVMSetMetadata(instruction.0, kind, node));
    }
}

impl Builder<'_> {
    pub fn block(&self) -> Value {
        Value(llvm!(LLVMGetInsertBlock(self.0)))
    }

    pub fn move_to_end(&self, block: Value) {
        llvm!(LLVMPositionBuilderAtEnd(self.0, block.0));
    }

    /// Moves `instruction` here.
    pub fn take(&self, instruction: Value) {
        llvm!(LLVMInstructionRemoveFromParent(instruction.0));
        llvm!(LLVMInsertIntoBuilder(self.0, instruction.0));
    }

    /// A copy of `instruction`, which must not be a `phi`, with the same operands.
    pub fn copy(&self, instruction: Value) -> Value {
        let copy = llvm!(LLVMInstructionClone(instruction.0));
        llvm!(LLVMInsertIntoBuilder(self.0, copy));
        Value(copy)
    }

    pub fn phi(&self, ty: Type) -> Value {
        Value(llvm!(LLVMBuildPhi(self.0, ty.0, UNNAMED)))
    }

    pub fn jump(&self, to: Value) {
        llvm!(LLVMBuildBr(self.0, to.0));
    }

    pub fn branch(&self, condition: Value, if_true: Value, if_false: Value) {
        llvm!(LLVMBuildCondBr(self.0, condition.0, if_true.0, if_false.0));
    }
}
