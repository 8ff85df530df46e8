//! Turns all of a call's arguments into launch parameters.

use std::borrow::Cow;

use ferrokern_abi::sim;
use smallvec::SmallVec;

use super::grid::Extent;
use super::slot::{Bound, Slot};
use super::{Argument, Copier, Kernel, Mode, Parameter, arrays, contents};
use crate::base::Result;
use crate::runtime::{DynArray, Stream};

pub struct Binding<'a> {
    kernel: Kernel,
    copier: &'a dyn Copier,
    bound: Vec<(&'static Parameter, Bound<'a>)>,
}

impl<'a> Binding<'a> {
    /// Makes every check, and touches no device.
    pub fn check(
        kernel: Kernel,
        stream: &Stream,
        arguments: &[Argument<'a>],
        copier: &'a dyn Copier,
    ) -> Result<Self> {
        let mut bound = Vec::with_capacity(arguments.len());
        for (parameter, &argument) in kernel.signature().parameters.iter().zip(arguments) {
            bound.push((parameter, Slot { kernel, parameter }.bind(stream, argument, copier)?));
        }
        let binding = Self { kernel, copier, bound };
        kernel.check_overlap(&binding.arrays())?;
        Ok(binding)
    }

    fn arrays(&self) -> impl Iterator<Item = (&'static Parameter, &'a DynArray)> + Clone {
        self.bound.iter().filter_map(|(parameter, bound)| match bound {
            Bound::Array { given, .. } => Some((*parameter, *given)),
            Bound::Value(_) => None,
        })
    }

    /// The size of the first `Output` or `Rows`, or else of the first `PerRow`.
    pub fn first_output(&self) -> Option<Extent> {
        let outputs = self.bound.iter().filter_map(|(parameter, bound)| {
            let Bound::Array { words, .. } = bound else { return None };
            Some(match parameter.mode {
                Mode::Output => match words[1..] {
                    [len] => Extent::Elements(len),
                    [ref rows @ .., width] => Extent::Table {
                        rows: rows.iter().product(),
                        height: rows[rows.len() - 1],
                        width,
                        item_size: parameter.size,
                    },
                    [] => return None,
                },
                Mode::Rows => {
                    Extent::Rows { count: words[1], bytes: Some(words[2] * parameter.size) }
                }
                Mode::PerRow => Extent::Rows { count: words[1], bytes: None },
                _ => return None,
            })
        });
        outputs.min_by_key(|extent| matches!(extent, Extent::Rows { bytes: None, .. }))
    }

    /// Copies the host arrays that the kernel cannot use where they are, and checks the items of
    /// arrays whose type has invalid values.
    pub fn stage(&mut self, stream: &Stream) -> Result<()> {
        for (parameter, bound) in &mut self.bound {
            let Bound::Array { given, used, words } = bound else { continue };
            if given.layout().is_empty() {
                continue;
            }
            let is_usable = arrays::is_usable(parameter, given);
            if given.device() != stream.device() || !is_usable {
                // A view travels as it lies, unless that leaves its items in pieces.
                *used = match parameter.mode == Mode::View && is_usable {
                    true => self.copier.stage(stream, given)?,
                    false => Cow::Owned(self.copier.copy(stream, given, given.dtype())?),
                };
            }
            contents::prepare(self.kernel, parameter, stream, used, self.copier)?;
            if let Cow::Owned(used) = used {
                let slot = Slot { kernel: self.kernel, parameter };
                slot.check_layout(used)?;
                *words = slot.words(used)?;
            }
        }
        Ok(())
    }

    /// Calls `launch` with the launch parameters, the arrays that are read, and those that are written.
    pub fn with_parameters<T>(
        &self,
        launch: impl FnOnce(&[sim::Argument], &[&DynArray], &[&DynArray]) -> T,
    ) -> T {
        let mut parameters = SmallVec::<[_; 16]>::new();
        let mut uses: [SmallVec<[&DynArray; 8]>; 2] = Default::default();
        for (parameter, bound) in &self.bound {
            let mut data = match bound {
                Bound::Value(value) => value.as_ptr(),
                Bound::Array { used, words, .. } => {
                    uses[usize::from(parameter.is_written())]
                        .extend((!used.layout().is_empty()).then_some(&**used));
                    words.as_ptr().cast()
                }
            };
            for size in parameter.launch_sizes() {
                parameters.push(sim::Argument { data, size });
                data = data.wrapping_add(size);
            }
        }
        launch(&parameters, &uses[0], &uses[1])
    }

    /// Brings back the copies that the kernel may have written, unless it panicked.
    pub fn copy_back(&self, stream: &Stream) -> Result<()> {
        let mut copies = self
            .bound
            .iter()
            .filter_map(|(parameter, bound)| match bound {
                Bound::Array { given, used: Cow::Owned(copy), .. } if parameter.is_written() => {
                    Some((given, copy))
                }
                _ => None,
            })
            .peekable();
        if let Some((_, copy)) = copies.peek() {
            stream.finish_own(Some(copy.storage()))?;
        }
        copies.try_for_each(|(given, copy)| self.copier.assign(stream, given, copy))
    }
}
