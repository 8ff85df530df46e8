//! The box of a tensor map, as a type.

/// The part of an array of `N` axes that one TMA copy moves. In shared memory it is row-major,
/// unless it has a swizzle.
///
/// [`Box2d`] serves most kernels. Implement this trait for a box that spans more than two axes, or
/// that is computed from a kernel's generic parameters:
///
/// ```
/// # use core::marker::PhantomData;
/// # use ferrokern_std::hopper::tma::BoxShape;
/// /// `ROWS` rows of 128 bytes, from one matrix of a batch.
/// struct Rows<T, const ROWS: usize>(PhantomData<T>);
///
/// impl<T, const ROWS: usize> BoxShape<3> for Rows<T, ROWS> {
///     const SHAPE: [usize; 3] = [1, ROWS, 128 / size_of::<T>()];
///     const SWIZZLE: usize = 128;
/// }
/// ```
///
/// A kernel whose box breaks one of the rules below does not compile for a GPU.
pub trait BoxShape<const N: usize> {
    /// Its length along each axis, in the array's own order. Each is from 1 to 256, the last axis
    /// spans a multiple of 16 bytes, and the whole box fits in shared memory.
    const SHAPE: [usize; N];

    /// The width in bytes of the swizzle that avoids bank conflicts: 32, 64 or 128, or 0 for none.
    /// The last axis of a swizzled box spans exactly this many bytes.
    ///
    /// The byte that would be at `offset` in a row-major tile is then at
    /// `offset ^ (offset / 128 * 16 % SWIZZLE)`.
    const SWIZZLE: usize = 0;

    /// Whether the box shrinks to an array that is smaller, along every axis but the last. TMA fills
    /// rows with zeros more slowly than it loads them, so this helps where an array may have very
    /// few rows. The rest of the tile is then left as it was.
    const IS_CLAMPED: bool = false;
}

/// A box of `ROWS` by `COLUMNS` along an array's last two axes, with length one along any others.
/// `SWIZZLE` is as in [`BoxShape::SWIZZLE`].
pub struct Box2d<const ROWS: usize, const COLUMNS: usize, const SWIZZLE: usize = 0>;

impl<const N: usize, const ROWS: usize, const COLUMNS: usize, const SWIZZLE: usize> BoxShape<N>
    for Box2d<ROWS, COLUMNS, SWIZZLE>
{
    const SHAPE: [usize; N] = {
        let mut shape = [1; N];
        if let [.., rows, columns] = shape.as_mut_slice() {
            *rows = ROWS;
            *columns = COLUMNS;
        }
        shape
    };
    const SWIZZLE: usize = SWIZZLE;
}
