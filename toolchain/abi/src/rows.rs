//! What the host and a kernel agree on about sharing out the rows of `Rows` and `PerRow`.

/// The host sets this bit in the number of rows, to say that the block's x axis is a team. Each team
/// then has rows of its own, and its vectors start where the row's memory is aligned. A team is a power
/// of two up to a warp, or else the whole block.
///
/// Without it, as under any other launcher, the whole block shares each row, whatever its shape is.
pub const IN_TEAMS: usize = 1 << (usize::BITS - 1);

/// The most vectors of a row that a thread keeps in registers from one pass to the next.
pub const fn held_vectors(item_size: usize) -> usize {
    if item_size <= 4 { 8 } else { 4 }
}

/// The items in a vector: the consecutive columns that go to one thread.
pub const fn lanes(item_size: usize) -> usize {
    if item_size <= 2 { 8 } else { 4 }
}
