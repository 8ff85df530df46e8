//! Checks arguments against a kernel's parameters, and turns them into launch parameters.

use std::borrow::Cow;

use ferrokern_abi::sim;
use smallvec::SmallVec;

use super::{Element, Kernel, Mode, Parameter};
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
    /// For a raw pointer.
    Null,
}

impl Argument<'_> {
    /// Whether its dtype or kind suits `parameter`. This chooses among a generic kernel's instances.
    pub fn could_be(&self, parameter: &Parameter) -> bool {
        let kind =
            |dtype: DType| if dtype.kind() == Kind::Unsigned { Kind::Signed } else { dtype.kind() };
        match (self, parameter.element.dtype()) {
            (Self::Array(array), Some(dtype)) => {
                array.dtype() == dtype && array.shape().ends_with(&parameter.lengths)
            }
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
            Self::Null => f.write_str("None"),
        }
    }
}

/// Room for a value, as aligned as the copy engine's tensor maps.
#[repr(C, align(64))]
#[derive(Clone, Copy)]
struct Chunk([u8; 64]);

enum Bound<'a> {
    Value(SmallVec<[Chunk; 1]>),
    Array {
        given: &'a DynArray,
        /// What the kernel gets: `given`, or a copy of it.
        used: Cow<'a, DynArray>,
        /// Its address and its number of items.
        words: [usize; 2],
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
            Ok((parameter, Slot { kernel, parameter }.bind(stream.device(), argument)?))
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

    /// The number of items in the first `Output`.
    pub fn first_output(&self) -> Option<usize> {
        self.bound.iter().find_map(|(parameter, bound)| match bound {
            Bound::Array { words: [_, len], .. } if parameter.mode == Mode::Output => Some(*len),
            _ => None,
        })
    }

    /// Copies the host arrays that the kernel cannot use where they are.
    pub fn stage(&mut self, stream: &Stream) -> Result<()> {
        for (parameter, bound) in &mut self.bound {
            if let Bound::Array { given, used, words: [address, (1..)] } = bound
                && (given.device() != stream.device() || !is_usable(parameter, given))
            {
                *used = Cow::Owned(given.copy_to(stream, given.dtype())?);
                *address = used.address();
                Slot { kernel: self.kernel, parameter }.check_layout(used)?;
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
                Bound::Value(chunks) => chunks.as_ptr().cast::<u8>(),
                Bound::Array { used, words, .. } => {
                    uses[usize::from(parameter.is_written())]
                        .extend((words[1] > 0).then_some(&**used));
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

fn is_usable(parameter: &Parameter, array: &DynArray) -> bool {
    array.layout().is_contiguous() && array.address().is_multiple_of(parameter.align)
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
        Error::DType(
            self.says(format_args!("is `{parameter}`, which takes {needs}, but got {argument}")),
        )
    }

    fn bind<'a>(&self, device: Device, argument: Argument<'a>) -> Result<Bound<'a>> {
        let parameter = self.parameter;
        let is_number = parameter.lengths.is_empty() && parameter.element.dtype().is_some();
        match (argument, parameter.is_by_value()) {
            (Argument::Scalar(scalar), true) if parameter.lengths.is_empty() => self.number(scalar),
            (Argument::Bytes(bytes), true) if bytes.len() == parameter.size && !is_number => {
                Ok(value(bytes))
            }
            (Argument::Array(array), true) if array.is_host() => self.small_array(array),
            (Argument::Array(array), false) => self.array(device, array),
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

    fn array<'a>(&self, device: Device, array: &'a DynArray) -> Result<Bound<'a>> {
        let (parameter, item_size) = (self.parameter, array.dtype().size());
        let has_items = match parameter.element.dtype() {
            Some(_) => Argument::Array(array).could_be(parameter),
            None => (0..=array.rank()).any(|axis| {
                array.shape()[axis..].iter().product::<usize>() * item_size == parameter.size
            }),
        };
        if !has_items {
            return Err(self.wrong_type(Argument::Array(array)));
        }
        let (len, refuse) = (array.layout().len() * item_size / parameter.size, |why: String| {
            Err(Error::Invalid(self.says(why)))
        });
        if parameter.mode == Mode::Reference && len != 1 {
            return refuse(format!("is `{parameter}`, which takes exactly one, but got {len}"));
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
        if !array.is_host() && len > 0 {
            self.check_layout(array)?;
        }
        // Even an empty slice must have an aligned address that is not null.
        let address = if len == 0 { parameter.align } else { array.address() };
        Ok(Bound::Array { given: array, used: Cow::Borrowed(array), words: [address, len] })
    }

    fn check_layout(&self, array: &DynArray) -> Result<()> {
        if is_usable(self.parameter, array) {
            return Ok(());
        }
        let (shape, strides, align) =
            (Tuple(array.shape()), Tuple(array.layout().strides()), self.parameter.align);
        Err(Error::Invalid(self.says(format_args!(
            "must be contiguous and aligned to {align} bytes, but has shape {shape} and strides \
             {strides} at {:#x}; pass a copy, as from `.copy()` or `.contiguous()`",
            array.address()
        ))))
    }
}

fn value(bytes: &[u8]) -> Bound<'static> {
    let chunk = |part: &[u8]| Chunk(std::array::from_fn(|i| part.get(i).copied().unwrap_or(0)));
    Bound::Value(bytes.chunks(size_of::<Chunk>()).map(chunk).collect())
}
