//! What `CudaBuilder` makes must print under a loader that formats nothing.

use crate::kernel_crate::KernelCrate;
use crate::ptx::Ptx;

#[test]
fn a_kernel_formats_for_itself_and_calls_printf() {
    let kernels = KernelCrate::scratch(r#"#[kernel] pub fn count(n: u32) { println!("{n:>5}"); }"#);
    let ptx = Ptx::read(&kernels.builder().build().unwrap());
    ptx.assert_has("vprintf");
    ptx.assert_has("pad_integral");
    ptx.assert_lacks("print_unformatted");
}
