/// The family of a [`DType`], in the order in which NumPy's `same_kind` casts may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// True or false.
    Bool,
    /// Integers from zero up.
    Unsigned,
    /// Two's-complement integers.
    Signed,
    /// Binary floating point.
    Float,
    /// A real part and an imaginary part, each a float.
    Complex,
}

macro_rules! dtypes {
    ($($variant:ident: $name:literal, $rust:literal, $kind:ident, $size:literal;)*) => {
        /// The type of an array's elements.
        #[repr(u8)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType {
            $(#[doc = concat!("NumPy's `", $name, "`, Rust's `", $rust, "`.")] $variant,)*
        }

        impl DType {
            /// Every dtype. Apart from float8, a dtype comes before any other that can hold all of its values.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// NumPy's name, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Rust's name, such as `f32`.
            pub const fn rust_name(self) -> &'static str {
                match self { $(Self::$variant => $rust,)* }
            }

            /// The family.
            pub const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }

            /// Bytes per element, which is also the alignment.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }
        }
    };
}

dtypes! {
    Bool: "bool", "bool", Bool, 1;
    I8: "int8", "i8", Signed, 1;
    U8: "uint8", "u8", Unsigned, 1;
    I16: "int16", "i16", Signed, 2;
    U16: "uint16", "u16", Unsigned, 2;
    I32: "int32", "i32", Signed, 4;
    U32: "uint32", "u32", Unsigned, 4;
    I64: "int64", "i64", Signed, 8;
    U64: "uint64", "u64", Unsigned, 8;
    F16: "float16", "f16", Float, 2;
    BF16: "bfloat16", "bf16", Float, 2;
    F32: "float32", "f32", Float, 4;
    F64: "float64", "f64", Float, 8;
    // Stored PTX has fingerprints that depend on each dtype's number, so a new one goes last.
    F8E4M3: "float8_e4m3fn", "f8e4m3", Float, 1;
    F8E5M2: "float8_e5m2", "f8e5m2", Float, 1;
    C64: "complex64", "Complex32", Complex, 8;
    C128: "complex128", "Complex64", Complex, 16;
}

impl DType {
    /// The dtype that NumPy calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Whether it is an 8-bit float. Built-in operations only copy and convert those.
    pub const fn is_float8(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E5M2)
    }

    /// Whether it has a real and an imaginary part.
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// The dtype of each part of a complex number. Any other dtype gives itself.
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// Whether NumPy has it only through the package `ml_dtypes`.
    pub const fn needs_ml_dtypes(self) -> bool {
        matches!(self, Self::BF16) || self.is_float8()
    }
}

impl core::fmt::Display for DType {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(self.name())
    }
}
