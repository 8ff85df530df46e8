//! Matrix products on Hopper's tensor cores, as safe kernels on the library of tiles.
//!
//! A and B are stacks of matrices, of which one that has a single matrix serves the whole batch. The constants
//! `A` and `B` say whether that operand is passed as its transpose. The host chooses among the tiles by its table of costs.

use ferrokern_std::prelude::*;
use ferrokern_std::tile::product::Operand;

use crate::matmul::planes::{UNSCALE, suit_planes};

/// How tiles of `R` by `C` come from a stack whose matrices may be stored transposed.
pub trait Storage<const R: usize, const C: usize, const TRANSPOSED: bool> {
    /// The shape of a tile as it is stored.
    type Shape;

    fn load<'a, T: Plain>(
        stack: &'a mut Operands<T, 3, Self::Shape>,
        origin: [usize; 3],
    ) -> Operand<'a, T, R, C, TRANSPOSED>;
}

/// Has every [`Storage`].
pub struct Stack;

impl<const R: usize, const C: usize> Storage<R, C, false> for Stack {
    type Shape = Shape2<R, C>;

    #[inline(always)]
    fn load<'a, T: Plain>(
        stack: &'a mut Operands<T, 3, Self::Shape>,
        origin: [usize; 3],
    ) -> Operand<'a, T, R, C> {
        stack.load(origin)
    }
}

impl<const R: usize, const C: usize> Storage<R, C, true> for Stack {
    type Shape = Shape2<C, R>;

    #[inline(always)]
    fn load<'a, T: Plain>(
        stack: &'a mut Operands<T, 3, Self::Shape>,
        [matrix, row, column]: [usize; 3],
    ) -> Operand<'a, T, R, C, true> {
        stack.load([matrix, column, row]).transpose()
    }
}

type Stored<const R: usize, const C: usize, const TRANSPOSED: bool> =
    <Stack as Storage<R, C, TRANSPOSED>>::Shape;

#[inline(always)]
fn load<'a, T: Plain, const R: usize, const C: usize, const TRANSPOSED: bool>(
    stack: &'a mut Operands<T, 3, Stored<R, C, TRANSPOSED>>,
    [batch, row, column]: [usize; 3],
) -> Operand<'a, T, R, C, TRANSPOSED>
where
    Stack: Storage<R, C, TRANSPOSED>,
{
    let matrix = if stack.shape()[0] == 1 { 0 } else { batch };
    Stack::load(stack, [matrix, row, column])
}

/// The tile at `origin` of the product over one split of K, which has at most `share` steps.
#[inline(always)]
fn product<T, const M: usize, const N: usize, const K: usize, const A: bool, const B: bool>(
    a: &mut Operands<T, 3, Stored<M, K, A>>,
    b: &mut Operands<T, 3, Stored<K, N, B>>,
    [batch, split, row, column]: [usize; 4],
    share: u32,
) -> Matrix<T::Sum, M, N>
where
    T: Factor<Sum: Default>,
    Stack: Storage<M, K, A> + Storage<K, N, B>,
{
    let steps = a.shape()[if A { 1 } else { 2 }].div_ceil(K) as u32;
    let (mut sum, first) = (Matrix::splat(Default::default()), split as u32 * share);
    for k in (first..steps.min(first + share)).map(|step| step as usize * K) {
        sum.add_product(
            &load::<T, M, K, A>(a, [batch, row, k]),
            &load::<T, K, N, B>(b, [batch, k, column]),
        );
    }
    sum
}

/// 16-bit floats, whose sums get the `bias` and are then rounded. K is not split.
#[kernel(
    tune((M, N) = [(192, 192), (64, 64)]),
    A = [false, true],
    B = [false, true],
    T = [f16, bf16],
    min_arch = "sm_90a",
)]
pub fn matmul_safe_half<const M: usize, const N: usize, const A: bool, const B: bool, T>(
    mut a: Operands<T, 3, Stored<M, 64, A>>,
    mut b: Operands<T, 3, Stored<64, N, B>>,
    bias: Option<&[T]>,
    share: u32,
    out: Products<T, 4, Shape2<M, N>>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
    Stack: Storage<M, 64, A> + Storage<64, N, B>,
{
    for out in out {
        let origin = out.origin();
        let mut sum = product::<T, M, N, 64, A, B>(&mut a, &mut b, origin, share);
        if let Some(bias) = bias {
            sum += Matrix::<T, 1, N>::load(bias, [origin[3]]).widen();
        }
        out.store(&sum.narrow());
    }
}

/// `f64`. The second axis of `out` has the splits of K.
#[kernel(
    tune((M, N) = [(128, 128), (192, 64), (128, 64), (128, 16), (64, 16)]),
    A = [false, true],
    B = [false, true],
    min_arch = "sm_90a",
)]
pub fn matmul_safe_double<const M: usize, const N: usize, const A: bool, const B: bool>(
    mut a: Operands<f64, 3, Stored<M, 32, A>>,
    mut b: Operands<f64, 3, Stored<32, N, B>>,
    share: u32,
    out: Products<f64, 4, Shape2<M, N>>,
) where
    Stack: Storage<M, 32, A> + Storage<32, N, B>,
{
    for out in out {
        let sum = product::<f64, M, N, 32, A, B>(&mut a, &mut b, out.origin(), share);
        out.store(&sum);
    }
}

/// `f32`, from six products of its [planes](crate::matmul::planes). It does nothing unless the `largest`
/// magnitudes of A and B suit those. `depth` is K without the planes' padding, as the plain kernel sees it.
///
/// The three products that are left out are each below 2^-24 of the whole. Tensor cores truncate as they
/// add, which would bias a long sum. So each step of K starts from zero, takes its smallest terms first, and
/// is then added to a second set of sums in ordinary arithmetic.
#[kernel(
    tune((M, N) = [(128, 128), (192, 64), (128, 64)]),
    A = [false, true],
    B = [false, true],
    min_arch = "sm_90a",
)]
#[allow(clippy::too_many_arguments, reason = "each plane has a ring of its own")]
pub fn matmul_safe_planes<const M: usize, const N: usize, const A: bool, const B: bool>(
    mut a_high: Operands<bf16, 3, Stored<M, 64, A>>,
    mut a_middle: Operands<bf16, 3, Stored<M, 64, A>>,
    mut a_low: Operands<bf16, 3, Stored<M, 64, A>>,
    mut b_high: Operands<bf16, 3, Stored<64, N, B>>,
    mut b_middle: Operands<bf16, 3, Stored<64, N, B>>,
    mut b_low: Operands<bf16, 3, Stored<64, N, B>>,
    largest: &[u32; 2],
    depth: u32,
    out: Products<f32, 4, Shape2<M, N>>,
) where
    Stack: Storage<M, 64, A> + Storage<64, N, B>,
{
    if !suit_planes(*largest, depth.into()) {
        return;
    }
    for out in out {
        let [batch, _, row, column] = out.origin();
        let mut sum = Matrix::splat(0.0);
        for k in (0..depth as usize).step_by(64) {
            let (left, right) = ([batch, row, k], [batch, k, column]);
            let a_low = load::<_, M, 64, A>(&mut a_low, left);
            let b_high = load::<_, 64, N, B>(&mut b_high, right);
            let mut step = Matrix::splat(0.0);
            step.add_product(&a_low, &b_high);
            let a_high = load::<_, M, 64, A>(&mut a_high, left);
            let b_low = load::<_, 64, N, B>(&mut b_low, right);
            step.add_product(&a_high, &b_low);
            let a_middle = load::<_, M, 64, A>(&mut a_middle, left);
            let b_middle = load::<_, 64, N, B>(&mut b_middle, right);
            step.add_product(&a_middle, &b_middle);
            step.add_product(&a_middle, &b_high);
            step.add_product(&a_high, &b_middle);
            step.add_product(&a_high, &b_high);
            // The producer need not wait for the addition.
            drop((a_high, a_middle, a_low, b_high, b_middle, b_low));
            sum += step;
        }
        out.store(&(sum * UNSCALE));
    }
}

list_kernels! {
    MATMUL_SAFE_HALF_KERNEL,
    MATMUL_SAFE_DOUBLE_KERNEL,
    MATMUL_SAFE_PLANES_KERNEL,
}
