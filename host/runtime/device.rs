//! The places where arrays live and work runs.

use std::sync::atomic::{AtomicU64, Ordering};

use once_cell::race::OnceBox;

use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, DeviceKind, Error, PerDevice, Result, settings};
use crate::driver::{self, Gpu};
use crate::kernel::launch::Loaded;
use crate::runtime::memory::{Loans, MemoryInfo, Pool, Ring};
use crate::runtime::panics::{PanicTracker, Scope};
use crate::runtime::stream::{Stream, Timeline};

impl DeviceKind {
    /// Every device that can be opened: the GPUs, then `cpu` and `sim`.
    pub fn available() -> Result<Vec<Self>> {
        let gpus = match driver::gpu_count() {
            Err(Error::Unavailable(_)) => 0,
            count => count?,
        };
        let gpus = (0..gpus).filter(|&ordinal| Gpu::probe(ordinal).is_ok()).map(Self::Cuda);
        Ok(gpus.chain([Self::Cpu, Self::Sim]).collect())
    }

    /// The first of those.
    #[doc(hidden)]
    pub fn first() -> Result<Self> {
        static FIRST: OnceBox<DeviceKind> = OnceBox::new();
        FIRST.get_or_try_init(|| Ok(Box::new(Self::available()?[0]))).copied()
    }

    /// The device that `FERROKERN_DEVICE` names, if it is set.
    #[doc(hidden)]
    pub fn configured() -> Result<Option<Self>> {
        let parsed = settings::device().map(|name| name.parse()).transpose();
        parsed.map_err(|error| Error::Invalid(format!("FERROKERN_DEVICE: {error}")))
    }
}

pub(crate) struct State {
    pub gpu: Option<&'static Gpu>,
    /// The architecture whose kernels to choose: the GPU's, unless `FERROKERN_ARCH` is lower.
    pub arch: u32,
    pub is_debugging: bool,
    pub pool: Pool,
    pub loans: Loans,
    pub kernels: Loaded,
    pub ring: Ring,
    pub panics: PanicTracker,
    pub timeline: Timeline,
    pub uploads: AtomicU64,
    pub downloads: AtomicU64,
    default_stream: OnceBox<Stream>,
    spare_streams: ForkSafeMutex<Vec<Stream>>,
}

/// How many copies have gone between the host and a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// To the device.
    pub uploads: u64,
    /// From the device.
    pub downloads: u64,
}

/// The newest architecture whose instructions the simulator runs.
const SIMULATED_ARCH: u32 = 80;

static OPEN: PerDevice<State> = PerDevice::new();

impl Device {
    /// Opens a device, or finds it open.
    pub fn new(kind: DeviceKind) -> Result<Self> {
        let device = Self::unopened(kind).ok_or_else(|| {
            Error::Unavailable(format!("{kind} is not available: there is no such GPU"))
        })?;
        OPEN.get_or_try_init(device, || State::open(kind)).map(|_| device)
    }

    /// The CPU.
    pub fn cpu() -> Result<Self> {
        Self::new(DeviceKind::Cpu)
    }

    /// The device that `FERROKERN_DEVICE` names, or else the first GPU, or else the CPU.
    pub fn preferred() -> Result<Self> {
        Self::new(DeviceKind::configured()?.map_or_else(DeviceKind::first, Ok)?)
    }

    /// The devices that this process has opened so far.
    #[doc(hidden)]
    pub fn opened() -> impl Iterator<Item = Self> {
        OPEN.iter().map(|(device, _)| device)
    }

    /// The GPU whose memory `address` is in.
    #[doc(hidden)]
    pub fn owning(address: usize) -> Result<Self> {
        Self::new(DeviceKind::Cuda(driver::gpu_of(address)?))
    }

    pub(crate) fn state(self) -> &'static State {
        OPEN.get(self).expect("`new` has opened every device")
    }

    /// The card, its architecture and the driver's CUDA version; or what stands in for a card.
    pub fn description(self) -> Result<String> {
        Ok(match (self.state().gpu, self.kind()) {
            (Some(gpu), _) => {
                format!("{} (sm_{}, CUDA {})", gpu.name, gpu.arch, driver::version()?)
            }
            (None, DeviceKind::Sim) => "the GPU kernels, simulated on the CPU".into(),
            (None, _) => "threaded host code".into(),
        })
    }

    /// The stream that is used where no other is chosen. On a GPU it is CUDA's legacy default
    /// stream, as in PyTorch and CuPy.
    pub fn default_stream(self) -> Stream {
        self.state().default_stream.get_or_init(|| Box::new(Stream::default_of(self))).clone()
    }

    /// Lends `work` a stream that nothing else has meanwhile. It is kept for the next caller.
    pub(crate) fn with_spare_stream(self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        let stream =
            self.state().spare_streams.with(Vec::pop).map_or_else(|| Stream::new(self), Ok)?;
        let outcome = work(&stream);
        self.state().spare_streams.with(|spare| spare.push(stream));
        outcome
    }

    /// Waits for all work on the device, from every stream and library. A panic in that work is the
    /// error, unless another wait has returned it.
    pub fn synchronize(self) -> Result<()> {
        self.state().panics.wait(Scope::Device, || self.wait())
    }

    /// The wait alone, for callers that could not pass a panic on.
    pub(crate) fn wait(self) -> Result<()> {
        if let Some(gpu) = self.state().gpu {
            self.state().timeline.wait_for_all(|| gpu.synchronize())?;
            self.state().loans.return_finished();
        }
        Ok(())
    }

    /// How much of the device's memory is in use.
    pub fn memory_info(self) -> Result<MemoryInfo> {
        self.state().loans.return_finished();
        self.state().pool.info(self)
    }

    /// Gives cached memory back to the system. This waits for the device.
    pub fn empty_cache(self) -> Result<()> {
        self.state().pool.trim(self)
    }

    /// The copies so far, which tells whether data stays on the device.
    #[doc(hidden)]
    pub fn traffic(self) -> Traffic {
        let [uploads, downloads] =
            [&self.state().uploads, &self.state().downloads].map(|n| n.load(Ordering::Relaxed));
        Traffic { uploads, downloads }
    }

    /// How many blocks of the largest kernels run at once.
    pub(crate) fn multiprocessors(self) -> u32 {
        // So few that test-sized problems reach every tile size on `sim`.
        self.state().gpu.map_or(4, |gpu| gpu.multiprocessors)
    }

    /// The most shared memory that a block can have. On `sim` it is Hopper's, the most generous.
    pub(crate) fn max_shared_bytes(self) -> u32 {
        self.state().gpu.map_or(227 << 10, |gpu| gpu.max_shared_bytes)
    }
}

impl State {
    fn open(kind: DeviceKind) -> Result<Self> {
        let (arch_limit, memory_limit) = (settings::arch_limit()?, settings::memory_limit()?);
        let is_debugging = settings::debug()?;
        let gpu = match kind {
            DeviceKind::Cuda(ordinal) => Some(Gpu::open(ordinal)?),
            DeviceKind::Cpu | DeviceKind::Sim => None,
        };
        let arch = gpu.map_or(SIMULATED_ARCH, |gpu| gpu.arch);
        Ok(Self {
            gpu,
            arch: arch.min(arch_limit.unwrap_or(arch)),
            is_debugging,
            pool: Pool::new(memory_limit),
            loans: Loans::default(),
            kernels: Loaded::default(),
            ring: Ring::default(),
            panics: PanicTracker::default(),
            timeline: Timeline::default(),
            uploads: AtomicU64::new(0),
            downloads: AtomicU64::new(0),
            default_stream: OnceBox::new(),
            spare_streams: ForkSafeMutex::default(),
        })
    }
}
