//! What the host and a kernel agree on about sharing out the items of `Groups`.

/// The host sets this bit in the number of items, to say that each thread is a whole group, and computes
/// the values of all its lanes. Only a kernel that was compiled for the CPU reads it.
pub const ALONE: usize = 1 << (usize::BITS - 1);

/// Whether a group can have this many lanes.
pub const fn is_size(lanes: usize) -> bool {
    matches!(lanes, 2 | 4 | 8 | 16 | 32)
}
