//! An encoded tensor map, and the instructions that copy through one.

use crate::hopper::{Barrier, shared_address};

/// The 128 opaque bytes that the driver encodes for an array and a box: CUDA's `CUtensorMap`.
///
/// An [`InputMap`](super::InputMap) or an [`OutputMap`](super::OutputMap) refers to one that the
/// launch has encoded. Use this type itself for a map that you encode yourself, which must lie in a
/// [`Constant`](crate::Constant) parameter or in global memory. As in PTX, its methods take their
/// 2 to 5 coordinates with the contiguous axis *first*.
#[repr(C, align(64))]
#[derive(Clone, Copy, Default)]
pub struct TensorMap([u64; 16]);

/// Where a box of a [`TensorMap`] of three axes starts, in elements.
pub type Corner = [u32; 3];

/// Issues a tensor copy with the rank of `corner`. Its text is `name.async.bulk.tensor.Nd`, then
/// `before`, the map with its coordinates, and `after`. Each of the two comes with its operands.
#[cfg(target_os = "cuda")]
macro_rules! tensor_copy {
    ($simulated:expr => $name:literal, $map:ident[$corner:ident], $before:tt, $after:tt) => {
        match *$corner.as_ref() {
            [x, y] => tensor_copy!($name, "2d", $map[x, y], "{}, {}", $before, $after),
            [x, y, z] => tensor_copy!($name, "3d", $map[x, y, z], "{}, {}, {}", $before, $after),
            [x, y, z, w] => tensor_copy!($name, "4d", $map[x, y, z, w], "{}, {}, {}, {}", $before, $after),
            [x, y, z, w, v] => {
                tensor_copy!($name, "5d", $map[x, y, z, w, v], "{}, {}, {}, {}, {}", $before, $after)
            }
            _ => panic!("a tensor map has from 2 to 5 axes"),
        }
    };
    (
        $name:literal, $rank:literal, $map:ident[$($coordinate:ident),*], $coordinates:literal,
        ($before:literal $(, $first:ident)?), ($after:literal $(, $class:ident $operand:ident)*)
    ) => {
        ptx!(
            concat!($name, ".async.bulk.tensor.", $rank, $before, " [{}, {{", $coordinates, "}}], ", $after),
            $(in(reg32) $first,)? in(reg64) $map $(, in(reg32) $coordinate)* $(, in($class) $operand)*
        )
    };
}

#[cfg(not(target_os = "cuda"))]
macro_rules! tensor_copy {
    ($($all:tt)*) => { instruction!($($all)*) };
}

impl TensorMap {
    /// A copy between `tile` and the box at `corner`, as the simulator takes it.
    #[cfg(not(target_os = "cuda"))]
    #[track_caller]
    fn simulated(&self, corner: &[u32], tile: u32) -> ferrokern_abi::hopper::TensorCopy {
        assert!(matches!(corner.len(), 2..=5), "a tensor map has from 2 to 5 axes");
        ferrokern_abi::hopper::TensorCopy {
            map: core::ptr::from_ref(self).cast(),
            corner: core::array::from_fn(|axis| corner.get(axis).map_or(0, |it| it.cast_signed())),
            rank: corner.len() as u32,
            tile,
        }
    }

    /// Fetches the map itself, so that the first copy starts sooner.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn prefetch(&self) {
        // SAFETY: a prefetch changes nothing.
        #[cfg(target_os = "cuda")]
        unsafe {
            ptx!("prefetch.tensormap [{}];", in(reg64) self)
        };
        #[cfg(not(target_os = "cuda"))]
        crate::platform::require_arch(90);
    }

    /// Starts to copy the box at `corner` to `tile`. All of its bytes count towards `arrived`.
    ///
    /// # Safety
    /// The map must be valid, and have as many axes as `corner`. The rest is as for
    /// [`InputMap::load`](super::InputMap::load).
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn load<T>(&self, corner: impl AsRef<[u32]>, tile: *mut T, arrived: &Barrier) {
        let (tile, arrived) = (shared_address(tile), shared_address(arrived));
        // SAFETY: the caller guarantees a valid map, and a free tile with room for its box.
        unsafe {
            tensor_copy!(
                Load { copy: self.simulated(corner.as_ref(), tile), barrier: arrived } =>
                "cp", self[corner],
                (".shared::cluster.global.mbarrier::complete_tx::bytes [{}],", tile),
                ("[{}];", reg32 arrived)
            )
        }
    }

    /// As [`load`](Self::load), into each block of the cluster whose bit is set in `blocks`.
    ///
    /// # Safety
    /// As for `load`, for the same addresses in the shared memory of each of those blocks.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn multicast<T>(
        &self,
        corner: impl AsRef<[u32]>,
        tile: *mut T,
        arrived: &Barrier,
        blocks: u16,
    ) {
        let (tile, arrived) = (shared_address(tile), shared_address(arrived));
        // SAFETY: the caller guarantees a valid map, and a free tile in each of the blocks.
        unsafe {
            tensor_copy!(
                Multicast { copy: self.simulated(corner.as_ref(), tile), barrier: arrived, blocks } =>
                "cp", self[corner],
                (".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [{}],", tile),
                ("[{}], {};", reg32 arrived, reg16 blocks)
            )
        }
    }

    /// Starts to copy `tile` to the box at `corner`.
    ///
    /// # Safety
    /// The map must be valid, and have as many axes as `corner`. Each row of its array is written
    /// up to a multiple of 16 bytes. The rest is as for [`OutputMap::store`](super::OutputMap::store).
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn store<T>(&self, corner: impl AsRef<[u32]>, tile: *const T) {
        let tile = shared_address(tile);
        // SAFETY: the caller guarantees a valid map, and a tile that stays as it is until it is read.
        unsafe {
            tensor_copy!(
                Store { copy: self.simulated(corner.as_ref(), tile) } =>
                "cp", self[corner],
                (".global.shared::cta.bulk_group"),
                ("[{}];\n\tcp.async.bulk.commit_group;", reg32 tile)
            )
        }
    }

    /// As [`store`](Self::store), but adds each item atomically. Subnormals become zero.
    ///
    /// # Safety
    /// As for `store`, except that other atomic accesses to the box may go on. The map's type must be `f32`.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub(crate) unsafe fn add(&self, corner: impl AsRef<[u32]>, tile: *const f32) {
        let tile = shared_address(tile);
        // SAFETY: the caller guarantees a valid map, and a tile that stays as it is until it is read.
        unsafe {
            tensor_copy!(
                Add { copy: self.simulated(corner.as_ref(), tile) } =>
                "cp.reduce", self[corner],
                (".global.shared::cta.add.bulk_group"),
                ("[{}];\n\tcp.async.bulk.commit_group;", reg32 tile)
            )
        }
    }
}
