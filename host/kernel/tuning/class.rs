//! Sorts calls into classes, within each of which one candidate is taken to be the fastest.

use smallvec::SmallVec;

use super::request::Request;
use crate::base::{DType, DeviceKind, Layout, Scalar};
use crate::kernel::arrays::keeps_strides;
use crate::kernel::{Argument, Choice, Dim3, Element, Kernel, Parameter};

/// The width of a vector access, and the alignment that TMA needs.
const VECTOR_BYTES: usize = 16;

/// What tuning tells apart about a call. It is made for every call, so it is only numbers.
#[derive(PartialEq, Eq, Hash)]
pub struct Class {
    /// The address of the first candidate's signature, which stands for the other generic arguments.
    first: usize,
    device: DeviceKind,
    /// That of `sim` can change.
    arch: u32,
    /// The tuned constants that the call gives.
    overrides: SmallVec<[Choice; 2]>,
    /// For each argument, the number of its [`marks`] and then those.
    marks: SmallVec<[u8; 48]>,
    grid: Option<[u8; 3]>,
    /// These two decide which candidates fit, so they are not rounded.
    block: Option<[u32; 3]>,
    shared_bytes: Option<usize>,
}

/// The marks from here on are not lengths, and index [`WORDS`].
const FIRST_WORD: u8 = 128;
const WORDS: [&str; 6] = ["None", "false", "true", " transposed", " strided", " unaligned"];
const NONE: u8 = FIRST_WORD;
const FALSE: u8 = FIRST_WORD + 1;
const TRUE: u8 = FIRST_WORD + 2;
const TRANSPOSED: u8 = FIRST_WORD + 3;
const STRIDED: u8 = FIRST_WORD + 4;
const UNALIGNED: u8 = FIRST_WORD + 5;

impl Class {
    pub fn of(first: Kernel, request: &Request<'_>) -> Self {
        let mut all = SmallVec::new();
        for (parameter, &argument) in first.signature().parameters.iter().zip(request.arguments) {
            let count = all.len();
            all.push(0);
            marks(parameter, argument, |mark| all.push(mark));
            all[count] = (all.len() - count - 1) as u8;
        }
        let axes = |Dim3 { x, y, z }| [x, y, z];
        let overrides = request.choices.iter().filter(|choice| choice.overrides_tuning(first));
        Self {
            first: std::ptr::from_ref(first.signature()).addr(),
            device: request.stream.device().kind(),
            arch: request.stream.device().kernel_arch().number(),
            overrides: overrides.copied().collect(),
            marks: all,
            grid: request.config.grid.map(|grid| axes(grid).map(|len| bucket(len as usize))),
            block: request.config.block.map(axes),
            shared_bytes: request.config.shared_bytes,
        }
    }

    /// The class as text, such as `T=f32, x=1024x64 transposed, bias=None`. Stored results go by it, so
    /// it must stay the same in later releases. `candidate` is any that the call may run.
    pub fn describe(&self, candidate: Kernel) -> String {
        let signature = candidate.signature();
        let generics = signature.generics.iter().enumerate().filter(|(position, generic)| {
            !generic.is_tuned || self.overrides.iter().any(|choice| choice.0 == *position)
        });
        let mut parts: Vec<_> = generics.map(|(_, generic)| generic.to_string()).collect();
        let mut rest = self.marks.iter().copied();
        for parameter in &signature.parameters {
            let count = rest.next().unwrap_or(0);
            let own: Vec<_> = rest.by_ref().take(count.into()).collect();
            parts.extend((count > 0).then(|| format!("{}={}", parameter.name, text_of(&own))));
        }
        parts.extend(self.grid.map(|grid| format!("grid={}", text_of(&grid))));
        parts.extend(self.block.map(|[x, y, z]| format!("block={x}x{y}x{z}")));
        parts.extend(self.shared_bytes.map(|bytes| format!("shared_bytes={bytes}")));
        parts.join(", ")
    }
}

/// Tells `mark` what matters about an argument. A number does not, because it is as likely to be a seed or
/// a step as a size, and each new class makes a call wait.
fn marks(parameter: &Parameter, argument: Argument<'_>, mut mark: impl FnMut(u8)) {
    let is_bool = parameter.element == Element::Number(DType::Bool) && parameter.lengths.is_empty();
    let flag = |is_set| if is_set { TRUE } else { FALSE };
    match argument {
        Argument::Null => mark(NONE),
        Argument::Scalar(Scalar::Bool(is_set)) if is_bool => mark(flag(is_set)),
        Argument::Typed(value) if is_bool && value.size() == 1 => {
            // SAFETY: a typed value is valid for its parameter, so this is the one byte of a `bool`.
            mark(flag(unsafe { value.as_ptr().read() } != 0));
        }
        Argument::Array(array) if !parameter.is_by_value() => {
            let shape = if array.rank() == 0 { &[1] } else { array.shape() };
            shape.iter().for_each(|&len| mark(bucket(len)));
            // A host array counts as its copy on the device, which starts at an aligned address.
            if !array.is_host() {
                layout_marks(array.layout(), array.address(), mark);
            } else if keeps_strides(parameter, array) && array.distinct().layout().is_dense() {
                layout_marks(array.layout(), 0, mark);
            } else if let Ok(copy) = Layout::contiguous(array.shape(), array.dtype().size()) {
                layout_marks(&copy, 0, mark);
            }
        }
        _ => {}
    }
}

fn layout_marks(layout: &Layout, address: usize, mut mark: impl FnMut(u8)) {
    let size = layout.item_size as isize;
    let strides = || layout.long_axes().map(|(_, stride)| stride);
    if strides().next_back().is_some_and(|last| last != size) {
        if !strides().any(|stride| stride == size) {
            return mark(STRIDED);
        }
        mark(TRANSPOSED);
    }
    let offsets = strides().filter(|&it| it != size).fold(address, |bits, it| bits | it as usize);
    if !offsets.is_multiple_of(VECTOR_BYTES) {
        mark(UNALIGNED);
    }
}

/// Zero for zero, and else one more than the logarithm of the next power of two.
fn bucket(len: usize) -> u8 {
    len.checked_sub(1).map_or(0, |below| (usize::BITS - below.leading_zeros()) as u8 + 1)
}

fn text_of(marks: &[u8]) -> String {
    let (lengths, words) = marks.split_at(marks.partition_point(|&mark| mark < FIRST_WORD));
    let lengths: Vec<_> = lengths.iter().map(|&mark| (1u128 << mark >> 1).to_string()).collect();
    let words = words.iter().map(|&mark| WORDS[usize::from(mark - FIRST_WORD)]);
    words.fold(lengths.join("x"), |text, word| text + word)
}
