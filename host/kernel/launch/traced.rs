//! Runs a kernel on `sim` under the race detector, from code that is compiled for that alone.

use std::cell::Cell;

use ferrokern_abi::sim::Argument;
use ferrokern_builder::Target;
use ferrokern_sim::{Grid, Options, Race};

use super::{Launch, Origin, compile, on_cpu};
use crate::base::{Device, Error, Result};
use crate::runtime::printing;

impl Launch {
    /// Runs the kernel. If it has a data race, this returns the first, and the bytes of the shared
    /// library that the race's addresses refer to.
    ///
    /// # Safety
    /// The arguments must be what the kernel expects, with addresses in host memory.
    pub unsafe fn find_race(
        &self,
        device: Device,
        arguments: &[Argument],
    ) -> Result<Option<(Race, &'static [u8])>> {
        let kernel = self.kernel;
        let (compiled, code) = kernel.cpu_code().traced.get_or_try_init(|| {
            // Python's kernels have no other origin than these two.
            let Origin::Sources { sources, library } = &kernel.program.origin else {
                return Err(on_cpu::only_ptx(device));
            };
            let code =
                compile::compile(sources, &kernel.cpu_companions(), Target::Traced, *library)?;
            Ok(Box::new((on_cpu::open(kernel, device, &code)?, code)))
        })?;
        let launch = on_cpu::simulated(self, compiled.entries[&kernel.index], arguments);
        let library = &compiled.library;
        let options = Options {
            library: Some(library),
            statics: Some(library.statics()),
            ..on_cpu::options(self, device)
        };
        let _reservation = compiled.reserve_statics()?;
        let (grid, was_interrupted) = (Grid::new(launch, options, 1), Cell::new(false));
        let poll = on_cpu::stop_at_interrupt(&grid, &was_interrupted);
        // SAFETY: the caller guarantees the arguments, the statics are reserved, and only this
        // thread has the grid.
        let outcome = unsafe { grid.find_race(Some(&poll)) };
        printing::deliver(device);
        if was_interrupted.get() {
            return Err(Error::Interrupted);
        }
        let race =
            outcome.map_err(|error| on_cpu::describe(&self.kernel.signature().name, error))?;
        Ok(race.map(|race| (race, &code[..])))
    }
}
