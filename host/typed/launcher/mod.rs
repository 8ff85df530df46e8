//! What the launchers that `ferrokern_builder::build` writes rely on. None of it is for direct use.

mod composite;
mod passed;

use std::io;
use std::path::Path;

pub use composite::{ValueOrBytes, encode};
pub use ferrokern_abi::ConstValue;
use ferrokern_abi::tuning::Tuned;
pub use ferrokern_std as device;
use once_cell::race::OnceBox;
pub use passed::{AnyArray, ArrayOf, Passed, WritableArrayOf};
use smallvec::SmallVec;

use super::between_replays;
use crate::base::{Device, Result};
use crate::kernel::launch::{GpuCode, Origin, Program};
use crate::kernel::{Choice, Dim3, Kernel, LaunchConfig, Report, Request, Tuner};
use crate::ops::BuiltinCopier;
use crate::runtime::Stream;

/// Makes a module with the kernels that `ferrokern_builder::build` has compiled in build.rs.
///
/// After `build("kernels.rs")` or `build("kernels")`, write `include_kernels!(kernels)`, or
/// `include_kernels!(pub kernels)`. A kernel `saxpy` then has two functions there, which queue it:
///
/// - `kernels::saxpy(&stream, ...)`, whose grid is set by the kernel's first output;
/// - `kernels::saxpy_with(&stream, config, ...)`, which takes a [`LaunchConfig`].
///
/// `kernels::report::saxpy(device, config)` gives its [`Report`]. A generic kernel has all three for
/// each instance, as in `softmax_f32`. A kernel with `tune(...)` also has launchers whose names leave out
/// the tuned constants, and which run the fastest candidate. The one whose name ends in `_given` takes an
/// `Option` for each of those constants. `kernels::tuning::results()` then gives what was [`Tuned`],
/// and `kernels::tuning::export(path)` writes that to a file.
///
/// | The kernel takes | The function takes |
/// |---|---|
/// | `&[T]`, `View<T, N>`, `InputMap<T, N, B>`, `Operands<T, N, S>`, `&T`, `*const T` | `&Array<T>` |
/// | `Output<T, N>`, `Rows<T>`, `PerRow<T>`, `Groups<T, LANES>`, `Scatter<T, N>`, `Tiles<T, N, S>`, `OutputMap<T, N, B>`, `Products<T, N, S>`, `Sums<T, N, S>`, `*mut T`, a slice of atomics | `&mut Array<T>` |
/// | `Option<&[T]>`, `Option<View<T, N>>`, an `Option` of a tensor map | `Some(&array)`, `Some(&mut array)` if it is written, or `None` |
/// | a number, a `bool`, a `char`, or an array of them | the same |
/// | an `Option` or a tuple of those | the same, or its bytes |
/// | a struct that derives `Plain`, or an `Option` of one | the struct of that name in the module, which is also the `T` of its arrays |
/// | any other struct, or an enum | the type of that name beside the macro, which must be a [`KernelStruct`] |
/// | anything else, such as a generic struct | its bytes |
///
/// Items that are arrays, and structs that do not derive `Plain`, take up the last axes of an array of
/// numbers. Ranks, layouts, those axes and the types of such structs' fields are checked at the launch.
///
/// The functions are `unsafe` if the kernel is, if it writes tuples, or if it takes a type that is not
/// `Plain` in an array of numbers or only as bytes.
#[macro_export]
macro_rules! include_kernels {
    ($visibility:vis $name:ident) => {
        #[doc = concat!("Launchers of the kernels in `", stringify!($name), "`.")]
        #[allow(dead_code, non_snake_case, clippy::all, clippy::pedantic, clippy::restriction)]
        $visibility mod $name {
            include!(concat!(env!("OUT_DIR"), "/ferrokern_", stringify!($name), ".rs"));
        }
    };
}

/// A type that kernels take by value, and that cannot derive [`Plain`](derive@crate::Plain), such as an
/// enum or a struct with a `bool` or a pointer; see [`include_kernels!`].
///
/// # Safety
/// It must have the same definition as every type of its name that a kernel takes, and that must be
/// `repr(C)`, or an integer's `repr`. A file that both sides use ensures it.
#[diagnostic::on_unimplemented(
    message = "a kernel takes `{Self}`, and nothing says that this one has the same definition",
    note = "if the kernel's struct can derive `Plain`, the module of launchers defines it for you",
    note = "otherwise, if this one has the same definition, write `unsafe impl ferrokern::KernelStruct for {Self} {{}}`"
)]
pub unsafe trait KernelStruct: Copy {}

// SAFETY: kernels have the very same types.
unsafe impl KernelStruct for Dim3 {}
// SAFETY: `char` is the same built-in type in a kernel and on the host.
unsafe impl KernelStruct for char {}
// SAFETY: an array is its elements and nothing else.
unsafe impl<T: KernelStruct, const N: usize> KernelStruct for [T; N] {}

/// The `unsafe` block is in this macro, so that launchers compile in a crate that forbids `unsafe`.
#[doc(hidden)]
#[macro_export]
macro_rules! __launch {
    ($embedded:ident, $index:literal, $tunes:expr, $stream:ident, $config:expr, $arguments:expr) => {{
        let arguments = $arguments;
        // SAFETY: the launcher's types are the kernel's, and it is `unsafe` if that is not enough.
        unsafe { $embedded.launch($index, $tunes, $stream, $config, &arguments) }
    }};
}

/// Kernels that are part of the program.
pub struct Embedded {
    ptx: &'static str,
    on_cpu: [&'static [u8]; 2],
    folder: &'static str,
    kernels: OnceBox<Result<(Vec<Kernel>, Tuner)>>,
}

impl Embedded {
    /// `on_cpu` is the code for `cpu` and for `sim`, and `folder` is where the sources were.
    pub const fn new(ptx: &'static str, on_cpu: [&'static [u8]; 2], folder: &'static str) -> Self {
        Self { ptx, on_cpu, folder, kernels: OnceBox::new() }
    }

    /// Launches the kernel at `index`, or if it `tunes`, the best of the candidates that start there.
    /// Those must have the constants that it lists, each after its position among the generics.
    ///
    /// # Safety
    /// As for [`Kernel::launch`]; and an array that the kernel writes must be borrowed for that.
    pub unsafe fn launch(
        &self,
        index: usize,
        tunes: Option<&[(usize, Option<ConstValue>)]>,
        stream: &Stream,
        config: LaunchConfig,
        passed: &[Passed<'_>],
    ) -> Result<()> {
        let (kernels, tuner) = self.loaded()?;
        let arguments: SmallVec<[_; 8]> = passed.iter().map(Passed::argument).collect();
        let (config, arguments, copier) = (&config, &arguments[..], &BuiltinCopier);
        let given = tunes.into_iter().flatten();
        let choices: SmallVec<[_; 4]> =
            given.filter_map(|&(position, value)| Some(Choice::new(position, value?))).collect();
        let request = Request { stream, config, arguments, copier, choices: &choices };
        // SAFETY: the caller guarantees the conditions of `Kernel::launch`, whichever candidate it is.
        let kernel = between_replays(|| unsafe {
            let first = kernels[index];
            let kernel = if tunes.is_some() { tuner.tune(first, &request)? } else { first };
            kernel.launch(stream, config, arguments, copier).map(|()| kernel)
        })?;
        kernel.print_warnings(stream.device());
        Ok(())
    }

    /// The report on the kernel at `index`.
    pub fn report(&self, index: usize, device: Device, config: LaunchConfig) -> Result<Report> {
        self.loaded()?.0[index].report(device, &config)
    }

    /// What tuning has found for its kernels.
    pub fn tuning_results(&self) -> Result<Vec<Tuned>> {
        Ok(self.loaded()?.1.results())
    }

    /// Writes that to a file.
    pub fn export_tuning(&self, path: &Path) -> io::Result<()> {
        self.loaded().map_err(io::Error::other)?.1.export(path)
    }

    fn loaded(&self) -> Result<&(Vec<Kernel>, Tuner)> {
        let load = || {
            let origin = Origin::Built { on_cpu: self.on_cpu, folder: self.folder };
            let program = Program::new(GpuCode::Ptx(self.ptx.into()), origin)?;
            Ok((program.kernels().collect(), Tuner::new(program)))
        };
        self.kernels.get_or_init(|| Box::new(load())).as_ref().map_err(Clone::clone)
    }
}
