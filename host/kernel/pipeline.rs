//! The launch of a kernel that multiplies tiles: its stages in shared memory, and its persistent grid.

use ferrokern_abi::Mode;
use ferrokern_abi::pipeline::{Form, HEADER_BYTES, Ring, SLOTS, WARP_ROWS, consumers};
use smallvec::SmallVec;

use super::arrays::Words;
use super::{Dim3, Kernel, Parameter};
use crate::base::{Device, DeviceKind, Error, Result};
use crate::runtime::DynArray;

/// More stages than these hide no more latency.
const MOST_STAGES: u16 = 8;
/// Once the inputs have so many, a buffer for each of an output's boxes gains more than further stages.
const ENOUGH_STAGES: u16 = 4;

/// The rings of a kernel's `Operands`, `Products` and `Sums`, in the order of its parameters.
pub struct Rings {
    pub rings: SmallVec<[Ring; 6]>,
    /// All of the dynamic shared memory.
    pub bytes: usize,
}

/// What one parameter takes of the shared memory.
struct Share {
    stage_bytes: usize,
    stages: u16,
    /// For an output, the boxes of one warp.
    most: u16,
    mode: Mode,
    /// An earlier output whose buffers this one uses, and so it has no stages of its own.
    pooled_with: Option<usize>,
}

impl Share {
    fn is_output(&self) -> bool {
        self.mode.is_written()
    }

    fn bytes(&self) -> usize {
        (self.stage_bytes * usize::from(self.stages)).next_multiple_of(HEADER_BYTES)
    }

    /// The stages that it asks for in a turn. A warp has one buffer of an output, two, or one for each box.
    fn wanted_in(&self, turn: u16) -> u16 {
        match (self.is_output(), turn) {
            (true, 2) => self.most.min(2),
            (true, ENOUGH_STAGES) => self.most,
            (false, _) if self.stages + 1 == turn => self.most.min(turn),
            _ => self.stages,
        }
    }

    fn slots(&self) -> usize {
        if self.is_output() { 1 } else { self.stages.into() }
    }
}

impl Rings {
    /// Gives each parameter one stage, and then more in turns, for as long as they fit on `device`. Later
    /// inputs come first in a turn, since the earlier are more often loaded in an outer loop.
    pub fn of(kernel: Kernel, device: Device) -> Result<Self> {
        let (signature, form, is_cpu) =
            (kernel.signature(), kernel.form(), device.kind() == DeviceKind::Cpu);
        let warps = 4 * consumers(signature.pipelined_rows.unwrap_or_default());
        let share = |parameter: &Parameter| {
            let mode = parameter.mode;
            let (items, most) = match parameter.tensor_box.filter(|_| mode.is_written()) {
                Some(_) if form != Form::Hopper || is_cpu => (0, 0),
                Some(part) => {
                    let items = warps * WARP_ROWS * part.shape()[parameter.rank - 1];
                    (items, (parameter.tile.iter().product::<usize>() / items) as u16)
                }
                None => (parameter.tile.iter().product(), if is_cpu { 1 } else { MOST_STAGES }),
            };
            let stage_bytes = items * parameter.size;
            Share { stage_bytes, stages: most.min(1), most, mode, pooled_with: None }
        };
        let staged = signature.parameters.iter().filter(|it| it.mode.is_staged());
        let mut shares: SmallVec<[Share; 6]> = staged.map(share).collect();
        pool_outputs(&mut shares);

        let start = kernel.tile_bytes()?.next_multiple_of(HEADER_BYTES).max(HEADER_BYTES);
        // Under `FERROKERN_ARCH`, a device has the stages and the candidates of the card that it acts like.
        let limit = device.kernel_arch().shared_limit().filter(|_| !is_cpu);
        let most = (kernel.limits(device, 1)?.1 as usize).min(limit.unwrap_or(usize::MAX));
        let total = |shares: &[Share]| start + shares.iter().map(Share::bytes).sum::<usize>();
        let has_slots = |shares: &[Share]| shares.iter().map(Share::slots).sum::<usize>() <= SLOTS;
        if total(&shares) > most {
            return Err(Error::Invalid(kernel.says(format_args!(
                "its tiles need {} bytes of shared memory, but on {device} a block can have at most {most}",
                total(&shares)
            ))));
        }
        if !has_slots(&shares) {
            return Err(Error::Invalid(
                kernel.says(format_args!("it can have at most {SLOTS} `Operands` and `Products`")),
            ));
        }
        let mut order: SmallVec<[usize; 6]> = (0..shares.len()).rev().collect();
        // `Sums` are often added to in an inner loop, where a warp must not wait for its one buffer.
        order.sort_by_key(|&at| (shares[at].mode != Mode::Sums, shares[at].is_output()));
        for turn in 2..=MOST_STAGES {
            for &at in &order {
                let wanted = shares[at].wanted_in(turn);
                let had = std::mem::replace(&mut shares[at].stages, wanted);
                if wanted > had && (total(&shares) > most || !has_slots(&shares)) {
                    shares[at].stages = had;
                }
            }
        }

        let (mut bytes, mut slots) = (start, 0);
        let mut rings = SmallVec::<[Ring; 6]>::new();
        for share in &shares {
            let own = Ring { offset: bytes as u32, stages: share.stages, first_slot: 0, form };
            let ring = share.pooled_with.map_or(own, |at| rings[at]);
            rings.push(Ring { first_slot: slots as u8, ..ring });
            (bytes, slots) = (bytes + share.bytes(), slots + share.slots());
        }
        Ok(Self { rings, bytes })
    }
}

/// Has outputs whose boxes are of one size use the same buffers. A warp waits for all of its earlier stores
/// before it begins the next, so more buffers would gain nothing.
fn pool_outputs(shares: &mut [Share]) {
    for at in 0..shares.len() {
        let (earlier, [own, ..]) = shares.split_at_mut(at) else { continue };
        let is_alike =
            |it: &Share| it.is_output() && own.is_output() && it.stage_bytes == own.stage_bytes;
        if let Some(first) = earlier.iter().position(is_alike) {
            let pool = &mut earlier[first];
            pool.most = pool.most.max(own.most);
            pool.mode = if own.mode == Mode::Sums { own.mode } else { pool.mode };
            (own.stages, own.most, own.pooled_with) = (0, 0, Some(first));
        }
    }
}

/// The second launch parameter for the caller's array of this `shape`, in whose place the kernel gets `used`.
pub fn words(shape: &[usize], used: &DynArray, ring: Ring) -> Words {
    // The stride of an axis of length one is arbitrary, and a copy needs an aligned address even for no bytes.
    let strides =
        used.layout().axes().map(|(len, stride)| if len > 1 { stride.cast_unsigned() } else { 0 });
    // SAFETY: a ring is one word without padding.
    let ring = unsafe { std::mem::transmute::<Ring, usize>(ring) };
    [used.address()].into_iter().chain(shape.iter().copied()).chain(strides).chain([ring]).collect()
}

/// The grid for an output of `tiles`. A block takes all of a multiprocessor's shared memory, and its producer
/// loads for the next tile while the consumers finish this one, so there is one block for each.
pub fn grid(tiles: usize, device: Device) -> Dim3 {
    let most = if device.kind() == DeviceKind::Cpu { 1 << 30 } else { device.multiprocessors() };
    (tiles.clamp(1, most as usize) as u32).into()
}
