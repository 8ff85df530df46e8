//! The product of two tiles, by the best instructions that the GPU has for their type.

#[cfg(not(target_os = "cuda"))]
mod alone;
mod doubles;
mod factor;
mod lanes;
mod room;
mod warpgroups;
mod warps;
mod words;

pub use factor::Factor;
use ferrokern_abi::pipeline::Form;
pub(super) use warpgroups::settle;

use super::current::is_alone;
use super::fragments::Fragments;
use super::lease::Lease;
use super::matrix::Reader;
use super::operand::fence_accesses;
use super::roles::{form, is_producer};
use super::stage::Stage;
use super::{Matrix, Operand};
use crate::hopper::wgmma;
use crate::{Float8, Plain};

/// Where a left operand is.
#[derive(Clone, Copy)]
pub enum Source<'a, T: Copy, const R: usize, const K: usize> {
    Shared(Stage<'a, T>),
    Registers(Reader<'a, T, R, K>),
}

mod sealed {
    pub trait Left<T: Copy, const R: usize, const K: usize> {
        const IS_SHARED: bool;
        const IS_TRANSPOSED: bool;

        fn source(&self) -> super::Source<'_, T, R, K>;

        /// That of an operand in shared memory.
        #[inline(always)]
        fn lease(&self) -> Option<&super::Lease<'_>> {
            None
        }
    }
}

/// The left operand of a product, with `R` rows of `K` items: an [`Operand`] or a [`Matrix`].
pub trait Left<T: Copy, const R: usize, const K: usize>: sealed::Left<T, R, K> {}

impl<T: Plain, const R: usize, const K: usize, const A: bool> Left<T, R, K>
    for Operand<'_, T, R, K, A>
{
}

impl<T: Plain, const R: usize, const K: usize, const A: bool> sealed::Left<T, R, K>
    for Operand<'_, T, R, K, A>
{
    const IS_SHARED: bool = true;
    const IS_TRANSPOSED: bool = A;

    #[inline(always)]
    fn source(&self) -> Source<'_, T, R, K> {
        Source::Shared(self.stage())
    }

    #[inline(always)]
    fn lease(&self) -> Option<&Lease<'_>> {
        Operand::lease(self)
    }
}

impl<T: Plain, const R: usize, const K: usize> Left<T, R, K> for Matrix<T, R, K> {}

impl<T: Plain, const R: usize, const K: usize> sealed::Left<T, R, K> for Matrix<T, R, K> {
    const IS_SHARED: bool = false;
    const IS_TRANSPOSED: bool = false;

    #[inline(always)]
    fn source(&self) -> Source<'_, T, R, K> {
        Source::Registers(self.reader())
    }
}

impl<S: Plain, const R: usize, const N: usize> Matrix<S, R, N> {
    /// Adds the matrix product of `a` and `b`.
    #[inline(always)]
    #[track_caller]
    pub fn add_product<T: Factor<Sum = S>, const K: usize, const B: bool>(
        &mut self,
        a: &impl Left<T, R, K>,
        b: &Operand<'_, T, K, N, B>,
    ) {
        let Some((left, right)) = a.lease().zip(b.lease()).filter(|_| is_background(a, b)) else {
            return self.add_product_while(a, b, || ());
        };
        // The product stays in the background, so that the next one is queued before it ends.
        // SAFETY: the sums are marked as pending, so whatever reads them waits, and the operands as lent. The
        // wait ends every earlier product.
        unsafe {
            if self.start(a, b, true) {
                wgmma::wait::<1>();
                self.set_pending(true);
                left.lend();
                right.lend();
            }
        }
    }

    /// As [`add_product`](Self::add_product), and returns the result of `meanwhile`. On Hopper that runs
    /// while the tensor cores work. It is called once, and may use other tiles.
    #[inline(always)]
    #[track_caller]
    pub fn add_product_while<T: Factor<Sum = S>, const K: usize, const B: bool, V>(
        &mut self,
        a: &impl Left<T, R, K>,
        b: &Operand<'_, T, K, N, B>,
        meanwhile: impl FnOnce() -> V,
    ) -> V {
        // SAFETY: the borrows keep `meanwhile` away from the sums, and the operands alive.
        unsafe {
            let is_pending = self.start(a, b, true);
            let result = meanwhile();
            self.finish::<T, 0>(is_pending);
            result
        }
    }

    /// As [`add_product_while`](Self::add_product_while), where `meanwhile` works on another product, that of
    /// the pair `first`. The tensor cores then go straight from that one to this one. Its right operand is
    /// dropped as soon as it has been read.
    #[inline(always)]
    #[track_caller]
    pub fn add_product_after<
        T,
        U,
        V,
        const K: usize,
        const B: bool,
        const ROWS: usize,
        const DEPTH: usize,
        const C: usize,
        const F: bool,
    >(
        &mut self,
        first: (&impl Left<U, ROWS, DEPTH>, Operand<'_, U, DEPTH, C, F>),
        (a, b): (&impl Left<T, R, K>, &Operand<'_, T, K, N, B>),
        meanwhile: impl FnOnce(Matrix<U::Sum, ROWS, C>) -> V,
    ) -> V
    where
        T: Factor<Sum = S>,
        U: Factor,
    {
        if form() == Form::Ampere
            && const {
                room::fits_on_ampere::<R>(
                    N * size_of::<S>() + K * size_of::<T>() + C * size_of::<U::Sum>(),
                )
            }
        {
            // Nothing in this product depends on `meanwhile`, so ptxas interleaves their instructions.
            let product = times(first.0, &first.1);
            drop(first);
            let result = meanwhile(product);
            self.add_product(a, b);
            return result;
        }
        if !is_background(a, b) {
            // In this order, the registers of `a` are free before those of the other product are needed.
            self.add_product(a, b);
            let product = times(first.0, &first.1);
            drop(first);
            return meanwhile(product);
        }
        let mut product = Matrix::splat(U::ZERO);
        // SAFETY: the products end in the order in which they start. Each keeps its operands until then, and
        // nothing else can reach its sums.
        unsafe {
            let is_first_pending = product.start(first.0, &first.1, false);
            let is_pending = self.start(a, b, true);
            product.finish::<U, 1>(is_first_pending);
            drop(first);
            let result = meanwhile(product);
            self.finish::<T, 0>(is_pending);
            result
        }
    }

    /// Computes the product, or else starts it and returns true. Unless it is to `accumulate`, the sums
    /// must be zeros.
    ///
    /// # Safety
    /// Until [`finish`](Self::finish), the caller must keep the operands, and not touch the sums.
    #[inline(always)]
    #[track_caller]
    unsafe fn start<T: Factor<Sum = S>, A: Left<T, R, K>, const K: usize, const B: bool>(
        &mut self,
        a: &A,
        b: &Operand<'_, T, K, N, B>,
        accumulate: bool,
    ) -> bool {
        check::<T, R, K, N>();
        if is_producer() {
            return false;
        }
        let (is_pending, a, b) = (is_background(a, b), a.source(), b.stage());
        // SAFETY: all consumers are here, and have waited for both stages. The caller guarantees the rest.
        unsafe {
            if !is_pending {
                self.reader();
            }
            let sums = self.items_mut();
            match form() {
                #[cfg(not(target_os = "cuda"))]
                _ if is_alone() => alone::multiply::<T, R, K, N>(sums, a, b),
                _ if is_pending => warpgroups::start::<T, A, R, K, N, B>(sums, a, b, accumulate),
                Form::Ampere | Form::Hopper if const { size_of::<T>() == 8 } => {
                    doubles::multiply::<T, R, K, N>(sums, a, b)
                }
                Form::Ampere | Form::Hopper if const { size_of::<T>() <= 2 } => {
                    warps::multiply::<T, R, K, N>(sums, a, b)
                }
                _ => lanes::multiply::<T, R, K, N>(sums, a, b),
            }
        }
        if !is_pending {
            fence_accesses();
        }
        is_pending
    }

    /// # Safety
    /// `is_pending` must be what [`start`](Self::start) returned, and at least `LATER` products must have
    /// started in the background since then.
    #[inline(always)]
    #[track_caller]
    unsafe fn finish<T: Factor<Sum = S>, const LATER: u32>(&mut self, is_pending: bool) {
        if is_pending {
            // SAFETY: only consumers have pending products, and all of them are here.
            unsafe { warpgroups::finish::<T, LATER>(self.items_mut()) };
            self.set_pending(false);
        }
    }
}

impl<const R: usize, const N: usize> Matrix<f32, R, N> {
    /// As [`add_product`](Self::add_product) for 8-bit floats, with sums that are as accurate as `f32`.
    ///
    /// Hopper's tensor cores keep only about 14 bits as they add up products of 8-bit floats, so a long sum loses
    /// its small terms. This has them sum only the `K` terms of this product, and then *promotes* that to `f32`
    /// by an ordinary addition. With a `K` of 128, it does what cuBLAS does without fast accumulation. Other GPUs
    /// need no promotion.
    #[inline(always)]
    #[track_caller]
    pub fn add_product_promoted<
        T: Float8 + Factor<Sum = f32>,
        A: Left<T, R, K>,
        const K: usize,
        const B: bool,
    >(
        &mut self,
        a: &A,
        b: &Operand<'_, T, K, N, B>,
    ) {
        if !is_background(a, b) {
            return self.add_product_while(a, b, || ());
        }
        check::<T, R, K, N>();
        if is_producer() {
            return;
        }
        self.reader();
        // SAFETY: all consumers are here, and have waited for both stages and for the sums. `wgmma` takes 8-bit
        // floats only if they are K-major.
        unsafe {
            warpgroups::add_promoted::<T, A, R, K, N, B>(self.items_mut(), a.source(), b.stage())
        }
    }
}

/// Refuses a product of a shape that the tensor cores or the registers cannot take.
#[inline(always)]
#[track_caller]
fn check<T: Factor, const R: usize, const K: usize, const N: usize>() {
    const {
        assert!(
            R > 1 && N > 1 && K > 1,
            "a matrix of one row or one column cannot be in a product"
        );
        assert!(
            K.is_multiple_of(T::DEPTH),
            "a product of 8-bit items sums over a multiple of 32 of them"
        );
    }
    Fragments::<R, N>::check();
    room::check_sums::<T::Sum, R, N>();
}

/// Whether the product of these operands runs in the background.
#[inline(always)]
fn is_background<
    T: Factor,
    A: Left<T, R, K>,
    const R: usize,
    const K: usize,
    const N: usize,
    const B: bool,
>(
    _: &A,
    _: &Operand<'_, T, K, N, B>,
) -> bool {
    let has_wgmma = const { T::WGMMA.takes(!A::IS_TRANSPOSED && B) };
    has_wgmma && form() == Form::Hopper && !is_alone()
}

#[inline(always)]
#[track_caller]
fn times<T: Factor, const R: usize, const K: usize, const N: usize, const B: bool>(
    a: &impl Left<T, R, K>,
    b: &Operand<'_, T, K, N, B>,
) -> Matrix<T::Sum, R, N> {
    let mut product = Matrix::splat(T::ZERO);
    // SAFETY: nothing comes between the two calls.
    unsafe {
        let is_pending = product.start(a, b, false);
        product.finish::<T, 0>(is_pending);
    }
    product
}

macro_rules! left_operands {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<T: Factor, const R: usize, const K: usize, $($generics)*> $ty {
            /// The matrix product of this and `b`.
            #[inline(always)]
            #[track_caller]
            pub fn times<const N: usize, const B: bool>(&self, b: &Operand<'_, T, K, N, B>) -> Matrix<T::Sum, R, N> {
                times(self, b)
            }
        }
    )*};
}

left_operands!([const A: bool] Operand<'_, T, R, K, A>, [] Matrix<T, R, K>);
