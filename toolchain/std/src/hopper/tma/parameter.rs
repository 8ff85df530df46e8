//! Tensor maps as kernel parameters, for which the caller passes an array.

use core::array::from_fn;
use core::marker::PhantomData;
use core::ops::Deref;

use ferrokern_abi::TensorBox;

use super::{BoxShape, TensorMap};
use crate::hopper::Barrier;

/// An array of `N` axes of the number `T`, from which TMA loads boxes of the shape `B`.
///
/// The caller passes an array of any strides, and the launch encodes its tensor map. If TMA cannot
/// address the array where it is, the kernel gets a padded copy. The map is a grid constant, which is
/// read where the launch put it, so this type is only a reference and a shape.
///
/// Coordinates count elements, in the array's own order of axes: `[row, column]` for a matrix.
pub struct InputMap<'launch, T, const N: usize, B: BoxShape<N>> {
    map: &'launch TensorMap,
    shape: [u32; N],
    types: PhantomData<fn() -> (T, B)>,
}

/// As an [`InputMap`], whose methods it has, for an array to which TMA also stores boxes.
pub struct OutputMap<'launch, T, const N: usize, B: BoxShape<N>>(InputMap<'launch, T, N, B>);

/// The launch parameter that follows a tensor map, since a kernel cannot decode the map itself.
#[repr(C)]
pub struct MapShape<const N: usize> {
    /// Zero stands for `None`.
    is_given: u32,
    shape: [u32; N],
}

impl<const N: usize> MapShape<N> {
    #[inline(always)]
    pub(crate) fn is_given(&self) -> bool {
        self.is_given != 0
    }
}

impl<'launch, T, const N: usize, B: BoxShape<N>> InputMap<'launch, T, N, B> {
    /// Evaluating this stops the build, with the rule as its message, if TMA cannot take the box.
    pub(crate) const BOX: TensorBox =
        match TensorBox::new(&B::SHAPE, B::SWIZZLE, B::IS_CLAMPED, size_of::<T>()) {
            Ok(checked) => checked,
            Err(rule) => panic!("{}", rule),
        };

    /// The bytes of shared memory that a tile takes, for use in a kernel's `shared_bytes`.
    pub const TILE_BYTES: usize = {
        let (mut bytes, mut axis) = (size_of::<T>(), 0);
        while axis < N {
            bytes *= B::SHAPE[axis];
            axis += 1;
        }
        bytes
    };

    #[inline(always)]
    pub(crate) fn from_launch(map: &'launch TensorMap, shape: MapShape<N>) -> Self {
        Self { map, shape: shape.shape, types: PhantomData }
    }

    /// The array's length along each axis. Each is less than 2^31.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        from_fn(|axis| self.shape[axis] as usize)
    }

    /// The bytes that one load brings, those outside the array included. This is what a barrier must
    /// [expect](Barrier::arrive_expecting). It is a constant, unless the box
    /// [is clamped](BoxShape::IS_CLAMPED).
    #[inline(always)]
    pub fn box_bytes(&self) -> u32 {
        let mut bytes = size_of::<T>() as u32;
        for axis in 0..N {
            bytes *= Self::BOX.len_along(axis, self.shape[axis]);
        }
        bytes
    }

    /// Fetches the map itself, so that the first copy starts sooner.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn prefetch(&self) {
        self.map.prefetch();
    }

    /// Starts to copy the box whose first element is at `corner` to `tile`. Coordinates may be
    /// negative or too large, and elements outside the array become zero.
    ///
    /// # Safety
    /// - The last coordinate must be a multiple of 16 bytes.
    /// - `tile` must be shared memory with room for a box. It must be aligned to 128 bytes, or to
    ///   eight times the width of the swizzle if there is one.
    /// - The current phase of `arrived` must expect [`box_bytes`](Self::box_bytes) for this copy.
    ///   Until that phase ends, nothing else may use the tile, and the block must not end.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn load(&self, corner: [i32; N], tile: *mut T, arrived: &Barrier) {
        // SAFETY: the launch encoded the map with `N` axes, and the caller guarantees the rest.
        unsafe { self.map.load(contiguous_first(corner), tile, arrived) }
    }

    /// As [`load`](Self::load), into each block of the cluster whose bit is set in `blocks`.
    ///
    /// # Safety
    /// As for `load`, for the same addresses in the shared memory of each of those blocks.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn multicast(&self, corner: [i32; N], tile: *mut T, arrived: &Barrier, blocks: u16) {
        // SAFETY: the launch encoded the map with `N` axes, and the caller guarantees the rest.
        unsafe { self.map.multicast(contiguous_first(corner), tile, arrived, blocks) }
    }
}

impl<'launch, T, const N: usize, B: BoxShape<N>> OutputMap<'launch, T, N, B> {
    /// As [`InputMap::TILE_BYTES`].
    pub const TILE_BYTES: usize = InputMap::<T, N, B>::TILE_BYTES;

    #[inline(always)]
    pub(crate) fn from_launch(map: &'launch TensorMap, shape: MapShape<N>) -> Self {
        Self(InputMap::from_launch(map, shape))
    }

    /// Starts to copy `tile` to the box whose first element is at `corner`. Elements outside the
    /// array are left out.
    ///
    /// # Safety
    /// - No coordinate may be negative, and the last must be a multiple of 16 bytes.
    /// - `tile` must hold a box in shared memory, aligned as for [`load`](InputMap::load). Threads
    ///   that wrote it must have called [`fence`](super::fence), and then synchronised with this one.
    /// - Until [`wait_for_reads`](super::wait_for_reads) says that the tile has been read, it must
    ///   stay as it is, and the block must not end.
    /// - No other store of this launch may write the same elements, and no later load may read them.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn store(&self, corner: [i32; N], tile: *const T) {
        // SAFETY: the launch encoded the map with `N` axes, for rows that own their last 16 bytes.
        // The caller guarantees the rest.
        unsafe { self.0.map.store(contiguous_first(corner), tile) }
    }
}

/// Coordinates in the order that PTX has.
#[inline(always)]
fn contiguous_first<const N: usize>(corner: [i32; N]) -> [u32; N] {
    from_fn(|axis| corner[N - 1 - axis].cast_unsigned())
}

impl<'launch, T, const N: usize, B: BoxShape<N>> Deref for OutputMap<'launch, T, N, B> {
    type Target = InputMap<'launch, T, N, B>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

// A derived `Clone` would ask for `B: Clone`, although a map holds no `B`.
macro_rules! copy {
    ($($map:ident),*) => {$(
        impl<T, const N: usize, B: BoxShape<N>> Clone for $map<'_, T, N, B> {
            #[inline(always)]
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T, const N: usize, B: BoxShape<N>> Copy for $map<'_, T, N, B> {}
    )*};
}

copy!(InputMap, OutputMap);
