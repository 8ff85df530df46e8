//! Decoding: attention for one new query of each sequence, whose keys and values lie in the pages of a cache.
//!
//! Memory limits its speed, so all multiprocessors must read at once. `attend` therefore splits each sequence's
//! keys between blocks, and `combine` merges their results.
use core::array::from_fn;

use ferrokern_std::prelude::*;

/// The keys of a part, which lie within one page.
const PART: usize = 16;

/// The rows of a tile are the query heads that share a key head, so each key is read once. `FEW` says that there
/// are at most eight. A step takes `N` keys, in `PARTS` parts. The page size is a power of two, and at least a part.
///
/// | Array | Axes |
/// |---|---|
/// | `q` | sequence, key head, query head, feature |
/// | `k`, `v` | page, key head, position, feature |
/// | `table` | sequence, and its pages in order |
/// | `sums` | split, and those of `q`. It gets the weighted sums of the values |
/// | `softmax` | the same with one feature. It gets the largest exponent, and the sum of the weights relative to that |
#[kernel(T = [bf16, f16], D = [64, 128], FEW = [true, false], tune((N, PARTS) = [(128, 8), (256, 16), (64, 4)]))]
pub fn attend<T, const D: usize, const FEW: bool, const N: usize, const PARTS: usize>(
    mut q: Operands<T, 4, Shape2<64, D>>,
    mut k: Operands<T, 4, Stacked<N, D, PARTS>>,
    mut v: Operands<T, 4, Stacked<N, D, PARTS>>,
    table: &[i32],
    lengths: &[i32],
    scale: f32,
    sums: Products<f32, 5, Shape2<64, D>>,
    softmax: Scatter<[f32; 2], 5>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    let (page_size, splits) = (k.shape()[2], sums.shape()[0].max(1));
    let width = table.len() / lengths.len().max(1);
    let scale = scale * core::f32::consts::LOG2_E;
    for out in sums {
        let out_origin @ [split, sequence, head, row, _] = out.origin();
        let length =
            lengths.get(sequence).map_or(0, |&it| it.max(0) as usize).min(width * page_size);
        let pages = table.get(sequence * width..).unwrap_or_default();
        // After the last key, its page may hold NaN, which even a weight of zero would spread. So a part that would
        // go beyond that key starts earlier, and ends with it. What lies before a page is loaded as zeros, and so a
        // part in a later page is all zeros, whatever the table says.
        let origin = |key: u32| {
            let page = pages.get((key >> page_size.trailing_zeros()) as usize).map_or(0, |&it| it);
            let excess = (key + PART as u32).saturating_sub(length as u32);
            let position = (key & (page_size as u32 - 1)).wrapping_sub(excess) as i32;
            [page as usize, head, position as usize, 0]
        };
        let mut top = Matrix::<_, 64, 1>::splat(f32::MIN / 2.0);
        let mut total = Matrix::<_, 64, 1>::splat(0.0);
        let mut sum = Matrix::splat(0.0);

        let q = q.load([sequence, head, row, 0]);
        let share = length.div_ceil(N).div_ceil(splits) * N;
        for key in (split * share..length.min((split + 1) * share)).step_by(N) {
            let origins = from_fn(|part| origin((key + part * PART) as u32));
            let mut scores = q.times(&k.load(origins).transpose());
            if key + N > length {
                // The keys that count are at the end of their part, so the mask reverses each part.
                let counts = |at: usize| ((at ^ (PART - 1)) as u32) < (length - key) as u32;
                scores = scores
                    .indexed()
                    .map(|([_, at], x)| if counts(at) { x } else { f32::NEG_INFINITY });
            }
            // A thread holds two rows that are eight apart. This lets the compiler drop the work on an unused one.
            let scores = scores
                .indexed()
                .map(|([query, _], x)| if FEW && query % 16 >= 8 { 0.0 } else { x });
            let new_top = scores.row_max().zip(&top).map(|(new, old)| new.max(old));
            let weight = |(score, top): (f32, f32)| ((score - top) * scale).fast_exp2();
            let (weights, shrink) =
                (scores.zip(&new_top).map(weight), top.zip(&new_top).map(weight));
            (top, total) = (new_top, total * &shrink + weights.row_sum());
            sum *= shrink;
            sum.add_product(&weights.narrow(), &v.load(origins));
        }
        out.store(&sum);
        top.zip(&total).map(|(top, total)| [top * scale, total]).store(softmax, out_origin);
    }
}

/// Merges what `attend` has written, with all axes after the split as one.
///
/// It also checks the table and the lengths, for which the loop of `attend` has no time.
#[kernel(T = [bf16, f16])]
pub fn combine<T: Float<Accumulator = f32>>(
    sums: &[f32],
    softmax: &[[f32; 2]],
    [splits, features, pages, page_size]: [usize; 4],
    table: &[i32],
    lengths: &[i32],
    out: Groups<T, 4>,
) {
    let width = table.len() / lengths.len().max(1);
    for i in thread::grid_stride(lengths.len()) {
        assert!(
            lengths[i] as usize <= width * page_size,
            "a length is negative, or needs more pages than the table lists"
        );
    }
    for i in thread::grid_stride(table.len()) {
        let is_used = i % width * page_size < lengths[i / width] as usize;
        assert!(
            !is_used || (table[i] as usize) < pages,
            "the table lists a page that the cache does not have"
        );
    }
    let (items, queries) = (sums.len() / splits, softmax.len() / splits);
    for group in out {
        let (item, query) = (group.index(), group.index() / features);
        let larger = |top: f32, split: usize| top.max(softmax[split * queries + query][0]);
        let top = group.max(group.fold(0..splits, f32::MIN, larger));
        let both = group.fold(0..splits, (0.0, 0.0), |(sum, total), split| {
            let [own_top, own_total] = softmax[split * queries + query];
            let shrink = (own_top - top).fast_exp2();
            (shrink.mul_add(sums[split * items + item], sum), shrink.mul_add(own_total, total))
        });
        let (sum, total) = group.reduce(both, |a, b| (a.0 + b.0, a.1 + b.1));
        // Without any key the total is zero, and so is the result.
        group.set(T::narrow(sum.fast_div(total.max(f32::MIN_POSITIVE))));
    }
}
