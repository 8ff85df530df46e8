//! Arithmetic that a GPU has no single instruction for, or has a special one for.

use ferrokern_std::prelude::*;

/// The order is that of the table in the tests.
#[kernel(T = [f32, f64])]
pub fn unary<T: GpuFloat>(function: u32, x: &[T], out: Output<T>) {
    for (i, slot) in out {
        let x = x[i];
        *slot = match function {
            0 => x.sqrt(),
            1 => x.abs(),
            2 => x.floor(),
            3 => x.ceil(),
            4 => x.trunc(),
            5 => x.round(),
            6 => x.round_ties_even(),
            7 => x.fract(),
            8 => x.rsqrt(),
            9 => x.cbrt(),
            10 => x.exp(),
            11 => x.exp2(),
            12 => x.exp_m1(),
            13 => x.ln(),
            14 => x.log2(),
            15 => x.log10(),
            16 => x.ln_1p(),
            17 => x.sin(),
            18 => x.cos(),
            19 => x.tan(),
            20 => x.asin(),
            21 => x.acos(),
            22 => x.atan(),
            23 => x.sinh(),
            24 => x.cosh(),
            25 => x.tanh(),
            26 => x.asinh(),
            27 => x.acosh(),
            28 => x.atanh(),
            29 => x.erf(),
            30 => x.powi(3),
            31 => x.powi(-2),
            32 => x.sin_cos().0,
            33 => x.sin_cos().1,
            34 => x.log(3.0.into()),
            _ => unreachable!(),
        };
    }
}

#[kernel(T = [f32, f64])]
pub fn binary<T: GpuFloat>(x: &[T], y: &[T], out: Output<[T; 6]>) {
    for (i, slot) in out {
        let (x, y) = (x[i], y[i]);
        *slot = [x.powf(y), x.atan2(y), x.hypot(y), x.copysign(y), x.maximum(y), x.minimum(y)];
    }
}

/// On a named type, `core`'s own methods compete with the trait's.
#[kernel]
pub fn extremes(x: &[f32], y: &[f32], out: Output<[f32; 4]>) {
    for (i, slot) in out {
        let (x, y) = (x[i], y[i]);
        *slot = [x.maximum(y), x.minimum(y), x.max(y), x.min(y)];
    }
}

#[kernel(T = [f32, f64])]
pub fn fused_and_not<T: GpuFloat>(a: T, b: T, c: T, out: Output<[T; 2]>) {
    for (_, slot) in out {
        *slot = [a.mul_add(b, c), a * b + c];
    }
}

#[kernel(T = [f32, f64])]
pub fn fast<T: GpuFloat>(x: &[T], y: &[T], out: Output<[T; 6]>) {
    for (i, slot) in out {
        let (x, y) = (x[i], y[i]);
        *slot =
            [x.fast_exp(), x.fast_ln(), x.fast_sin(), x.fast_cos(), x.fast_rsqrt(), x.fast_div(y)];
    }
}

#[kernel(T = [f32, f64])]
pub fn remainder<T: Plain + core::ops::Rem<Output = T>>(x: &[T], y: &[T], out: Output<T>) {
    for (i, slot) in out {
        *slot = x[i] % y[i];
    }
}

#[kernel(T = [f16, bf16])]
pub fn widen<T: Float<Accumulator = f32>>(x: &[T], out: Output<f32>) {
    for (i, slot) in out {
        *slot = x[i].widen();
    }
}

#[kernel(T = [f16, bf16])]
pub fn narrow<T: Float<Accumulator = f32>>(x: &[f32], out: Output<T>) {
    for (i, slot) in out {
        *slot = T::narrow(x[i]);
    }
}

#[kernel(T = [f16, bf16])]
pub fn narrow_wide<T: Float>(
    doubles: &[f64],
    signed: &[i64],
    unsigned: &[u64],
    out: Output<[T; 3]>,
) {
    for (i, slot) in out {
        *slot = [T::narrow_f64(doubles[i]), T::narrow_i64(signed[i]), T::narrow_u64(unsigned[i])];
    }
}

#[kernel(T = [f16, bf16, f32, f64])]
pub fn square_plus<T: Float>(x: &[T], y: &[T], out: Output<T>) {
    for (i, slot) in out {
        *slot = T::narrow(x[i].widen() * x[i].widen() + y[i].widen());
    }
}

/// NumPy has no 128-bit integers, so they travel as bytes.
type Wide = [u8; 16];

#[kernel]
pub fn divide_wide(x: &[Wide], y: &[Wide], out: Output<[Wide; 4]>) {
    for (i, slot) in out {
        let (x, y) = (u128::from_le_bytes(x[i]), u128::from_le_bytes(y[i]));
        let signed = [x as i128 / y as i128, x as i128 % y as i128];
        *slot = [x / y, x % y, signed[0] as u128, signed[1] as u128].map(u128::to_le_bytes);
    }
}

#[kernel]
pub fn wide_to_float(x: &[Wide], out: Output<[f64; 4]>) {
    for (i, slot) in out {
        let (unsigned, signed) = (u128::from_le_bytes(x[i]), i128::from_le_bytes(x[i]));
        *slot = [unsigned as f64, signed as f64, (unsigned as f32).into(), (signed as f32).into()];
    }
}

#[kernel]
pub fn float_to_wide(doubles: &[f64], singles: &[f32], out: Output<[Wide; 4]>) {
    for (i, slot) in out {
        let (double, single) = (doubles[i], singles[i]);
        *slot = [double as u128, double as i128 as u128, single as u128, single as i128 as u128]
            .map(u128::to_le_bytes);
    }
}
