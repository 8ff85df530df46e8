//! Copies sets of kernels out of a crate's bitcode into modules of their own, on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::Result;
use crate::llvm::Module;
use crate::signature::Signature;

const MOST_THREADS: usize = 8;

/// A thread takes up to this many neighbouring modules at once, so that it alone copies their code.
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
        let mut parts = Parts { modules, stack: vec![(modules.len(), Module::parse(bitcode)?)] };
        let mut results = Vec::new();
        loop {
            let first = next_batch.fetch_add(batch_size, Ordering::Relaxed);
            if first >= modules.len() {
                return Ok(results);
            }
            for (index, kernels) in modules.iter().enumerate().skip(first).take(batch_size) {
                results.push((index, work(parts.take(index)?, kernels)?));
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

/// Copies modules out of a crate by bisection. Cloning takes time in proportion to all that is
/// cloned, so cloning the whole crate for each of hundreds of kernels would take minutes.
struct Parts<'a> {
    modules: &'a [Vec<Signature>],
    /// Ever smaller parts of the crate, each with the index of the first module that it lacks.
    stack: Vec<(usize, Module)>,
}

impl Parts<'_> {
    /// A copy of module `index`, which must be greater than in any earlier call.
    fn take(&mut self, index: usize) -> Result<Module> {
        let is_stale = self.stack.last().is_some_and(|&(end, _)| end <= index);
        self.stack.retain(|&(end, _)| end > index);
        let (end, part) = self.stack.last().expect("the whole crate has every module");
        if is_stale {
            keep_only(part, &self.modules[index..*end])?;
        }
        loop {
            let (end, part) = self.stack.last().expect("nothing has been removed");
            let middle = (index + end).div_ceil(2);
            let half = part.clone();
            keep_only(&half, &self.modules[index..middle])?;
            if middle == index + 1 {
                return Ok(half);
            }
            self.stack.push((middle, half));
        }
    }
}

/// Deletes all but the kernels of `modules`, and what they use.
fn keep_only(part: &Module, modules: &[Vec<Signature>]) -> Result<()> {
    for function in part.definitions().filter(|function| function.is_kernel()) {
        let name = function.name();
        if !modules.iter().flatten().any(|kernel| kernel.symbol == name) {
            function.make_internal();
        }
    }
    part.run_passes(c"globaldce", None)
}
