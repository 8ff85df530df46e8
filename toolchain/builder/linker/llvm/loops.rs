//! What it takes to ask for a loop to be transformed.

use super::*;

impl Opcode {
    pub const ZERO_EXTEND: Self = Self(31);
}

impl Module {
    /// Makes `property` the only one of the loop that has these branches as its `back_edges`.
    pub fn mark_loop(&self, back_edges: impl Iterator<Item = Value>, property: &str) {
        let context = self.context();
        let node =
            |parts: &[Ref]| llvm!(LLVMMDNodeInContext2(context, parts.as_ptr(), parts.len()));
        let name = llvm!(LLVMMDStringInContext2(context, property.as_ptr().cast(), property.len()));
        // A loop's node starts with a reference to itself, which keeps it apart from all others.
        let itself = llvm!(LLVMTemporaryMDNode(context, null(), 0));
        let identity = node(&[itself, node(&[name])]);
        llvm!(LLVMMetadataReplaceAllUsesWith(itself, identity));
        let kind = llvm!(LLVMGetMDKindIDInContext(context, c"llvm.loop".as_ptr(), 9));
        for branch in back_edges {
            llvm!(LLVMSetMetadata(branch.0, kind, LLVMMetadataAsValue(context, identity)));
        }
    }
}
