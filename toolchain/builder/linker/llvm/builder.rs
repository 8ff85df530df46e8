use super::*;

/// Inserts instructions at one place.
pub struct Builder<'a>(pub(super) Ref, pub(super) &'a Module);

impl Builder<'_> {
    pub fn cast(&self, pointer: Value, to: Type) -> Value {
        Value(llvm!(LLVMBuildAddrSpaceCast(self.0, pointer.0, to.0, UNNAMED)))
    }

    /// The same bits as another type of that size.
    pub fn reinterpret(&self, value: Value, to: Type) -> Value {
        Value(llvm!(LLVMBuildBitCast(self.0, value.0, to.0, UNNAMED)))
    }

    pub fn int_to_pointer(&self, value: Value, to: Type) -> Value {
        Value(llvm!(LLVMBuildIntToPtr(self.0, value.0, to.0, UNNAMED)))
    }

    pub fn pointer_to_int(&self, pointer: Value, to: Type) -> Value {
        Value(llvm!(LLVMBuildPtrToInt(self.0, pointer.0, to.0, UNNAMED)))
    }

    pub fn offset(&self, pointer: Value, bytes: u64) -> Value {
        self.offset_by(pointer, self.1.int_type(64).constant(bytes))
    }

    pub fn call(&self, function: Value, arguments: &[Value]) -> Value {
        let (ty, count) = (function.value_type().0, arguments.len() as u32);
        Value(llvm!(LLVMBuildCall2(
            self.0,
            ty,
            function.0,
            arguments.as_ptr().cast(),
            count,
            UNNAMED
        )))
    }

    /// Each side is a pointer and its alignment.
    pub fn memcpy(&self, to: (Value, u32), from: (Value, u32), bytes: u64) {
        let size = self.1.int_type(64).constant(bytes);
        llvm!(LLVMBuildMemCpy(self.0, to.0.0, to.1, from.0.0, from.1, size.0));
    }

    /// Copies whole vectors of 16 aligned bytes. The two sides may overlap.
    pub fn copy_vectors(&self, to: Value, from: Value, bytes: u64) {
        let (ty, starts) =
            (llvm!(LLVMVectorType(self.1.int_type(32).0, 4)), (0..bytes).step_by(16));
        let load = |start| llvm!(LLVMBuildLoad2(self.0, ty, self.offset(from, start).0, UNNAMED));
        let values: Vec<_> = starts.clone().map(load).collect();
        for (start, value) in starts.zip(values) {
            let store = llvm!(LLVMBuildStore(self.0, value, self.offset(to, start).0));
            for access in [value, store] {
                llvm!(LLVMSetAlignment(access, 16));
            }
        }
    }

    /// Inline PTX that takes nothing, and gives a 64-bit value as `$0`.
    pub fn assembly(&self, text: &str, result: Type) -> Value {
        let ty = llvm!(LLVMFunctionType(result.0, null(), 0, 0));
        let (start, len) = (text.as_ptr().cast(), text.len());
        let code = llvm!(LLVMGetInlineAsm(ty, start, len, c"=l".as_ptr(), 2, 1, 0, 0, 0));
        Value(llvm!(LLVMBuildCall2(self.0, ty, code, null(), 0, UNNAMED)))
    }

    pub fn load(&self, ty: Type, pointer: Value) -> Value {
        Value(llvm!(LLVMBuildLoad2(self.0, ty.0, pointer.0, UNNAMED)))
    }

    pub fn store(&self, value: Value, pointer: Value) {
        llvm!(LLVMBuildStore(self.0, value.0, pointer.0));
    }

    pub fn freeze(&self, value: Value) -> Value {
        Value(llvm!(LLVMBuildFreeze(self.0, value.0, UNNAMED)))
    }

    pub fn fence(&self, ordering: Ordering) {
        llvm!(LLVMBuildFence(self.0, ordering.0, 0, UNNAMED));
    }

    pub fn ret(&self, value: Value) {
        llvm!(LLVMBuildRet(self.0, value.0));
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        llvm!(LLVMDisposeBuilder(self.0));
    }
}
