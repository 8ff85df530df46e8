//! Arithmetic and conversions that need a particular instruction.

use core::arch::asm;

use crate::{Float8, bf16, f16};

/// An instruction without side effects, whose operands and result are in registers.
macro_rules! compute {
    ($instruction:literal, $class:ident $(, $input:ident($value:expr))*) => {{
        let result;
        // SAFETY: touches registers only.
        unsafe {
            asm!($instruction, out($class) result, $(in($input) $value,)*
                 options(pure, nomem, nostack));
        }
        result
    }};
}

/// `count * stride`, where `is_short` promises that both fit an `i32`.
///
/// ptxas fuses the short form with its addition to an address. LLVM would turn a plain multiplication
/// into 64-bit selections, or keep it in two registers throughout a loop.
#[inline(always)]
pub fn scale(count: isize, stride: isize, is_short: bool) -> isize {
    let short =
        compute!("mul.wide.s32 {}, {}, {};", reg64, reg32(count as i32), reg32(stride as i32));
    core::hint::select_unpredictable(is_short, short, count.wrapping_mul(stride))
}

/// The smaller number, in one instruction. LLVM needs two or three if one of them is the constant 1.
#[inline(always)]
pub fn minimum(a: u32, b: u32) -> u32 {
    compute!("min.u32 {}, {}, {};", reg32, reg32(a), reg32(b))
}

/// `x.abs()`, which is free in a comparison. For an `x` made from bits, LLVM would spend an instruction on it.
#[inline(always)]
pub fn absolute(x: f32) -> f32 {
    compute!("abs.f32 {}, {};", reg32, reg32(x))
}

/// The low and the high word of `a * b`, in one instruction.
#[inline(always)]
pub fn wide_product(a: u32, b: u32) -> [u32; 2] {
    // LLVM would keep a chain of products in 64 bits, for which ptxas adds an instruction to each. This
    // copy hides where `a` comes from. Unlike inline PTX, it can sink below a bounds check, so that the
    // load after that check overlaps the arithmetic.
    unsafe extern "C" {
        #[link_name = "llvm.nvvm.move.i32"]
        safe fn copy(value: u32) -> u32;
    }
    copy(a).carrying_mul(b, 0).into()
}

/// `value` rounded down, and rounded up.
#[inline(always)]
pub fn neighbours_of_i64(value: i64) -> [f32; 2] {
    let below = compute!("cvt.rm.f32.s64 {}, {};", reg32, reg64(value));
    [below, compute!("cvt.rp.f32.s64 {}, {};", reg32, reg64(value))]
}

/// `value` rounded down, and rounded up.
#[inline(always)]
pub fn neighbours_of_u64(value: u64) -> [f32; 2] {
    let below = compute!("cvt.rm.f32.u64 {}, {};", reg32, reg64(value));
    [below, compute!("cvt.rp.f32.u64 {}, {};", reg32, reg64(value))]
}

// Kernels are compiled for sm_75, so that one PTX serves every GPU. Where a later one has a better
// instruction, that follows as a comment, and the loader puts it in. See `ferrokern_abi::ptxas`.

/// The larger value, or a NaN if either is one.
#[inline(always)]
pub fn maximum_f32(a: f32, b: f32) -> f32 {
    compute!(
        "{{ .reg .pred p; .reg .b32 t; setp.nan.f32 p, {1}, {2}; max.f32 t, {1}, {2}; \
         selp.b32 {0}, 0x7fffffff, t, p; }} //from sm_80: max.NaN.f32 {0}, {1}, {2};",
        reg32,
        reg32(a),
        reg32(b)
    )
}

#[inline(always)]
pub fn f16_to_f32(value: f16) -> f32 {
    compute!("cvt.f32.f16 {}, {};", reg32, reg16(value.to_bits()))
}

/// Converting a pair has four times the throughput of converting one value. The link step joins two of
/// these into one, if their results end up side by side.
#[inline(always)]
pub fn f32_to_f16(value: f32) -> f16 {
    f16::from_bits(f16_pair(value, 0.0) as u16)
}

#[inline(always)]
pub fn f32_to_bf16(value: f32) -> bf16 {
    bf16::from_bits(bf16_pair(value, 0.0) as u16)
}

#[inline(always)]
pub fn f16_pair(low: f32, high: f32) -> u32 {
    compute!(
        "{{ .reg .b16 l, h; cvt.rn.f16.f32 l, {1}; cvt.rn.f16.f32 h, {2}; mov.b32 {0}, {{l, h}}; }} \
         //from sm_80: cvt.rn.f16x2.f32 {0}, {2}, {1};",
        reg32,
        reg32(low),
        reg32(high)
    )
}

/// Turing rounds by adding just under half of the last place, and one more if that place is odd.
#[inline(always)]
pub fn bf16_pair(low: f32, high: f32) -> u32 {
    compute!(
        "{{ .reg .pred p; .reg .b32 l, h; \
         bfe.u32 l, {1}, 16, 1; add.u32 l, l, {1}; add.u32 l, l, 0x7fff; \
         setp.nan.f32 p, {1}, {1}; selp.b32 l, 0x7fffffff, l, p; \
         bfe.u32 h, {2}, 16, 1; add.u32 h, h, {2}; add.u32 h, h, 0x7fff; \
         setp.nan.f32 p, {2}, {2}; selp.b32 h, 0x7fffffff, h, p; \
         prmt.b32 {0}, l, h, 0x7632; }} //from sm_80: cvt.rn.bf16x2.f32 {0}, {2}, {1};",
        reg32,
        reg32(low),
        reg32(high)
    )
}

#[inline(always)]
pub fn fma_f16_pairs(a: u32, b: u32, c: u32) -> u32 {
    compute!("fma.rn.f16x2 {}, {}, {}, {};", reg32, reg32(a), reg32(b), reg32(c))
}

/// Turing computes in `f32`, and then rounds as in [`bf16_pair`].
#[inline(always)]
pub fn fma_bf16_pairs(a: u32, b: u32, c: u32) -> u32 {
    compute!(
        "{{ .reg .pred p; .reg .b32 a, b, c, l, h; \
         shl.b32 a, {1}, 16; shl.b32 b, {2}, 16; shl.b32 c, {3}, 16; fma.rn.f32 a, a, b, c; \
         bfe.u32 l, a, 16, 1; add.u32 l, l, a; add.u32 l, l, 0x7fff; \
         setp.nan.f32 p, a, a; selp.b32 l, 0x7fffffff, l, p; \
         and.b32 a, {1}, 0xffff0000; and.b32 b, {2}, 0xffff0000; and.b32 c, {3}, 0xffff0000; \
         fma.rn.f32 a, a, b, c; \
         bfe.u32 h, a, 16, 1; add.u32 h, h, a; add.u32 h, h, 0x7fff; \
         setp.nan.f32 p, a, a; selp.b32 h, 0x7fffffff, h, p; \
         prmt.b32 {0}, l, h, 0x7632; }} //from sm_80: fma.rn.bf16x2 {0}, {1}, {2}, {3};",
        reg32,
        reg32(a),
        reg32(b),
        reg32(c)
    )
}

/// Rounds to nearest, and saturates. The link step joins two of these too.
///
/// GPUs before sm_89 take the same steps as the CPU, whose function explains them.
#[inline(always)]
pub fn f32_to_float8<T: Float8>(value: f32) -> u8 {
    macro_rules! in_software {
        ($byte:literal, $value:literal) => {
            concat!(
                "abs.f32 s, ", $value, "; min.f32 s, s, largest; ",
                "and.b32 e, s, 0x7f800000; max.u32 e, e, {least_exponent}; ",
                "add.u32 t, e, {dropped} << 23; add.rn.f32 s, s, t; ",
                "shr.u32 e, e, {dropped}; add.u32 s, s, e; sub.u32 s, s, {least_exponent} >> {dropped}; ",
                "shr.u32 t, ", $value, ", 24; and.b32 t, t, 0x80; or.b32 s, s, t; ",
                "setp.nan.f32 p, ", $value, ", ", $value, "; selp.b32 ", $byte, ", 0x7f, s, p; "
            )
        };
    }
    let pair: u16;
    // SAFETY: touches registers only.
    unsafe {
        asm!(
            concat!(
                "{{ .reg .pred p; .reg .b32 largest, s, e, t, l, h; mov.b32 largest, {largest}; ",
                in_software!("l", "{low}"),
                in_software!("h", "{high}"),
                "prmt.b32 l, l, h, 0x40; cvt.u16.u32 {pair}, l; }} ",
                "//from sm_89: cvt.rn.satfinite.e{exponent}m{mantissa}x2.f32 {pair}, {high}, {low};"
            ),
            pair = out(reg16) pair,
            low = in(reg32) value,
            high = in(reg32) 0f32,
            exponent = const 7 - T::MANTISSA_BITS,
            mantissa = const T::MANTISSA_BITS,
            dropped = const 23 - T::MANTISSA_BITS,
            least_exponent = const (128 - T::BIAS) << 23,
            largest = const T::LARGEST.to_bits(),
            options(pure, nomem, nostack)
        );
    }
    pair as u8
}

#[inline(always)]
pub fn float8_to_f32<T: Float8>(bits: u8) -> f32 {
    f16_to_f32(f16::from_bits(float8_pair_to_f16::<T>(bits.into()) as u16))
}

/// An `f8e5m2` is the upper byte of an `f16`. Before sm_89, an `f8e4m3` is moved one bit further down, which
/// gives an `f16` that is 256 times too small. Adding one carries out of the magnitude only for a NaN, and
/// that carry completes the exponent.
#[inline(always)]
pub fn float8_pair_to_f16<T: Float8>(pair: u16) -> u32 {
    if T::IS_E5M2 {
        return compute!("prmt.b32 {}, {}, 0, 0x1404;", reg32, reg32(u32::from(pair)));
    }
    compute!(
        "{{ .reg .b32 s, m, n; cvt.u32.u16 s, {1}; prmt.b32 s, s, 0, 0x1404; \
         shr.u32 m, s, 1; and.b32 m, m, 0x3f803f80; \
         add.u32 n, m, 0x00800080; and.b32 n, n, 0x40004000; or.b32 m, m, n; \
         and.b32 s, s, 0x80008000; or.b32 m, m, s; mov.b32 n, 0x5c005c00; mul.rn.f16x2 {0}, m, n; }} \
         //from sm_89: cvt.rn.f16x2.e4m3x2 {0}, {1};",
        reg32,
        reg16(pair)
    )
}

macro_rules! approximations {
    ($($name:ident($($input:ident),*) = $instruction:literal;)*) => {$(
        #[inline(always)]
        pub fn $name($($input: f32),*) -> f32 {
            compute!($instruction, reg32 $(, reg32($input))*)
        }
    )*};
}

approximations! {
    fast_tanh(x) = "tanh.approx.f32 {}, {};";
    fast_exp2(x) = "ex2.approx.ftz.f32 {}, {};";
    fast_sin(x) = "sin.approx.ftz.f32 {}, {};";
    fast_cos(x) = "cos.approx.ftz.f32 {}, {};";
    fast_rsqrt(x) = "rsqrt.approx.ftz.f32 {}, {};";
    fast_div(a, b) = "div.approx.ftz.f32 {}, {}, {};";
    fast_reciprocal(x) = "rcp.approx.ftz.f32 {}, {};";
    saturating_mul_add(a, b, c) = "fma.rn.sat.f32 {}, {}, {}, {};";
}

unsafe extern "C" {
    /// `rsqrt.approx.f32`. It is LLVM's intrinsic and not assembly, so that the link step can find it.
    #[link_name = "llvm.nvvm.rsqrt.approx.f"]
    pub safe fn approximate_rsqrt(x: f32) -> f32;

    /// `lg2.approx.ftz.f32`. Before assembly, an `abs` would become an instruction of its own.
    #[link_name = "llvm.nvvm.lg2.approx.ftz.f"]
    pub safe fn fast_log2(x: f32) -> f32;
}

/// `1 / √x` to about 20 bits, with a low word of zero.
#[inline(always)]
pub fn rough_rsqrt(x: f64) -> f64 {
    compute!("rsqrt.approx.ftz.f64 {}, {};", reg64, reg64(x))
}

#[inline(always)]
pub fn fast_exp(x: f32) -> f32 {
    fast_exp2(x * core::f32::consts::LOG2_E)
}

#[inline(always)]
pub fn fast_ln(x: f32) -> f32 {
    fast_log2(x) * core::f32::consts::LN_2
}

/// `a * b + c`, fused or not, whichever is faster on the platform. Use it where either rounding is
/// acceptable.
#[inline(always)]
pub fn quick_mul_add(a: f32, b: f32, c: f32) -> f32 {
    fmaf32(a, b, c)
}

/// Runs `work`. Every GPU has FMA.
#[inline(always)]
pub fn with_fma<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub use core::intrinsics::{
    ceilf32, ceilf64, floorf32, floorf64, fmaf32, fmaf64, round_ties_even_f32, round_ties_even_f64,
    sqrtf32, sqrtf64, truncf32, truncf64,
};
