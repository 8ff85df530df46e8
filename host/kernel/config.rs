//! What a caller may choose about a launch.

use super::{Dim3, Order};

/// The size of a grid or a block: an integer, a tuple of two or three with x first, or a [`Dim3`].
pub trait IntoDim3 {
    /// Converts the size. A length that does not fit `u32` becomes zero, which a launch refuses.
    fn into_dim3(self) -> Dim3;
}

impl IntoDim3 for Dim3 {
    fn into_dim3(self) -> Dim3 {
        self
    }
}

macro_rules! from_integers {
    ($($ty:ty),*) => {$(
        impl IntoDim3 for $ty {
            fn into_dim3(self) -> Dim3 {
                u32::try_from(self).unwrap_or(0).into()
            }
        }
    )*};
}

from_integers!(i32, u32, u64, usize);

impl<X: TryInto<u32>, Y: TryInto<u32>> IntoDim3 for (X, Y) {
    fn into_dim3(self) -> Dim3 {
        (self.0, self.1, 1u32).into_dim3()
    }
}

impl<X: TryInto<u32>, Y: TryInto<u32>, Z: TryInto<u32>> IntoDim3 for (X, Y, Z) {
    fn into_dim3(self) -> Dim3 {
        let (x, y, z) = (self.0.try_into(), self.1.try_into(), self.2.try_into());
        Dim3::new(x.unwrap_or(0), y.unwrap_or(0), z.unwrap_or(0))
    }
}

/// A launch's grid, block and dynamic shared memory. Whatever is left out comes from the kernel's
/// signature, or else gets a default.
///
/// ```
/// let rows: usize = 1000;
/// let config = ferrokern::LaunchConfig::new().grid((rows, 2)).block(128).shared_bytes(1024);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct LaunchConfig {
    pub(super) grid: Option<Dim3>,
    pub(super) block: Option<Dim3>,
    pub(super) shared_bytes: Option<usize>,
    pub(super) order: Order,
}

impl LaunchConfig {
    /// Leaves everything to be chosen. The kernel then needs an `Output` or `Rows` to set its grid.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of blocks: a number, or a tuple with x first.
    pub fn grid(self, blocks: impl IntoDim3) -> Self {
        Self { grid: Some(blocks.into_dim3()), ..self }
    }

    /// Sets the number of threads in each block: a number, or a tuple with x first.
    pub fn block(self, threads: impl IntoDim3) -> Self {
        Self { block: Some(threads.into_dim3()), ..self }
    }

    /// Sets the size of each block's dynamic shared memory.
    pub fn shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes: Some(shared_bytes), ..self }
    }

    /// Sets the order in which `sim` runs threads and blocks. A kernel without races gives the same
    /// result in every order.
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }
}
