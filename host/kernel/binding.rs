//! Checks arguments against a kernel's parameters, and turns them into launch parameters.

use std::borrow::Cow;

use ferrokern_abi::{MAX_AXIS_LEN, sim};
use smallvec::SmallVec;

use super::arrays::{self, Words};
use super::grid::Extent;
use super::{Element, Kernel, Mode, Parameter};
use crate::launch::Value;
use crate::layout::Tuple;
use crate::ops::{self, Operand};
use crate::{DType, Device, DynArray, Error, Kind, Layout, Lender, Result, Scalar, Stream};

/// What is passed for one of a kernel's parameters.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// For a slice, an output, a reference or a pointer; or a host array, for an array by value.
    Array(&'a DynArray),
    /// For a number.
    Scalar(Scalar),
    /// For a struct, an array or a 128-bit integer by value.
    Bytes(&'a [u8]),
    /// For anything by value, from a launcher whose types have been checked.
    Typed(&'a Value),
    /// For a raw pointer.
    Null,
}

impl Argument<'_> {
    /// Whether its dtype or kind suits `parameter`. This chooses among a generic kernel's instances.
    pub fn could_be(&self, parameter: &Parameter) -> bool {
        let kind =
            |dtype: DType| if dtype.kind() == Kind::Unsigned { Kind::Signed } else { dtype.kind() };
        match (self, parameter.element.dtype()) {
            (Self::Array(array), Some(_)) => arrays::item_axis(parameter, array).is_some(),
            (Self::Scalar(scalar), Some(dtype)) => kind(scalar.dtype()) <= kind(dtype),
            _ => true,
        }
    }
}

impl std::fmt::Display for Argument<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Array(array) => {
                write!(f, "an array of {} with shape {}", array.dtype(), Tuple(array.shape()))
            }
            Self::Scalar(Scalar::Bool(_)) => f.write_str("a bool"),
            Self::Scalar(Scalar::Int(_) | Scalar::HugeInt(_)) => f.write_str("an int"),
            Self::Scalar(Scalar::Float(_)) => f.write_str("a float"),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
            Self::Typed(value) => write!(f, "a value of {} bytes", value.size()),
            Self::Null => f.write_str("None"),
        }
    }
}

enum Bound<'a> {
    Value(Value),
    Array {
        given: &'a DynArray,
        /// What the kernel gets: `given`, or a copy of it.
        used: Cow<'a, DynArray>,
        /// Its launch parameters.
        words: Words,
    },
}

pub struct Binding<'a> {
    kernel: Kernel,
    bound: Vec<(&'static Parameter, Bound<'a>)>,
}

impl<'a> Binding<'a> {
    /// Makes every check, and touches no device.
    pub fn check(kernel: Kernel, stream: &Stream, arguments: &[Argument<'a>]) -> Result<Self> {
        let pairs = kernel.signature().parameters.iter().zip(arguments);
        let bind = |(parameter, &argument)| {
            Ok((parameter, Slot { kernel, parameter }.bind(stream, argument)?))
        };
        let binding = Self { kernel, bound: pairs.map(bind).collect::<Result<_>>()? };
        for (i, (written, array)) in
            binding.arrays().enumerate().filter(|(_, (parameter, _))| parameter.is_written())
        {
            let mut others =
                binding.arrays().enumerate().filter(|(j, _)| i != *j).map(|(_, other)| other);
            if let Some((other, _)) = others.find(|(_, other)| array.may_overlap(other)) {
                let (written, other) = (&written.name, &other.name);
                return Err(Error::Invalid(kernel.says(format_args!(
                    "`{written}` is written, so it must not overlap `{other}`; pass a copy of one"
                ))));
            }
        }
        Ok(binding)
    }

    fn arrays(&self) -> impl Iterator<Item = (&'static Parameter, &'a DynArray)> {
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

    /// Copies the host arrays that the kernel cannot use where they are.
    pub fn stage(&mut self, stream: &Stream) -> Result<()> {
        for (parameter, bound) in &mut self.bound {
            let Bound::Array { given, used, words } = bound else { continue };
            let is_usable = arrays::is_usable(parameter, given);
            if !given.layout().is_empty() && (given.device() != stream.device() || !is_usable) {
                // A view travels as it lies, unless that leaves its items in pieces.
                *used = match parameter.mode == Mode::View && is_usable {
                    true => ops::staged_input(stream, given)?,
                    false => Cow::Owned(given.copy_to(stream, given.dtype())?),
                };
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
        if copies.peek().is_some() {
            stream.synchronize()?;
        }
        copies.try_for_each(|(given, copy)| ops::assign(stream, given, Operand::Array(copy)))
    }
}

/// One parameter of one kernel.
struct Slot {
    kernel: Kernel,
    parameter: &'static Parameter,
}

impl Slot {
    fn says(&self, message: impl std::fmt::Display) -> String {
        self.kernel.says(format_args!("`{}` {message}", self.parameter.name))
    }

    fn wrong_type(&self, argument: Argument<'_>) -> Error {
        let parameter = self.parameter;
        let needs =
            match (parameter.element.dtype(), parameter.is_by_value(), &parameter.lengths[..]) {
                (Some(dtype), true, []) => format!("a number for {dtype}"),
                (Some(dtype), true, lengths) => {
                    format!("a list or host array of {dtype} with shape {}", Tuple(lengths))
                }
                (Some(dtype), false, []) => format!("an array of {dtype}"),
                (Some(dtype), false, lengths) => {
                    format!("an array of {dtype} whose shape ends in {}", Tuple(lengths))
                }
                (None, true, _) => format!("{} bytes", parameter.size),
                (None, false, _) => {
                    format!("an array whose last axis has {} bytes", parameter.size)
                }
            };
        let before = if parameter.element.dtype().is_some() && parameter.lengths.is_empty() {
            ""
        } else {
            " before that"
        };
        let axes = match arrays::ranks(parameter).into_inner() {
            (0, _) => String::new(),
            (1, 1) => format!(", with 1 axis{before}"),
            (1, _) => format!(", with at least 1 axis{before}"),
            (rank, _) => format!(", with {rank} axes{before}"),
        };
        Error::DType(
            self.says(format_args!(
                "is `{parameter}`, which takes {needs}{axes}, but got {argument}"
            )),
        )
    }

    fn bind<'a>(&self, stream: &Stream, argument: Argument<'a>) -> Result<Bound<'a>> {
        let parameter = self.parameter;
        let is_number = parameter.lengths.is_empty() && parameter.element.dtype().is_some();
        match (argument, parameter.is_by_value()) {
            (Argument::Scalar(scalar), true) if parameter.lengths.is_empty() => self.number(scalar),
            (Argument::Bytes(bytes), true) if bytes.len() == parameter.size && !is_number => {
                Ok(value(bytes))
            }
            (Argument::Typed(value), true) if value.size() == parameter.size => {
                Ok(Bound::Value(value.clone()))
            }
            (Argument::Array(array), true) if array.is_host() => self.small_array(array),
            (Argument::Array(array), false) => self.array(stream, array),
            (Argument::Null, _) if matches!(parameter.mode, Mode::Pointer | Mode::PointerMut) => {
                Ok(value(&[0; 8]))
            }
            _ => Err(self.wrong_type(argument)),
        }
    }

    fn number(&self, scalar: Scalar) -> Result<Bound<'static>> {
        let (element, size) = (self.parameter.element, self.parameter.size);
        let out_of_range = |why: String| {
            Error::Overflow(self.says(format_args!("is `{}`: {why}", self.parameter)))
        };

        match (element, scalar) {
            (Element::Number(dtype), _) if Argument::Scalar(scalar).could_be(self.parameter) => {
                let word =
                    scalar.to_word(dtype).map_err(|error| out_of_range(error.to_string()))?;
                Ok(value(&word.to_le_bytes()[..size]))
            }
            (Element::I128, Scalar::Int(number)) | (Element::U128, Scalar::Int(number @ 0..)) => {
                Ok(value(&number.to_le_bytes()))
            }
            (Element::I128 | Element::U128, Scalar::Int(_) | Scalar::HugeInt(_)) => {
                Err(out_of_range("the number is out of bounds".into()))
            }
            _ => Err(self.wrong_type(Argument::Scalar(scalar))),
        }
    }

    fn small_array(&self, array: &DynArray) -> Result<Bound<'static>> {
        let (dtype, Parameter { element, lengths, size, .. }) = (array.dtype(), self.parameter);
        if element.dtype() != Some(dtype) || array.shape() != &lengths[..] {
            return Err(self.wrong_type(Argument::Array(array)));
        }
        let (mut bytes, layout) = (vec![0; *size], Layout::contiguous(lengths, dtype.size())?);
        // SAFETY: the view has the size of `bytes`, and is gone before they are used.
        let packed = unsafe {
            DynArray::borrowed(
                bytes.as_mut_ptr().expose_provenance(),
                dtype,
                layout,
                true,
                Lender::Host,
                (),
            )
        }?;
        ops::assign(&Device::cpu()?.default_stream(), &packed, Operand::Array(array))?;
        Ok(value(&bytes))
    }

    fn words(&self, array: &DynArray) -> Result<Words> {
        arrays::words(self.parameter, array).ok_or_else(|| self.wrong_type(Argument::Array(array)))
    }

    fn array<'a>(&self, stream: &Stream, array: &'a DynArray) -> Result<Bound<'a>> {
        let (parameter, device, words) = (self.parameter, stream.device(), self.words(array)?);
        let refuse = |why: String| Err(Error::Invalid(self.says(why)));
        if parameter.mode == Mode::Reference && words[1] != 1 {
            return refuse(format!(
                "is `{parameter}`, which takes exactly one, but got {}",
                words[1]
            ));
        }
        if parameter.rank > 1 && words[1..=parameter.rank].iter().any(|&len| len > MAX_AXIS_LEN) {
            let shape = Tuple(array.shape());
            return refuse(format!(
                "has shape {shape}, but an axis of `{parameter}` can have at most {MAX_AXIS_LEN} items"
            ));
        }
        if array.is_host() && stream.is_in_graph() {
            return refuse(ops::NOT_IN_A_GRAPH.into());
        }
        if !array.is_host() && array.device() != device {
            return refuse(format!("is on {}, but this call runs on {device}", array.device()));
        }
        if parameter.is_written() && !array.is_writable() {
            return refuse("is read-only, but the kernel may write it".into());
        }
        if parameter.is_written() && array.layout().may_overlap_itself() {
            return refuse("overlaps itself, but the kernel may write it".into());
        }
        if !array.is_host() && !array.layout().is_empty() {
            self.check_layout(array)?;
        }
        Ok(Bound::Array { given: array, used: Cow::Borrowed(array), words })
    }

    fn check_layout(&self, array: &DynArray) -> Result<()> {
        if arrays::is_usable(self.parameter, array) {
            return Ok(());
        }
        let (shape, strides, align) =
            (Tuple(array.shape()), Tuple(array.layout().strides()), self.parameter.align);
        let whole =
            if self.parameter.mode == Mode::View { "have items that are each" } else { "be" };
        let aligned =
            if align > 1 { format!(" and aligned to {align} bytes") } else { String::new() };
        Err(Error::Invalid(self.says(format_args!(
            "must {whole} contiguous{aligned}, but has shape {shape} and strides \
             {strides} at {:#x}; pass a copy, as from `.copy()` or `.contiguous()`",
            array.address()
        ))))
    }
}

fn value(bytes: &[u8]) -> Bound<'static> {
    Bound::Value(Value::new(bytes))
}
