//! Accesses name their address space, and are as wide as the data allows.

use crate::ptx::kernel;

#[test]
fn static_shared_memory_has_shared_accesses() {
    let ptx = kernel("static_shared");
    assert_eq!(ptx.accesses(), THROUGH_SHARED);
    ptx.assert_has(".shared .align 4");
    ptx.assert_has("[256];");
}

#[test]
fn dynamic_shared_memory_has_shared_accesses() {
    let ptx = kernel("dynamic_shared");
    assert_eq!(ptx.accesses(), THROUGH_SHARED);
    ptx.assert_has(".extern .shared .align 1024");
}

const THROUGH_SHARED: [&str; 4] =
    ["ld.global.b32", "st.shared.b32", "ld.shared.b32", "st.global.b32"];

#[test]
fn pointers_inside_a_parameter_have_global_accesses() {
    for symbol in ["pointers_in_struct", "pointers_in_pair"] {
        assert_eq!(kernel(symbol).accesses(), ["ld.global.b32", "st.global.b32"], "{symbol}");
    }
}

#[test]
fn a_constant_is_indexed_where_the_launch_put_it() {
    let ptx = kernel("constant_lookup");
    assert_eq!(ptx.parameters()[0], ".param .align 4 .b8 constant_lookup_param_0[256],");
    assert_eq!(ptx.accesses(), ["st.global.b32"]);
    ptx.assert_lacks(".local");
}

/// Asserts that the kernel only copies `bytes` of global memory, `width` or more at a time.
#[track_caller]
fn assert_copies(symbol: &str, bytes: usize, width: usize) {
    let accesses = kernel(symbol).accesses();
    assert!(accesses.iter().all(|opcode| bytes_moved(opcode) >= width), "{symbol}: {accesses:?}");
    let total = |kind| -> usize {
        accesses.iter().filter(|opcode| opcode.starts_with(kind)).map(|op| bytes_moved(op)).sum()
    };
    let totals = ["ld.global", "st.global", ""].map(total);
    assert_eq!(totals, [bytes, bytes, 2 * bytes], "{symbol}: {accesses:?}");
}

/// 16 for `ld.global.v4.b32`.
fn bytes_moved(opcode: &str) -> usize {
    let numbers = opcode.split('.').filter_map(|part| part[1..].parse::<usize>().ok());
    numbers.product::<usize>() / 8
}

#[test]
fn vectors_move_128_bits_at_a_time() {
    assert_copies("vector_copy_bf16", 16, 16);
    assert_copies("vector_copy_f32", 32, 16);
}

/// LLVM copies plain data in 64-bit words at best. Only `vector` promises more.
#[test]
fn fixed_copies_of_more_than_64_bytes_stay_wide() {
    assert_copies("copy_256_bytes", 256, 8);
    assert_copies("copy_1024_bytes", 1024, 8);
}

#[test]
fn comparing_bytes_and_measuring_text_need_no_c_library() {
    for symbol in ["equal_digests", "equal_slices", "text_length"] {
        assert!(kernel(symbol).accesses().iter().any(|op| op.starts_with("ld.")), "{symbol}");
        kernel(symbol).assert_lacks(".extern");
    }
}
