//! What kernels are compiled for, and the flags that go with it.

use std::ffi::OsString;

use crate::cache::Cache;
use crate::toolchain::{GPU_TARGET, Toolchain};
use crate::{Arch, Error, Result, sysroot};

/// What to compile kernels for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// PTX.
    Gpu(Arch),
    /// A shared library for the simulator.
    Cpu {
        /// Whether overflow checks and debug assertions are on.
        checked: bool,
    },
    /// A checked shared library that reports each access to the simulator's race detector.
    Traced,
}

/// How much a build tells debuggers and profilers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DebugInfo {
    /// Nothing.
    #[default]
    None,
    /// The source line of each GPU instruction, in the kernel's own source. The code stays
    /// optimised.
    LineTables,
    /// All that a debugger needs, with overflow checks and debug assertions. The code is slow.
    Full,
}

impl DebugInfo {
    /// `Full` if `FERROKERN_DEBUG` is `1`, and otherwise `LineTables`.
    pub fn configured() -> Result<Self> {
        let text = std::env::var_os("FERROKERN_DEBUG").unwrap_or_default();
        match text.to_string_lossy().trim() {
            "" | "0" => Ok(Self::LineTables),
            "1" => Ok(Self::Full),
            text => Err(Error::Invalid(format!("FERROKERN_DEBUG must be 0 or 1, not `{text}`"))),
        }
    }
}

/// rustc's flags for the kernel crate on every target. The crate is `no_std` whether it says so or
/// not. The allowed lints are those that kernels written for rust-cuda, or a call of a float's
/// `maximum`, would trigger. The features allow `#[unroll]` on a loop in any function.
const ROOT: [&str; 7] = [
    "-Zcrate-attr=no_std",
    "-Zcrate-attr=feature(proc_macro_hygiene,stmt_expr_attributes)",
    "-Aunused_attributes",
    "-Aunstable_name_collisions",
    "-Astatic_mut_refs",
    "-Aunsafe_op_in_unsafe_fn",
    "-Aunused_unsafe",
];

/// rustc's flags for a crate that reports its accesses. LLVM's ThreadSanitizer pass inserts the
/// calls, and the device library defines the functions that they call.
const TRACING: [&str; 11] = [
    // The optimisers would delete, merge and widen accesses, so only inlining comes before the pass.
    "-Copt-level=0",
    "-Zmir-opt-level=0",
    "-Cno-prepopulate-passes",
    "-Cpasses=always-inline",
    // Otherwise a generic function could come from a library that was compiled without the pass.
    "-Zshare-generics=no",
    // Until functions have its attribute, the pass replaces only atomics. It does not know the
    // minimum and the maximum, so those then become loops of compare-and-swap for its second run.
    "-Cpasses=function(tsan,atomic-expand) forceattrs function(tsan,sroa)",
    "-Cllvm-args=-force-attribute=sanitize_thread",
    "-Cllvm-args=-tsan-instrument-read-before-write -tsan-instrument-func-entry-exit=false",
    // The detector finds an access's line from its call stack, so no two lines may share a call.
    "-Cllvm-args=-enable-tail-merge=false",
    "-Cforce-frame-pointers=yes",
    "-Cdebuginfo=line-tables-only",
];

impl Target {
    pub(crate) fn is_gpu(self) -> bool {
        matches!(self, Self::Gpu(_))
    }

    /// The target's name in folder names. Targets with the same name can share compiled
    /// dependencies.
    pub(crate) fn name(self) -> &'static str {
        if self.is_gpu() { "gpu" } else { "cpu" }
    }

    /// The value for Cargo's `--target`.
    pub(crate) fn tuple(self) -> &'static str {
        if self.is_gpu() { GPU_TARGET } else { "host-tuple" }
    }

    /// rustc's flags for the kernel crate and all of its dependencies.
    pub(crate) fn flags(self, toolchain: &Toolchain, cache: &Cache) -> Result<Vec<OsString>> {
        if !self.is_gpu() {
            // The other three undo the link-time optimisation that `settings` asks for.
            let flags = [
                "--cfg=ferrokern_loaded",
                "-Clto=off",
                "-Clinker-plugin-lto=no",
                "-Cembed-bitcode=no",
            ];
            return Ok(flags.map(OsString::from).into());
        }
        // rustc does not know that a barrier must not be duplicated, so nothing may be optimised
        // until the link step has told LLVM.
        let flags = [
            "-Ctarget-cpu=sm_75",
            // A GPU has no `std`, so a dependency that does not need it need not say so.
            "-Zcrate-attr=no_std",
            "-Aunused_attributes",
            // A workspace's setting for one package overrides the profile. At a lower level rustc
            // leaves out the hints by which the link step inlines.
            "-Copt-level=3",
            "-Cno-prepopulate-passes",
            "-Zmir-enable-passes=-JumpThreading",
            "--sysroot",
        ];
        Ok(flags
            .map(OsString::from)
            .into_iter()
            .chain([sysroot::get(toolchain, cache)?.into()])
            .collect())
    }

    /// The code generation settings, under names that both Cargo's profiles and rustc's `-C` accept,
    /// so that a crate and a single file are compiled alike. On the GPU, link-time optimisation is
    /// what merges the dependencies and `core` into one file. The CPU has no use for it, but Cargo
    /// would compile the macros and their dependencies again for a profile without it.
    pub(crate) fn settings(self) -> [(&'static str, &'static str); 4] {
        let panic = if self.is_gpu() { "abort" } else { "unwind" };
        [("opt-level", "3"), ("codegen-units", "1"), ("lto", "fat"), ("panic", panic)]
    }

    /// The kernel crate's type.
    pub(crate) fn crate_type(self) -> &'static str {
        if self.is_gpu() { "--crate-type=staticlib" } else { "--crate-type=cdylib" }
    }

    /// rustc's further flags for the kernel crate and its dependencies, except the device library.
    pub(crate) fn tracing(self) -> &'static [&'static str] {
        if self == Self::Traced { &TRACING } else { &[] }
    }

    /// rustc's further flags for the kernel crate itself.
    pub(crate) fn root_flags(self, debug: DebugInfo) -> Vec<&'static str> {
        let is_checked = matches!(self, Self::Cpu { checked: true } | Self::Traced);
        let checks: &[_] = match is_checked || debug == DebugInfo::Full {
            true => &["-Coverflow-checks=on", "-Cdebug-assertions=on"],
            false => &[],
        };
        let information: &[_] = match (debug, self.is_gpu()) {
            // Relative file names tell the kernel's own lines from those of libraries.
            _ if self == Self::Traced => &["-Cstrip=none", "-Zremap-cwd-prefix=."],
            // With any more debug information, the PTX is marked `debug`, which turns the driver's
            // optimiser off. Relative file names keep the PTX the same wherever the sources are.
            (DebugInfo::LineTables, true) => {
                &["-Cdebuginfo=line-directives-only", "-Zremap-cwd-prefix=."]
            }
            (DebugInfo::Full, true) => &["-Cdebuginfo=full"],
            (DebugInfo::Full, false) => &["-Cdebuginfo=full", "-Copt-level=0", "-Cstrip=none"],
            _ => &[],
        };
        // The device library turns an abort in `std` into the end of one launch, and reports what
        // `memcmp` reads.
        let linking: &[_] = match self {
            Self::Gpu(_) => &[],
            Self::Cpu { .. } => &["-Clink-arg=-Wl,--wrap=abort"],
            Self::Traced => &["-Clink-arg=-Wl,--wrap=abort,--wrap=memcmp"],
        };
        [&ROOT, checks, information, linking].concat()
    }
}
