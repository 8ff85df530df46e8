//! The state and the markers by which the link step lays out a kernel's tiles in shared memory.

use core::panic::Location;

// The builder's link step defines these.
unsafe extern "Rust" {
    /// It becomes a local variable of each kernel.
    static mut FERROKERN_TILE_PAGES: u128;
    safe fn ferrokern_tiled();
    safe fn ferrokern_shares_origins();
    safe fn ferrokern_can_panic() -> bool;
    safe fn ferrokern_tile_memory(place: &Location<'_>, end: usize);
    safe fn ferrokern_tile_rule(place: &Location<'_>, holds: bool, text: &'static &'static str);
}

/// Marks the kernel as one that uses tiles.
#[inline(always)]
pub fn note_tiles() {
    ferrokern_tiled();
}

/// Marks the kernel as one that shares out its own tiles, so that any grid covers them.
#[inline(always)]
pub fn note_origins() {
    ferrokern_shares_origins();
}

#[inline(always)]
pub fn tile_pages() -> u128 {
    // SAFETY: each thread has its own variable, and no reference to it is made.
    unsafe { FERROKERN_TILE_PAGES }
}

#[inline(always)]
pub fn set_tile_pages(pages: u128) {
    // SAFETY: each thread has its own variable, and no reference to it is made.
    unsafe { FERROKERN_TILE_PAGES = pages }
}

/// Makes sure that the block's dynamic shared memory reaches `end`, which must fold to a constant.
#[inline(always)]
#[track_caller]
pub fn reserve_for_tiles(end: usize) {
    ferrokern_tile_memory(Location::caller(), end);
}

/// Fails the build with `text`, unless `holds` folds to true.
#[inline(always)]
#[track_caller]
pub fn require(holds: bool, text: &'static &'static str) {
    ferrokern_tile_rule(Location::caller(), holds, text);
}

/// False only if the kernel has no panic.
#[inline(always)]
pub fn can_panic() -> bool {
    ferrokern_can_panic()
}

/// Ends this thread without a report.
#[inline(always)]
pub fn exit() -> ! {
    // SAFETY: a thread may exit anywhere. Barriers stop counting it.
    unsafe { core::arch::asm!("exit;", options(noreturn, nostack)) }
}
