//! `wgmma.mma_async` as inline PTX. Each width and type has a text of its own.

use super::{Factor, Format, Left};

/// For an 8-bit float. The two share their texts, of which there are many to compile.
const fn exponent_bits(format: Format) -> u32 {
    if matches!(format, Format::E5M2) { 5 } else { 4 }
}

/// One instruction, on the accumulators `$first` and `$rest`. `$a` is how its text names A, and
/// `$flags` is what follows the scales.
macro_rules! product {
    (
        $n:literal, $types:literal, [$first:ident $($rest:ident)*], $a:literal, $flags:literal,
        $($operands:tt)*
    ) => {
        ptx!(
            "{{ .reg .pred keep; setp.ne.b32 keep, {keep}, 0;",
            concat!(
                "wgmma.mma_async.sync.aligned.m64n", $n, $types,
                " {{{", stringify!($first), "}", $(", {", stringify!($rest), "}",)* "}},"
            ),
            concat!($a, ", {b}, keep", $flags, "; }}"),
            $first = inout(reg32) *$first, $($rest = inout(reg32) *$rest,)* $($operands)*
        )
    };
}

/// The instruction of each format, for one width and one place of A.
macro_rules! formats {
    (
        $n:literal, $sums:ident [$($sum:ident)*], $a:literal,
        $transposes:literal [$($flags:tt)*], $($operands:tt)*
    ) => {{
        let [$($sum),*] = &mut *$sums.cast::<[f32; $n / 2]>();
        match T::FORMAT {
            Format::F16 => product!(
                $n, "k16.f32.f16.f16", [$($sum)*], $a, $transposes, $($operands)*, $($flags)*
            ),
            Format::Bf16 => product!(
                $n, "k16.f32.bf16.bf16", [$($sum)*], $a, $transposes, $($operands)*, $($flags)*
            ),
            Format::Tf32 => {
                product!($n, "k8.f32.tf32.tf32", [$($sum)*], $a, ", 1, 1", $($operands)*)
            }
            Format::I8 => product!($n, "k32.s32.s8.s8", [$($sum)*], $a, "", $($operands)*),
            Format::E4M3 | Format::E5M2 => product!(
                $n, "k32.f32.e{e}m{m}.e{e}m{m}", [$($sum)*], $a, ", 1, 1", $($operands)*,
                e = const exponent_bits(T::FORMAT), m = const 7 - exponent_bits(T::FORMAT)
            ),
        }
    }};
}

/// Each width lists the accumulators that it has beyond those of the one before.
macro_rules! widths {
    ($($n:literal $name:ident: $($sum:ident)*;)*) => {
        /// # Safety
        /// As for [`super::multiply`], and `sums` must point at `N / 2` accumulators.
        #[inline(always)]
        pub unsafe fn multiply<T: Factor, const N: usize, const A: bool, const B: bool>(
            sums: *mut T::Sum,
            a: Left,
            b: u64,
            accumulate: bool,
        ) {
            // SAFETY: each of these has the same requirements, for its width.
            unsafe {
                match N {
                    $($n => $name::<T, A, B>(sums, a, b, accumulate.into()),)*
                    _ => unreachable!(),
                }
            }
        }

        widths!([] $($n $name: $($sum)*;)*);
    };
    ([$($all:ident)*]) => {};
    ([$($earlier:ident)*] $n:literal $name:ident: $($sum:ident)*; $($wider:tt)*) => {
        #[inline(always)]
        unsafe fn $name<T: Factor, const A: bool, const B: bool>(
            sums: *mut T::Sum,
            a: Left,
            b: u64,
            keep: u32,
        ) {
            // SAFETY: the caller guarantees a whole warpgroup, the accumulators, and operands that
            // are left untouched. A register has no type, so an `i32` can pass as an `f32`.
            unsafe {
                match a {
                    Left::Shared(a) => formats!(
                        $n, sums [$($earlier)* $($sum)*], "{a}",
                        ", 1, 1, {ta}, {tb}" [ta = const !A as u32, tb = const !B as u32],
                        a = in(reg64) a, b = in(reg64) b, keep = in(reg32) keep
                    ),
                    Left::Registers([a0, a1, a2, a3]) => formats!(
                        $n, sums [$($earlier)* $($sum)*], "{{{a0}, {a1}, {a2}, {a3}}}",
                        ", 1, 1, {tb}" [tb = const !B as u32],
                        a0 = in(reg32) a0, a1 = in(reg32) a1, a2 = in(reg32) a2, a3 = in(reg32) a3,
                        b = in(reg64) b, keep = in(reg32) keep
                    ),
                }
            }
        }

        widths!([$($earlier)* $($sum)*] $($wider)*);
    };
}

widths! {
    16 n16: d0 d1 d2 d3 d4 d5 d6 d7;
    32 n32: d8 d9 d10 d11 d12 d13 d14 d15;
    48 n48: d16 d17 d18 d19 d20 d21 d22 d23;
    64 n64: d24 d25 d26 d27 d28 d29 d30 d31;
    80 n80: d32 d33 d34 d35 d36 d37 d38 d39;
    96 n96: d40 d41 d42 d43 d44 d45 d46 d47;
    112 n112: d48 d49 d50 d51 d52 d53 d54 d55;
    128 n128: d56 d57 d58 d59 d60 d61 d62 d63;
    144 n144: d64 d65 d66 d67 d68 d69 d70 d71;
    160 n160: d72 d73 d74 d75 d76 d77 d78 d79;
    176 n176: d80 d81 d82 d83 d84 d85 d86 d87;
    192 n192: d88 d89 d90 d91 d92 d93 d94 d95;
    208 n208: d96 d97 d98 d99 d100 d101 d102 d103;
    224 n224: d104 d105 d106 d107 d108 d109 d110 d111;
    240 n240: d112 d113 d114 d115 d116 d117 d118 d119;
    256 n256: d120 d121 d122 d123 d124 d125 d126 d127;
}

#[inline(always)]
pub fn settle<S>(sums: &mut [S]) {
    for sum in sums {
        // SAFETY: a comment does nothing, and an accumulator has 32 bits.
        unsafe { ptx!("// settle {}", inout(reg32) * core::ptr::from_mut(sum).cast::<f32>()) }
    }
}
