//! Times work by the device's own clock.

use std::time::{Duration, Instant};

use crate::base::{Device, Error, Result};
use crate::driver::Event;
use crate::runtime::printing;
use crate::runtime::stream::Stream;

/// The time at which a stream gets to some point.
pub struct Timestamp {
    device: Device,
    clock: Clock,
}

enum Clock {
    Gpu(Event),
    /// `cpu` and `sim` have done their work by the time that a call returns.
    Host(Instant),
}

impl Stream {
    /// The time at which all work that was queued so far is done. This does not wait.
    pub fn timestamp(&self) -> Result<Timestamp> {
        if self.is_in_graph() {
            return Err(Error::Invalid("work cannot be timed while a graph records it".into()));
        }
        let clock = match self.raw() {
            Some(raw) => Clock::Gpu(raw.record_time()?),
            None => Clock::Host(Instant::now()),
        };
        Ok(Timestamp { device: self.device(), clock })
    }
}

impl std::fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Timestamp({})", self.device)
    }
}

impl Timestamp {
    /// Waits for both, and gives the time between them, or zero if `earlier` was later.
    pub fn since(&self, earlier: &Self) -> Result<Duration> {
        match (&earlier.clock, &self.clock) {
            (Clock::Host(start), Clock::Host(end)) => Ok(end.duration_since(*start)),
            (Clock::Gpu(start), Clock::Gpu(end)) if earlier.device == self.device => {
                start.synchronize()?;
                end.synchronize()?;
                printing::deliver(self.device);
                Ok(Duration::from_secs_f32(end.milliseconds_since(start)?.max(0.0) / 1e3))
            }
            _ => {
                let (found, expected) = (earlier.device, self.device);
                Err(Error::DeviceMismatch { name: "earlier", found, expected })
            }
        }
    }
}
