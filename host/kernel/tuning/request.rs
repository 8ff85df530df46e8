//! A call of a tuned kernel, before its candidate is known.

use crate::base::Result;
use crate::kernel::binding::Binding;
use crate::kernel::{Argument, Choice, Copier, Kernel, LaunchConfig};
use crate::runtime::Stream;

/// All that [`Kernel::launch`] takes, and the constants that the call gives.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Where it runs.
    pub stream: &'a Stream,
    /// What the caller has chosen about the launch.
    pub config: &'a LaunchConfig,
    /// One for each parameter.
    pub arguments: &'a [Argument<'a>],
    /// It makes the scratch copies too.
    pub copier: &'a dyn Copier,
    /// A tuned constant that is among them is not tuned.
    pub choices: &'a [Choice],
}

impl<'a> Request<'a> {
    /// Whether `kernel` is a candidate for this call, as `first` is, and has the given constants.
    pub(super) fn admits(&self, first: Kernel, kernel: Kernel) -> bool {
        kernel.signature().competes_with(first.signature())
            && self.choices.iter().all(|choice| choice.holds_for(kernel))
    }

    /// Checks the arguments, which suit either all candidates or none.
    pub(super) fn bind(&self, kernel: Kernel) -> Result<Binding<'a>> {
        kernel.check_count(self.arguments.len())?;
        let mut binding = Binding::new(kernel, self.stream.device(), self.copier);
        binding.check(self.stream, self.arguments).map(|()| binding)
    }

    /// Fails if `kernel` could not be launched for this call. It queues nothing.
    pub(super) fn check_fit(&self, kernel: Kernel) -> Result<()> {
        let output = self.bind(kernel)?.first_output();
        kernel.plan(self.stream.device(), self.config, output).map(drop)
    }
}
