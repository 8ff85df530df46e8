//! Turns a matrix in registers into an operand, through the scratch that follows the header in shared memory.

use ferrokern_abi::pipeline::HEADER_BYTES;

use super::boxes::Boxes;
use super::current::is_alone;
use super::fragments::Fragments;
use super::operand::{Owner, fence_accesses};
use super::roles::{check_place, is_producer};
use super::signals::meet_consumers;
use super::stage::Geometry;
use super::{Matrix, Operand};
use crate::entry::unrolled;
use crate::tile::memory::PIPELINED;
use crate::{Plain, platform};

/// This bit of `tile_pages` is set while the scratch is in use.
const IS_TAKEN: u128 = PIPELINED >> 2;

/// The right to use the scratch.
pub(super) struct Scratch {
    /// Restoring the whole word, rather than clearing the bit, lets LLVM see that a loop does not change it.
    pages_before: u128,
}

impl Scratch {
    /// Slower warps may still be reading it, so all consumers must meet before one writes.
    #[inline(always)]
    #[track_caller]
    pub fn take(bytes: usize) -> Self {
        let pages_before = platform::tile_pages();
        let text = &"an operand from `to_operand` must be dropped before the next is made, and before a \
                     reduction of columns";
        platform::require(pages_before & IS_TAKEN == 0, text);
        platform::reserve_for_tiles(HEADER_BYTES + bytes);
        platform::set_tile_pages(pages_before | IS_TAKEN);
        Self { pages_before }
    }

    #[inline(always)]
    pub fn data(&self) -> *mut u8 {
        platform::dynamic_shared().wrapping_add(HEADER_BYTES)
    }
}

impl Drop for Scratch {
    #[inline(always)]
    fn drop(&mut self) {
        #[cfg(not(target_os = "cuda"))]
        if std::thread::panicking() {
            return;
        }
        check_place();
        platform::set_tile_pages(self.pages_before);
    }
}

impl<T: Plain, const R: usize, const C: usize> Matrix<T, R, C> {
    /// Copies it to shared memory, where it can be transposed, or be the right side of a product. This waits for
    /// all warps. A kernel holds at most one such operand at a time.
    #[inline(always)]
    #[track_caller]
    pub fn to_operand(&self) -> Operand<'_, T, R, C> {
        const {
            assert!(
                R > 1
                    && (C * size_of::<T>()).is_multiple_of(32)
                    && size_of::<T>().is_power_of_two()
                    && size_of::<T>() <= 8,
                "an operand has all rows, each with a multiple of 32 bytes, in items of 1, 2, 4 or 8"
            );
        }
        Fragments::<R, C>::check();
        let scratch = Scratch::take(const { Geometry::of::<T>(R, C).bytes() });
        let data = scratch.data();
        // SAFETY: all consumers are here, and the scratch has room for the tile. No product reads it any more,
        // because none with such an operand is left in the background.
        unsafe {
            if is_alone() {
                let (items, geometry) = (self.reader(), const { Geometry::of::<T>(R, C) });
                Fragments::<R, C>::each(|at| {
                    let offset = geometry.locate(at.down, at.across * size_of::<T>());
                    data.add(offset as usize).cast::<T>().write(items.get(at));
                });
            } else if !is_producer() {
                self.write_together(data);
            }
            Operand::new(data, Owner::Scratch(scratch))
        }
    }

    /// # Safety
    /// All consumers must make this call, with the scratch.
    #[cfg_attr(target_os = "cuda", inline(always))]
    #[cfg_attr(not(target_os = "cuda"), cold, inline(never), track_caller)]
    unsafe fn write_together(&self, scratch: *mut u8) {
        let (items, geometry) = (self.reader(), const { Geometry::of::<T>(R, C) });
        // SAFETY: each warp writes its own rows, which the first meeting frees of earlier readers. A row group
        // starts at a multiple of 16 rows, where the swizzle starts afresh.
        unsafe {
            meet_consumers(0);
            for part in unrolled(0..Boxes::<T, R, C>::COUNT) {
                let (group, column) = Boxes::<T, R, C>::group_and_column(part);
                let offset = geometry
                    .unswizzled(Fragments::<R, C>::warp_row(group), column * size_of::<T>());
                Boxes::write(items, part, scratch.add(offset as usize));
            }
            fence_accesses();
            meet_consumers(1);
        }
    }
}
