//! Runs a kernel's threads on the CPU, for `sim` and `cpu`.

use std::cell::Cell;
use std::sync::Mutex;

use ferrokern_abi::sim::{Argument, Entry};
use ferrokern_abi::tiles;
use ferrokern_sim::{Fault, Grid, Options};

use super::cpu_library::CpuLibrary;
use super::interrupt::is_interrupted;
use super::{Kernel, Launch, Linked, Origin};
use crate::base::fork::lock;
use crate::base::{Device, DeviceKind, Error, Panic, Result, settings, threads};
use crate::runtime::printing;

/// The kernel's code for `device`, which is compiled and loaded on first use.
fn library_of(kernel: Kernel, device: Device) -> Result<&'static CpuLibrary> {
    let checked = match &kernel.program.origin {
        // A closure's integers wrap on every device.
        #[cfg(feature = "jit")]
        Origin::Sources { library: Some(_), .. } => false,
        _ => device.kind() == DeviceKind::Sim,
    };
    kernel.cpu_code().plain[usize::from(checked)]
        .get_or_try_init(|| build(kernel, device, checked).map(Box::new))
}

fn build(kernel: Kernel, device: Device, checked: bool) -> Result<CpuLibrary> {
    let code = match &kernel.program.origin {
        #[cfg(feature = "jit")]
        Origin::Sources { sources, library } => {
            let target = ferrokern_builder::Target::Cpu { checked };
            super::compile::compile(sources, &kernel.cpu_companions(), target, *library)?
        }
        Origin::Built { on_cpu, .. } => on_cpu[usize::from(checked)].to_vec(),
        Origin::Builtin(_) => {
            unreachable!("it is linked in, or else the loops of `cpu` run instead")
        }
        Origin::Ptx => return Err(only_ptx(device)),
    };
    open(kernel, device, &code)
}

pub fn open(kernel: Kernel, device: Device, code: &[u8]) -> Result<CpuLibrary> {
    CpuLibrary::open(&kernel.cpu_companions(), code, settings::debug()?).map_err(|error| {
        Error::Compile(format!("the kernels could not be loaded for {device}: {error:?}"))
    })
}

pub fn only_ptx(device: Device) -> Error {
    Error::Invalid(format!(
        "kernels that were loaded as PTX run only on cuda; load their Rust source to run them on {device}"
    ))
}

/// # Safety
/// The arguments must be what the kernel expects, with addresses in host memory.
pub unsafe fn run(launch: &Launch, device: Device, arguments: &[Argument]) -> Result<()> {
    let (kernel, name) = (launch.kernel, &launch.kernel.signature().name);
    let (entry, compiled) = match kernel.program.origin {
        Origin::Builtin(Linked(Some(entry))) => (entry, None),
        _ => {
            let compiled = library_of(kernel, device)?;
            (compiled.entries[&kernel.index], Some(compiled))
        }
    };
    let (options, launch) = (options(launch, device), simulated(launch, entry, arguments));
    let library = compiled.map(|compiled| &compiled.library);
    let statics = library.map(ferrokern_sim::Library::statics).filter(|statics| statics.size > 0);
    let _reservation =
        compiled.filter(|_| statics.is_some()).map(CpuLibrary::reserve_statics).transpose()?;
    let in_parallel = device.kind() == DeviceKind::Cpu && statics.is_none();
    // SAFETY: the caller guarantees the arguments. A kernel with statics has reserved them, and runs
    // on this thread alone.
    let outcome =
        unsafe { run_grid(name, launch, Options { library, statics, ..options }, in_parallel) };
    printing::deliver(device);
    outcome.map_err(|error| match error {
        Error::KernelPanic(panic) => {
            Panic { is_bad_index: kernel.program.origin.checks_indices(name), ..*panic }.into()
        }
        other => other,
    })
}

/// The options that do not depend on where the kernel's code is.
pub fn options(launch: &Launch, device: Device) -> Options {
    // The engines of closures and of products have only small tiles, and need not reserve the address space.
    let is_engine = match launch.kernel.program.origin {
        Origin::Builtin(_) => launch.kernel.signature().name.starts_with("matmul"),
        #[cfg(feature = "jit")]
        Origin::Sources { library, .. } => library.is_some(),
        _ => false,
    };
    Options {
        has_large_stacks: launch.kernel.signature().is_tiled && !is_engine,
        order: launch.order,
        cluster_blocks: launch.kernel.signature().cluster_blocks,
        arch: Some(device.kernel_arch()),
        ..Options::default()
    }
}

pub fn simulated<'a>(
    launch: &Launch,
    entry: Entry,
    arguments: &'a [Argument],
) -> ferrokern_sim::Launch<'a> {
    let &Launch { grid, block, shared_bytes, .. } = launch;
    ferrokern_sim::Launch { entry, grid, block, shared_bytes: shared_bytes as u32, arguments }
}

/// A function to call while `grid` runs. At Ctrl-C it stops the grid, and sets `was_interrupted`.
pub fn stop_at_interrupt(grid: &Grid<'_>, was_interrupted: &Cell<bool>) -> impl Fn() {
    || {
        if !was_interrupted.get() && is_interrupted() {
            was_interrupted.set(true);
            grid.stop();
        }
    }
}

/// # Safety
/// As for [`Grid::work`], on several threads if `in_parallel`.
unsafe fn run_grid(
    name: &str,
    launch: ferrokern_sim::Launch<'_>,
    options: Options,
    in_parallel: bool,
) -> Result<()> {
    /// Starting a thread costs about as much as this many additions.
    const THREAD_COST: usize = 64;
    let (blocks, threads) = (launch.grid.volume() as usize, launch.block.volume() as usize);
    // A block of one thread may stand for many.
    let cost = if threads == 1 { tiles::THREADS as usize } else { threads } * THREAD_COST;
    let (per_task, pool) = if in_parallel { threads::split(blocks, cost) } else { (1, None) };
    let grid = Grid::new(launch, options, per_task as u64);
    let (was_interrupted, first_error) = (Cell::new(false), Mutex::new(None));
    let poll = stop_at_interrupt(&grid, &was_interrupted);
    let work = |poll: &dyn Fn()| {
        // SAFETY: the caller guarantees the arguments and the statics.
        if let Err(error) = unsafe { grid.work(Some(poll)) } {
            lock(&first_error).get_or_insert(error);
        }
    };
    match pool {
        Some(pool) => {
            let helpers = pool.current_num_threads().min(blocks.div_ceil(per_task)) - 1;
            threads::with_helpers(pool, helpers, &|| work(&|| ()), || work(&poll), &poll);
        }
        None => work(&poll),
    }
    if was_interrupted.get() {
        return Err(Error::Interrupted);
    }
    lock(&first_error).take().map_or(Ok(()), |error| Err(describe(name, error)))
}

pub fn describe(kernel: &str, error: ferrokern_sim::Error) -> Error {
    let ferrokern_sim::Error { block, thread, fault } = error;
    let (place, message) = match fault {
        Fault::Panic(place, message) => (Some(place).filter(|place| place.line > 0), message),
        Fault::DivergentBarrier(ref place, _) => (Some(place.clone()), format!("it {fault}")),
        Fault::Instruction(place, what) => (Some(place), format!("it {what}")),
        other => (None, format!("it {other}")),
    };
    Error::KernelPanic(Box::new(Panic {
        is_promised: false,
        is_bad_index: false,
        kernels: vec![kernel.into()],
        place,
        block,
        thread,
        message: Some(message),
    }))
}
