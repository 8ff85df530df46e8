//! What it takes to follow an address to its loads, and to change the bytes that they give.

use super::*;

impl Opcode {
    pub const STORE: Self = Self(28);
    pub const ELEMENT_POINTER: Self = Self(29);
    pub const COMPARE_INTEGERS: Self = Self(42);
    pub const PHI: Self = Self(44);
    pub const SELECT: Self = Self(46);
}

impl Type {
    /// Its size, if it is an integer of whole bytes.
    pub fn integer_bytes(self) -> Option<u32> {
        const INTEGER: i32 = 8;
        let is_integer = llvm!(LLVMGetTypeKind(self.0)) == INTEGER;
        let bits = is_integer.then(|| llvm!(LLVMGetIntTypeWidth(self.0)))?;
        bits.is_multiple_of(8).then_some(bits / 8)
    }
}

impl Value {
    pub fn operands(self) -> impl Iterator<Item = Self> {
        (0..llvm!(LLVMGetNumOperands(self.0)) as u32).map(move |index| self.operand(index))
    }

    /// Which part of an aggregate an `extractvalue` takes.
    pub fn first_index(self) -> u32 {
        llvm!(*LLVMGetIndices(self.0))
    }

    pub fn is_null_or_undefined(self) -> bool {
        llvm!(LLVMIsNull(self.0)) != 0 || self.is_undefined()
    }
}

impl Module {
    /// Replaces a load of an integer with one after which each byte that is not zero is one.
    pub fn normalise_bytes(&self, load: Value) {
        const NOT_EQUAL: i32 = 33;
        let (builder, byte) = (self.builder_before(load), self.int_type(8).0);
        let bytes = match load.ty().integer_bytes() {
            Some(count @ 2..) => llvm!(LLVMVectorType(byte, count)),
            _ => byte,
        };
        // A new load has none of the old one's promises about its value.
        let raw = llvm!(LLVMBuildLoad2(builder.0, bytes, load.operand(0).0, UNNAMED));
        llvm!(LLVMSetAlignment(raw, load.alignment()));
        llvm!(LLVMSetVolatile(raw, LLVMGetVolatile(load.0)));
        Value(raw).set_ordering(load.ordering());
        let bits = llvm!(LLVMBuildICmp(builder.0, NOT_EQUAL, raw, LLVMConstNull(bytes), UNNAMED));
        let normal = llvm!(LLVMBuildZExt(builder.0, bits, bytes, UNNAMED));
        let integer = llvm!(LLVMBuildBitCast(builder.0, normal, load.ty().0, UNNAMED));
        load.replace_instruction(Value(integer));
    }
}
