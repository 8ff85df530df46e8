//! Constants, and the globals that hold them.

use super::*;

impl Module {
    /// The bytes of `text`, and a NUL.
    pub fn terminated_text(&self, text: &str) -> Value {
        Value(llvm!(LLVMConstStringInContext2(self.context(), text.as_ptr().cast(), text.len(), 0)))
    }

    pub fn structure(&self, fields: &[Value]) -> Value {
        let (fields, count) = (fields.as_ptr().cast(), fields.len() as u32);
        Value(llvm!(LLVMConstStructInContext(self.context(), fields, count, 0)))
    }

    /// A pointer to a new, immutable global that holds `value`.
    pub fn add_constant(&self, value: Value) -> Value {
        let global = self.add_global("ferrokern_constant", value.ty(), Space::Generic, 8);
        global.define(value);
        llvm!(LLVMSetGlobalConstant(global.0, 1));
        global
    }

    pub fn size_of_global(&self, global: Value) -> u64 {
        llvm!(LLVMABISizeOfType(LLVMGetModuleDataLayout(self.0), global.value_type().0))
    }

    /// The bytes of the local variable that an `alloca` instruction makes.
    pub fn size_of_local(&self, alloca: Value) -> u64 {
        llvm!(LLVMABISizeOfType(LLVMGetModuleDataLayout(self.0), LLVMGetAllocatedType(alloca.0)))
    }
}

impl Value {
    pub fn is_in(self, space: Space) -> bool {
        llvm!(LLVMGetPointerAddressSpace(self.ty().0)) == space as u32
    }

    /// Whether nothing can write to this global. A static with an atomic or a cell is mutable.
    pub fn is_immutable(self) -> bool {
        llvm!(LLVMIsGlobalConstant(self.0)) != 0
    }

    pub fn rename(self, name: &str) {
        llvm!(LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()));
    }

    /// Gives a global its first value, which the host may change.
    pub fn define_visibly(self, value: Self) {
        llvm!(LLVMSetInitializer(self.0, value.0));
    }

    pub fn make_kernel(self) {
        llvm!(LLVMSetFunctionCallConv(self.0, PTX_KERNEL));
    }
}
