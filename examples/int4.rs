//! A linear layer with 4-bit weights, for the few rows of a language model that generates text.
use core::array::from_fn;

use ferrokern_std::float::Half;
use ferrokern_std::prelude::*;
use ferrokern_std::tile;

/// `(code - 8) * scale + zero` for 32 codes. `group` has the scale in its low half, and the zero in its high one.
///
/// Each code lies 16 bits from its neighbour, so that a mask and two multiply-adds do for a pair.
#[inline(always)]
fn dequantize((words, group): ([i32; 4], i32)) -> [bf16; 32] {
    let both = |bits: u16| u32::from(bits) * 0x1_0001;
    let constant = |value: f32| both(bf16::from_f32_const(value).to_bits());
    // As a bfloat16, the bits of a number below 256 mean that number times 2^-133. So both codes of a byte can be
    // masked where they are. The largest power of two is 2^127, which leaves a factor of 64 for the scale.
    let masks_and_factors = [(0x0f, (1u128 << 127) as f32), (0xf0, (1u128 << 123) as f32)];
    let scale = bf16::mul_add_pairs(both(group as u16), constant(64.0), 0);
    let zero = both((group >> 16) as u16);
    let mut weights = [bf16::ZERO; 32];
    #[unroll]
    for pair in 0..16 {
        let bytes = words[pair / 4] as u32 >> (pair / 2 % 2 * 8);
        let (mask, factor) = masks_and_factors[pair % 2];
        let centred =
            bf16::mul_add_pairs(bytes & both(mask), constant(factor), constant(-8.0 / 64.0));
        let bits = bf16::mul_add_pairs(centred, scale, zero);
        [weights[2 * pair], weights[2 * pair + 1]] =
            from_fn(|half| bf16::from_bits((bits >> (16 * half)) as u16));
    }
    weights
}

/// `out = x @ w.T`, in chunks of 32 inputs. Each `1 << group_shift` chunks of an output share an item of `groups`,
/// whose axes are (group, output). A warp reads four chunks of eight outputs at a time, so those are adjacent in `words`.
#[kernel((M, N) = [(8, 16), (16, 32)], min_blocks = 32 / M as u32)]
pub fn int4_linear<const M: usize, const N: usize>(
    x: View<Aligned<[bf16; 32]>, 2>,
    words: View<Aligned<[i32; 4]>, 2>,
    groups: View<i32, 2>,
    group_shift: u32,
    out: Tiles<bf16, 2, Shape2<M, N>>,
) {
    for out in out {
        let [row, output] = out.origin();
        let sums = tile::thin_product(
            x.shape()[1].next_multiple_of(4),
            |[m, chunk]| x.get([row + m, chunk]).map_or([bf16::ZERO; 32], |it| it.0),
            |[n, chunk]| {
                let group = groups.get([chunk >> group_shift, output + n]).map_or(0, |&it| it);
                let words = words.get([(output + n) / 8, chunk / 4 * 32 + n % 8 * 4 + chunk % 4]);
                (words.map_or([0; 4], |it| it.0), group)
            },
            dequantize,
        );
        out.store(sums.map(bf16::narrow));
    }
}
