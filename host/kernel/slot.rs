//! Checks one argument against its parameter.

use std::borrow::Cow;

use ferrokern_abi::{MAX_AXIS_LEN, Validity};
use smallvec::SmallVec;

use super::arrays::{self, Words};
use super::{Argument, Copier, Element, Job, Kernel, Mode, Parameter, contents, validity};
use crate::base::{DType, Device, Error, Result, Scalar, Tuple};
use crate::kernel::launch::Value;
use crate::runtime::{DynArray, ELEMENT_COPY, NOT_IN_A_GRAPH, Stream};

/// An argument that suits its parameter.
pub enum Bound<'a> {
    Value(Value),
    /// No array, for a parameter that may have none. Its launch parameters are all zeros.
    Null,
    Job(&'a Job<'a>),
    Array {
        given: &'a DynArray,
        /// What the kernel gets: `given`, or a copy of it.
        used: Cow<'a, DynArray>,
        /// Its launch parameters. A tensor map is encoded from `used` instead.
        words: Words,
    },
}

/// One parameter of one kernel.
pub struct Slot {
    pub kernel: Kernel,
    pub parameter: &'static Parameter,
}

impl Slot {
    fn says(&self, message: impl std::fmt::Display) -> String {
        self.kernel.says(format_args!("`{}` {message}", self.parameter.name))
    }

    fn wrong_type(&self, argument: Argument<'_>) -> Error {
        let parameter = self.parameter;
        let needs =
            match (parameter.element.dtype(), parameter.is_by_value(), &parameter.lengths[..]) {
                (Some(DType::Bool), true, []) => "True or False".into(),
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
        let or_none = if parameter.takes_null() { ", or None" } else { "" };
        let misfit = match argument {
            Argument::Array(array) => arrays::misfit(parameter, array.dtype()),
            _ => None,
        };
        Error::DType(match misfit {
            Some(why) => self.says(format_args!(
                "is `{parameter}`, but got {argument}, and {why}; pass records with the same \
                 fields, or their bytes as rows of uint8"
            )),
            None => self.says(format_args!(
                "is `{parameter}`, which takes {needs}{axes}{or_none}, but got {argument}"
            )),
        })
    }

    pub fn bind<'a>(
        &self,
        stream: &Stream,
        argument: Argument<'a>,
        copier: &dyn Copier,
    ) -> Result<Bound<'a>> {
        let parameter = self.parameter;
        let is_number = parameter.lengths.is_empty() && parameter.element.dtype().is_some();
        match (argument, parameter.is_by_value()) {
            (Argument::Scalar(scalar), true) if parameter.lengths.is_empty() => self.number(scalar),
            (Argument::Bytes(bytes), true) if bytes.len() == parameter.size && !is_number => {
                self.checked(bytes)
            }
            (Argument::Typed(value), true) if value.size() == parameter.size => {
                Ok(Bound::Value(value.clone()))
            }
            (Argument::Job(job), true) if job.bytes.len() == parameter.size => Ok(Bound::Job(job)),
            (Argument::Array(array), true) if array.is_host() => self.small_array(array, copier),
            (Argument::Array(array), false) => self.array(stream, array),
            (Argument::Null, _) if parameter.is_optional && parameter.mode == Mode::View => {
                // With a last stride of zero, the launch would miss the kernel's fast version.
                let mut bytes = vec![0; 16 * parameter.rank];
                bytes.extend(parameter.size.to_le_bytes());
                Ok(value(&bytes))
            }
            (Argument::Null, _) if parameter.takes_null() => Ok(Bound::Null),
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
                let word = scalar
                    .to_word_in_range(dtype)
                    .map_err(|error| out_of_range(error.to_string()))?;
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

    fn small_array(&self, array: &DynArray, copier: &dyn Copier) -> Result<Bound<'static>> {
        let (dtype, parameter) = (array.dtype(), self.parameter);
        let fits = match parameter.element.dtype() {
            Some(expected) => dtype == expected && array.shape() == parameter.lengths,
            None => {
                parameter.is_struct()
                    && array.layout().len() * dtype.size() == parameter.size
                    && arrays::misfit(parameter, dtype).is_none()
            }
        };
        if !fits {
            return Err(self.wrong_type(Argument::Array(array)));
        }
        self.checked(&contents::download(&Device::cpu()?.default_stream(), array, copier)?)
    }

    /// `bytes` as the parameter's value, unless they are not valid for its type.
    fn checked(&self, bytes: &[u8]) -> Result<Bound<'static>> {
        if self.parameter.validity() == Validity::AnyBytes {
            return Ok(value(bytes));
        }
        let mut bytes = SmallVec::<[u8; 64]>::from_slice(bytes);
        validity::check_all(self.parameter, &[], &mut bytes)
            .map_err(|why| Error::Invalid(self.kernel.says(why)))?;
        Ok(value(&bytes))
    }

    pub fn words(&self, array: &DynArray) -> Result<Words> {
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
        if matches!(parameter.mode, Mode::Products | Mode::Sums)
            && arrays::tile_count(parameter, &words) > MAX_AXIS_LEN
        {
            let shape = Tuple(array.shape());
            return refuse(format!(
                "has shape {shape}, but `{parameter}` can have at most {MAX_AXIS_LEN} tiles"
            ));
        }
        if array.is_host() && stream.is_in_graph() {
            return refuse(NOT_IN_A_GRAPH.into());
        }
        if !array.is_host() && array.device() != device {
            return refuse(format!("is on {}, but this call runs on {device}", array.device()));
        }
        if parameter.is_written() && array.is_element_copy() {
            return refuse(ELEMENT_COPY.into());
        }
        if parameter.is_written() && !array.is_writable() {
            return refuse("is read-only, but the kernel may write it".into());
        }
        if parameter.is_written() && array.layout().may_overlap_itself() {
            return refuse("overlaps itself, but the kernel may write it".into());
        }
        // A host array, and any array for a tensor map, is copied if its layout does not suit.
        if !array.is_host() && !parameter.mode.is_tensor_map() && !array.layout().is_empty() {
            self.check_layout(array)?;
        }
        Ok(Bound::Array { given: array, used: Cow::Borrowed(array), words })
    }

    /// Fails unless the array is as contiguous as the parameter needs. It need not be aligned, since
    /// the launch copies one that is not.
    fn check_layout(&self, array: &DynArray) -> Result<()> {
        // An `Output` whose strides the kernel cannot take is written through a contiguous copy.
        let takes_strides = matches!(self.parameter.mode, Mode::View | Mode::Output);
        let is_taken = match takes_strides {
            true => arrays::has_contiguous_items(self.parameter, array),
            false => array.layout().is_contiguous(),
        };
        if is_taken {
            return Ok(());
        }
        let (shape, strides) = (Tuple(array.shape()), Tuple(array.layout().strides()));
        let whole = if takes_strides { "have items that are each" } else { "be" };
        // The results would go to a copy, and be lost.
        let advice = match self.parameter.is_written() {
            true => "pass a new array, and assign that to this one afterwards",
            false => "pass a new, contiguous copy of it",
        };
        Err(Error::Invalid(self.says(format_args!(
            "must {whole} contiguous, but has shape {shape} and strides {strides}; {advice}"
        ))))
    }

    /// Fails if the copy that was made for a launch is not aligned enough either.
    pub fn check_copy(&self, copy: &DynArray) -> Result<()> {
        if arrays::is_usable(self.parameter, copy) {
            return Ok(());
        }
        Err(Error::Invalid(self.says(format_args!(
            "must be aligned to {} bytes, which is more than a new array is",
            self.parameter.align
        ))))
    }
}

fn value(bytes: &[u8]) -> Bound<'static> {
    Bound::Value(Value::new(bytes))
}
