//! From a flat index to a place in strided arrays.

/// Divides by multiplying, since a GPU has no instruction for integer division.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Divisor {
    value: u64,
    multiplier: u64,
}

impl Divisor {
    /// Division by one.
    pub const ONE: Self = Self::new(1);

    /// Division by `value`, which must be in `1..2^63`.
    pub const fn new(value: u64) -> Self {
        // Granlund and Montgomery's method: the multiplier is 2^(64 + shift) / value, rounded up,
        // without its top bit.
        let excess = (1u128 << Self::shift(value)) - value as u128;
        Self { value, multiplier: ((excess << 64) / value as u128) as u64 + 1 }
    }

    #[inline(always)]
    const fn shift(value: u64) -> u32 {
        u64::BITS - (value - 1).leading_zeros()
    }

    /// The number that this divides by.
    #[inline(always)]
    pub const fn get(self) -> u64 {
        self.value
    }

    /// The quotient and the remainder. `number` must be below 2^63.
    #[inline(always)]
    pub const fn split(self, number: u64) -> (u64, u64) {
        let high = ((number as u128 * self.multiplier as u128) >> 64) as u64;
        let quotient = (high + number) >> Self::shift(self.value);
        (quotient, number - quotient * self.value)
    }

    /// Like [`split`](Self::split), in a third of the instructions. Both the divisor and `number`
    /// must be below 2^31.
    #[inline(always)]
    pub const fn split_small(self, number: u64) -> (u64, u64) {
        let (value, number) = (self.value as u32, number as u32);
        // This is the same method's multiplier for 32 bits.
        let multiplier = (self.multiplier >> 32) as u32 + 1;
        let high = ((number as u64 * multiplier as u64) >> 32) as u32;
        let quotient = (high + number) >> ((u32::BITS - (value - 1).leading_zeros()) % u32::BITS);
        (quotient as u64, (number - quotient * value) as u64)
    }
}

/// A distance in bytes within an output, and within each of `N` inputs.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Offsets<const N: usize> {
    /// Within the output.
    pub output: i64,
    /// Within each input.
    pub inputs: [i64; N],
}

impl<const N: usize> Offsets<N> {
    /// No distance.
    pub const ZERO: Self = Self { output: 0, inputs: [0; N] };

    /// Moves on by `steps` of `strides`.
    #[inline(always)]
    pub fn advance(&mut self, strides: &Self, steps: u64) {
        self.output += strides.output * steps as i64;
        for i in 0..N {
            self.inputs[i] += strides.inputs[i] * steps as i64;
        }
    }
}

/// One axis that arrays share.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Axis<const N: usize> {
    /// Its length.
    pub len: Divisor,
    /// The step from one element to the next.
    pub strides: Offsets<N>,
}

/// How many axes a kernel takes. The host merges neighbours, so more is very rare.
pub const MAX_AXES: usize = 16;

/// At least one axis, fastest first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Axes<const N: usize> {
    rank: usize,
    axes: [Axis<N>; MAX_AXES],
}

impl<const N: usize> Axes<N> {
    /// The first [`MAX_AXES`] of `axes`, or one of length one if there are none.
    pub fn new(axes: impl IntoIterator<Item = Axis<N>>) -> Self {
        let unit = Axis { len: Divisor::ONE, strides: Offsets::ZERO };
        let mut all = Self { rank: 1, axes: [unit; MAX_AXES] };
        for (i, axis) in axes.into_iter().take(MAX_AXES).enumerate() {
            all.axes[i] = axis;
            all.rank = i + 1;
        }
        all
    }

    /// The fastest axis. A *row* is a run of elements along it.
    #[inline(always)]
    pub fn inner(&self) -> &Axis<N> {
        &self.axes[0]
    }

    /// Whether there is only one row.
    #[inline(always)]
    pub fn is_single(&self) -> bool {
        self.rank == 1
    }

    /// Where element `index` is, counting with the fastest axis first.
    #[inline(always)]
    pub fn locate(&self, index: u64) -> Offsets<N> {
        self.walk(0, index, Divisor::split)
    }

    /// Like [`locate`](Self::locate), but much cheaper. There must be fewer than 2^31 elements.
    #[inline(always)]
    pub fn locate_in_small(&self, index: u64) -> Offsets<N> {
        self.walk(0, index, Divisor::split_small)
    }

    /// Where element `column` of row `row` is.
    #[inline(always)]
    pub fn locate_in_row(&self, row: u64, column: u64) -> Offsets<N> {
        let mut offsets = self.walk(1, row, Divisor::split);
        offsets.advance(&self.inner().strides, column);
        offsets
    }

    /// Like [`locate_in_row`](Self::locate_in_row), but much cheaper. There must be fewer than 2^31
    /// rows.
    #[inline(always)]
    pub fn locate_in_small_row(&self, row: u32, column: u32) -> Offsets<N> {
        let mut offsets = Offsets::ZERO;
        // An axis at a fixed position needs no loads. If there is only one, `row` is zero.
        match self.rank {
            ..=2 => offsets.advance(&self.axes[1].strides, row.into()),
            _ => offsets = self.walk(1, row.into(), Divisor::split_small),
        }
        offsets.advance(&self.inner().strides, column.into());
        offsets
    }

    #[cfg_attr(target_os = "cuda", inline(always))]
    #[cfg_attr(not(target_os = "cuda"), inline(never))]
    fn walk(
        &self,
        first: usize,
        mut index: u64,
        split: impl Fn(Divisor, u64) -> (u64, u64),
    ) -> Offsets<N> {
        let mut offsets = Offsets::ZERO;
        let mut position = first;
        // The slowest axis needs no division, and nor does a lone one.
        while position + 1 < self.rank {
            let axis = &self.axes[position % MAX_AXES];
            let (rest, steps) = split(axis.len, index);
            offsets.advance(&axis.strides, steps);
            (index, position) = (rest, position + 1);
        }
        offsets.advance(&self.axes[position % MAX_AXES].strides, index);
        offsets
    }
}
