//! Decides when a runnable thread is preempted so that others can run.
//!
//! At first no thread is, so the order of threads is the same in every run. Time slicing begins
//! when no block has ended for a while, since a thread may then be spinning on one that has not had
//! its turn.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::ticker::{Ticker, cpu_time};
use crate::{Error, Library};

/// The CPU time that a block may take before time slicing begins.
const TIME_BEFORE_SLICING: Duration = Duration::from_millis(50);
/// The length of a time slice. It is long enough that switching adds under 1% to a thread that is
/// computing.
const SLICE: Duration = Duration::from_millis(2);
/// The time to the next tick after a thread was seen to spin. It doubles with each tick after that.
const SHORTEST_TICK: Duration = Duration::from_micros(10);

/// Why a system thread stops working on a launch before the end.
pub enum Halt {
    Failed(Box<Error>),
    /// Another system thread has failed, or the launch was stopped.
    Stopped,
}

/// What to do with a thread that a timer tick has preempted.
#[derive(PartialEq)]
pub enum Verdict {
    Continue,
    SliceIsOver,
    Spinning,
}

/// A thread's state at its previous tick in the same turn.
#[derive(Clone, Copy)]
pub struct Sample {
    registers: u64,
    slices: u64,
}

pub struct Clock<'a> {
    /// The system thread's timers, and the function to poll at each tick. Without them there are no
    /// ticks.
    ticking: Option<(&'static Ticker, &'a dyn Fn())>,
    library: Option<&'static Library>,
    stopped: &'a AtomicBool,
    /// The CPU time at the last tick.
    now: Duration,
    /// The CPU time at the first tick after a block last ended.
    stalled_since: Option<Duration>,
    /// The time from one tick to the next, once time slicing has begun.
    interval: Option<Duration>,
    slice_began: Duration,
    /// How many time slices have ended.
    pub slices: u64,
}

impl<'a> Clock<'a> {
    /// Starts a clock. It ticks only if there is a `poll` to call at each tick.
    pub fn start(
        poll: Option<&'a dyn Fn()>,
        library: Option<&'static Library>,
        stopped: &'a AtomicBool,
    ) -> io::Result<Self> {
        let ticking = poll.map(|poll| Ticker::get().map(|ticker| (ticker, poll))).transpose()?;
        if let Some((ticker, _)) = ticking {
            ticker.begin(library);
        }
        Ok(Self {
            ticking,
            library,
            stopped,
            now: Duration::ZERO,
            stalled_since: None,
            interval: None,
            slice_began: Duration::ZERO,
            slices: 0,
        })
    }

    /// The CPU time since a block last ended, to within a tick.
    pub fn stalled_for(&self) -> Duration {
        self.stalled_since.map_or(Duration::ZERO, |since| self.now - since)
    }

    pub fn note_end_of_block(&mut self) {
        self.stalled_since = None;
    }

    /// Handles any tick that came while no thread could be preempted.
    #[inline]
    pub fn check(&mut self) -> Result<(), Halt> {
        match self.ticking {
            Some((ticker, _)) if ticker.ticks.load(Relaxed) > 0 => self.tick(false),
            _ => Ok(()),
        }
    }

    /// Handles the tick that has just preempted a thread. No thread loses its turn at its first
    /// tick, so each makes some progress.
    #[cold]
    pub fn judge(&mut self, previous: &mut Option<Sample>) -> Result<Verdict, Halt> {
        let (ticker, _) = self.ticking.expect("only a tick preempts a thread");
        let registers = ticker.registers.load(Relaxed);
        let at_hint = ticker.at_spin_hint.load(Relaxed);
        let previous = previous.replace(Sample { registers, slices: self.slices });
        let is_spinning = self.interval.is_some()
            && previous.is_some_and(|previous| at_hint || previous.registers == registers);
        self.tick(is_spinning)?;
        Ok(match previous {
            _ if is_spinning => Verdict::Spinning,
            Some(previous) if previous.slices != self.slices => Verdict::SliceIsOver,
            _ => Verdict::Continue,
        })
    }

    #[cold]
    fn tick(&mut self, saw_spinning: bool) -> Result<(), Halt> {
        let (ticker, poll) = self.ticking.expect("only a thread with timers has ticks");
        self.now = cpu_time();
        self.stalled_since.get_or_insert(self.now);
        if self.now - self.slice_began >= SLICE {
            self.slice_began = self.now;
            self.slices += u64::from(self.interval.is_some());
            // `poll` may run any code, even another launch.
            ticker.end();
            poll();
            ticker.begin(self.library);
        }
        ticker.ticks.store(0, Relaxed);
        if self.stopped.load(Relaxed) {
            return Err(Halt::Stopped);
        }
        self.interval = match self.interval {
            Some(_) if saw_spinning => Some(SHORTEST_TICK),
            Some(interval) => Some(SLICE.min(2 * interval)),
            None => (self.library.is_some() && self.stalled_for() >= TIME_BEFORE_SLICING)
                .then_some(SLICE),
        };
        ticker.tick_after(self.interval.unwrap_or_default());
        Ok(())
    }
}

impl Drop for Clock<'_> {
    fn drop(&mut self) {
        if let Some((ticker, _)) = self.ticking {
            ticker.end();
        }
    }
}
