//! Draws of every kind. Element `i` has the subsequence `first + i`.

use ferrokern_std::prelude::*;
use ferrokern_std::random::{Draw, Philox};

fn draw<T>(seed: u64, first: u64, out: Output<T>, value: impl Fn(&mut Philox) -> T) {
    for (i, slot) in out {
        *slot = value(&mut Philox::new(seed, first.wrapping_add(i as u64)));
    }
}

/// Takes `used` words and skips so many `blocks` first.
#[kernel]
pub fn words(seed: u64, first: u64, used: u32, blocks: u64, out: Output<[u32; 10]>) {
    draw(seed, first, out, |generator| {
        (0..used).for_each(|_| _ = generator.next_u32());
        generator.skip_blocks(blocks);
        core::array::from_fn(|_| generator.next_u32())
    });
}

/// The second of the wide words lies across two blocks. The last word is a clone's.
#[kernel]
pub fn wide_words(seed: u64, out: Output<[u64; 4]>) {
    draw(seed, 0, out, |generator| {
        let (narrow, wide, across) =
            (generator.next_u32(), generator.next_u64(), generator.next_u64());
        [narrow.into(), wide, across, generator.clone().next_u32().into()]
    });
}

/// An array of three, and then two floats one by one.
#[kernel(T = [f32, f64])]
pub fn uniform<T: Draw>(seed: u64, first: u64, out: Output<[T; 5]>)
where
    [T; 3]: Draw,
{
    draw(seed, first, out, |generator| {
        let [a, b, c] = generator.uniform::<[T; 3]>();
        [a, b, c, generator.uniform(), generator.uniform()]
    });
}

/// As for `uniform`.
#[kernel(T = [f32, f64])]
pub fn normal<T: Draw>(seed: u64, first: u64, out: Output<[T; 5]>)
where
    [T; 3]: Draw,
{
    draw(seed, first, out, |generator| {
        let [a, b, c] = generator.normal::<[T; 3]>();
        [a, b, c, generator.normal(), generator.normal()]
    });
}
