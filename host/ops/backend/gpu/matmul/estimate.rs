//! Chooses a kernel, its tile and a split of K, by the time that the table in [`costs`] predicts for each.
//!
//! Nothing is timed here, so a product has the same bits on every call.

use ferrokern_gpu::matmul::Tiling;
use ferrokern_gpu::matmul::hopper::SLAB;

use super::choice::{Choice, Family};
use super::costs::{self, Cost};
use super::{Stack, hopper, mma, portable, safe};
use crate::base::{Error, Result};

/// Nanoseconds for the launch that sums the splits, which costs the host more than the GPU.
const SPLIT_COST: f64 = 4000.0;
/// Accumulators that it reads in a nanosecond.
const PARTIALS_RATE: f64 = 1000.0;
/// Bytes of the operands that the memory supplies in a nanosecond.
const MEMORY_RATE: f64 = 3000.0;
/// The bytes of them that may be in the L2 cache.
const CACHED_BYTES: usize = 32 << 20;
/// Nanoseconds for the three further launches of a product by planes.
const PLANES_COST: f64 = 6000.0;
/// Nanoseconds that the host takes to queue those, however little they do.
const QUEUEING_COST: f64 = 28_000.0;
/// Elements that are cut into planes in a nanosecond.
const CUTTING_RATE: f64 = 300.0;
/// The shortest part of K that is worth a piece.
const SHORTEST_SPLIT: usize = 64;

impl Family {
    fn costs(self) -> &'static [Cost] {
        match self {
            Self::Hopper => costs::HOPPER,
            Self::Half => costs::HALF,
            Self::Planes => costs::PLANES,
            Self::Double => costs::DOUBLE,
            Self::MmaHalf => costs::MMAHALF,
            Self::MmaDouble => costs::MMADOUBLE,
            Self::Tiled => costs::TILED,
        }
    }

    fn takes(self, stack: &Stack<'_>, tile: [usize; 3]) -> bool {
        match self {
            Self::Half => !stack.keeps_sums(stack.arrays[2]),
            // Where loads are the limit, the estimate does not see that a narrower tile does the same work.
            Self::Hopper => stack.b.outer as usize + SLAB as usize > tile[1],
            Self::Planes | Self::Double => true,
            Self::MmaHalf | Self::MmaDouble => mma::size(stack, tile).is_some(),
            Self::Tiled => portable::kernel(stack, tile).is_some(),
        }
    }
}

/// The pieces that a kernel can work on at one time.
fn slots(stack: &Stack<'_>, cost: &Cost) -> usize {
    (stack.stream.device().multiprocessors() as usize / cost.blocks).max(1)
}

impl Choice {
    /// With about this many `splits` of K.
    fn new(stack: &Stack<'_>, family: Family, cost: &Cost, splits: usize) -> Self {
        let ([tile_m, tile_n, step], k) = (cost.tile, stack.k);
        let [m, n] = [stack.a.outer as usize, stack.b.outer as usize];
        let steps = k.div_ceil(splits).div_ceil(step);
        let (rows, columns, splits) =
            (m.div_ceil(tile_m), n.div_ceil(tile_n), k.div_ceil(steps * step));
        let pieces = stack.len * rows * columns * splits;
        let rounds = pieces.div_ceil(slots(stack, cost));

        let loading_time = match family {
            Family::Hopper => hopper::loading_time(stack, cost.tile),
            Family::Half => safe::loading_time(stack, cost.tile),
            _ => 0.0,
        };
        // With few rows, one of the two consumers has nothing to do.
        let share = if family == Family::Hopper && m <= SLAB as usize { 0.5 } else { 1.0 };
        let step_time = loading_time.max(share * f64::from(cost.step[usize::from(rounds > 1)]));
        let work = rounds as f64 * (f64::from(cost.piece) + steps as f64 * step_time);
        // Where the memory is the limit, a split only adds a launch. The work still decides among equals.
        let reading =
            ((m + n) * k * stack.dtype().size()).saturating_sub(CACHED_BYTES) as f64 / MEMORY_RATE;
        let mut nanoseconds = f64::from(cost.launch) + work.max(reading + work / 8.0);
        if splits > 1 {
            nanoseconds += SPLIT_COST + (stack.len * splits * m * n) as f64 / PARTIALS_RATE;
        }
        if family == Family::Planes {
            let elements = (stack.matrices_in(&stack.a) * m + stack.matrices_in(&stack.b) * n) * k;
            nanoseconds =
                QUEUEING_COST.max(nanoseconds + PLANES_COST + elements as f64 / CUTTING_RATE);
        }
        let [rows, columns, splits, pieces] = [rows, columns, splits, pieces].map(|it| it as u32);
        let (k_share, k) = ((steps * step) as u64, k as u64);
        let tiling = Tiling { rows, columns, splits, pieces, k_share, k };
        Self { family, tile: cost.tile, tiling, nanoseconds }
    }

    /// The better of this and the splits that give each multiprocessor one piece, or two.
    fn or_split(self, stack: &Stack<'_>, cost: &Cost) -> Self {
        let slots = slots(stack, cost);
        let (family, tiles) = (self.family, self.tiling.pieces as usize);
        let splits = [1, 2].map(|each| (each * slots / tiles).min(stack.k / SHORTEST_SPLIT));
        let others = splits.into_iter().filter(|&splits| splits > 1);
        others.map(|splits| Self::new(stack, family, cost, splits)).fold(self, Self::faster)
    }

    fn faster(self, other: Self) -> Self {
        if other.nanoseconds < self.nanoseconds { other } else { self }
    }
}

/// The fastest kernel of these `families`, unless one is `forced` by its name and its splits of K.
pub fn choose(
    stack: &Stack<'_>,
    families: &[Family],
    forced: Option<(&str, usize)>,
) -> Result<Choice> {
    let kernels =
        families.iter().flat_map(|&family| family.costs().iter().map(move |it| (family, it)));
    let choices = kernels.filter_map(|(family, cost)| {
        let may_split = !matches!(family, Family::Half | Family::Planes);
        let with_splits = |splits| Choice::new(stack, family, cost, splits);
        match forced {
            _ if !family.takes(stack, cost.tile) => None,
            None if may_split => Some(with_splits(1).or_split(stack, cost)),
            None => Some(with_splits(1)),
            Some((name, splits)) => {
                let own = format!("{family:?} {}x{}", cost.tile[0], cost.tile[1]);
                let is_possible = splits == 1 || splits > 1 && may_split;
                (name.eq_ignore_ascii_case(&own) && is_possible).then(|| with_splits(splits))
            }
        }
    });
    choices.reduce(Choice::faster).ok_or_else(|| {
        let (name, splits) = forced.expect("every dtype has a kernel");
        Error::Invalid(format!("matmul: no kernel `{name}` takes these arrays in {splits} splits"))
    })
}

/// The fastest of the plain kernels that need no second launch.
pub fn tiled_without_splits(stack: &Stack<'_>) -> Choice {
    let costs = costs::TILED.iter().filter(|cost| Family::Tiled.takes(stack, cost.tile));
    let choices = costs.map(|cost| Choice::new(stack, Family::Tiled, cost, 1));
    choices.reduce(Choice::faster).expect("every dtype has a kernel")
}
