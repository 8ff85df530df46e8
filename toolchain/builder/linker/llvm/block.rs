//! Basic blocks, and the edges between them.

use super::*;

impl Opcode {
    pub const RETURN: Self = Self(1);
    pub const BRANCH: Self = Self(2);
    pub const UNREACHABLE: Self = Self(7);
}

impl Module {
    /// Replaces the instruction `end`, which ends one arm of a branch, with a jump to the other arm.
    /// Returns false, and changes nothing, if there is another way to get to its block.
    pub fn rejoin(&self, end: Value) -> bool {
        let block = llvm!(LLVMGetInstructionParent(end.0));
        let edges: Vec<_> = Value(llvm!(LLVMBasicBlockAsValue(block))).users().collect();
        let [branch] = edges[..] else { return false };
        if branch.opcode() != Opcode::BRANCH || llvm!(LLVMGetNumSuccessors(branch.0)) != 2 {
            return false;
        }
        let arms = [0, 1].map(|arm| llvm!(LLVMGetSuccessor(branch.0, arm)));
        let other = arms[usize::from(arms[0] == block)];
        // A phi would need a value for the new edge.
        if Value(llvm!(LLVMGetFirstInstruction(other))).opcode() == Opcode::PHI {
            return false;
        }
        llvm!(LLVMBuildBr(self.builder_before(end).0, other));
        end.erase_instruction();
        true
    }

    /// Moves all that is before `first` in its block to a new block, which ends in a jump to it.
    /// Returns the new block.
    pub fn start_block_at(&self, first: Value) -> Value {
        let tail = first.block();
        let head = self.block_before(tail);
        tail.users().for_each(|branch| branch.replace_operand(tail, head));
        let builder = self.builder_at_end(head);
        tail.contents().take_while(|&it| it != first).for_each(|it| builder.take(it));
        builder.jump(tail);
        head
    }
}
