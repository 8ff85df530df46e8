//! Schedules the threads of one block.

use ferrokern_abi::Dim3;
use ferrokern_abi::sim::{Site, Thread};

use crate::fiber::{Fiber, Gather, Pause};
use crate::runtime::locate;
use crate::{Error, Fault, Launch, Options};

const WARP: usize = 32;

/// Read as a float this is a NaN, so a use of unwritten shared memory shows in the results.
const POISON: u8 = 0xff;

#[repr(align(1024))]
#[derive(Clone, Copy)]
struct SharedPage(#[expect(dead_code, reason = "read through pointers")] [u8; 1024]);

#[derive(Clone, Copy)]
enum Wait {
    Barrier(Site),
    Warp(Gather),
}

pub struct Block<'a> {
    launch: &'a Launch<'a>,
    options: &'a Options,
    position: Dim3,
    shared: Vec<SharedPage>,
    /// By rank: the threads that have begun and not ended. Each of them waits.
    waiting: Vec<Option<(Fiber, Wait)>>,
}

impl<'a> Block<'a> {
    pub fn new(launch: &'a Launch<'a>, options: &'a Options) -> Self {
        let pages = launch.shared_bytes.div_ceil(size_of::<SharedPage>() as u32);
        Self {
            launch,
            options,
            position: Dim3::default(),
            shared: vec![SharedPage([POISON; _]); pages as usize],
            waiting: (0..launch.block.volume()).map(|_| None).collect(),
        }
    }

    /// # Safety
    /// The launch's arguments must suit its kernel.
    pub unsafe fn run(&mut self, position: Dim3) -> Result<(), Error> {
        self.position = position;
        self.shared.fill(SharedPage([POISON; _]));
        if let Some(statics) = self.options.statics {
            // SAFETY: the launch has these bytes to itself, and they are all `MaybeUninit`.
            unsafe { statics.data.write_bytes(POISON, statics.size) };
        }
        let mut thread = Thread {
            thread_idx: Dim3::default(),
            block_idx: position,
            block_dim: self.launch.block,
            grid_dim: self.launch.grid,
            shared: self.shared.as_mut_ptr().cast(),
            shared_bytes: self.launch.shared_bytes,
        };
        for rank in self.turns(self.waiting.len()) {
            thread.thread_idx = self.launch.block.position_of(rank as u64);
            // SAFETY: the caller's promise. No fiber outlives this block.
            let fiber = unsafe { Fiber::new(self.launch, thread) };
            let fiber = fiber.map_err(|e| self.error(rank, Fault::NoStack(e.to_string())))?;
            self.advance(rank, fiber)?;
        }
        while self.waiting.iter().any(Option::is_some) {
            // A warp runs as far as it can before the next gets a turn, as a GPU may let it.
            for warp in self.turns(self.waiting.len().div_ceil(WARP)) {
                while self.exchange_in_warp(warp * WARP)? {}
            }
            self.pass_barrier()?;
        }
        Ok(())
    }

    fn turns(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        self.options.order.turns(count as u64).map(|turn| turn as usize)
    }

    fn advance(&mut self, rank: usize, fiber: Fiber) -> Result<(), Error> {
        self.waiting[rank] = match fiber.resume(true) {
            None => None,
            Some((fiber, Pause::Barrier(site))) => Some((fiber, Wait::Barrier(site))),
            Some((fiber, Pause::Warp(gather))) => Some((fiber, Wait::Warp(gather))),
            Some((fiber, Pause::Panic(location, message))) => {
                fiber.abandon();
                return Err(self.error(rank, Fault::Panic(location, message)));
            }
        };
        Ok(())
    }

    fn release(&mut self, rank: usize) -> Result<(), Error> {
        self.waiting[rank].take().map_or(Ok(()), |(fiber, _)| self.advance(rank, fiber))
    }

    fn wait_of(&self, rank: usize) -> Option<&Wait> {
        self.waiting.get(rank)?.as_ref().map(|(_, wait)| wait)
    }

    /// Completes one exchange whose lanes are all there, if the warp has one.
    fn exchange_in_warp(&mut self, first: usize) -> Result<bool, Error> {
        let Some(lanes) = (0..WARP).find_map(|lane| self.complete_exchange(first, lane)) else {
            return Ok(false);
        };
        let present = lanes.iter().map(|(lane, _)| 1 << lane).sum();
        let (_, collector) = lanes[0];
        let size = collector.size;
        // SAFETY: these lanes are paused in `warp_gather`, with values of `size` bytes and room
        // for 32. The first lane collects them all, and the others copy from it.
        unsafe {
            for (lane, gather) in &lanes {
                collector.gathered.add(lane * size).copy_from_nonoverlapping(gather.value, size);
            }
            for (_, gather) in &lanes {
                gather.gathered.copy_from(collector.gathered, WARP * size);
                gather.present.write(present);
            }
        }
        self.turns(lanes.len()).try_for_each(|turn| self.release(first + lanes[turn].0))?;
        Ok(true)
    }

    /// The lanes of the exchange that `lane` waits in, unless one of them is still elsewhere.
    fn complete_exchange(&self, first: usize, lane: usize) -> Option<Vec<(usize, Gather)>> {
        let Wait::Warp(wanted) = self.wait_of(first + lane)? else { return None };
        (0..WARP)
            .filter(|&other| other == lane || wanted.mask >> other & 1 == 1)
            .filter_map(|other| match self.wait_of(first + other)? {
                Wait::Warp(gather) if (gather.mask, gather.size) == (wanted.mask, wanted.size) => {
                    Some(Some((other, *gather)))
                }
                _ => Some(None),
            })
            .collect()
    }

    /// Called when no exchange can complete, so all that are left must be at one barrier.
    fn pass_barrier(&mut self) -> Result<(), Error> {
        let mut meeting: Option<&Site> = None;
        for rank in 0..self.waiting.len() {
            match self.wait_of(rank) {
                None => {}
                Some(Wait::Warp(gather)) => {
                    return Err(self.error(rank, Fault::Deadlock(gather.mask)));
                }
                Some(Wait::Barrier(site)) => {
                    let other = *meeting.get_or_insert(site);
                    // SAFETY: a barrier's file name is a static string in the kernel.
                    if unsafe { place(site) != place(other) } {
                        // SAFETY: likewise.
                        let (here, there) = unsafe { (locate(site), locate(other)) };
                        return Err(self.error(rank, Fault::DivergentBarrier(here, there)));
                    }
                }
            }
        }
        self.turns(self.waiting.len()).try_for_each(|rank| self.release(rank))
    }

    fn error(&self, rank: usize, fault: Fault) -> Error {
        Error { block: self.position, thread: self.launch.block.position_of(rank as u64), fault }
    }
}

impl Drop for Block<'_> {
    fn drop(&mut self) {
        self.waiting.drain(..).flatten().for_each(|(fiber, _)| fiber.abandon());
    }
}

/// # Safety
/// The site's file name must still be there.
unsafe fn place(site: &Site) -> (u32, u32, &[u8]) {
    // SAFETY: the caller's promise.
    (site.line, site.column, unsafe { std::slice::from_raw_parts(site.file, site.file_len) })
}
