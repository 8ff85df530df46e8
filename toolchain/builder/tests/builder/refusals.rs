//! Code that must not build, and what its author is told.

use ferrokern_builder::Error;

use crate::kernel_crate::{KernelCrate, assert_mentions};

#[track_caller]
fn assert_refused(items: &str, phrases: &[&str]) {
    match KernelCrate::scratch(items).builder().build() {
        Err(Error::Compile { output, .. }) => assert_mentions(&output, phrases),
        other => panic!("expected a compile error for `{items}`, but got {other:?}"),
    }
}

#[test]
fn a_mutable_slice() {
    assert_refused(
        "#[kernel] pub unsafe fn fill(_out: &mut [f32]) {}",
        &["a kernel cannot take `&mut`", "src/lib.rs:2:"],
    );
}

#[test]
fn a_raw_pointer_in_a_safe_kernel() {
    assert_refused(
        "#[kernel] pub fn fill(_out: *mut f32) {}",
        &["takes a raw pointer must be an `unsafe fn`"],
    );
}

#[test]
fn a_pointer_inside_a_struct_in_a_safe_kernel() {
    assert_refused(
        "pub struct View(pub *const f32, pub usize); #[kernel] pub fn read(_view: View) {}",
        &["cannot take a pointer or reference inside another type"],
    );
}

#[test]
fn a_return_value() {
    assert_refused("#[kernel] pub fn answer() -> u32 { 42 }", &["a kernel returns nothing"]);
}

#[test]
fn an_unknown_option() {
    assert_refused(
        "#[kernel(threads = 64)] pub fn idle() {}",
        &["unknown option `threads`", "max_block_threads"],
    );
}

#[test]
fn a_malformed_architecture() {
    assert_refused(
        "#[kernel(min_arch = \"hopper\")] pub fn idle() {}",
        &["expected an architecture such as \"sm_80\""],
    );
}

#[test]
fn a_generic_parameter_without_values() {
    assert_refused("#[kernel] pub fn take<T>(_x: T) {}", &["list the values of `T`"]);
}

#[test]
fn a_shared_static_with_an_initial_value() {
    assert_refused(
        "#[kernel] pub unsafe fn count(out: *mut u32) {
            #[address_space(shared)]
            static mut HISTOGRAM: [u32; 32] = [0; 32];
            let i = warp::lane_id() as usize;
            unsafe { HISTOGRAM[i] += 1; out.write(HISTOGRAM[0]) }
        }",
        &["`HISTOGRAM` has an initial value", "MaybeUninit"],
    );
}

#[test]
fn more_static_shared_memory_than_a_gpu_has() {
    // Each kernel has its own 48 KiB, and `block::sum` takes some of that.
    assert_refused(
        "#[inline(never)] fn tile() -> *mut u32 { shared_array![u32; 12288] }
        #[kernel] pub unsafe fn fits(i: usize) { unsafe { tile().add(i).write_volatile(1) } }
        #[kernel] pub unsafe fn sums(i: usize) { unsafe { tile().add(i).write_volatile(block::sum(1)) } }",
        &["`sums` has", "static shared memory", "48 KiB", "dynamic_shared_mem"],
    );
}

#[test]
fn more_local_memory_than_a_gpu_has() {
    assert_refused(
        "use core::hint::black_box;
        #[inline(never)] fn inner() { black_box(&mut [0u8; 300 << 10]); }
        #[kernel] pub fn fits() { inner() }
        #[kernel] pub fn outer() { black_box(&mut [0u8; 300 << 10]); inner() }",
        &["`outer` has 614", "local memory is 512 KiB"],
    );
}

#[test]
fn options_that_no_gpu_can_meet() {
    for (options, phrase) in [
        ("max_block_threads = 0", "`max_block_threads = 0`, but it must be from 1"),
        ("min_blocks = 1_u64 << 31", "must be from 0 to 2147483647"),
        ("block = (32, 33)", "`block = (32, 33, 1)`, but a block has from 1 to 1024 threads"),
        ("block = [32, 8]", "`block` is a number, or a tuple"),
        ("block = 32, max_block_threads = 32", "leave out `max_block_threads`"),
        ("shared_bytes = 228 << 10", "`shared_bytes = 233472`, but no GPU has more than 232448"),
        ("cluster_blocks = 9", "`cluster_blocks = 9`, but it must be from 1 to 8"),
        ("min_arch = \"sm_81\"", "`min_arch` is sm_81, but it must be one of sm_75, sm_80"),
    ] {
        assert_refused(&format!("#[kernel({options})] pub fn idle() {{}}"), &[phrase]);
    }
}

#[test]
fn a_register_count_that_hopper_lacks() {
    assert_refused(
        "#[kernel] pub unsafe fn idle() { cuda_std::hopper::warpgroup::claim_registers::<100>() }",
        &["a multiple of 8, from 24 to 256"],
    );
}

#[test]
fn a_function_that_nothing_defines() {
    assert_refused(
        "unsafe extern \"C\" { safe fn read_the_clock(); }
        #[kernel] pub fn time() { read_the_clock() }",
        &["do not exist on a GPU: read_the_clock"],
    );
}

#[test]
fn a_crate_without_kernels() {
    assert_refused("pub fn lane() -> u32 { warp::lane_id() }", &["no #[kernel] function"]);
}

/// LLVM ends its process over this, and that must not be the caller's process.
#[test]
fn an_intrinsic_that_a_gpu_lacks() {
    let source = "#![feature(core_intrinsics)]
        #[cuda_std::kernel]
        pub unsafe fn grow(x: f32, out: *mut f32) { unsafe { *out = core::intrinsics::expf32(x) } }";
    let error = KernelCrate::new("cuda_std", source).builder().build().unwrap_err();
    assert_mentions(&error.to_string(), &["generating PTX failed", "no libcall available"]);
}
