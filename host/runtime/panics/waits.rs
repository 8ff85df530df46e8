//! Which panics one of our own waits raises.

use std::time::Duration;

use super::PanicTracker;
use super::channel::{Channel, Delivery, Purpose, current_thread};
use crate::base::{Device, Error, Panic, Result};
use crate::runtime::lineage::LaunchSet;
use crate::runtime::memory::Storage;
use crate::runtime::printing;
use crate::runtime::stream::Stream;

/// How long a wait leaves another thread's panic to that thread, which may be just about to wait.
const OWNER_GRACE_PERIOD: Duration = Duration::from_millis(100);

/// What a wait is for.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// All work on the device.
    Device(Device),
    /// All work on a stream.
    Stream(&'a Stream),
    /// The current thread's work on a stream, and whatever an array's contents come from.
    Own(&'a Stream, Option<&'a Storage>),
}

/// Whether a wait raises a panic.
#[derive(PartialEq)]
enum Claim {
    No,
    Now,
    /// Only if the thread that caused it does not.
    Later,
}

impl Scope<'_> {
    fn device(self) -> Device {
        match self {
            Self::Device(device) => device,
            Self::Stream(stream) | Self::Own(stream, _) => stream.device(),
        }
    }

    fn sources(self) -> LaunchSet {
        match self {
            Self::Stream(stream) => stream.lineage().launches(),
            Self::Own(_, Some(storage)) => storage.lineage.launches(),
            Self::Device(_) | Self::Own(_, None) => LaunchSet::default(),
        }
    }

    /// Whether the wait lasts until the channel's launches have ended, as far as is known.
    fn covers(self, channel: &Channel) -> bool {
        match self {
            Self::Device(_) => true,
            Self::Stream(stream) | Self::Own(stream, _) => {
                channel.stream.is_none_or(|handle| handle == stream.handle())
            }
        }
    }

    /// Whether the wait raises every panic of this channel. A captured launch has no known owner.
    fn owns(self, channel: &Channel) -> bool {
        self.covers(channel)
            && (channel.thread == current_thread() || channel.purpose == Purpose::Captured)
    }

    fn claim(self, sources: &LaunchSet, position: usize, channel: &mut Channel) -> Claim {
        let (owns, covers) = (self.owns(channel), self.covers(channel));
        let is_launcher = channel.thread == current_thread();
        let Some(pending) = channel.pending() else { return Claim::No };
        let is_source = sources.contains(position, pending.launch);
        let is_for_array = matches!(self, Self::Own(..));
        // The asynchronous exception would arrive as this wait returns, so raising the panic here
        // makes no difference.
        let is_promised = pending.delivery == Delivery::Promised(current_thread());
        if owns || is_promised || (is_source && (is_for_array || is_launcher)) {
            Claim::Now
        } else if is_for_array || !(covers || is_source) || pending.delivery != Delivery::ByWait {
            Claim::No
        } else if pending.age() < OWNER_GRACE_PERIOD {
            Claim::Later
        } else {
            Claim::Now
        }
    }
}

impl PanicTracker {
    /// Runs `wait`, which waits for what `scope` says. A panic in that work is then the error.
    pub fn wait(&self, scope: Scope<'_>, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.is_active() {
            return wait();
        }
        let waiter = Some(current_thread());
        let uses_printf = self.table.with(|table| {
            let own = table.channels.iter_mut().filter(|channel| scope.owns(channel));
            own.for_each(|channel| channel.waiter = waiter);
            table.channels.iter().flat_map(|channel| &channel.kernels).any(|it| it.uses_printf)
        });
        let outcome = wait();
        printing::deliver(scope.device());
        if uses_printf {
            // The driver has written the kernels' output to C's `stdout`.
            // SAFETY: a null stream tells `fflush` to flush all streams.
            unsafe { libc::fflush(std::ptr::null_mut()) };
        }
        let sources = scope.sources();
        loop {
            let (panic, must_look_again) = self.table.with(|table| {
                let awaited = table.channels.iter_mut().filter(|channel| channel.waiter == waiter);
                awaited.for_each(|channel| channel.waiter = None);
                match outcome {
                    Ok(()) => take_first(&mut table.channels, scope, &sources),
                    Err(_) => (None, false),
                }
            });
            match panic {
                Some(panic) => return Err(Error::from(panic)),
                None if must_look_again => std::thread::sleep(Duration::from_millis(1)),
                None => return outcome.map_err(|error| self.with_suspects(error)),
            }
        }
    }

    /// Adds to the driver's error the kernels that may have faulted.
    fn with_suspects(&self, error: Error) -> Error {
        let Error::Cuda { code, mut message } = error else { return error };
        let mut names: Vec<_> = self.table.with(|table| {
            let running = table.channels.iter().filter(|channel| channel.may_be_running());
            running.flat_map(|it| &it.kernels).map(|it| it.signature.name.as_str()).collect()
        });
        names.sort_unstable();
        names.dedup();
        if !names.is_empty() {
            message += &format!(". The kernels that were launched last: `{}`", names.join("`, `"));
        }
        Error::Cuda { code, message }
    }
}

/// The earliest panic that the wait raises now, and whether there is one that it may raise later.
fn take_first(
    channels: &mut [Channel],
    scope: Scope<'_>,
    sources: &LaunchSet,
) -> (Option<Panic>, bool) {
    let mut claimed = Vec::new();
    let mut must_look_again = false;
    for (position, channel) in channels.iter_mut().enumerate() {
        match scope.claim(sources, position, channel) {
            Claim::Now => claimed.push(channel),
            Claim::Later => must_look_again = true,
            Claim::No => {}
        }
    }
    claimed.sort_by_cached_key(|channel| channel.launch_that_panicked());
    let mut claimed = claimed.into_iter();
    let mut first = claimed.next().and_then(Channel::take);
    // The other panics stay for later waits, except those that would interrupt the handling of this
    // one.
    for channel in claimed {
        if channel.pending().is_some_and(|pending| pending.delivery != Delivery::ByWait)
            && let Some((first, other)) = first.as_mut().zip(channel.take())
        {
            first.is_promised |= other.is_promised;
        }
    }
    (first, must_look_again)
}
