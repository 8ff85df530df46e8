//! Finds and opens devices, and says what each one can do.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ferrokern_abi::Arch;
use once_cell::race::OnceBox;

use crate::base::{Device, DeviceKind, Error, PerDevice, Result, settings};
use crate::driver::{self, Gpu};

/// What was found out about a device when it was opened. Only `sim`'s architecture changes afterwards.
struct Properties {
    gpu: Option<&'static Gpu>,
    /// The number of the newest architecture whose kernels may be chosen.
    kernel_arch: AtomicU32,
    is_debugging: bool,
    memory_limit: Option<usize>,
}

static OPEN: PerDevice<Properties> = PerDevice::new();

impl Properties {
    fn open(kind: DeviceKind) -> Result<Self> {
        let arch_limit = settings::arch_limit()?;
        let memory_limit = settings::memory_limit()?;
        let is_debugging = settings::debug()?;
        let gpu = match kind {
            DeviceKind::Cuda(ordinal) => Some(Gpu::open(ordinal)?),
            DeviceKind::Cpu | DeviceKind::Sim => None,
        };
        let arch = gpu.map_or(ferrokern_sim::NEWEST_ARCH, |gpu| gpu.arch);
        let kernel_arch = arch.min(arch_limit.unwrap_or(arch)).number().into();
        Ok(Self { gpu, kernel_arch, is_debugging, memory_limit })
    }
}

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

    /// The first of the [available](Self::available) devices.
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

impl Device {
    /// Opens a device. Opening it again is cheap, and gives the same handle.
    pub fn new(kind: DeviceKind) -> Result<Self> {
        let device = Self::unopened(kind).ok_or_else(|| {
            Error::Unavailable(format!("{kind} is not available: there is no such GPU"))
        })?;
        OPEN.get_or_try_init(device, || Properties::open(kind)).map(|_| device)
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

    /// The GPU whose memory contains `address`.
    #[doc(hidden)]
    pub fn owning(address: usize) -> Result<Self> {
        Self::new(DeviceKind::Cuda(driver::gpu_of(address)?))
    }

    /// A line for people to read. For a GPU it has the model, the architecture and the driver's CUDA
    /// version.
    pub fn description(self) -> Result<String> {
        Ok(match (self.gpu(), self.kind()) {
            (Some(gpu), _) => {
                format!("{} ({}, CUDA {})", gpu.name, gpu.arch, driver::version()?)
            }
            (None, DeviceKind::Sim) => "the GPU kernels, simulated on the CPU".into(),
            (None, _) => "threaded host code".into(),
        })
    }

    /// The driver's handle for the GPU, or `None` for `cpu` and `sim`.
    pub(crate) fn gpu(self) -> Option<&'static Gpu> {
        self.properties().gpu
    }

    /// The newest architecture whose kernels may be chosen: the device's own, unless
    /// `FERROKERN_ARCH` is lower.
    pub(crate) fn kernel_arch(self) -> Arch {
        Arch::new(self.properties().kernel_arch.load(Relaxed))
    }

    /// Makes `sim` act like a GPU of the architecture `name`, in all threads. Returns the name of the
    /// one before.
    #[doc(hidden)]
    pub fn simulate(name: &str) -> Result<String> {
        let number = name.parse::<Arch>()?.number();
        let before = Self::new(DeviceKind::Sim)?.properties().kernel_arch.swap(number, Relaxed);
        Ok(Arch::new(before).to_string())
    }

    /// Whether it may run code for `target`.
    pub(crate) fn runs(self, target: Arch) -> bool {
        let limit = self.kernel_arch();
        target.number() <= limit.number()
            && target.runs_on(self.gpu().map_or(limit, |gpu| gpu.arch))
    }

    /// Whether `FERROKERN_DEBUG` asks for a wait after each launch.
    pub(crate) fn is_debugging(self) -> bool {
        self.properties().is_debugging
    }

    /// The most bytes that may be allocated on it, from `FERROKERN_MEMORY_LIMIT`.
    pub(crate) fn memory_limit(self) -> Option<usize> {
        self.properties().memory_limit
    }

    /// The number of streaming multiprocessors, each of which runs one block of the largest kernels.
    pub(crate) fn multiprocessors(self) -> u32 {
        // `sim` has so few that even test-sized problems reach every tile size.
        self.gpu().map_or(4, |gpu| gpu.multiprocessors)
    }

    /// The most shared memory that a block can have. `sim` uses Hopper's limit, which is the largest.
    pub(crate) fn max_shared_bytes(self) -> u32 {
        self.gpu().map_or(227 << 10, |gpu| gpu.max_shared_bytes)
    }

    fn properties(self) -> &'static Properties {
        OPEN.get(self).expect("`Device::new` returns only devices that it has opened")
    }
}
