//! Runs a kernel under the simulator's race detector, and describes the race that it finds.

use ferrokern_builder::{source_line, static_at};
use ferrokern_sim::{AccessKind, Memory, Race, RacingAccess};

use super::binding::Binding;
use super::{Argument, Copier, Kernel, LaunchConfig};
use crate::base::{DeviceKind, Error, Result};
use crate::runtime::Stream;

impl Kernel {
    /// Like [`launch`](Self::launch) on `sim`, but it records every access to memory. It returns a
    /// description of the first data race, if there is one.
    ///
    /// # Safety
    /// As for `launch`, except that the kernel may have races.
    pub unsafe fn find_race(
        self,
        stream: &Stream,
        config: &LaunchConfig,
        arguments: &[Argument<'_>],
        copier: &dyn Copier,
    ) -> Result<Option<String>> {
        if stream.device().kind() != DeviceKind::Sim {
            return Err(Error::Invalid(self.says("races can be found only on sim")));
        }
        self.with_launch(stream, config, arguments, copier, |launch, binding| {
            // SAFETY: the binding has checked all that the signature says, and the caller the rest.
            // `sim` keeps its arrays in host memory.
            let found = binding.with_parameters(|parameters, _, _| unsafe {
                launch.find_race(stream.device(), parameters)
            })?;
            Ok(found.map(|(race, library)| self.describe_race(&race, library, binding)))
        })
    }

    /// `library` is the file of the code that has run.
    fn describe_race(self, race: &Race, library: &[u8], binding: &Binding<'_>) -> String {
        let [first, second] = race.accesses.each_ref().map(|it| describe_access(it, library));
        let missing = match race.accesses[0].block == race.accesses[1].block {
            _ if race.lacks_only_fence => "No `tma::fence` comes between the two",
            _ if race.accesses[0].is_in_background => {
                "No wait for the first comes before the second"
            }
            true => "No barrier comes between the two",
            false => "They are in different blocks, and no release and acquire order the two",
        };
        format!(
            "kernel `{}` has a race on {}:\n  {first}\n  {second}\n{missing}.",
            self.signature().name,
            describe_memory(race.memory, library, binding)
        )
    }
}

fn describe_access(access: &RacingAccess, library: &[u8]) -> String {
    let RacingAccess { block, thread, kind, stack, is_in_background } = access;
    let verb = match kind {
        AccessKind::Read => "reads it",
        AccessKind::Write => "writes it",
        AccessKind::AtomicRead => "reads it atomically",
        AccessKind::AtomicWrite => "writes it atomically",
        AccessKind::AtomicUpdate => "updates it atomically",
    };
    let place = match source_line(library, stack) {
        Some((file, line, column)) => format!("{file}:{line}:{column}"),
        None => "an unknown line".into(),
    };
    let how = if *is_in_background { " in the background" } else { "" };
    format!("block {block}, thread {thread} {verb}{how} at {place}")
}

fn describe_memory(memory: Memory, library: &[u8], binding: &Binding<'_>) -> String {
    let in_static = |kind: &str, address| match static_at(library, address) {
        Some((name, offset)) => format!("the {kind} `{name}`, at byte {offset}"),
        None => format!("a {kind}, outside its bounds"),
    };
    match memory {
        Memory::DynamicShared(offset) => format!("dynamic shared memory, at byte {offset}"),
        Memory::SharedStatic(address) => in_static("shared static", address),
        Memory::Static(address) => in_static("static", address),
        Memory::Other(address) => {
            let found = binding.used_arrays().find(|(_, array)| array.bytes().contains(&address));
            let Some((parameter, array)) = found else {
                return format!("the memory at {address:#x}, which is in none of its arrays");
            };
            let offset = address.wrapping_sub(array.address()).cast_signed();
            let item = offset.div_euclid(parameter.size.max(1).cast_signed());
            format!("`{}`, at byte {offset} (item {item})", parameter.name)
        }
    }
}
