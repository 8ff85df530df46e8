//! What a launcher sees of a module: its version, entry point, parameters and signature.

use crate::ptx::{all_kernels, kernel};

#[test]
fn every_module_is_ascii_ptx_8_0_without_debug_code() {
    assert!(!all_kernels().is_empty());
    for (symbol, ptx) in all_kernels() {
        assert!(ptx.0.is_ascii(), "{symbol}");
        ptx.assert_count(".version 8.0", 1);
        ptx.assert_lacks(", debug");
    }
}

#[test]
fn a_module_has_its_own_kernel_and_no_other() {
    assert!(all_kernels().contains_key("in_private_module"));
    for (symbol, ptx) in all_kernels() {
        ptx.assert_count(".entry", 1);
        ptx.assert_has(&format!(".visible .entry {symbol}("));
    }
}

#[test]
fn a_slice_is_two_parameters_even_through_an_alias() {
    for symbol in ["slice_length", "aliased_slice_length"] {
        let parameters = kernel(symbol).parameters();
        let types: Vec<_> = parameters.iter().map(|line| line.split(' ').nth(1).unwrap()).collect();
        // The third is `out`.
        assert_eq!(types, [".u64"; 3], "{symbol}");
        assert!(kernel(symbol).header().contains(&"parameter x slice 4 4 f32"), "{symbol}");
    }
}

#[test]
fn a_struct_or_a_128_bit_integer_is_one_byte_array() {
    let first = |symbol| kernel(symbol).parameters().remove(0);
    assert_eq!(first("pointers_in_struct"), ".param .align 8 .b8 pointers_in_struct_param_0[24]");
    assert_eq!(first("wide_division"), ".param .align 16 .b8 wide_division_param_0[16],");
}

#[test]
fn launch_bounds_reach_the_entry_point() {
    kernel("bounded").assert_has(".maxntid 128");
    kernel("bounded").assert_has(".minnctapersm 3");
    kernel("described_f16_3").assert_has(".minnctapersm 1");
    kernel("total_lookup").assert_lacks(".maxntid");
    kernel("unbounded").assert_lacks(".reqntid");
    kernel("unbounded").assert_lacks(".minnctapersm");
}

#[test]
fn a_cluster_size_reaches_the_entry_point() {
    kernel("clustered").assert_has(".target sm_90a");
    kernel("clustered").assert_has(".reqnctapercluster 2, 1, 1");
}

#[test]
fn the_target_rises_to_what_the_instructions_need() {
    kernel("implies_ampere").assert_has(".target sm_80");
    kernel("implies_hopper").assert_has(".target sm_90");
    kernel("implies_hopper").assert_lacks("sm_90a");
    kernel("implies_hopper").assert_has(".reqnctapercluster 2, 1, 1");
    kernel("implies_wgmma").assert_has(".target sm_90a");
}

#[test]
fn the_header_describes_the_kernel() {
    let expected = [
        "ferrokern-ptx 2",
        "kernel described_f16_3",
        "name described",
        "generic T f16",
        "generic N 3",
        "min_arch sm_80",
        "doc Takes one of each.",
        r"doc Caf\u{e9} \u{5c} bar.",
        "const N usize 3",
        "max_block_threads 64",
        "parameter count value 8 8 u64",
        "written usize",
        "element usize",
        "parameter values slice 2 2 f16",
        "written &[f16]",
        "parameter total reference 4 4 atomic_f32",
        "written &AtomicF32",
        "parameter table constant 12 2 [[u16;3];2]",
        "written Constant<'_, [[u16; 3]; 2]>",
        "parameter from pointer 1 1 i8",
        "written *const i8",
        "parameter to pointer_mut 8 8 f64",
        "written *mut f64",
        "parameter transfer value 24 8 struct",
        "written Transfer",
        "element Transfer",
        "stateless",
    ];
    assert_eq!(kernel("described_f16_3").header(), expected);
}
