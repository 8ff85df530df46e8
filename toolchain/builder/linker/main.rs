//! The link step: turns the LLVM bitcode of a kernel crate into PTX, in two stages.
//!
//! ```text
//! link describe BITCODE FILE             writes the signatures, the modules and prepared bitcode
//! link generate PREPARED ARCH FILE...    adds the PTX of its kernels to the header in each FILE
//! ```
//!
//! With `generate-standalone` in the place of `generate`, the PTX formats what it prints by itself.
//!
//! The builder compiles this program once, against the pinned compiler's own LLVM. It has no
//! other dependency, so that plain `rustc` can. It caches nothing; the builder does that.

extern crate alloc;

#[path = "../../abi/src/arch.rs"]
#[expect(dead_code, reason = "the host library uses the rest")]
mod arch;
mod arrays;
mod atomics;
mod bools;
mod calls;
mod candidates;
mod coefficients;
mod copying;
mod counters;
mod describe;
mod extract;
mod fast_math;
mod findings;
mod finish;
mod generate;
mod held;
mod in_place;
mod indices;
mod inlining;
mod launch_constants;
mod limits;
mod lines;
mod llvm;
mod local_atomics;
mod long;
mod loops;
#[allow(dead_code, reason = "the host uses the rest of the table")]
#[path = "../../abi/src/mode.rs"]
mod mode;
mod not_null;
mod pairs;
mod panics;
mod pipeline;
mod position;
mod prepare;
mod printing;
#[path = "../../abi/src/ptxas.rs"]
mod ptxas;
mod signature;
mod stack;
mod target;
mod tiles;
mod uniformity;
mod unroll;
mod versions;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use arch::Arch;

type Result<T> = std::result::Result<T, String>;

fn main() -> ExitCode {
    llvm::initialise(&[
        // Converting a 128-bit integer is otherwise a library call, which a GPU cannot make.
        c"-expand-fp-convert-bits=64",
        // An array stays in registers only if every loop that indexes it is unrolled.
        c"-unroll-threshold=2400",
        // ptxas unrolls the other loops itself. Doing it twice only costs registers.
        c"-unroll-runtime=false",
        unroll::SIZE_OPTION,
    ]);
    match run(&env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[OsString]) -> Result<()> {
    match arguments {
        [stage, bitcode, file] if stage == "describe" => {
            write(file, &describe::describe(&read(bitcode)?)?)
        }
        [stage, prepared, arch, files @ ..]
            if stage == "generate" || stage == "generate-standalone" =>
        {
            let arch = arch.to_string_lossy().parse::<Arch>().map_err(|error| error.to_string())?;
            let kernels_in = |file| signature::parse(&String::from_utf8_lossy(&read(file)?));
            let modules = files.iter().map(kernels_in).collect::<Result<Vec<_>>>()?;
            let generated = long::map(&read(prepared)?, &modules, |module, kernels| {
                printing::choose_formatter(&module, stage == "generate");
                let generate = || generate::generate(&module, kernels, arch);
                candidates::generate(kernels, arch, stage == "generate", generate)
            })?;
            files.iter().zip(generated).try_for_each(|(file, ptx)| write(file, ptx.as_bytes()))
        }
        _ => {
            Err("usage: link describe BITCODE FILE, or link generate PREPARED ARCH FILE...".into())
        }
    }
}

fn read(path: &OsString) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| format!("{}: {error}", Path::new(path).display()))
}

fn write(path: &OsString, bytes: &[u8]) -> Result<()> {
    fs::write(path, bytes).map_err(|error| format!("{}: {error}", Path::new(path).display()))
}
