//! Brings a panic on a GPU to the code that caused it.
//!
//! Each launch of a user's kernel gets a [`Ticket`] that names a mailbox in mapped host memory. The
//! launches that one thread makes on one stream share a mailbox, and form a [`Channel`]. So a report
//! says by itself whose panic it is, and looking for one costs no driver call.
//!
//! A report leaves its mailbox once, in one of three ways:
//! - [`waits`]: one of our waits depends on the launch, and returns the panic as its error.
//! - [`monitor`]: the launch writes memory that another library can read, so a thread is interrupted.
//! - [`exit`]: neither has happened when the process ends.

mod channel;
mod dependencies;
mod exit;
mod inbox;
mod monitor;
mod private;
mod waits;

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use channel::{Channel, Purpose};
use ferrokern_abi::Ticket;
use inbox::Inbox;
pub use inbox::TrackedKernel;
pub use monitor::{Interruption, interrupt_with, take_promised};
pub use private::PrivateMailbox;
pub use waits::Scope;

use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, PerDevice, Result};
use crate::driver;
use crate::runtime::memory::Storage;
use crate::runtime::stream::Stream;

/// Once there are this many channels, the driver is asked which are idle before more are allocated.
const QUERY_THRESHOLD: usize = 64;

/// Tracks the launches on one GPU of users' kernels, and of the built-in ones that can panic.
#[derive(Default)]
pub struct PanicTracker {
    has_channels: AtomicBool,
    table: ForkSafeMutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Channels are reused but never removed, so an index always names the same one.
    channels: Vec<Channel>,
    last_launch: u64,
}

/// Keeps a channel for one launch, or for a graph, until it is dropped.
pub struct Reservation {
    device: Device,
    channel: usize,
    ticket: Ticket,
}

static TRACKERS: PerDevice<PanicTracker> = PerDevice::new();

impl PanicTracker {
    pub fn of(device: Device) -> &'static Self {
        TRACKERS.get_or_init(device, Self::default)
    }

    /// The trackers that have mailboxes to check, each with its device.
    fn active() -> impl Iterator<Item = (Device, &'static Self)> {
        TRACKERS.iter().filter(|(_, tracker)| tracker.is_active())
    }

    /// Whether there is anything to look at. A forked child does not have its parent's mailboxes.
    fn is_active(&self) -> bool {
        self.has_channels.load(Ordering::Acquire) && driver::check_not_forked().is_ok()
    }

    /// Tracks a launch of `kernel` on `stream`. `submit` must queue it with the ticket that it is
    /// given.
    pub fn launch<'a>(
        &self,
        stream: &Stream,
        kernel: TrackedKernel,
        writes: impl Iterator<Item = &'a Storage> + Clone,
        submit: impl FnOnce(Ticket) -> Result<()>,
    ) -> Result<()> {
        let is_exposed = writes.clone().any(Storage::is_exposed);
        let purpose = match stream.is_captured() {
            true => Purpose::Captured,
            false => Purpose::Launches { is_exposed },
        };
        let reservation = self.reserve(stream, purpose, |channel, ticket| {
            ticket.kernel = channel.number_of(kernel);
            channel.begin(stream, (is_exposed && monitor::start()).then_some(ticket.launch));
        })?;
        let outcome = submit(reservation.ticket);
        // One lock serves both to end the launch and to release the channel.
        ManuallyDrop::new(reservation).end(stream, writes, Channel::release);
        outcome
    }

    /// A channel for a graph. The position of a kernel in `kernels` is its number on a ticket.
    pub fn reserve_for_graph(
        &self,
        stream: &Stream,
        kernels: &[TrackedKernel],
    ) -> Result<Reservation> {
        self.reserve(stream, Purpose::Graph, |channel, _| channel.kernels = kernels.to_vec())
    }

    fn reserve(
        &self,
        stream: &Stream,
        purpose: Purpose,
        prepare: impl Fn(&mut Channel, &mut Ticket),
    ) -> Result<Reservation> {
        driver::check_not_forked()?;
        loop {
            let reserved = self.table.with(|Table { channels, last_launch }| {
                let own = channels.iter().position(|channel| channel.serves(stream, purpose));
                let position = own.or_else(|| channels.iter().position(Channel::is_free))?;
                let channel = &mut channels[position];
                *last_launch += 1;
                let mut ticket = channel.reserve(purpose, *last_launch);
                prepare(channel, &mut ticket);
                Some(Reservation { device: stream.device(), channel: position, ticket })
            });
            match reserved {
                Some(reservation) => return Ok(reservation),
                None => self.make_room(stream.device())?,
            }
        }
    }

    #[cold]
    fn make_room(&self, device: Device) -> Result<()> {
        let gpu = device.gpu().expect("only a GPU has mailboxes");
        // This may happen while another library captures a graph.
        let _loading = gpu.lock_for_loading()?;
        let busy: Vec<_> = self.table.with(|table| {
            table.channels.iter().filter_map(|channel| channel.last.clone()).collect()
        });
        if busy.len() >= QUERY_THRESHOLD {
            // Finding a stream idle marks its positions as complete, which frees their channels.
            let streams =
                busy.iter().map(|position| &position.stream).filter(|it| !it.is_captured());
            streams.for_each(|stream| drop(stream.is_idle()));
        }
        if !self.table.with(|table| table.channels.iter().any(Channel::is_free)) {
            let inboxes = Inbox::allocate(gpu)?;
            self.table.with(|table| table.channels.extend(inboxes.into_iter().map(Channel::new)));
            self.has_channels.store(true, Ordering::Release);
            exit::register();
        }
        Ok(())
    }
}

impl Reservation {
    /// The ticket for the graph's kernel of this number.
    pub fn ticket(&self, kernel: usize) -> Ticket {
        Ticket { kernel: kernel as u64, ..self.ticket }
    }

    /// Tracks replays of the graph on `stream`, which `submit` must queue.
    pub fn replay<'a>(
        &self,
        stream: &Stream,
        writes: impl Iterator<Item = &'a Storage> + Clone,
        submit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        driver::check_not_forked()?;
        let is_exposed = writes.clone().any(Storage::is_exposed);
        let exposed = (is_exposed && monitor::start()).then_some(self.ticket.launch);
        self.with_channel(|channel| channel.begin(stream, exposed));
        let outcome = submit();
        self.end(stream, writes, |_| ());
        outcome
    }

    /// Notes that the launch has been queued, and calls `then` under the same lock.
    fn end<'a>(
        &self,
        stream: &Stream,
        writes: impl Iterator<Item = &'a Storage>,
        then: impl FnOnce(&mut Channel),
    ) {
        let position = stream.position();
        // The old position is dropped outside the lock, because that can destroy its stream.
        let _old = self.with_channel(|channel| {
            let old = channel.last.replace(position);
            then(channel);
            old
        });
        writes.for_each(|storage| storage.lineage.add(self.channel, self.ticket.launch));
    }

    fn with_channel<R>(&self, action: impl FnOnce(&mut Channel) -> R) -> R {
        PanicTracker::of(self.device).table.with(|table| action(&mut table.channels[self.channel]))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.with_channel(Channel::release);
    }
}
