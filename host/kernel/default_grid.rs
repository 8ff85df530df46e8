//! The grid and the block of a launch that does not give them.

use super::teams::{self, Width};
use super::{Dim3, Kernel, LaunchConfig, pipeline};
use crate::base::{Device, DeviceKind, Result};
use crate::kernel::launch::MAX_BLOCKS;

/// CUDA's limit on a grid, which is the same on every GPU so far.
pub(super) const LARGEST_GRID: Dim3 = Dim3::new(MAX_BLOCKS as u32, 65535, 65535);

const USUAL_THREADS: u32 = 256;
/// The block for items of more than one vector, if two such blocks fit on a multiprocessor. It is 2% faster.
const WIDE_ITEM_THREADS: u32 = 512;
/// Several waves of blocks balance uneven work. More waves would only repeat each thread's set-up.
const BLOCKS_PER_MULTIPROCESSOR: u64 = 64;
/// The most that one multiprocessor runs at a time.
const RESIDENT_THREADS: u64 = 2048;
/// With fewer, a thread's set-up is a noticeable cost. With more, the blocks that run at one time spread
/// over more pages of memory.
const VECTORS_PER_THREAD: u64 = 2;
/// On `cpu`, starting a simulated thread costs as much as processing many elements.
const ELEMENTS_PER_CPU_THREAD: u64 = 32;

/// The default block for an `Output` of several axes, unless the output is narrower or shorter.
const TABLE_BLOCK: Dim3 = Dim3::new(64, 2, 1);
/// How much of such an `Output` each thread writes. With less, the thread's set-up is a noticeable
/// cost. With more, the last wave of blocks leaves the GPU partly idle for longer.
const TABLE_BYTES_PER_THREAD: usize = 48;
/// With three axes or more, the set-up also divides, so each thread gets more: this many items of up to
/// four bytes, and half as many larger ones.
const DEEP_TABLE_ITEMS: usize = 16;
/// Up to this width, a block is exactly as wide as the output, so that no lane idles past a row's end.
const NARROW_TABLE: usize = 128;

/// The size of the output that sets the grid.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Elements {
        len: usize,
        item_size: usize,
    },
    /// An `Output` of several axes.
    Table {
        rows: usize,
        /// The length of the second-to-last axis.
        height: usize,
        width: usize,
        item_size: usize,
    },
    Tiles {
        count: usize,
    },
    Rows {
        count: usize,
        /// `None` for a `PerRow`, whose kernel says only later how long its rows are.
        width: Option<Width>,
        /// For a `PerRow`, the last axis of the kernel's first `View`, which it most likely reduces.
        likely_width: Option<Width>,
    },
    Groups {
        len: usize,
        lanes: u32,
    },
    /// No output: the kernel has only grid-stride loops, and this is the length of its longest array.
    GridStride {
        len: usize,
    },
}

impl Extent {
    fn row_width(self) -> Option<Width> {
        let Self::Rows { width, likely_width, .. } = self else { return None };
        width.or(likely_width)
    }
}

impl LaunchConfig {
    /// Whether the default block is one of teams, each of which has rows of its own.
    pub(super) fn has_teams(&self, kernel: Kernel, output: Option<Extent>) -> bool {
        output.and_then(Extent::row_width).is_some() && teams::are_allowed(kernel.signature(), self)
    }

    pub(super) fn default_grid(
        &self,
        kernel: Kernel,
        device: Device,
        output: Extent,
        block: Dim3,
    ) -> Result<Dim3> {
        let signature = kernel.signature();
        let cluster = signature.cluster_blocks.unwrap_or(1);
        Ok(match output {
            Extent::GridStride { len } => {
                striding_blocks(len, block.volume(), device).next_multiple_of(cluster).into()
            }
            _ if signature.reads_position => covering_grid(output, block, cluster),
            Extent::Tiles { count } if signature.pipelined_rows.is_some() => {
                pipeline::grid(count, device)
            }
            Extent::Tiles { .. } => covering_grid(output, block, cluster),
            Extent::Table { rows, height, width, item_size } => {
                let items = match rows == height {
                    true => TABLE_BYTES_PER_THREAD / item_size,
                    false => DEEP_TABLE_ITEMS >> u32::from(item_size > 4),
                };
                let grid = table_grid([rows, width], items, block, device);
                Dim3 { x: grid.x.next_multiple_of(cluster), ..grid }
            }
            Extent::Rows { count, .. } => {
                let side_by_side = if self.has_teams(kernel, Some(output)) { block.y } else { 1 };
                let blocks = count.div_ceil(side_by_side as usize);
                (blocks.clamp(1, MAX_BLOCKS as usize / 2) as u32).next_multiple_of(cluster).into()
            }
            Extent::Groups { len, .. } if device.kind() == DeviceKind::Cpu => {
                blocks_for(len as u64, 0, block.volume(), 1, device)
                    .next_multiple_of(cluster)
                    .into()
            }
            // A kernel's fast version needs a group for each item.
            Extent::Groups { .. } => covering_grid(output, block, cluster),
            Extent::Elements { len, item_size } => blocks_for(
                len.max(1) as u64,
                item_size,
                block.volume(),
                kernel.lanes(device)?,
                device,
            )
            .next_multiple_of(cluster)
            .into(),
        })
    }

    pub(super) fn default_block(
        &self,
        kernel: Kernel,
        device: Device,
        output: Option<Extent>,
    ) -> Result<Dim3> {
        let (signature, (most_threads, _)) = (kernel.signature(), kernel.limits(device, 1)?);
        if let Some(width) =
            output.and_then(Extent::row_width).filter(|_| self.has_teams(kernel, output))
        {
            return teams::block_of_teams(kernel, device, width);
        }
        Ok(match output {
            // If the kernel reads its position, its result may depend on the grid. The default grid
            // must then be the same on every device.
            Some(output) if signature.reads_position => covering_block(output, most_threads),
            Some(Extent::Table { rows, width, .. })
                if width <= NARROW_TABLE.min(most_threads as usize)
                    && !width.max(1).is_power_of_two()
                    && !signature.cooperates =>
            {
                // Of the heights that make a small block, this one leaves the fewest lanes idle.
                let idle = |down: &usize| (width * down).next_multiple_of(32) * 64 / (width * down);
                let tallest = (2 * NARROW_TABLE).min(most_threads as usize) / width;
                let down = (tallest.div_ceil(3)..=tallest).min_by_key(idle).unwrap_or(1);
                Dim3::new(width as u32, rows.clamp(1, down) as u32, 1)
            }
            Some(Extent::Elements { item_size: 17.., .. })
                if most_threads >= 2 * WIDE_ITEM_THREADS
                    && !signature.cooperates
                    && device.gpu().is_some() =>
            {
                WIDE_ITEM_THREADS.into()
            }
            _ => block_for(output, most_threads, device.kind()),
        })
    }
}

/// The default block for a kernel that reads its position, which is a GPU's on every device. For a
/// tall output it is made taller, since a grid can have only 65,535 blocks along y.
fn covering_block(output: Extent, most_threads: u32) -> Dim3 {
    let mut block = block_for(Some(output), most_threads, DeviceKind::Cuda(0));
    if let Extent::Table { height, .. } = output {
        while height.div_ceil(block.y as usize) > LARGEST_GRID.y as usize {
            block = match block.x {
                2.. => Dim3::new(block.x / 2, block.y * 2, 1),
                _ if block.y * 2 <= most_threads => Dim3::new(1, block.y * 2, 1),
                _ => break,
            };
        }
    }
    block
}

/// A grid with a thread for each element, or a block for each row. For an `Output` of several axes,
/// x runs along the last axis, y along the one before, and z along all others. Blocks that exceed
/// the limit of one grid axis overflow into the next.
fn covering_grid(output: Extent, block: Dim3, cluster: u32) -> Dim3 {
    let blocks = |len: usize, each: u64| (len.max(1) as u64).div_ceil(each);
    let [x, y, z] = match output {
        Extent::Elements { len, .. } | Extent::GridStride { len } => {
            [blocks(len, block.volume()), 1, 1]
        }
        Extent::Groups { len, lanes } => {
            [blocks(len, (block.volume() / u64::from(lanes)).max(1)), 1, 1]
        }
        Extent::Rows { count, .. } | Extent::Tiles { count } => [blocks(count, 1), 1, 1],
        Extent::Table { rows, height, width, .. } => {
            let planes = blocks(rows / height.max(1), block.z.into());
            let (across, down) = (blocks(width, block.x.into()), blocks(height, block.y.into()));
            if planes <= LARGEST_GRID.z.into() {
                [across, down, planes]
            } else {
                [across, blocks(rows, (block.y * block.z).into()), 1]
            }
        }
    };
    let most_x = u64::from(LARGEST_GRID.x / cluster * cluster);
    let y = y * x.div_ceil(most_x);
    let z = z * y.div_ceil(LARGEST_GRID.y.into());
    Dim3::new(
        x.next_multiple_of(cluster.into()).min(most_x) as u32,
        y.min(LARGEST_GRID.y.into()) as u32,
        u32::try_from(z).unwrap_or(u32::MAX),
    )
}

/// The grid for an `Output` of one axis, of which a thread can take `lanes` elements as one vector.
fn blocks_for(elements: u64, item_size: usize, threads: u64, lanes: u32, device: Device) -> u32 {
    let multiprocessors = u64::from(device.multiprocessors());
    let for_vectors = elements.div_ceil(threads * u64::from(lanes));
    let blocks = match device.kind() {
        // With an odd number of blocks, a thread's stride is not a large power of two, so its
        // elements do not all map to one set of the cache.
        DeviceKind::Cpu => elements.div_ceil(threads * ELEMENTS_PER_CPU_THREAD) | 1,
        // With a thread for each element, the kernel uses no vectors. That suits a small output.
        _ if lanes > 1 && for_vectors >= multiprocessors => {
            let resident = multiprocessors * (RESIDENT_THREADS / threads);
            for_vectors.div_ceil(VECTORS_PER_THREAD).max(for_vectors.min(resident))
        }
        // Each store of such an item fills only half of a sector. The halves meet in the L2 cache more often
        // if neighbouring items are written at the same time.
        _ if item_size > 16 => elements.div_ceil(threads),
        _ => elements.div_ceil(threads).min(multiprocessors * BLOCKS_PER_MULTIPROCESSOR),
    };
    blocks.min(MAX_BLOCKS / 2) as u32
}

/// The grid for grid-stride loops over about `len` indices. That is only a guess, so the grid fills the
/// device in any case.
fn striding_blocks(len: usize, threads: u64, device: Device) -> u32 {
    let resident = match device.kind() {
        DeviceKind::Cuda(_) => (RESIDENT_THREADS / threads) as u32,
        _ => 1,
    };
    blocks_for(len as u64, 0, threads, 1, device).max(device.multiprocessors() * resident)
}

fn block_for(output: Option<Extent>, most_threads: u32, kind: DeviceKind) -> Dim3 {
    let usual = USUAL_THREADS.min(most_threads);
    match output {
        Some(Extent::Table { rows, width, .. }) => {
            let fit =
                |len: usize, most: u32| most.min(len.min(most as usize).next_power_of_two() as u32);
            let threads = TABLE_BLOCK.volume().min(most_threads.into()) as u32;
            let down = fit(rows, (threads / fit(width, TABLE_BLOCK.x)).max(1));
            Dim3::new(threads / down, down, 1)
        }
        Some(Extent::Rows { width: Some(width), .. }) => {
            teams::whole_block(width, most_threads, kind)
        }
        _ => usual.into(),
    }
}

/// The grid for an `Output` of several axes. Along x, there are enough blocks to cover a row. Along
/// y, each block gets a range of consecutive rows, which it covers in up to `items` steps.
fn table_grid([rows, width]: [usize; 2], items: usize, block: Dim3, device: Device) -> Dim3 {
    let across = (width.max(1) as u64).div_ceil(block.x.into());
    let steps = (rows.max(1) as u64).div_ceil((block.y * block.z).into());
    let steps_per_block = match device.kind() {
        DeviceKind::Cpu => ELEMENTS_PER_CPU_THREAD,
        _ => {
            let enough = u64::from(device.multiprocessors()) * BLOCKS_PER_MULTIPROCESSOR / 2;
            (across * steps / enough).min(items as u64).max(1)
        }
    };
    let down = steps.div_ceil(steps_per_block).min(LARGEST_GRID.y.into());
    Dim3::new(across.min(MAX_BLOCKS / 2) as u32, down as u32, 1)
}
