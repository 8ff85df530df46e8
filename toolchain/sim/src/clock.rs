//! Decides when a thread that could go on must let others run.
//!
//! At first none must, so the order of threads is the same in every run. Time slicing begins when no
//! block has ended for a while, since then a thread may be spinning on one that has not had its turn.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::watch::{Watch, cpu_time};
use crate::{Error, Library};

/// The CPU time that a block may take before time slicing begins.
const PATIENCE: Duration = Duration::from_millis(50);
/// Long enough that switching costs a thread that computes under 1%.
const SLICE: Duration = Duration::from_millis(2);
/// The time to the next tick after a thread was seen to spin. It doubles with each tick after that.
const SHORTEST_TICK: Duration = Duration::from_micros(10);

/// Why a system thread stops working on a launch before the end.
pub enum Halt {
    Failed(Box<Error>),
    /// Another has failed, or the launch was stopped.
    Stopped,
}

/// What becomes of a thread that a tick has preempted.
#[derive(PartialEq)]
pub enum Verdict {
    GoOn,
    SliceIsOver,
    Spinning,
}

/// How a thread stood at its previous tick in the same turn.
#[derive(Clone, Copy)]
pub struct Sample {
    registers: u64,
    slices: u64,
}

pub struct Clock<'a> {
    /// Without it there are no ticks.
    watched: Option<(&'static Watch, &'a dyn Fn())>,
    library: Option<&'static Library>,
    stopped: &'a AtomicBool,
    /// The CPU time at the last tick, and at the first since a block ended.
    now: Duration,
    stalled_since: Option<Duration>,
    /// The time from one tick to the next, once time slicing has begun.
    interval: Option<Duration>,
    slice_began: Duration,
    /// How many time slices have ended.
    pub slices: u64,
}

impl<'a> Clock<'a> {
    /// A clock that ticks if there is a `poll` to call at each tick.
    pub fn start(
        poll: Option<&'a dyn Fn()>,
        library: Option<&'static Library>,
        stopped: &'a AtomicBool,
    ) -> io::Result<Self> {
        let watched = poll.map(|poll| Watch::get().map(|watch| (watch, poll))).transpose()?;
        if let Some((watch, _)) = watched {
            watch.begin(library);
        }
        Ok(Self {
            watched,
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

    /// Sees to a tick that came while no thread could be preempted.
    #[inline]
    pub fn check(&mut self) -> Result<(), Halt> {
        match self.watched {
            Some((watch, _)) if watch.ticks.load(Relaxed) > 0 => self.tick(false),
            _ => Ok(()),
        }
    }

    /// Sees to the tick that has just preempted a thread. No thread loses its turn at its first tick,
    /// so each makes some progress.
    #[cold]
    pub fn judge(&mut self, previous: &mut Option<Sample>) -> Result<Verdict, Halt> {
        let (watch, _) = self.watched.expect("only a tick preempts a thread");
        let (registers, at_hint) =
            (watch.registers.load(Relaxed), watch.at_spin_hint.load(Relaxed));
        let previous = previous.replace(Sample { registers, slices: self.slices });
        let is_spinning = self.interval.is_some()
            && previous.is_some_and(|previous| at_hint || previous.registers == registers);
        self.tick(is_spinning)?;
        Ok(match previous {
            _ if is_spinning => Verdict::Spinning,
            Some(previous) if previous.slices != self.slices => Verdict::SliceIsOver,
            _ => Verdict::GoOn,
        })
    }

    #[cold]
    fn tick(&mut self, saw_spinning: bool) -> Result<(), Halt> {
        let (watch, poll) = self.watched.expect("only a watched thread has ticks");
        self.now = cpu_time();
        self.stalled_since.get_or_insert(self.now);
        if self.now - self.slice_began >= SLICE {
            self.slice_began = self.now;
            self.slices += u64::from(self.interval.is_some());
            // `poll` may run any code, even another launch.
            watch.end();
            poll();
            watch.begin(self.library);
        }
        watch.ticks.store(0, Relaxed);
        if self.stopped.load(Relaxed) {
            return Err(Halt::Stopped);
        }
        self.interval = match self.interval {
            Some(_) if saw_spinning => Some(SHORTEST_TICK),
            Some(interval) => Some(SLICE.min(2 * interval)),
            None => (self.library.is_some() && self.stalled_for() >= PATIENCE).then_some(SLICE),
        };
        watch.tick_after(self.interval.unwrap_or_default());
        Ok(())
    }
}

impl Drop for Clock<'_> {
    fn drop(&mut self) {
        if let Some((watch, _)) = self.watched {
            watch.end();
        }
    }
}
