//! Makes `x.sin()` and the like call our functions, in a kernel that is loaded for the CPU.
//!
//! Where `x` is known to be an `f32` or an `f64`, Rust prefers `std`'s method to the trait's, and
//! that calls the C library. So the kernel's shared library gets its own definitions of those C
//! functions. They are hidden symbols, which the linker binds at once and no other library sees.

use core::arch::global_asm;
use core::mem::MaybeUninit;

use super::GpuFloat;

/// Rust cannot hide a symbol, so each is a jump in assembly. A section of its own lets the linker
/// drop one that is unused, and a weak one yields to a function that the kernel's crate defines.
macro_rules! define {
    ($symbol:expr, $function:ident::<$float:ty>) => {
        global_asm!(
            concat!(".pushsection .text.ferrokern_", $symbol, ",\"ax\",@progbits"),
            concat!(".weak ", $symbol),
            concat!(".hidden ", $symbol),
            concat!($symbol, ": jmp {}"),
            ".popsection",
            sym $function::<$float>,
        );
    };
}

macro_rules! symbols {
    ($($symbol:ident = $method:ident($($argument:ident),*);)*) => {$(
        extern "C" fn $symbol<F: GpuFloat>(x: F $(, $argument: F)*) -> F {
            x.$method($($argument),*)
        }

        define!(stringify!($symbol), $symbol::<f64>);
        define!(concat!(stringify!($symbol), "f"), $symbol::<f32>);
    )*};
}

symbols! {
    exp = exp();
    exp2 = exp2();
    expm1 = exp_m1();
    log = ln();
    log2 = log2();
    log10 = log10();
    log1p = ln_1p();
    pow = powf(y);
    cbrt = cbrt();
    hypot = hypot(y);
    sin = sin();
    cos = cos();
    tan = tan();
    asin = asin();
    acos = acos();
    atan = atan();
    atan2 = atan2(y);
    sinh = sinh();
    cosh = cosh();
    tanh = tanh();
}

/// LLVM merges the sine and the cosine of one angle into a call of this.
extern "C" fn sincos<F: GpuFloat>(x: F, sine: &mut MaybeUninit<F>, cosine: &mut MaybeUninit<F>) {
    let both = x.sin_cos();
    sine.write(both.0);
    cosine.write(both.1);
}

define!("sincos", sincos::<f64>);
define!("sincosf", sincos::<f32>);
