//! Float arithmetic, and the flags that let LLVM rewrite it.

use super::*;

impl Opcode {
    pub const FADD: Self = Self(9);
    pub const FSUB: Self = Self(11);
    pub const FMUL: Self = Self(13);
    pub const FDIV: Self = Self(16);
    pub const FNEG: Self = Self(66);
}

/// A set of LLVM's fast-math flags.
pub struct FastMath(u32);

impl FastMath {
    /// `reassoc`, `nsz`, `arcp` and `contract`.
    pub const ALGEBRAIC: Self = Self(1 | 1 << 3 | 1 << 4 | 1 << 5);
    /// Those, and `afn`.
    pub const APPROXIMATE: Self = Self(Self::ALGEBRAIC.0 | 1 << 6);
}

impl Type {
    /// Its width, if it is `f32` or `f64`.
    pub fn float_bits(self) -> Option<u32> {
        const FLOAT: i32 = 2;
        const DOUBLE: i32 = 3;
        match llvm!(LLVMGetTypeKind(self.0)) {
            FLOAT => Some(32),
            DOUBLE => Some(64),
            _ => None,
        }
    }
}

/// Instructions whose result is a float.
impl Value {
    pub fn allow(self, flags: FastMath) {
        llvm!(LLVMSetFastMathFlags(self.0, flags.0));
    }

    pub fn allows(self, flags: FastMath) -> bool {
        llvm!(LLVMGetFastMathFlags(self.0)) & flags.0 == flags.0
    }
}

impl Builder<'_> {
    pub fn multiply_floats(&self, left: Value, right: Value) -> Value {
        Value(llvm!(LLVMBuildFMul(self.0, left.0, right.0, UNNAMED)))
    }

    /// `float >= least`, which is false for a NaN.
    pub fn is_at_least(&self, float: Value, least: f64) -> Value {
        const ORDERED_AT_LEAST: i32 = 3;
        let least = llvm!(LLVMConstReal(float.ty().0, least));
        Value(llvm!(LLVMBuildFCmp(self.0, ORDERED_AT_LEAST, float.0, least, UNNAMED)))
    }
}
