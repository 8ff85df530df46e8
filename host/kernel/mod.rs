//! Kernels, both users' and built-in: where they come from, and the checks before a launch.

mod argument;
mod arrays;
mod binding;
mod choice;
mod config;
mod contents;
mod copier;
mod default_grid;
mod function;
mod grid;
mod groups;
pub(crate) mod launch;
#[cfg(feature = "jit")]
mod module;
mod packed;
mod pipeline;
#[cfg(feature = "jit")]
mod races;
mod report;
mod slot;
mod teams;
pub(crate) mod tensor_map;
mod tiles;
mod tuning;
mod validity;
mod warnings;

use std::fmt::Display;

pub use argument::{Argument, Job};
use binding::Binding;
pub use choice::Choice;
pub use config::{IntoDim3, LaunchConfig};
pub use copier::Copier;
use default_grid::Extent;
pub use ferrokern_abi::signature::Signature;
pub use ferrokern_abi::{ConstValue, Dim3, Element, Field, FieldKind, Generic, Mode, Parameter};
pub use ferrokern_sim::{Location, Order};
pub use function::{Call, Function};
pub use report::Report;
pub use tuning::{Request, Tuner};
pub use warnings::Warning;
#[cfg(feature = "jit")]
pub use {
    ferrokern_builder::{Installation, write_device_library},
    launch::compile::set_up,
    module::Module,
};

use crate::base::{Device, Error, Result};
pub use crate::driver::Resources;
use crate::kernel::launch::Launch;
pub(crate) use crate::kernel::launch::builtin;
pub use crate::kernel::launch::{Kernel, on_interrupt};
use crate::runtime::{DynArray, Stream};

impl Kernel {
    /// Fails unless the kernel has `count` parameters.
    pub fn check_count(self, count: usize) -> Result<()> {
        let parameters = &self.signature().parameters;
        if parameters.len() == count {
            return Ok(());
        }
        let constants = self.signature().generics.iter().filter(|it| it.value.is_some());
        let constants: Vec<_> = constants.map(|it| format!("`{}`", it.name)).collect();
        let advice = match count > parameters.len() && !constants.is_empty() {
            true => format!(". Its constants ({}) go by keyword", constants.join(", ")),
            false => String::new(),
        };
        Err(Error::DType(self.says(format_args!(
            "it takes {} arguments ({}), but got {count}{advice}",
            parameters.len(),
            self.declared()
        ))))
    }

    /// Its parameters as Rust declares them: `x: &[f32], out: Output<f32>`.
    pub fn declared(self) -> String {
        let parameters = self.signature().parameters.iter();
        let list: Vec<_> =
            parameters.map(|parameter| format!("{}: {parameter}", parameter.name)).collect();
        list.join(", ")
    }

    /// Fails if one of `arrays` that the kernel may write overlaps another. A launch checks this too.
    pub fn check_overlap<'a>(
        self,
        arrays: &(impl Iterator<Item = (&'static Parameter, &'a DynArray)> + Clone),
    ) -> Result<()> {
        let numbered = || arrays.clone().enumerate();
        for (i, (output, array)) in numbered().filter(|(_, (it, _))| it.is_written()) {
            let overlapping =
                numbered().find(|(j, (_, other))| i != *j && array.may_overlap(other));
            let Some((_, (other, _))) = overlapping else { continue };
            let advice = match other.is_written() {
                true => "give each its own memory".into(),
                false => format!("pass a copy for `{}`", other.name),
            };
            return Err(Error::Invalid(self.says(format_args!(
                "`{}` is written, so it must not overlap `{}` or be interleaved with it; {advice}",
                output.name, other.name
            ))));
        }
        Ok(())
    }

    /// Checks the arguments and the configuration, and queues the kernel.
    ///
    /// Host arrays are copied to the stream's device, and back if the kernel may write them. The
    /// call then waits. `copier` makes those copies.
    ///
    /// # Safety
    /// If the kernel is an `unsafe fn`, its own conditions must hold. An [`Argument::Typed`] or
    /// an [`Argument::Job`] must be valid for its parameter, and so must the bytes of a struct whose
    /// layout the signature does not have. A job may point only into the arrays that it lists.
    pub unsafe fn launch(
        self,
        stream: &Stream,
        config: &LaunchConfig,
        arguments: &[Argument<'_>],
        copier: &dyn Copier,
    ) -> Result<()> {
        self.with_launch(stream, config, arguments, copier, |launch, binding| {
            // SAFETY: the binding has checked all that the signature says, and the caller the rest.
            binding.with_parameters(|parameters, reads, writes| unsafe {
                launch.run(stream, parameters, reads, writes)
            })
        })
    }

    /// Does all that comes before and after a launch, and leaves the launch itself to `run`.
    fn with_launch<T>(
        self,
        stream: &Stream,
        config: &LaunchConfig,
        arguments: &[Argument<'_>],
        copier: &dyn Copier,
        run: impl FnOnce(&Launch, &Binding<'_>) -> Result<T>,
    ) -> Result<T> {
        let kernel = self.on(stream.device());
        kernel.check_count(arguments.len())?;
        let mut binding = Binding::new(kernel, stream.device(), copier);
        binding.check(stream, arguments)?;
        let output = binding.first_output();
        let launch = kernel.plan(stream.device(), config, output)?;
        binding.stage(stream)?;
        if groups::work_alone(kernel.signature(), stream.device()) {
            binding.announce_lone_groups();
        }
        if config.has_teams(kernel, output) {
            binding.announce_teams();
        }
        let result = run(&launch, &binding)?;
        binding.copy_back(stream).map(|()| result)
    }

    /// Settles the launch for an output of that size, or fails if the kernel does not fit `device`.
    #[inline]
    fn plan(self, device: Device, config: &LaunchConfig, output: Option<Extent>) -> Result<Launch> {
        let (grid, block, shared_bytes) = config.resolve(self, device, output)?;
        groups::check_block(self, block)?;
        Ok(Launch { kernel: self, grid, block, shared_bytes, order: config.order })
    }

    fn says(self, message: impl Display) -> String {
        format!("kernel `{}`: {message}", self.signature().name)
    }
}
