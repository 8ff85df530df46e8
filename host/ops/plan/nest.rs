//! Loop nests that visit the corresponding elements of several arrays, with as few loops as
//! possible.

use ferrokern_gpu::axes::{self, Divisor, Offsets};

use crate::base::{Layout, PerAxis};

/// One loop, over an output and `N` inputs.
#[derive(Clone, Copy, Debug)]
pub struct Loop<const N: usize> {
    pub len: usize,
    pub strides: Offsets<N>,
}

impl<const N: usize> Loop<N> {
    pub const ONCE: Self = Self { len: 1, strides: Offsets::ZERO };

    /// Converts the loop to the form that kernels take.
    pub fn to_axis(self) -> axes::Axis<N> {
        axes::Axis { len: Divisor::new(self.len as u64), strides: self.strides }
    }

    /// Whether `outer` continues exactly where this loop ends in every array, so that the two can
    /// merge.
    fn continues_as(&self, outer: &Self) -> bool {
        let continues = |inner: i64, outer| inner.checked_mul(self.len as i64) == Some(outer);
        continues(self.strides.output, outer.strides.output)
            && (0..N).all(|i| continues(self.strides.inputs[i], outer.strides.inputs[i]))
    }
}

/// A nest of at least one loop, innermost first. No loop has a length of zero.
#[derive(Clone, Debug)]
pub struct Nest<const N: usize>(PerAxis<Loop<N>>);

impl<const N: usize> Nest<N> {
    /// Keeps the order of `loops`, innermost first, and merges adjacent loops where it can.
    #[inline]
    pub fn in_order(loops: impl IntoIterator<Item = Loop<N>>) -> Self {
        let mut merged = PerAxis::<Loop<N>>::new();
        for next in loops.into_iter().filter(|next| next.len > 1) {
            match merged.last_mut() {
                Some(last) if last.continues_as(&next) => last.len *= next.len,
                _ => merged.push(next),
            }
        }
        if merged.is_empty() {
            merged.push(Loop::ONCE);
        }
        Self(merged)
    }

    /// Sorts `loops` by the magnitude of the stride that `stride` selects. Loops where it is zero
    /// go last.
    pub fn by_stride(
        loops: impl IntoIterator<Item = Loop<N>>,
        stride: fn(&Offsets<N>) -> i64,
    ) -> Self {
        let mut loops: PerAxis<_> = loops.into_iter().collect();
        loops.sort_by_key(|each| stride(&each.strides).unsigned_abs().wrapping_sub(1));
        Self::in_order(loops)
    }

    /// The loops over the first `rank` axes of `output`, in its memory order. Each input, without
    /// its last `output.rank() - rank` axes, is broadcast. An input that is `None` gets strides of
    /// zero.
    pub fn broadcasting(output: &Layout, inputs: [Option<&Layout>; N], rank: usize) -> Self {
        let stride = |input: &Layout, axis| input.broadcast_stride(axis, output.shape.len()) as i64;
        let loops = output.axes().take(rank).enumerate().map(|(axis, (len, output))| {
            let inputs = inputs.map(|input| input.map_or(0, |input| stride(input, axis)));
            Loop { len, strides: Offsets { output: output as i64, inputs } }
        });
        // One loop needs no sorting.
        if rank <= 1 {
            Self::in_order(loops)
        } else {
            Self::by_stride(loops, |strides| strides.output)
        }
    }

    pub fn loops(&self) -> &[Loop<N>] {
        &self.0
    }

    pub fn inner(&self) -> &Loop<N> {
        &self.0[0]
    }

    /// The number of iterations.
    pub fn len(&self) -> usize {
        self.0.iter().map(|each| each.len).product()
    }

    /// The number of times that the inner loop runs.
    pub fn rows(&self) -> usize {
        self.0[1..].iter().map(|each| each.len).product()
    }

    /// The byte offsets of iteration `index` in each array.
    pub fn locate(&self, mut index: usize) -> Offsets<N> {
        let mut offsets = Offsets::ZERO;
        for each in &self.0 {
            offsets.advance(&each.strides, (index % each.len) as u64);
            index /= each.len;
        }
        offsets
    }

    /// The byte offsets of every iteration, in order.
    pub fn places(&self) -> impl Iterator<Item = Offsets<N>> {
        (0..self.len()).map(|index| self.locate(index))
    }

    /// The first `count` loops, and the rest.
    pub fn split(&self, count: usize) -> (Self, Self) {
        let (inner, outer) = self.0.split_at(count.min(self.0.len()));
        (Self(inner.into()), Self::in_order(outer.iter().copied()))
    }

    /// Returns the loop at `position`, and the nest without it.
    pub fn remove(&self, position: usize) -> (Loop<N>, Self) {
        let rest = self.0[..position].iter().chain(&self.0[position + 1..]);
        (self.0[position], Self::in_order(rest.copied()))
    }

    /// Whether an array's rows can be accessed as aligned vectors of `lanes` elements of `size`
    /// bytes. The array starts at `address`, and `stride` selects its strides.
    pub fn has_vectors(
        &self,
        address: usize,
        size: usize,
        lanes: usize,
        stride: impl Fn(&Offsets<N>) -> i64,
    ) -> bool {
        let outer = self.0[1..].iter().map(|each| stride(&each.strides) as usize);
        let all_bits = outer.fold(address, |bits, stride| bits | stride);
        stride(&self.inner().strides) == size as i64
            && all_bits.is_multiple_of(ferrokern_std::vector::alignment(size * lanes))
    }

    /// Converts the nest to the form that kernels take. There must be at most [`axes::MAX_AXES`]
    /// loops.
    pub fn to_axes(&self) -> axes::Axes<N> {
        assert!(self.0.len() <= axes::MAX_AXES, "too many axes for one launch");
        axes::Axes::new(self.0.iter().copied().map(Loop::to_axis))
    }
}
