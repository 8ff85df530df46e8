//! The built-in functions as the host sees them: which kernels to launch, and the loops for `cpu`.
//!
//! Everything here is a constant or generic, so the loops are compiled in the crate that uses them,
//! with its optimisation level.

use super::functions::{self, Identity, Mixed, Selection};
use super::{Family, Only};
use crate::element::{Bool, Complex32, Complex64, DType, Element, bf16, f8e4m3, f8e5m2, f16};

/// Computes `len` contiguous results on the CPU.
///
/// # Safety
/// Each array must have `len` aligned elements of its dtype. The output must be writable, and may be
/// one of the inputs but must not overlap one otherwise. `operation` must be the [`Instance`]'s own.
pub type Loop<const N: usize> =
    unsafe fn(operation: u32, output: *mut u8, inputs: [*const u8; N], len: usize);

/// A built-in function for one dtype.
#[derive(Clone, Copy)]
pub struct Instance<const N: usize> {
    /// The family whose kernels compute it.
    pub family: FamilyName,
    /// Its number in that family.
    pub operation: u32,
    /// The dtype that it computes in, to which the operands are converted.
    pub input: DType,
    /// The dtype of its result.
    pub output: DType,
    /// Its code for `cpu`.
    pub cpu_loop: Loop<N>,
}

impl<const N: usize> Instance<N> {
    const fn new<F: Family<T, N>, T: Element>(family: FamilyName, operation: u32) -> Self {
        let cpu_loop = cpu_loop::<F, T, N>;
        Self { family, operation, input: T::DTYPE, output: F::Output::DTYPE, cpu_loop }
    }

    /// This comparison for a `u64` and a signed integer, which is the operand at `signed` (0 or 1).
    ///
    /// # Panics
    /// If this is not a comparison.
    pub fn with_mixed_signs(self, signed: usize) -> Self {
        assert!(self.family == FamilyName::Comparison && N == 2 && signed < N);
        Self {
            family: FamilyName::Mixed,
            operation: Mixed::operation(self.operation, signed),
            input: DType::U64,
            output: DType::Bool,
            cpu_loop: |operation, output, inputs, len| {
                let inputs = core::array::from_fn(|i| inputs[i]);
                // SAFETY: this closure is only called as a `Loop`, which has the same contract.
                unsafe { cpu_loop::<Mixed, u64, 2>(operation, output, inputs, len) }
            },
        }
    }
}

/// # Safety
/// As for a [`Loop`], with inputs of type `T` and an output of type `F::Output`.
unsafe fn cpu_loop<F: Family<T, N>, T: Element, const N: usize>(
    operation: u32,
    output: *mut u8,
    inputs: [*const u8; N],
    len: usize,
) {
    use core::array::from_fn;

    // Reading a batch before writing it lets LLVM vectorise, though the arrays may be the same.
    const BATCH: usize = 16;
    let (output, inputs) = (output.cast::<F::Output>(), inputs.map(<*const u8>::cast::<T>));
    let whole = len - len % BATCH;
    let apply = |operands: [T; N]| {
        let mut result = F::Output::ZERO;
        // SAFETY: the caller guarantees that `operation` is one of the family's.
        unsafe { F::apply(operation, 1, |_| operands, |_, value| result = value) };
        result
    };
    // SAFETY: every index is below `len`, and the caller guarantees that many aligned elements in
    // each array.
    unsafe {
        for start in (0..whole).step_by(BATCH) {
            let values = inputs.map(|input| input.add(start).cast::<[T; BATCH]>().read());
            let results: [_; BATCH] = from_fn(|lane| apply(from_fn(|i| values[i][lane])));
            output.add(start).cast::<[F::Output; BATCH]>().write(results);
        }
        for index in whole..len {
            output.add(index).write(apply(inputs.map(|input| input.add(index).read())));
        }
    }
}

macro_rules! instances {
    ([$($real:ident),*] [$($complex:ident),*] $code:ty, $family:ident, $operation:expr) => {
        &[
            $(Instance::new::<$code, $real>(FamilyName::$family, $operation),)*
            $(Instance::new::<$code, $complex>(FamilyName::$family, $operation),)*
        ]
    };
}

/// The copy into each dtype, in the order of [`DType::ALL`].
pub const IDENTITY: &[Instance<1>] = with_types!(stored, instances! Identity, Identity, 0);

/// NumPy's `where`, for each dtype. Its loop for `cpu` takes the mask as ones and zeros of that dtype.
pub const SELECTION: &[Instance<3>] = with_types!(all, instances! Selection, Selection, 0);

macro_rules! families {
    ($($family:ident: [$_types:ident; $arity:literal; $_engines:ident] -> $_output:ident {$(
        $(#[doc = $doc:literal])+
        $name:ident, $_into:ident $_inputs:tt: $types:ident, $_rule:ident = $_body:expr;
    )*})*) => {
        /// A family that has built-in kernels.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum FamilyName {
            /// [`Identity`].
            Identity,
            /// [`Mixed`].
            Mixed,
            /// [`Selection`].
            Selection,
            $(#[doc = concat!("[`functions::", stringify!($family), "`].")] $family,)*
        }

        // Each function has a loop of its own, since a CPU gains nothing from sharing one.
        $($(
            $(#[doc = $doc])+
            #[allow(non_upper_case_globals)]
            pub const $name: &[Instance<$arity>] = with_types!(
                $types,
                instances! Only<functions::$name>, $family, functions::$family::$name as u32
            );
        )*)*
    };
}

crate::elementwise_table!(families);
