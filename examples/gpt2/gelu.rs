//! GPT-2's activation.

use ferrokern_std::prelude::*;

/// `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))` and its derivative, as accurately as `T` needs them.
#[inline(always)]
pub fn gelu_and_slope<T>(x: f32) -> (f32, f32) {
    const LINEAR: f32 = 0.797_884_6;
    const CUBIC: f32 = 0.035_677_407;
    let square = x * x;
    let inner = x * square.mul_add(CUBIC, LINEAR);
    // The GPU's own `tanh` has 11 correct bits, which is more than a 16-bit float keeps.
    let tanh = if size_of::<T>() == 2 { inner.fast_tanh() } else { inner.tanh() };
    let gate = tanh.mul_add(0.5, 0.5);
    let value = x * gate;
    // The derivative of the gate is `2 * gate * (1 - gate)` times that of `inner`.
    let slope =
        (-value).mul_add(gate, value).mul_add(square.mul_add(6.0 * CUBIC, 2.0 * LINEAR), gate);
    (value, slope)
}
