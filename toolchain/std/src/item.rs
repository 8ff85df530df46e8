use ferrokern_abi::DType;

use crate::entry::Form;
use crate::{Complex, Plain, bf16, f8e4m3, f8e5m2, f16};

/// What an array on the host can hold: a number, a `bool`, a struct that derives
/// [`Plain`](derive@crate::Plain), or an array of numbers or of such structs.
///
/// # Safety
/// Only the derive may implement it. An item has no padding and the same layout on the host and on
/// the GPU, and unless it is a `bool`, any bytes are a valid one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number, an array of numbers or a struct that derives `Plain`"
)]
pub unsafe trait Item: Copy + Send + Sync + 'static {
    /// A trait bound brings this constant into scope, so its name must not clash with a user's.
    #[doc(hidden)]
    const FERROKERN_FORM: Form;
}

macro_rules! items {
    ($($ty:ty: $form:expr,)*) => {$(
        // SAFETY: all of its bits are part of its value, and every target is little-endian.
        unsafe impl Item for $ty {
            const FERROKERN_FORM: Form = $form;
        }
    )*};
}

items! {
    bool: Form::Number(DType::Bool),
    i8: Form::Number(DType::I8),
    i16: Form::Number(DType::I16),
    i32: Form::Number(DType::I32),
    i64: Form::Number(DType::I64),
    i128: Form::other(b"i128", &[]),
    u8: Form::Number(DType::U8),
    u16: Form::Number(DType::U16),
    u32: Form::Number(DType::U32),
    u64: Form::Number(DType::U64),
    u128: Form::other(b"u128", &[]),
    f8e4m3: Form::Number(DType::F8E4M3),
    f8e5m2: Form::Number(DType::F8E5M2),
    f16: Form::Number(DType::F16),
    bf16: Form::Number(DType::BF16),
    f32: Form::Number(DType::F32),
    f64: Form::Number(DType::F64),
    Complex<f32>: Form::Number(DType::C64),
    Complex<f64>: Form::Number(DType::C128),
}

#[cfg(target_pointer_width = "64")]
items! {
    isize: Form::Number(DType::I64),
    usize: Form::Number(DType::U64),
}

// SAFETY: an array has no gaps between its elements, and `Plain` excludes `bool`.
unsafe impl<T: Item + Plain, const N: usize> Item for [T; N] {
    const FERROKERN_FORM: Form = Form::other(&N.to_le_bytes(), &[T::FERROKERN_FORM]);
}
