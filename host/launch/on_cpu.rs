//! Runs a kernel's threads on the CPU, for `sim` and `cpu`.

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use ferrokern_abi::sim::{Argument, Entry, Statics};
use ferrokern_builder::{Sources, Target};
use ferrokern_sim::{Fault, Options};
use libloading::Library;

use super::{Code, Launch, Origin, Program, compile};
use crate::fork::{PerProcess, lock};
use crate::{Device, DeviceKind, Error, Panic, Result, settings, threads};

/// A program as a shared library. It is never unloaded: it has set a panic hook.
pub struct Compiled {
    entries: Vec<Entry>,
    statics: extern "C" fn() -> Statics,
    /// Held while a launch uses the statics.
    turn: PerProcess<Mutex<()>>,
}

impl Compiled {
    fn get(program: &'static Program, device: Device) -> Result<&'static Self> {
        // A closure's integers wrap on every device.
        let checked =
            device.kind() == DeviceKind::Sim && !matches!(program.origin, Origin::Closure(..));
        program.on_cpu[usize::from(checked)]
            .get_or_try_init(|| Self::build(program, device, checked).map(Box::new))
    }

    fn build(program: &Program, device: Device, checked: bool) -> Result<Self> {
        let compiled = |sources: &Sources, library| {
            compile(&mut sources.clone(), Target::Cpu { checked }, library)
        };
        let code = match &program.origin {
            Origin::Sources(sources) => compiled(sources, None)?,
            Origin::Closure(sources, library) => compiled(sources, Some(library))?,
            Origin::Built { on_cpu, .. } => on_cpu[usize::from(checked)].to_vec(),
            Origin::Ptx => {
                return Err(Error::Invalid(format!(
                    "kernels that were loaded as PTX run only on cuda; load their Rust source to run them on {device}"
                )));
            }
        };
        Self::open(program, &code, settings::debug()?).map_err(|error| {
            Error::Compile(format!("the kernels could not be loaded for {device}: {error:?}"))
        })
    }

    fn open(
        program: &Program,
        code: &[u8],
        keep: bool,
    ) -> std::result::Result<Self, Box<dyn std::error::Error>> {
        // The system knows a library by its path, so each needs a new one.
        let mut file = tempfile::Builder::new()
            .prefix("kernels-")
            .suffix(".so")
            .tempfile_in(ferrokern_builder::loadable_folder())?;
        file.write_all(code)?;
        // A debugger reads it whenever it likes.
        file.disable_cleanup(keep);
        // SAFETY: it was compiled from the program's sources, and ferrokern-std gives these symbols
        // these types.
        unsafe {
            let library = &*Box::leak(Box::new(Library::new(file.path())?));
            let entry = |symbol: &str| {
                library.get::<Entry>(&format!("ferrokern_kernel_{symbol}")).map(|entry| *entry)
            };
            let entries = program.signatures.iter().map(|signature| entry(&signature.symbol));
            let (entries, statics) = (
                entries.collect::<std::result::Result<_, _>>()?,
                *library.get("ferrokern_shared_statics")?,
            );
            Ok(Self { entries, statics, turn: PerProcess::new() })
        }
    }
}

/// A launch that other threads may take blocks of.
struct Shared<'a>(ferrokern_sim::Launch<'a>);

// SAFETY: its pointers are to arguments that nothing changes, and blocks are made to run at once.
unsafe impl Sync for Shared<'_> {}

/// # Safety
/// The arguments must be what the kernel expects, with addresses in host memory.
pub unsafe fn run(launch: &Launch, device: Device, arguments: &[Argument]) -> Result<()> {
    let (name, entry, compiled) = match launch.kernel {
        Code::Builtin(instance) => (instance.symbol, instance.entry, None),
        Code::User(kernel) => {
            let compiled = Compiled::get(kernel.program, device)?;
            (&*kernel.signature().name, compiled.entries[kernel.index], Some(compiled))
        }
    };
    let &Launch { grid, block, order, .. } = launch;
    let launch = ferrokern_sim::Launch {
        entry,
        grid,
        block,
        shared_bytes: launch.shared_bytes as u32,
        arguments,
    };
    let statics = compiled.map(|compiled| (compiled.statics)()).filter(|statics| statics.size > 0);
    let _turn = compiled
        .filter(|_| statics.is_some())
        .and_then(|compiled| compiled.turn.get(|| Some(Mutex::default())))
        .map(lock);
    // SAFETY: the caller's promise, and the lock guards the statics.
    let outcome = unsafe {
        if device.kind() == DeviceKind::Cpu && statics.is_none() {
            run_in_parallel(&Shared(launch))
        } else {
            launch.run_with(&Options { blocks: None, order, statics })
        }
    };
    outcome.map_err(|error| describe(name, error))
}

unsafe fn run_in_parallel(launch: &Shared<'_>) -> std::result::Result<(), ferrokern_sim::Error> {
    /// Starting a thread costs about as much as this many additions.
    const THREAD_COST: usize = 64;
    let (failed, first) = (AtomicBool::new(false), Mutex::new(None));
    let work = launch.0.block.volume() as usize * THREAD_COST;
    threads::share_out(launch.0.grid.volume() as usize, work, &|blocks| {
        let Shared(launch) = launch;
        let options =
            Options { blocks: Some(blocks.start as u64..blocks.end as u64), ..Options::default() };
        if failed.load(Ordering::Relaxed) {
            return;
        }
        // SAFETY: the caller's promise.
        if let Err(error) = unsafe { launch.run_with(&options) } {
            failed.store(true, Ordering::Relaxed);
            lock(&first).get_or_insert(error);
        }
    });
    lock(&first).take().map_or(Ok(()), Err)
}

fn describe(kernel: &str, error: ferrokern_sim::Error) -> Error {
    let ferrokern_sim::Error { block, thread, fault } = error;
    let (place, message) = match fault {
        Fault::Panic(place, message) => (Some(place), message),
        Fault::DivergentBarrier(ref place, _) => (Some(place.clone()), format!("it {fault}")),
        other => (None, format!("it {other}")),
    };
    Error::KernelPanic(Box::new(Panic {
        kernels: vec![kernel.into()],
        place,
        block,
        thread,
        message: Some(message),
    }))
}
