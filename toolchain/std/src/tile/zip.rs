//! Pairs the tiles of several outputs.

use core::iter;

/// One block's tiles of an output of `N` axes. Two outputs of a kernel yield theirs in the same order if
/// they have the same counts.
pub trait Counted<const N: usize>: Iterator {
    /// The number of tiles along each axis.
    fn counts(&self) -> [usize; N];
}

/// One block's tiles of several outputs, in pairs.
pub struct Zip<A, B, const N: usize> {
    pairs: iter::Zip<A, B>,
    /// They are the same in all of the outputs.
    counts: [usize; N],
}

impl<A: Counted<N>, B: Counted<N>, const N: usize> Zip<A, B, N> {
    #[inline(always)]
    #[track_caller]
    pub(super) fn new(first: A, second: B) -> Self {
        let (counts, others) = (first.counts(), second.counts());
        for (axis, &a) in counts.iter().enumerate() {
            let b = others[axis];
            check!(a == b, "outputs with {} and {} tiles along an axis cannot be zipped", a, b);
        }
        Self { pairs: first.zip(second), counts }
    }

    /// Adds a further output, as [`Tiles::zip`](super::Tiles::zip) does.
    #[inline(always)]
    #[track_caller]
    pub fn zip<C: Counted<N>>(self, other: impl IntoIterator<IntoIter = C>) -> Zip<Self, C, N> {
        Zip::new(self, other.into_iter())
    }
}

impl<A: Iterator, B: Iterator, const N: usize> Counted<N> for Zip<A, B, N> {
    #[inline(always)]
    fn counts(&self) -> [usize; N] {
        self.counts
    }
}

impl<A: Iterator, B: Iterator, const N: usize> Iterator for Zip<A, B, N> {
    type Item = (A::Item, B::Item);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.pairs.next()
    }
}
