//! A call without its arrays, as plain words that a compiled program can hold.
//!
//! A compiler such as XLA knows a call's numbers, constants and shapes long before the arrays have
//! memory. [`Function::pack`] checks the call then, and [`Function::launch_packed`] runs it later.
//!
//! The words are the instance, the [`LaunchConfig`], the constants, and a tag for each parameter. The
//! tag of a parameter that is passed by value is followed by its bytes.

use ferrokern_abi::Validity;
use smallvec::SmallVec;

use super::choice::value_of;
use super::launch::Value;
use super::slot::{Bound, Slot};
use super::{Argument, Choice, Copier, Dim3, Function, Kernel, LaunchConfig, Mode, Request};
use crate::base::{Error, Result};
use crate::runtime::{DynArray, Stream};

/// It stands for a part of the configuration that the call leaves open.
const NOT_GIVEN: u64 = u64::MAX;

const NULL: u64 = 0;
const ARRAY: u64 = 1;
const VALUE: u64 = 2;

impl Function {
    /// Checks the arguments of `request` for `first`, which is one of the instances, and packs all but
    /// the arrays. Of those it looks only at the dtypes and layouts.
    pub fn pack(&self, first: Kernel, request: &Request<'_>) -> Result<Vec<u64>> {
        first.check_count(request.arguments.len())?;
        let mut words = vec![self.position(|it| std::ptr::eq(it.signature(), first.signature()))];
        for size in [request.config.grid, request.config.block] {
            words.extend(size.map_or([NOT_GIVEN; 3], |it| [it.x, it.y, it.z].map(u64::from)));
        }
        words.push(request.config.shared_bytes.map_or(NOT_GIVEN, |bytes| bytes as u64));
        words.push(request.choices.len() as u64);
        for choice in request.choices {
            // A constant's value is named by an instance that has it.
            words.extend([choice.0 as u64, self.position(|it| choice.holds_for(it))]);
        }
        for (parameter, &argument) in first.signature().parameters.iter().zip(request.arguments) {
            let slot = Slot { kernel: first, parameter };
            match (argument, slot.bind(request.stream, argument, request.copier)?) {
                (Argument::Null, _) => words.push(NULL),
                (Argument::Typed(_) | Argument::Job(_), _) => {
                    unreachable!("only Rust's launchers pass these, and their padding is no word")
                }
                (_, Bound::Value(value)) => {
                    // SAFETY: the value was copied from a number or from a slice of bytes, so all of
                    // it is initialised.
                    let bytes = unsafe { std::slice::from_raw_parts(value.as_ptr(), value.size()) };
                    words.push(VALUE);
                    words.extend(bytes.chunks(size_of::<u64>()).map(little_endian));
                }
                _ if parameter.validity() == Validity::Restricted
                    && parameter.mode != Mode::PointerMut =>
                {
                    return Err(Error::Invalid(first.says(format_args!(
                        "`{}` is `{parameter}`, whose values must be checked before each launch, which \
                         a compiled program cannot wait for; take integers, and convert them in the kernel",
                        parameter.name
                    ))));
                }
                _ => words.push(ARRAY),
            }
        }
        Ok(words)
    }

    /// Queues a packed call. `reads` and `writes` are its arrays, each in the order of the parameters.
    ///
    /// # Safety
    /// `words` must be what [`pack`](Self::pack) gave for this function. If the kernel is an
    /// `unsafe fn`, its own conditions must hold.
    ///
    /// # Panics
    /// If there are too few arrays.
    pub unsafe fn launch_packed(
        &self,
        stream: &Stream,
        words: &[u64],
        [reads, writes]: [&[DynArray]; 2],
        copier: &dyn Copier,
    ) -> Result<()> {
        let mut words = words.iter().copied();
        let mut next = || words.next().expect("a packed call is whole");
        let first = self.instances()[next() as usize];
        let [grid, block] = [(); 2].map(|()| {
            let [x, y, z] = [next(), next(), next()];
            (x != NOT_GIVEN).then(|| Dim3::new(x as u32, y as u32, z as u32))
        });
        let shared_bytes = Some(next()).filter(|&it| it != NOT_GIVEN).map(|it| it as usize);
        let config = &LaunchConfig { grid, block, shared_bytes, ..LaunchConfig::new() };
        let choices = (0..next()).map(|_| {
            let (position, holder) = (next() as usize, self.instances()[next() as usize]);
            Choice(position, value_of(holder, position).expect("only a constant can be chosen"))
        });
        let choices: &[Choice] = &choices.collect::<SmallVec<[_; 4]>>();

        let parameters = &first.signature().parameters;
        let unpacked = parameters.iter().map(|parameter| {
            let tag = next();
            let size = if tag == VALUE { parameter.size } else { 0 };
            let words = (0..size.div_ceil(size_of::<u64>())).flat_map(|_| next().to_le_bytes());
            (tag, Value::new(&words.collect::<SmallVec<[u8; 64]>>()[..size]))
        });
        let unpacked: Vec<_> = unpacked.collect();
        let mut arrays = [reads.iter(), writes.iter()];
        let arguments = parameters.iter().zip(&unpacked).map(|(parameter, (tag, value))| {
            let arrays = &mut arrays[usize::from(parameter.is_written())];
            match *tag {
                NULL => Argument::Null,
                ARRAY => Argument::Array(arrays.next().expect("the call has all of its arrays")),
                _ => Argument::Typed(value),
            }
        });
        let arguments: &[Argument<'_>] = &arguments.collect::<SmallVec<[_; 8]>>();

        let request = Request { stream, config, arguments, copier, choices };
        // SAFETY: `pack` has checked each value for its parameter, and the caller guarantees the rest.
        unsafe {
            let kernel = self.tuner().tune(first, &request)?;
            kernel.launch(stream, config, arguments, copier)?;
            kernel.print_warnings(stream.device());
        }
        Ok(())
    }

    fn position(&self, is_wanted: impl Fn(Kernel) -> bool) -> u64 {
        let found = self.instances().iter().position(|&instance| is_wanted(instance));
        found.expect("it comes from this function") as u64
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}
