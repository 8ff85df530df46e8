//! The identity of a device, and tables with an entry for each.
//!
//! A [`Device`] holds no state, so that an error can name one. The runtime opens devices, and each
//! part of the library keeps what it needs for them in a [`PerDevice`] of its own.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};

use once_cell::race::OnceBox;

const MAX_GPUS: u32 = 256;

/// One more than the highest index that a [`Device`] has had. A walk over a table stops there.
static INDEX_LIMIT: AtomicU32 = AtomicU32::new(0);

/// Which device, by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// `cpu`: threaded host code.
    Cpu,
    /// `sim`: the GPU's own plans and kernels, run on the CPU.
    Sim,
    /// `cuda:N`: a GPU.
    Cuda(u32),
}

/// A device that is ready for use. It is a handle, and cheap to copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Device {
    /// Its position in a [`PerDevice`]: `cpu`, `sim`, and then the GPUs.
    index: u32,
}

impl Device {
    /// The handle for `kind`, or `None` if no machine has that many GPUs. The caller must open the
    /// device before it passes the handle on.
    pub(crate) fn unopened(kind: DeviceKind) -> Option<Self> {
        let index = match kind {
            DeviceKind::Cpu => 0,
            DeviceKind::Sim => 1,
            DeviceKind::Cuda(ordinal) => (ordinal < MAX_GPUS).then(|| 2 + ordinal)?,
        };
        if index >= INDEX_LIMIT.load(Ordering::Acquire) {
            INDEX_LIMIT.fetch_max(index + 1, Ordering::AcqRel);
        }
        Some(Self { index })
    }

    /// Which device this is.
    pub fn kind(self) -> DeviceKind {
        match self.index {
            0 => DeviceKind::Cpu,
            1 => DeviceKind::Sim,
            index => DeviceKind::Cuda(index - 2),
        }
    }
}

/// A value for each device, which is created on first use. A look-up is one atomic load.
pub struct PerDevice<T>([OnceBox<T>; 2 + MAX_GPUS as usize]);

impl<T> PerDevice<T> {
    pub const fn new() -> Self {
        Self([const { OnceBox::new() }; _])
    }

    pub fn get(&self, device: Device) -> Option<&T> {
        self.0[device.index as usize].get()
    }

    /// Threads that race here may each call `create`, but all get the same value.
    pub fn get_or_init(&self, device: Device, create: impl FnOnce() -> T) -> &T {
        self.0[device.index as usize].get_or_init(|| Box::new(create()))
    }

    /// Like [`get_or_init`](Self::get_or_init). After an error, the next call tries again.
    pub fn get_or_try_init<E>(
        &self,
        device: Device,
        create: impl FnOnce() -> Result<T, E>,
    ) -> Result<&T, E> {
        self.0[device.index as usize].get_or_try_init(|| create().map(Box::new))
    }

    /// The devices that have a value, each with its value.
    pub fn iter(&self) -> impl Iterator<Item = (Device, &T)> {
        let indices = 0..INDEX_LIMIT.load(Ordering::Acquire);
        indices.zip(&self.0).filter_map(|(index, cell)| Some((Device { index }, cell.get()?)))
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Sim => f.write_str("sim"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
