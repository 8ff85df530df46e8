//! Barriers and atomics mean in PTX what they meant in Rust.

use crate::ptx::kernel;

#[test]
fn a_block_barrier_is_not_copied_into_branches() {
    kernel("block_barrier").assert_count("bar.sync", 1);
    kernel("block_barrier_in_function").assert_count("bar.sync", 1);
}

#[test]
fn a_barrier_in_inline_assembly_is_not_copied_into_branches() {
    kernel("warp_barrier").assert_count("bar.warp.sync", 1);
}

/// The kernel's fences and atomics in order, without their scopes and types.
fn ordering_of(symbol: &str) -> Vec<String> {
    let name = |opcode: String| match opcode.split('.').collect::<Vec<_>>()[..] {
        ["fence", "sc", ..] => "fence.sc".to_owned(),
        _ => opcode.split('.').next().unwrap().to_owned(),
    };
    kernel(symbol).opcodes(&["fence.", "membar.", "atom."]).into_iter().map(name).collect()
}

#[test]
fn a_relaxed_atomic_has_no_fence() {
    assert_eq!(ordering_of("add_relaxed"), ["atom"]);
    assert_eq!(ordering_of("add_float_relaxed"), ["atom"]);
}

#[test]
fn release_fences_before_an_atomic_and_acquire_after_it() {
    assert_eq!(ordering_of("add_release"), ["fence", "atom"]);
    assert_eq!(ordering_of("add_acquire"), ["atom", "fence"]);
    assert_eq!(ordering_of("add_acq_rel"), ["fence", "atom", "fence"]);
}

#[test]
fn a_sequentially_consistent_atomic_follows_the_strongest_fence() {
    for symbol in ["add_seq_cst", "swap_seq_cst", "add_float_seq_cst"] {
        assert_eq!(ordering_of(symbol), ["fence.sc", "atom", "fence"], "{symbol}");
    }
}

#[test]
fn each_fence_has_its_scope() {
    let scopes = ["cta", "gpu", "sys"].map(|scope| format!("fence.acq_rel.{scope}"));
    assert_eq!(kernel("fences").opcodes(&["fence.", "membar."]), scopes);
}
