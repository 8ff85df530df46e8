//! What it takes to understand an access to memory, and to write a wider one.

use super::*;

impl Type {
    pub fn vector(self, len: u32) -> Self {
        Self(llvm!(LLVMVectorType(self.0, len)))
    }
}

impl Value {
    /// Whether a load or a store is neither volatile nor atomic.
    pub fn is_plain_access(self) -> bool {
        llvm!(LLVMGetVolatile(self.0)) == 0 && self.ordering() == Ordering(0)
    }

    /// Whether this pointer is known to be into one of the function's own variables.
    pub fn is_in_a_local(mut self) -> bool {
        while self.opcode() == Opcode::ELEMENT_POINTER {
            self = self.operand(0);
        }
        self.opcode() == Opcode::ALLOCA
    }

    /// Whether this `getelementptr` promises that its offset is not negative.
    pub fn only_steps_forwards(self) -> bool {
        const NO_UNSIGNED_WRAP: u32 = 1 << 2;
        llvm!(LLVMGEPGetNoWrapFlags(self.0)) & NO_UNSIGNED_WRAP != 0
    }

    /// Whether this is the device library's product of an index and a stride, which is inline PTX.
    pub fn is_wide_product(self) -> bool {
        self.opcode() == Opcode::CALL
            && self.callee().assembly_text().is_some_and(|text| text.starts_with("mul.wide."))
    }

    /// Whether this inline assembly does more than compute its results.
    pub fn has_side_effects(self) -> bool {
        llvm!(LLVMGetInlineAsmHasSideEffects(self.0)) != 0
    }
}

impl Module {
    /// How many bytes a load or a store of this type accesses.
    pub fn size_of(&self, ty: Type) -> i64 {
        llvm!(LLVMStoreSizeOfType(LLVMGetModuleDataLayout(self.0), ty.0)) as i64
    }

    /// The index of a `getelementptr` that has only one, of 64 bits, and the size that it counts in.
    pub fn scaled_index(&self, pointer: Value) -> Option<(Value, i64)> {
        let [_, index] = pointer.operands().collect::<Vec<_>>()[..] else { return None };
        let (layout, ty) =
            llvm!((LLVMGetModuleDataLayout(self.0), LLVMGetGEPSourceElementType(pointer.0)));
        (index.ty() == self.int_type(64))
            .then(|| (index, llvm!(LLVMABISizeOfType(layout, ty)) as i64))
    }

    /// If `instruction` plainly accesses a fixed number of bytes through this `operand`, that number,
    /// and whether it writes them.
    pub fn access_through(&self, instruction: Value, operand: u32) -> Option<(i64, bool)> {
        match (instruction.opcode(), operand) {
            (Opcode::LOAD, 0) if instruction.is_plain_access() => {
                Some((self.size_of(instruction.ty()), false))
            }
            (Opcode::STORE, 1) if instruction.is_plain_access() => {
                Some((self.size_of(instruction.operand(0).ty()), true))
            }
            // `memcpy`, `memmove` and `memset` end with a length and whether they are volatile.
            (Opcode::CALL, 0 | 1) if instruction.is_memory_intrinsic() => {
                let bytes = instruction.operand(2).as_signed_number()?;
                (instruction.operand(3).as_number() == Some(0)).then_some((bytes, operand == 0))
            }
            _ => None,
        }
    }

    /// Points this `operand` of an access at a local variable, and withdraws what promised that it is none.
    pub fn redirect_to_local(&self, access: Value, operand: u32, local: Value) {
        access.set_operand(operand, local);
        self.set_mark(access, "invariant.load", false);
        // LLVM takes a call that is marked `tail` to access none of its caller's variables.
        if access.opcode() == Opcode::CALL {
            llvm!(LLVMSetTailCall(access.0, 0));
        }
    }

    /// A new variable, aligned to 16 bytes, of the function in which `builder` is.
    pub fn add_local(&self, builder: &Builder<'_>, bytes: i64) -> Value {
        let function = Value(llvm!(LLVMGetBasicBlockParent(builder.block().0)));
        let entry = function.blocks().next().and_then(|entry| entry.contents().next());
        let builder = self.builder_before(entry.expect("a block ends"));
        let local = llvm!(LLVMBuildAlloca(builder.0, self.bytes_type(bytes as u64).0, UNNAMED));
        llvm!(LLVMSetAlignment(local, 16));
        Value(local)
    }
}

impl Builder<'_> {
    /// One part of a struct or an array.
    pub fn field(&self, whole: Value, index: u32) -> Value {
        Value(llvm!(LLVMBuildExtractValue(self.0, whole.0, index, UNNAMED)))
    }

    /// A generic pointer that LLVM knows to be to global memory.
    pub fn global_pointer(&self, address: Value) -> Value {
        let global = self.int_to_pointer(address, self.1.pointer_type(Space::Global));
        self.cast(global, self.1.pointer_type(Space::Generic))
    }

    pub fn address(&self, pointer: Value) -> Value {
        self.pointer_to_int(pointer, self.1.int_type(64))
    }

    /// In bytes.
    pub fn distance(&self, from: Value, to: Value) -> Value {
        self.apply(Opcode::SUB, self.address(to), self.address(from))
    }

    pub fn offset_by(&self, pointer: Value, bytes: Value) -> Value {
        let byte = self.1.int_type(8);
        Value(llvm!(LLVMBuildGEP2(self.0, byte.0, pointer.0, &bytes.0, 1, UNNAMED)))
    }

    pub fn aligned_load(&self, ty: Type, pointer: Value, align: i64) -> Value {
        let load = self.load(ty, pointer);
        llvm!(LLVMSetAlignment(load.0, align as u32));
        load
    }

    pub fn aligned_store(&self, value: Value, pointer: Value, align: i64) -> Value {
        let store = llvm!(LLVMBuildStore(self.0, value.0, pointer.0));
        llvm!(LLVMSetAlignment(store, align as u32));
        Value(store)
    }

    pub fn vector_of(&self, ty: Type, elements: impl Iterator<Item = Value>) -> Value {
        (0..).zip(elements).fold(ty.undefined(), |vector, (index, element)| {
            let index = self.number(index);
            Value(llvm!(LLVMBuildInsertElement(self.0, vector.0, element.0, index.0, UNNAMED)))
        })
    }

    pub fn elements(&self, vector: Value) -> Vec<Value> {
        let element = |index: u32| {
            let index = self.number(index.into());
            Value(llvm!(LLVMBuildExtractElement(self.0, vector.0, index.0, UNNAMED)))
        };
        (0..llvm!(LLVMGetVectorSize(vector.ty().0))).map(element).collect()
    }

    /// A call of inline assembly with the registers of `call`, and no side effects.
    pub fn assembly_like(&self, call: Value, text: &str, inputs: &[Value]) -> Value {
        let (types, count): (Vec<_>, _) =
            (inputs.iter().map(|it| it.ty().0).collect(), inputs.len() as u32);
        let (ty, mut len) = (llvm!(LLVMFunctionType(call.ty().0, types.as_ptr(), count, 0)), 0);
        let registers =
            owned_bytes(llvm!(LLVMGetInlineAsmConstraintString(call.callee().0, &mut len)), len);
        let registers = registers.trim_end_matches(",~{memory}");
        let [(text, text_len), (registers, len)] =
            [text, registers].map(|it| (it.as_ptr().cast(), it.len()));
        let code = llvm!(LLVMGetInlineAsm(ty, text, text_len, registers, len, 0, 0, 0, 0));
        Value(llvm!(LLVMBuildCall2(self.0, ty, code, inputs.as_ptr().cast(), count, UNNAMED)))
    }

    /// Brings the global memory at an integer `address` into the L2 cache, if `condition` holds.
    pub fn prefetch_if(&self, condition: Value, address: Value) {
        const TEXT: &str = "@$0 prefetch.global.L2 [$1];";
        let void = Type(llvm!(LLVMVoidTypeInContext(self.1.context())));
        let (ty, inputs) =
            (void.function_of(&[condition.ty(), address.ty()]).0, [condition, address]);
        let code = llvm!(LLVMGetInlineAsm(
            ty,
            TEXT.as_ptr().cast(),
            TEXT.len(),
            c"b,l".as_ptr(),
            3,
            1,
            0,
            0,
            0
        ));
        llvm!(LLVMBuildCall2(self.0, ty, code, inputs.as_ptr().cast(), 2, UNNAMED));
    }

    /// Inline assembly that is only a comment, and that LLVM moves no access across.
    pub fn set_apart(&self) {
        const TEXT: &str = "// set apart";
        let ty = llvm!(LLVMFunctionType(LLVMVoidTypeInContext(self.1.context()), null(), 0, 0));
        let code =
            llvm!(LLVMGetInlineAsm(ty, TEXT.as_ptr().cast(), TEXT.len(), UNNAMED, 0, 1, 0, 0, 0));
        llvm!(LLVMBuildCall2(self.0, ty, code, null(), 0, UNNAMED));
    }
}
