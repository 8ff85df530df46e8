//! The state and the checks of tiles, which for a GPU the link step resolves.

use super::{RUNNING, Running, dynamic_shared_bytes, running};

// Every operation on a tile calls these two several times, so inlining them only lengthens the compile.
#[inline(never)]
pub fn tile_pages() -> u128 {
    running().tile_pages
}

#[inline(never)]
pub fn set_tile_pages(tile_pages: u128) {
    RUNNING.set(Some(Running { tile_pages, ..running() }));
}

#[track_caller]
pub fn reserve_for_tiles(end: usize) {
    let most = dynamic_shared_bytes() as usize;
    assert!(
        end <= most,
        "with this tile the kernel needs {end} bytes of shared memory, but a block has {most}"
    );
}

#[inline]
#[track_caller]
pub fn require(holds: bool, text: &'static &'static str) {
    assert!(holds, "{text}");
}
