//! `alloc` on the GPU, through the driver's `malloc`.

use core::alloc::{GlobalAlloc, Layout};
use core::arch::nvptx::{free, malloc};

/// The alignment that `malloc` guarantees.
const ALIGNMENT: usize = 16;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: allocations come from `malloc`. One that needs more alignment lies inside a larger
// allocation, whose address is stored just before it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `inner` is between 16 and `align` bytes into the larger allocation. So the stored
        // address fits before it, and `size` bytes fit after it.
        unsafe {
            if layout.align() <= ALIGNMENT {
                return malloc(layout.size()).cast();
            }
            let outer = malloc(layout.size() + layout.align()).cast::<u8>();
            if outer.is_null() {
                return outer;
            }
            let inner = outer.add(layout.align() - outer.addr() % layout.align());
            inner.cast::<*mut u8>().sub(1).write(outer);
            inner
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `alloc`, with this layout.
        unsafe {
            let is_inner = layout.align() > ALIGNMENT;
            free(if is_inner { block.cast::<*mut u8>().sub(1).read() } else { block }.cast());
        }
    }
}
