//! Turns all of a call's arguments into launch parameters.

use std::borrow::Cow;

use ferrokern_abi::groups::ALONE;
use ferrokern_abi::rows::IN_TEAMS;
use ferrokern_abi::{MAX_PARAMETER_RANK, Mode, sim};
use smallvec::SmallVec;

use super::default_grid::Extent;
use super::pipeline::{self, Rings};
use super::slot::{Bound, Slot};
use super::teams::Width;
use super::{Argument, Copier, Kernel, Parameter, arrays, contents, tensor_map};
use crate::base::{Device, Result};
use crate::runtime::{DynArray, Stream};

/// The launch parameters of an absent array. They are as long as those of the largest `View`, and as
/// aligned as a tensor map.
#[repr(C, align(64))]
struct Zeros([u8; Mode::View.launch_size(0, 0, MAX_PARAMETER_RANK)]);

static ZEROS: Zeros = Zeros([0; _]);

/// A call's arguments, each of which has been checked against its parameter.
pub struct Binding<'a> {
    kernel: Kernel,
    device: Device,
    copier: &'a dyn Copier,
    bound: SmallVec<[(&'static Parameter, Bound<'a>); 4]>,
}

impl<'a> Binding<'a> {
    /// One without arguments. It is large, so [`check`](Self::check) fills it where it lies.
    pub fn new(kernel: Kernel, device: Device, copier: &'a dyn Copier) -> Self {
        Self { kernel, device, copier, bound: SmallVec::new() }
    }

    /// Takes the arguments. This makes every check, and touches no device.
    pub fn check(&mut self, stream: &Stream, arguments: &[Argument<'a>]) -> Result<()> {
        let Self { kernel, copier, .. } = *self;
        self.bound.reserve(arguments.len());
        for (parameter, &argument) in kernel.signature().parameters.iter().zip(arguments) {
            self.bound
                .push((parameter, Slot { kernel, parameter }.bind(stream, argument, copier)?));
        }
        kernel.check_overlap(&self.arrays())
    }

    fn arrays(&self) -> impl Iterator<Item = (&'static Parameter, &'a DynArray)> + Clone {
        self.bound.iter().filter_map(|(parameter, bound)| match bound {
            Bound::Array { given, .. } => Some((*parameter, *given)),
            Bound::Value(_) | Bound::Job(_) | Bound::Null => None,
        })
    }

    /// The arrays that the kernel gets, which [`stage`](Self::stage) may have copied.
    #[cfg(feature = "jit")]
    pub fn used_arrays(&self) -> impl Iterator<Item = (&'static Parameter, &DynArray)> {
        self.bound.iter().filter_map(|(parameter, bound)| match bound {
            Bound::Array { used, .. } => Some((*parameter, &**used)),
            Bound::Value(_) | Bound::Job(_) | Bound::Null => None,
        })
    }

    /// The size of the first output that is shared out among threads, or else of the first `PerRow`.
    /// This must come before [`stage`](Self::stage), which adds strides to the lengths.
    pub fn first_output(&self) -> Option<Extent> {
        let shared_out = self.bound.iter().filter(|(parameter, _)| !parameter.is_scatter);
        let outputs = shared_out.filter_map(|(parameter, bound)| {
            let Bound::Array { words, .. } = bound else { return None };
            if let Some(lanes) = parameter.group_lanes {
                return Some(Extent::Groups { len: words[1], lanes });
            }
            Some(match parameter.mode {
                Mode::Output | Mode::Products if !parameter.tile.is_empty() => {
                    Extent::Tiles { count: arrays::tile_count(parameter, words) }
                }
                // How often the kernel visits each tile is not known here.
                Mode::Sums => Extent::Tiles { count: self.device.multiprocessors() as usize },
                Mode::Output => match words[1..] {
                    [len] => Extent::Elements { len, item_size: parameter.size },
                    [ref rows @ .., width] => Extent::Table {
                        rows: rows.iter().product(),
                        height: rows[rows.len() - 1],
                        width,
                        item_size: parameter.size,
                    },
                    [] => return None,
                },
                Mode::Rows => {
                    let width = Some(Width { len: words[2], item_size: parameter.size });
                    Extent::Rows { count: words[1], width, likely_width: None }
                }
                Mode::PerRow => Extent::Rows {
                    count: words[1],
                    width: None,
                    likely_width: self.first_view_width(),
                },
                _ => return None,
            })
        });
        let first = outputs.min_by_key(|extent| matches!(extent, Extent::Rows { width: None, .. }));
        first.or_else(|| self.kernel.signature().takes_any_grid.then(|| self.longest_array()))
    }

    /// Without an output, a grid-stride loop most likely runs over one of the arrays.
    fn longest_array(&self) -> Extent {
        let items = |(parameter, array): (&Parameter, &DynArray)| {
            array.layout().len().saturating_mul(array.dtype().size()) / parameter.size
        };
        Extent::GridStride { len: self.arrays().map(items).max().unwrap_or(0) }
    }

    /// The rows of a `PerRow` have no items, so their vectors are those of items without a size.
    fn first_view_width(&self) -> Option<Width> {
        self.bound.iter().find_map(|(parameter, bound)| match bound {
            Bound::Array { words, .. } if parameter.mode == Mode::View => {
                Some(Width { len: words[parameter.rank], item_size: 0 })
            }
            _ => None,
        })
    }

    /// Tells the kernel that its block is one of teams. This must come after [`stage`](Self::stage).
    pub fn announce_teams(&mut self) {
        for (parameter, bound) in &mut self.bound {
            if let (Mode::Rows | Mode::PerRow, Bound::Array { words, .. }) = (parameter.mode, bound)
            {
                words[1] |= IN_TEAMS;
            }
        }
    }

    /// Tells the kernel that each thread is a whole group. This too must come after [`stage`](Self::stage).
    pub fn announce_lone_groups(&mut self) {
        for (parameter, bound) in &mut self.bound {
            if let (Some(_), Bound::Array { words, .. }) = (parameter.group_lanes, bound) {
                words[1] |= ALONE;
            }
        }
    }

    /// Copies the arrays that the kernel cannot use where they are, and checks the items of arrays
    /// whose type has invalid values.
    pub fn stage(&mut self, stream: &Stream) -> Result<()> {
        let rings =
            self.kernel.signature().pipelined_rows.map(|_| Rings::of(self.kernel, self.device));
        let mut rings = rings.transpose()?.into_iter().flat_map(|it| it.rings);
        for (parameter, bound) in &mut self.bound {
            let Bound::Array { given, used, words } = bound else { continue };
            if parameter.mode.is_tensor_map() {
                let is_addressable = tensor_map::is_addressable(given, parameter.is_written());
                if given.device() != stream.device() || !is_addressable {
                    *used = Cow::Owned(tensor_map::padded_copy(stream, given, self.copier)?);
                }
                if let Some(ring) = parameter.mode.is_staged().then(|| rings.next()).flatten() {
                    *words = pipeline::words(given.shape(), used, ring);
                }
                continue;
            }
            if given.layout().is_empty() {
                continue;
            }
            if given.device() != stream.device() || !arrays::is_usable(parameter, given) {
                let copy = |array: &DynArray| self.copier.copy(stream, array, array.dtype());
                *used = if arrays::keeps_strides(parameter, given) {
                    self.copier.stage(stream, given)?
                } else if parameter.mode == Mode::View
                    && arrays::has_contiguous_items(parameter, given)
                {
                    // It is only misaligned, so a broadcast axis need not be written out.
                    Cow::Owned(copy(&given.distinct())?.broadcast(given.shape()))
                } else {
                    Cow::Owned(copy(given)?)
                };
            }
            contents::prepare(self.kernel, parameter, stream, used, self.copier)?;
            if let Cow::Owned(used) = used {
                let slot = Slot { kernel: self.kernel, parameter };
                slot.check_copy(used)?;
                *words = slot.words(used)?;
            }
            // A contiguous array needs no strides, but a kernel's fast version does.
            if parameter.is_strided
                && let Some(axes) = arrays::output_axes(parameter, used)
            {
                words[1..].copy_from_slice(&axes);
            }
        }
        Ok(())
    }

    /// Calls `launch` with the launch parameters, the arrays that are read, and those that are written.
    pub fn with_parameters<T>(
        &self,
        launch: impl FnOnce(&[sim::Argument], &[&DynArray], &[&DynArray]) -> Result<T>,
    ) -> Result<T> {
        let mut maps = SmallVec::<[_; 8]>::new();
        for (parameter, bound) in &self.bound {
            if let (Some(tensor_box), Bound::Array { given, used, .. }) =
                (&parameter.tensor_box, bound)
            {
                maps.push(tensor_map::encode(self.device, tensor_box, given.shape(), used)?);
            }
        }
        let mut maps = maps.iter();
        let mut parameters = SmallVec::<[_; 16]>::new();
        let mut uses: [SmallVec<[&DynArray; 8]>; 2] = Default::default();
        for (parameter, bound) in &self.bound {
            let mut data = match bound {
                Bound::Value(value) => value.as_ptr(),
                Bound::Null => ZEROS.0.as_ptr(),
                Bound::Job(job) => {
                    uses[0].extend_from_slice(job.reads);
                    uses[1].extend_from_slice(job.writes);
                    job.bytes.as_ptr().cast()
                }
                Bound::Array { used, words, .. } => {
                    uses[usize::from(parameter.is_written())]
                        .extend((!used.layout().is_empty()).then_some(&**used));
                    match parameter.tensor_box.as_ref().and_then(|_| maps.next()) {
                        Some(map) => std::ptr::from_ref(map).cast(),
                        None => words.as_ptr().cast(),
                    }
                }
            };
            for size in parameter.launch_sizes() {
                parameters.push(sim::Argument { data, size });
                data = match bound {
                    Bound::Array { words, .. } if parameter.mode.is_staged() => {
                        words.as_ptr().cast()
                    }
                    _ => data.wrapping_add(size),
                };
            }
        }
        // A panic must reach whoever reads the caller's array, though the kernel writes only a copy.
        uses[1].extend(self.written_copies().map(|(given, _)| given).filter(|it| !it.is_host()));
        launch(&parameters, &uses[0], &uses[1])
    }

    /// Each of the caller's arrays in whose place the kernel may write a copy, and that copy.
    fn written_copies(&self) -> impl Iterator<Item = (&DynArray, &DynArray)> {
        self.bound.iter().filter_map(|(parameter, bound)| match bound {
            Bound::Array { given, used: Cow::Owned(copy), .. }
                if parameter.is_written() && !given.layout().is_empty() =>
            {
                Some((*given, copy))
            }
            _ => None,
        })
    }

    /// Copies results back to the caller's arrays. If one is a host array, this first waits for the
    /// kernel, and copies nothing if it panicked. Otherwise the copies are only queued.
    pub fn copy_back(&self, stream: &Stream) -> Result<()> {
        if let Some((_, copy)) = self.written_copies().find(|(given, _)| given.is_host()) {
            stream.finish_own(Some(copy.storage()))?;
        }
        self.written_copies().try_for_each(|(given, copy)| self.copier.assign(stream, given, copy))
    }
}
