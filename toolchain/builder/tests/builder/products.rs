//! Kernels that multiply tiles, in a crate that has other kernels too.

use ferrokern_builder::Arch;

use crate::kernel_crate::{KernelCrate, assert_mentions};
use crate::ptx::Ptx;

/// Both kernels can panic. The second also has what the first must not: an atomic outside any closure,
/// and a function that can panic and stays a call.
const MIXED: &str = "
    use cuda_std::atomic::{AtomicU32, Ordering::Relaxed};

    #[kernel]
    pub fn square(mut a: Operands<f16, 2, Shape2<64, 64>>, mut b: Operands<f16, 2, Shape2<64, 64>>,
                  table: &[f32], out: Products<f32, 2, Shape2<64, 64>>) {
        for out in out {
            let product = a.load(out.origin()).times(&b.load(out.origin()));
            out.store(&product.map(|item| table[item as usize]));
        }
    }

    fn follow(links: &[usize], at: usize) -> usize {
        if at == 0 { 1 } else { follow(links, links[at]) * follow(links, at - 1) + 1 }
    }

    #[kernel]
    pub fn tally(links: &[usize], counts: &[AtomicU32]) {
        counts[follow(links, thread::index() as usize)].fetch_add(1, Relaxed);
    }";

#[test]
fn one_module_holds_both_kinds_and_only_the_pipeline_leaves_by_its_barrier() {
    let kernels = KernelCrate::scratch(MIXED);
    let ptx = Ptx::read(&kernels.builder().arch(Arch::SM_90A).build().unwrap());
    assert_eq!(ptx.0.matches(".target sm_90a").count(), 1);
    let definitions = ptx.0.split("\n}\n");
    let (square, others): (String, String) =
        definitions.partition(|text| text.contains(".entry square("));
    assert_mentions(&square, &["wgmma.mma_async", "activemask", "barrier.red.or"]);
    assert!(!square.contains("call"));
    assert_mentions(&others, &[".entry tally(", "call.uni ferrokern_report_panic", "exit;"]);
    assert!(!others.contains("barrier"));
}

#[test]
fn another_kernels_instructions_cannot_change_the_form_unasked() {
    let kernels = KernelCrate::scratch(&format!(
        "{MIXED} #[kernel] pub fn fenced() {{ cuda_std::hopper::tma::fence() }}"
    ));
    let error = kernels.builder().build().unwrap_err().to_string();
    assert_mentions(&error, &["one target", "`square`", "sm_75", "sm_90.", "`build_modules`"]);
    let ptx = Ptx::read(&kernels.builder().arch(Arch::SM_90).build().unwrap());
    ptx.assert_has("mma.sync");
}
