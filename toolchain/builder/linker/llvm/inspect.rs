//! What it takes to follow control flow backwards, and to read constants.

use super::*;

impl Value {
    /// The basic block of an instruction.
    pub fn block(self) -> Self {
        Self(llvm!(LLVMGetInstructionParent(self.0)))
    }

    /// The last instruction of a basic block.
    pub fn terminator(self) -> Self {
        Self(llvm!(LLVMGetBasicBlockTerminator(self.0)))
    }

    /// Each value of a `phi`, with the block that it comes from.
    pub fn incoming(self) -> impl Iterator<Item = (Self, Self)> {
        (0..llvm!(LLVMCountIncoming(self.0))).map(move |index| {
            let value = llvm!(LLVMGetIncomingValue(self.0, index));
            (Self(value), Self(llvm!(LLVMGetIncomingBlock(self.0, index))))
        })
    }

    /// The contents of a constant array of bytes.
    pub fn as_bytes(self) -> Option<Vec<u8>> {
        let (array, mut len) = (Self::new(llvm!(LLVMIsAConstantDataArray(self.0)))?, 0);
        let data = llvm!(LLVMGetAsString(array.0, &mut len));
        Some(llvm!(std::slice::from_raw_parts(data.cast(), len)).to_vec())
    }

    /// The text that this value points at, if it is the address of a constant one.
    pub fn constant_text(self) -> Option<String> {
        self.pointee()?.as_text()
    }

    /// The fields of the struct that this value points at, if it is the address of a constant one.
    pub fn constant_fields(self) -> Option<Vec<Self>> {
        Some(Self::new(llvm!(LLVMIsAConstantStruct(self.pointee()?.0)))?.operands().collect())
    }

    fn pointee(self) -> Option<Self> {
        (self.is_global_variable() && self.is_immutable()).then(|| self.initializer())?
    }

    /// The file and line at which a function is defined, if it has debug information.
    pub fn definition(self) -> Option<(String, u32)> {
        let subprogram = Self::new(llvm!(LLVMGetSubprogram(self.0)))?.0;
        Some((location::file_of(subprogram), llvm!(LLVMDISubprogramGetLine(subprogram))))
    }
}
