//! Clusters: blocks that run at the same time and can reach each other's shared memory.
//!
//! `#[kernel(cluster_blocks = N)]` groups each `N` neighbouring blocks along x, so a block's rank
//! in its cluster is `block_idx_x() % N`.

/// Waits for every thread of every block in the cluster, and orders their memory accesses.
///
/// # Safety
/// Every thread of the cluster that has not ended must make this call.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn sync() {
    // SAFETY: the caller guarantees that every running thread of the cluster makes this call.
    unsafe { instruction!(ClusterSync => "barrier.cluster.arrive;", "barrier.cluster.wait;") }
}
