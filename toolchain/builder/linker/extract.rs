//! Copies sets of kernels out of a crate's bitcode into modules of their own, on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{slice, thread};

use crate::Result;
use crate::llvm::Module;
use crate::signature::Signature;

const MOST_THREADS: usize = 8;

/// Every read of a crate's bitcode declares all of its functions. So a thread first copies out up to
/// this many modules together, and then reads each from that copy.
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
        let mut results = Vec::new();
        loop {
            let number = next_batch.fetch_add(1, Ordering::Relaxed);
            let Some(batch) = modules.chunks(batch_size).nth(number) else { return Ok(results) };
            let smaller = (batch.len() > 1).then(|| read(bitcode, batch)).transpose()?;
            let smaller = smaller.map(|module| module.to_bitcode());
            for (offset, kernels) in batch.iter().enumerate() {
                let module = read(smaller.as_deref().unwrap_or(bitcode), slice::from_ref(kernels))?;
                results.push((number * batch_size + offset, work(module, kernels)?));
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

/// The kernels of `modules`, and what they use.
fn read(bitcode: &[u8], modules: &[Vec<Signature>]) -> Result<Module> {
    let is_wanted = |name: &str| modules.iter().flatten().any(|kernel| kernel.symbol == name);
    Module::parse_kernels(bitcode, is_wanted)
}
