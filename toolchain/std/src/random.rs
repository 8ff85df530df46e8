//! Random numbers that are the same on every device and with every launch configuration.
//!
//! The generator is plain arithmetic on its own fields, with no `unsafe`.

use core::array::from_fn;

use crate::GpuFloat;
use crate::float::exact::exactly;
use crate::float::ln_of_normal;
use crate::platform::wide_product;

/// The counter-based generator Philox4x32-10, by Salmon, Moraes, Dror and Shaw. It is a keyed
/// function from a counter to a block of four 32-bit words.
///
/// If you give each *element* its own subsequence, and not each thread, the numbers are the same
/// for every grid. Do not use it for cryptography.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn noise(seed: u64, out: Output<[f32; 2]>) {
///     for (i, slot) in out {
///         *slot = random::Philox::new(seed, i as u64).normal();
///     }
/// }
/// # fn main() {}
/// ```
#[derive(Clone, Debug)]
pub struct Philox {
    seed: u64,
    subsequence: u64,
    /// The index of the next block of four words.
    position: u64,
    /// The unused words of the current block, with the next one first. `left` says how many there
    /// are.
    words: [u32; 4],
    left: u32,
}

impl Philox {
    /// Starts at the beginning of one of the seed's subsequences. Each has 2^64 blocks of four
    /// words.
    ///
    /// The key is `seed`. The counter is the block's index followed by `subsequence`, each with its
    /// low word first.
    #[inline(always)]
    pub const fn new(seed: u64, subsequence: u64) -> Self {
        Self { seed, subsequence, position: 0, words: [0; 4], left: 0 }
    }

    /// Discards the rest of the current block, and then `blocks` more blocks.
    #[inline(always)]
    pub const fn skip_blocks(&mut self, blocks: u64) {
        self.position = self.position.wrapping_add(blocks);
        self.left = 0;
    }

    /// The next word.
    #[inline(always)]
    pub fn next_u32(&mut self) -> u32 {
        if self.left == 0 {
            self.words = self.block();
            self.left = 4;
            self.position = self.position.wrapping_add(1);
        }
        // Registers cannot be indexed at run time, so the words are shifted instead.
        let [word, second, third, fourth] = self.words;
        self.words = [second, third, fourth, 0];
        self.left -= 1;
        word
    }

    /// The next two words, the low one first.
    #[inline(always)]
    pub fn next_u64(&mut self) -> u64 {
        u64::from(self.next_u32()) | u64::from(self.next_u32()) << 32
    }

    /// Draws a float in `[0, 1)`, or an array of them. An `f32` is the high 24 bits of one word,
    /// and an `f64` is the high 53 bits of two. The values are the same on every device.
    #[inline(always)]
    pub fn uniform<D: Draw>(&mut self) -> D {
        D::uniform(self)
    }

    /// Draws a standard normal float, or an array of them. Devices may differ by about 1e-6 for
    /// `f32`.
    ///
    /// The values are made in pairs, so each value in an array of even length costs half as much as
    /// a single one.
    #[inline(always)]
    pub fn normal<D: Draw>(&mut self) -> D {
        D::normal(self)
    }

    #[inline(always)]
    fn block(&self) -> [u32; 4] {
        const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
        const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let [mut a, mut b] = halves(self.position);
        let [mut c, mut d] = halves(self.subsequence);
        let mut key = halves(self.seed);
        for _ in 0..10 {
            let [a_low, a_high] = wide_product(a, MULTIPLIERS[0]);
            let [c_low, c_high] = wide_product(c, MULTIPLIERS[1]);
            [a, b, c, d] = [c_high ^ b ^ key[0], c_low, a_high ^ d ^ key[1], a_low];
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        [a, b, c, d]
    }
}

/// What can be drawn: `f32`, `f64`, or an array of either.
pub trait Draw: sealed::Draw {}

impl<D: sealed::Draw> Draw for D {}

mod sealed {
    pub trait Draw {
        fn uniform(generator: &mut super::Philox) -> Self;
        fn normal(generator: &mut super::Philox) -> Self;
    }
}

/// The Box-Muller transform, from two uniform values to two normal ones.
#[inline(always)]
fn normal_pair<F: GpuFloat + Draw>(
    generator: &mut Philox,
    full_turn: F,
    ln: impl Fn(F) -> F,
) -> [F; 2] {
    let for_radius: F = generator.uniform();
    let for_angle: F = generator.uniform();
    let radius = (F::from(-2.0) * ln(F::from(1.0) - for_radius)).sqrt();
    // The GPU's approximate sine and cosine are most accurate between -π and π.
    let angle = (for_angle - F::from(0.5)) * full_turn;
    [radius * angle.fast_cos(), radius * angle.fast_sin()]
}

macro_rules! draws {
    ($($float:ident from $word:ident by $next:ident, $ln:expr;)*) => {$(
        impl sealed::Draw for $float {
            #[inline(always)]
            fn uniform(generator: &mut Philox) -> Self {
                let bits = generator.$next() >> ($word::BITS - $float::MANTISSA_DIGITS);
                let step = $float::EPSILON / 2.0;
                if cfg!(target_os = "cuda") {
                    // These bits, read as a float, are that many times the smallest subnormal. That
                    // saves a conversion, and unlike a CPU, a GPU multiplies subnormals at full speed.
                    exactly(|| $float::from_bits(bits) * (step / $float::from_bits(1)))
                } else {
                    bits as $float * step
                }
            }

            #[inline(always)]
            fn normal(generator: &mut Philox) -> Self {
                normal_pair(generator, core::$float::consts::TAU, $ln)[0]
            }
        }

        impl<const N: usize> sealed::Draw for [$float; N] {
            #[inline(always)]
            fn uniform(generator: &mut Philox) -> Self {
                from_fn(|_| generator.uniform())
            }

            #[inline(always)]
            fn normal(generator: &mut Philox) -> Self {
                let mut values = [0.0; N];
                for i in 0..N.div_ceil(2) {
                    let [first, second] = normal_pair(generator, core::$float::consts::TAU, $ln);
                    values[2 * i] = first;
                    if let Some(value) = values.get_mut(2 * i + 1) {
                        *value = second;
                    }
                }
                values
            }
        }
    )*};
}

draws! {
    f32 from u32 by next_u32, |x| exactly(|| ln_of_normal::<true>(x, 0));
    f64 from u64 by next_u64, GpuFloat::ln;
}

#[cfg(test)]
mod tests {
    use super::Philox;

    /// The known answers that come with the authors' Random123 library.
    #[test]
    fn the_published_vectors_come_out() {
        let vectors: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
            ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
            ([u32::MAX; 4], [u32::MAX; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
            (
                [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
                [0xa4093822, 0x299f31d0],
                [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
            ),
        ];
        let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        for ([a, b, c, d], [low, high], expected) in vectors {
            let mut generator = Philox::new(join(low, high), join(c, d));
            generator.skip_blocks(join(a, b));
            assert_eq!([(); 4].map(|()| generator.next_u32()), expected);
        }
    }
}
