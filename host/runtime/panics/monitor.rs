//! A thread that turns a panic into an interruption, where another library could read the result.
//!
//! That library's waits know nothing of our errors. So the GPU thread that has panicked waits, and
//! with it every wait for its launch, until the monitor has arranged for an exception.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use once_cell::race::OnceBox;

use super::PanicTracker;
use super::channel::{Channel, Delivery, ThreadId, current_thread};
use crate::base::{Device, Panic};

/// How long the launching thread has to get to one of our own waits, which raise in the ordinary way.
const GRACE_PERIOD: Duration = Duration::from_millis(50);
/// The interval at which the mailboxes are polled. It grows while nothing is launched.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

static INTERRUPT: OnceBox<fn(&Interruption)> = OnceBox::new();

/// Registers the function that the monitor calls for each urgent panic. Until one is registered
/// there is no monitor, and no GPU thread waits for it.
pub fn interrupt_with(interrupt: fn(&Interruption)) {
    INTERRUPT.get_or_init(|| Box::new(interrupt));
}

/// A panic that no wait has raised, in a launch whose result another library can read.
pub struct Interruption {
    /// What to raise.
    pub panic: Panic,
    /// The system's numbers of the launching thread, and then of the others that have launched on
    /// its stream, the most recent first.
    pub threads: Vec<ThreadId>,
    device: Device,
    channel: usize,
    launch: u64,
}

impl Interruption {
    /// Leaves the panic to `thread`, which must then call [`take_promised`]. The result says whether
    /// to interrupt it: not if a wait has been faster, nor if it has an interruption coming already.
    pub fn promise_to(&self, thread: ThreadId) -> bool {
        PanicTracker::of(self.device).table.with(|table| {
            let is_first = !table.channels.iter_mut().any(|it| is_promised_to(it, thread));
            self.decide(&mut table.channels, Delivery::Promised(thread)) && is_first
        })
    }

    /// Takes the panic away from all waits, unless one has been faster.
    pub fn take(&self) -> Option<Panic> {
        PanicTracker::of(self.device).table.with(|table| {
            let is_still_there = self.decide(&mut table.channels, Delivery::ByWait);
            is_still_there.then(|| table.channels[self.channel].take())?
        })
    }

    /// Releases the waiting GPU thread, and returns whether the panic was still waiting for a
    /// decision.
    fn decide(&self, channels: &mut [Channel], delivery: Delivery) -> bool {
        let pending = channels[self.channel].pending();
        let pending =
            pending.filter(|it| it.launch == self.launch && it.delivery == Delivery::Urgent);
        let is_open = pending.map(|pending| pending.delivery = delivery).is_some();
        if is_open {
            channels[self.channel].inbox.answer();
        }
        is_open
    }
}

fn is_promised_to(channel: &mut Channel, thread: ThreadId) -> bool {
    channel.pending().is_some_and(|pending| pending.delivery == Delivery::Promised(thread))
}

/// Ends the current thread's interruption. This waits for the device first, so that the one
/// exception also stands for the launches that were queued behind the first panic.
pub fn take_promised() {
    for (device, PanicTracker { table, .. }) in PanicTracker::active() {
        let thread = current_thread();
        if table.with(|table| table.channels.iter_mut().any(|it| is_promised_to(it, thread))) {
            // If the GPU has faulted as well, the next call says so.
            let _ = device.wait_ignoring_panics();
            table.with(|table| {
                for channel in &mut table.channels {
                    if is_promised_to(channel, thread) {
                        channel.take();
                    }
                }
            });
        }
    }
}

/// Starts the monitor if it is wanted and not yet running, and says whether there is one.
pub(super) fn start() -> bool {
    static IS_STARTED: AtomicBool = AtomicBool::new(false);
    let Some(&interrupt) = INTERRUPT.get() else { return false };
    if !IS_STARTED.load(Ordering::Relaxed) && !IS_STARTED.swap(true, Ordering::Relaxed) {
        let builder = std::thread::Builder::new().name("ferrokern-panic".into());
        // If there is no room for a thread now, the next launch tries again.
        IS_STARTED.store(builder.spawn(move || monitor(interrupt)).is_ok(), Ordering::Relaxed);
    }
    true
}

/// The monitor's loop. It makes no driver call, since another thread may hold the driver's locks
/// while it waits.
fn monitor(interrupt: fn(&Interruption)) {
    let mut pause = SHORTEST_PAUSE;
    let mut last_activity = 0;
    loop {
        std::thread::sleep(pause);
        let mut activity = 0;
        let mut is_needed = false;
        for (device, PanicTracker { table, .. }) in PanicTracker::active() {
            let due = table.with(|table| {
                activity += table.last_launch;
                is_needed |= table.channels.iter_mut().any(is_urgent);
                (0..table.channels.len())
                    .find_map(|at| due_interruption(device, &mut table.channels, at))
            });
            if let Some(interruption) = due {
                interrupt(&interruption);
                // If there was no thread to interrupt, it is left for our waits or for the exit.
                table.with(|table| interruption.decide(&mut table.channels, Delivery::ByWait));
            }
        }
        let is_quiet = activity == last_activity && !is_needed;
        pause = if is_quiet { LONGEST_PAUSE.min(pause + pause / 8) } else { SHORTEST_PAUSE };
        last_activity = activity;
    }
}

fn is_urgent(channel: &mut Channel) -> bool {
    channel.pending().is_some_and(|pending| pending.delivery == Delivery::Urgent)
}

/// The interruption that the channel at `position` is due for.
fn due_interruption(
    device: Device,
    channels: &mut [Channel],
    position: usize,
) -> Option<Interruption> {
    let channel = &mut channels[position];
    if !is_urgent(channel) {
        return None;
    }
    if channel.waiter.is_some() {
        channel.inbox.answer();
        return None;
    }
    let launcher = channel.thread;
    let stream = channel.stream;
    let pending = channel.pending().filter(|pending| pending.age() >= GRACE_PERIOD)?;
    let (panic, launch) = (pending.panic.clone(), pending.launch);
    let mut neighbours: Vec<_> = channels.iter().filter(|other| other.stream == stream).collect();
    neighbours.sort_by_key(|other| Reverse(other.launch));
    let threads = [launcher].into_iter().chain(neighbours.iter().map(|it| it.thread)).collect();
    Some(Interruption { panic, threads, device, channel: position, launch })
}
