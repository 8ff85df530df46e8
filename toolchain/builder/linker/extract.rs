//! Copies sets of kernels out of a crate's bitcode into modules of their own, on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::Result;
use crate::llvm::Module;
use crate::signature::Signature;

const MOST_THREADS: usize = 8;

/// A thread copies a batch of modules out of the crate, and then each module out of that batch.
/// With hundreds of kernels, cloning the whole crate for each would take ten times as long.
const LARGEST_BATCH: usize = 16;

/// LLVM's passes recurse deeply on a large unrolled kernel.
const STACK_BYTES: usize = 64 << 20;

/// Calls `work` for each of `modules`, with a copy of `bitcode` that has only its kernels and what
/// they use. The results are in the same order.
pub fn map<T: Send>(
    bitcode: &[u8],
    modules: &[Vec<Signature>],
    work: impl Fn(Module, &[Signature]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.min(MOST_THREADS).min(modules.len());
    let batch_size = (modules.len() / MOST_THREADS).clamp(1, LARGEST_BATCH);
    let next_batch = AtomicUsize::new(0);
    let worker = || -> Result<Vec<(usize, T)>> {
        // An LLVM context serves one thread, so each parses the bitcode for itself.
        let (whole, mut results) = (Module::parse(bitcode)?, Vec::new());
        loop {
            let number = next_batch.fetch_add(1, Ordering::Relaxed);
            let Some(batch) = modules.chunks(batch_size).nth(number) else { return Ok(results) };
            let part = extract(&whole, batch.iter().flatten())?;
            for (index, kernels) in (number * batch_size..).zip(batch) {
                results.push((index, work(extract(&part, kernels.iter())?, kernels)?));
            }
        }
    };
    let mut results = Vec::new();
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
        for started in (0..threads).map(spawn).collect::<Vec<_>>() {
            let handle = started.map_err(|error| error.to_string())?;
            results.extend(handle.join().map_err(|_| "a worker panicked")??);
        }
        Ok::<_, String>(())
    })?;
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// A copy of `module` with only these kernels, and what they use.
fn extract<'a>(
    module: &Module,
    kernels: impl Iterator<Item = &'a Signature> + Clone,
) -> Result<Module> {
    let part = module.clone();
    for function in part.definitions().filter(|function| function.is_kernel()) {
        let name = function.name();
        if !kernels.clone().any(|kernel| kernel.symbol == name) {
            function.make_internal();
        }
    }
    part.run_passes(c"globaldce", None)?;
    Ok(part)
}
