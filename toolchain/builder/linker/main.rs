//! The link step: turns the LLVM bitcode of a kernel crate into PTX.
//!
//! usage: link BITCODE ARCH FILE           writes all kernels to one file
//!        link BITCODE ARCH FOLDER MEMO    writes each to its own, and remembers it in MEMO
//!
//! The builder compiles this program once, against the pinned compiler's own LLVM. It has no
//! other dependency, so that plain `rustc` can.

extern crate alloc;

#[path = "../../abi/src/arch.rs"]
#[expect(dead_code, reason = "the host library uses the rest")]
mod arch;
mod bools;
mod calls;
mod finish;
mod indices;
mod limits;
mod lines;
mod llvm;
mod local_atomics;
mod memo;
#[allow(dead_code, reason = "the host uses the rest of the table")]
#[path = "../../abi/src/mode.rs"]
mod mode;
mod panics;
mod position;
mod prepare;
mod ptxas;
mod signature;
mod stack;
mod target;

use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, thread};

use arch::Arch;
use llvm::{Machine, Module};
use signature::Signature;

type Result<T> = std::result::Result<T, String>;

/// Cloning the whole module for each kernel takes ten times as long as going through groups.
const GROUP: usize = 16;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match &arguments[..] {
        [bitcode, arch, destination, memo @ ..] if memo.len() <= 1 => run(
            bitcode.as_ref(),
            &arch.to_string_lossy(),
            destination.as_ref(),
            memo.first().map(Path::new),
        ),
        _ => Err("usage: link BITCODE ARCH DESTINATION [MEMO]".into()),
    };
    outcome.map_or_else(
        |message| {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(bitcode: &Path, arch: &str, destination: &Path, memo: Option<&Path>) -> Result<()> {
    let arch = arch.parse::<Arch>().map_err(|error| error.to_string())?;
    llvm::initialise(&[
        // Converting a 128-bit integer is otherwise a library call, which a GPU cannot make.
        c"-expand-fp-convert-bits=64",
        // An array stays in registers only if every loop that indexes it is unrolled.
        c"-unroll-threshold=2400",
        // ptxas unrolls the other loops itself. Doing it twice only costs registers.
        c"-unroll-runtime=false",
    ]);
    let bitcode = fs::read(bitcode).map_err(|e| format!("{}: {e}", bitcode.display()))?;
    let Some(memo) = memo else {
        let (module, kernels) = load(&bitcode)?;
        return write(destination, &generate(module, &kernels, arch)?);
    };
    // Cargo runs a build script again for each profile, and for clippy, on the same bitcode.
    let all = memo::remembered(memo, (&bitcode, arch), || generate_each(&bitcode, arch, memo))?;
    // Kernels of an earlier build may be gone now.
    let _ = fs::remove_dir_all(destination);
    fs::create_dir_all(destination).map_err(|e| format!("{}: {e}", destination.display()))?;
    let mut files = all.split('\0').filter_map(|kernel| kernel.split_once('\n'));
    files.try_for_each(|(symbol, ptx)| write(&destination.join(format!("{symbol}.ptx")), ptx))
}

/// For each kernel: a line with its symbol, its PTX, and a NUL.
fn generate_each(bitcode: &[u8], arch: Arch, memo: &Path) -> Result<String> {
    let next_group = AtomicUsize::new(0);
    let work = || -> Result<String> {
        let ((module, kernels), mut all) = (load(bitcode)?, String::new());
        while let Some(group) =
            kernels.chunks(GROUP).nth(next_group.fetch_add(1, Ordering::Relaxed))
        {
            let part = extract(&module, group)?;
            for kernel in group.chunks(1) {
                let module = extract(&part, kernel)?;
                let inputs = (module.to_bitcode(), signature::header(kernel), arch);
                let ptx = memo::remembered(memo, inputs, || generate(module, kernel, arch))?;
                all.extend([&kernel[0].symbol, "\n", &ptx, "\0"]);
            }
        }
        Ok(all)
    };
    thread::scope(|scope| {
        let count = thread::available_parallelism().map_or(1, usize::from).min(8);
        let spawn = |_| thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work);
        let workers: Vec<_> = (0..count).map(spawn).collect();
        let join = |worker: std::io::Result<thread::ScopedJoinHandle<'_, Result<String>>>| {
            worker.map_err(|e| e.to_string())?.join().map_err(|_| "a worker panicked")?
        };
        workers.into_iter().map(join).collect()
    })
}

fn load(bitcode: &[u8]) -> Result<(Module, Vec<Signature>)> {
    let module = Module::parse(bitcode)?;
    let mut kernels = signature::take_all(&module)?;
    if kernels.is_empty() {
        return Err("there is no #[kernel] function in this code".into());
    }
    kernels.iter().try_for_each(limits::check_options)?;
    position::note_readers(&module, &mut kernels);
    prepare::prepare(&module, &kernels)?;
    signature::check_names(&module)?;
    Ok((module, kernels))
}

/// A copy of `module` with only these kernels, and what they use.
fn extract(module: &Module, kernels: &[Signature]) -> Result<Module> {
    let part = module.clone();
    for function in part.definitions().filter(|function| function.is_kernel()) {
        if !kernels.iter().any(|kernel| kernel.symbol == function.name()) {
            function.make_internal();
        }
    }
    part.run_passes(c"globaldce", None)?;
    Ok(part)
}

fn generate(module: Module, kernels: &[Signature], arch: Arch) -> Result<String> {
    let arch = target::asked_for(kernels, arch)?;
    let kernels = &mut kernels.to_vec();
    finish::finish(&module, &Machine::new(arch)?, arch, kernels)?;
    let arch = target::needed_by(&module, arch);
    finish::set_target(&module, arch);
    limits::check_shared_memory(&module, arch)?;
    indices::hide_sign_extensions(&module);
    lines::point_at_callers(&module);
    let ptx = signature::raise_version(Machine::new(arch)?.emit(&module)?, kernels);
    limits::check_local_memory(&module, &ptx)?;
    let ptx = local_atomics::replace(&lines::drop_libraries(&ptx));
    Ok(signature::header(kernels) + &ptxas::avoid_miscompilation(&ptx))
}

fn write(path: &Path, ptx: &str) -> Result<()> {
    fs::write(path, ptx).map_err(|e| format!("{}: {e}", path.display()))
}
