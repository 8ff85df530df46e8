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
    let error =
        KernelCrate::new("noyaux accélérés", "cuda_std", source).builder().build().unwrap_err();
    assert_mentions(&error.to_string(), &["generating PTX failed", "no libcall available"]);
}
