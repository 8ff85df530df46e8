//! Top-k and top-p sampling of the next token, in two launches.

use ferrokern_std::prelude::*;
use ferrokern_std::tile;

/// The largest `k` that can be asked for.
const MOST: usize = 64;
/// The logits that one block searches. A row can have 64 of these, which is a vocabulary of 262,144.
const CHUNK: usize = 4096;

/// A logit as the bits of an `f32`, and its token.
type Candidate = [u32; 2];

/// Finds the 64 likeliest tokens of each chunk, and lists them in `out`, one chunk after the other.
#[kernel(T = [bf16, f32])]
pub fn shortlist<T: Float<Accumulator = f32> + tile::Key>(
    logits: View<T, 2>,
    out: Tiles<Candidate, 2, Shape1<MOST>>,
) {
    let [rows, tokens] = logits.shape();
    assert_eq!(out.shape(), [rows, tokens.div_ceil(CHUNK) * MOST]);
    for out in out {
        let [row, column] = out.origin();
        let (first, never) = (column / MOST * CHUNK, T::narrow(f32::NEG_INFINITY));
        let chunk = Tile::<T, Shape1<CHUNK>>::load(logits, [row, first], Edge::Fill(never));
        let pairs = chunk.indexed().map(|([at], logit)| (logit, (first + at) as u32));
        let best = pairs.top_k_by_key::<MOST, _>(|(logit, _)| logit);
        out.store(best.map(|(logit, token)| [logit.widen().to_bits(), token]));
    }
}

/// Keeps the `k` likeliest tokens of each row, and of those the fewest whose probability reaches `p`. It then
/// picks one of these by the row's draw, which is uniform from zero up to one.
#[kernel]
pub fn choose(
    lists: View<Candidate, 2>,
    k: usize,
    p: f32,
    draws: &[f32],
    tokens: Tiles<i64, 1, Shape1<1>>,
) {
    assert!((1..=MOST).contains(&k) && p > 0.0, "k must be from 1 to 64, and p above zero");
    assert!(lists.shape()[1] <= 64 * MOST, "the vocabulary is too large");
    for out in tokens {
        let ([row], never) = (out.origin(), [f32::NEG_INFINITY.to_bits(), 0]);
        let list = Tile::<_, Shape1<{ 64 * MOST }>>::load(lists, [row, 0], Edge::Fill(never));
        let best = list.top_k_by_key::<MOST, _>(|[logit, _]| f32::from_bits(logit)).share();
        let logit = |at| f32::from_bits(best[[at]][0]);
        let odds = Tile::<_, Shape1<MOST>>::from_fn(|[at]| {
            if at < k { (logit(at) - logit(0)).exp() } else { 0.0 }
        });
        let (before, limit) = (odds.exclusive_scan(0.0, |a, b| a + b), p * odds.sum());
        let kept = odds.zip(before).map(|(odds, before)| if before < limit { odds } else { 0.0 });
        let draw = draws[row] * kept.sum();
        let passed = kept.zip(before).map(|(odds, before)| u32::from(odds > 0.0 && before <= draw));
        out.store(Tile::splat(best[[passed.sum().max(1) as usize - 1]][1].into()));
    }
}
