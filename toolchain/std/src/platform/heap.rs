//! `alloc` on the GPU, through the driver's `malloc`.

use core::alloc::{GlobalAlloc, Layout};
use core::arch::nvptx::{free, malloc};

/// What `malloc` promises.
const ALIGNMENT: usize = 16;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: blocks come from `malloc`. One that needs more alignment lies inside a larger block,
// whose address is kept just before it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the aligned start is at least 16 bytes into the larger block.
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
