//! The kernels of one file or crate, with their code for every device.

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;

use ferrokern_abi::signature::{self, Signature};
use ferrokern_abi::{Dim3, Finding, Mode, Parameter};
use once_cell::race::OnceBox;

use super::cpu_library::CpuLibrary;
use super::gpu_module::{GpuModule, LoadedKernel, refuse};
use super::origin::Origin;
use super::ptx;
use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, Error, Result};
use crate::driver::{Occupancy, Registers, Resources};

/// The block for a long row. Two of them fit on a multiprocessor if each thread has few registers.
pub const LONG_ROW_THREADS: u32 = 512;

/// Where a program's PTX comes from.
#[derive(PartialEq)]
pub enum GpuCode {
    /// A PTX file, which holds one module or several.
    Ptx(Cow<'static, str>),
    /// Bitcode, from which each module is generated when a GPU first needs it.
    #[cfg(feature = "jit")]
    Compiled(ferrokern_builder::Compiled),
}

impl GpuCode {
    /// The PTX of one module. This may run the link step, so the caller must hold no lock.
    fn module(&self, index: usize) -> Result<&str> {
        match self {
            Self::Ptx(file) => Ok(ptx::modules(file)[index]),
            #[cfg(feature = "jit")]
            Self::Compiled(compiled) => Ok(compiled.module(index)?),
        }
    }

    /// Whether [`module`](Self::module) would return at once.
    #[cfg_attr(not(feature = "jit"), expect(unused_variables))]
    fn has_module(&self, index: usize) -> bool {
        match self {
            Self::Ptx(_) => true,
            #[cfg(feature = "jit")]
            Self::Compiled(compiled) => compiled.has_module(index),
        }
    }
}

/// Some kernels, for every device.
///
/// Queued work may use its code at any time, so it lives as long as the process. Loading the same
/// thing again gives the same one.
pub struct Program {
    pub gpu_code: GpuCode,
    pub signatures: Vec<Signature>,
    pub origin: Origin,
    /// Each is set once its PTX exists.
    modules: Vec<OnceBox<GpuModule>>,
    /// Where each kernel is, in the order of `signatures`.
    places: Vec<Place>,
    /// In the order of `signatures`.
    told: Vec<Told>,
    /// The code for `cpu`, and that for `sim`, which has overflow checks.
    pub(super) on_cpu: [OnceBox<CpuLibrary>; 2],
    /// The code for the race detector, and the bytes of its file, which has the line tables.
    #[cfg(feature = "jit")]
    pub(super) traced: OnceBox<(CpuLibrary, Vec<u8>)>,
}

/// Which of a kernel's warnings have been given.
#[derive(Default)]
pub struct Told {
    pub findings: AtomicBool,
    pub spills: AtomicBool,
}

/// A kernel's module, and its position among the kernels there.
#[derive(Clone, Copy, Default)]
struct Place {
    module: usize,
    position: usize,
}

impl Program {
    /// The program with this code, which is new unless it has been loaded before.
    pub fn new(gpu_code: GpuCode, origin: Origin) -> Result<&'static Self> {
        static ALL: ForkSafeMutex<Vec<&Program>> = ForkSafeMutex::new(Vec::new());
        let is_same = |known: &&Self| known.gpu_code == gpu_code && known.origin == origin;
        if let Some(known) = ALL.with(|all| all.iter().copied().find(is_same)) {
            return Ok(known);
        }
        let program = &*Box::leak(Box::new(Self::read(gpu_code, origin)?));
        ALL.with(|all| all.push(program));
        Ok(program)
    }

    /// Reads the signatures, and finds the module of each kernel.
    fn read(gpu_code: GpuCode, origin: Origin) -> Result<Self> {
        let parse =
            |ptx: &str| Ok::<_, Error>(signature::parse(ptx).map_err(refuse)?.unwrap_or_default());
        let (signatures, modules, places) = match &gpu_code {
            GpuCode::Ptx(file) => {
                let signatures = parse(file)?;
                let modules = ptx::modules(file).into_iter().map(GpuModule::inspect);
                let modules = modules.collect::<Result<Vec<_>>>()?;
                let places = signatures.iter().map(|signature| find(signature, &modules));
                let places = places.collect::<Result<_>>()?;
                let modules = modules.into_iter().map(Box::new).map(OnceBox::with_value);
                (signatures, modules.collect(), places)
            }
            #[cfg(feature = "jit")]
            GpuCode::Compiled(compiled) => {
                let signatures = parse(&compiled.header())?;
                let mut places = vec![Place::default(); signatures.len()];
                for (module, kernels) in compiled.modules().enumerate() {
                    for (position, &kernel) in kernels.iter().enumerate() {
                        places[kernel] = Place { module, position };
                    }
                }
                (signatures, compiled.modules().map(|_| OnceBox::new()).collect(), places)
            }
        };
        // Cargo has shown the findings in what a build script has compiled.
        let is_built = matches!(origin, Origin::Built { .. });
        let told = signatures.iter().map(|_| Told { findings: is_built.into(), ..Told::default() });
        let told = told.collect();
        Ok(Self {
            gpu_code,
            signatures,
            origin,
            modules,
            places,
            told,
            on_cpu: Default::default(),
            #[cfg(feature = "jit")]
            traced: OnceBox::new(),
        })
    }

    pub fn kernels(&'static self) -> impl Iterator<Item = Kernel> {
        (0..self.signatures.len()).map(move |index| Kernel { program: self, index })
    }
}

/// Finds a kernel of a PTX file's first header among the file's modules. A launch is checked against
/// that header, and the code against the module's own, so the two must agree.
fn find(signature: &Signature, modules: &[GpuModule]) -> Result<Place> {
    let sizes = |signature: &Signature| -> Vec<_> {
        signature.parameters.iter().map(|it| Vec::from_iter(it.launch_sizes())).collect()
    };
    let is_it = |own: &Signature| own.symbol == signature.symbol && sizes(own) == sizes(signature);
    let place = modules.iter().enumerate().find_map(|(module, inspected)| {
        Some(Place { module, position: inspected.signatures.iter().position(is_it)? })
    });
    place.ok_or_else(|| {
        refuse(format!("none of its modules has the kernel `{}` of its header", signature.symbol))
    })
}

/// A kernel, with its generic arguments chosen.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub(super) program: &'static Program,
    pub(super) index: usize,
}

impl Kernel {
    /// Its name, its doc comment and its parameters.
    pub fn signature(self) -> &'static Signature {
        &self.program.signatures[self.index]
    }

    fn place(self) -> Place {
        self.program.places[self.index]
    }

    /// Its module, whose PTX is generated if there is none yet.
    fn module(self) -> Result<&'static GpuModule> {
        let index = self.place().module;
        self.program.modules[index].get_or_try_init(|| {
            let ptx = self.program.gpu_code.module(index).map_err(|error| match error {
                Error::Compile(why) => {
                    Error::Compile(format!("kernel `{}`: {why}", self.signature().name))
                }
                other => other,
            })?;
            GpuModule::inspect(ptx).map(Box::new)
        })
    }

    /// The PTX of its module, which is generated if there is none yet.
    pub(crate) fn ptx(self) -> Result<&'static str> {
        self.module()?;
        self.program.gpu_code.module(self.place().module)
    }

    /// What the link step has found in it, or `None` if its PTX has not been generated yet.
    pub(crate) fn findings(self) -> Option<impl Iterator<Item = &'static Finding>> {
        self.program.gpu_code.has_module(self.place().module).then_some(())?;
        let all = self.module().ok()?.findings.iter();
        Some(all.filter(move |finding| finding.symbol == self.signature().symbol))
    }

    pub(crate) fn told(self) -> &'static Told {
        &self.program.told[self.index]
    }

    /// The kernel on a GPU. The first call generates its module's PTX if need be, and loads that.
    fn compiled(self, device: Device, registers: Registers) -> Result<LoadedKernel> {
        let (module, Place { module: index, position }) = (self.module()?, self.place());
        if let Some(kernel) = module.loaded(device, position, registers) {
            return Ok(kernel);
        }
        let Program { gpu_code, origin, .. } = self.program;
        module.load(device, position, registers, gpu_code.module(index)?, origin)
    }

    /// The kernel for a block of so many `threads`. The driver compiles it a second time, with fewer
    /// registers, if the block would not fit otherwise. It does so too if that lets a multiprocessor work on
    /// two long rows at once, and costs few spills.
    pub(super) fn on_gpu(self, device: Device, threads: u64) -> Result<LoadedKernel> {
        const MOST_SPILLED_BYTES: u32 = 96;
        let usual = self.compiled(device, Registers::Any)?;
        let most = u64::from(usual.resources.max_threads);
        let is_alone = threads == u64::from(LONG_ROW_THREADS) && most < 2 * threads;
        if (threads <= most && !is_alone) || !self.generated()?.is_stateless {
            return Ok(usual);
        }
        if threads > most {
            return self.compiled(device, Registers::Few);
        }
        let mut modes = self.signature().parameters.iter().map(|parameter| parameter.mode);
        let has_rows = modes.any(|mode| matches!(mode, Mode::Rows | Mode::PerRow));
        let few = has_rows.then(|| self.compiled(device, Registers::Few)).transpose()?;
        let most_bytes = usual.resources.local_bytes + MOST_SPILLED_BYTES;
        Ok(few.filter(|few| few.resources.local_bytes <= most_bytes).unwrap_or(usual))
    }

    /// Its signature in its module's own header, which also says what only the code shows.
    fn generated(self) -> Result<&'static Signature> {
        Ok(&self.module()?.signatures[self.place().position])
    }

    /// Whether its PTX takes any nonzero byte for true in the array of `parameter`, which must be
    /// borrowed from its [`signature`](Self::signature).
    pub(crate) fn normalises_bools(self, parameter: &Parameter) -> Result<bool> {
        let generated = self.generated()?;
        let mut pairs = self.signature().parameters.iter().zip(&generated.parameters);
        Ok(pairs.any(|(own, generated)| std::ptr::eq(own, parameter) && generated.normalises_bools))
    }

    /// How many consecutive items of an `Output` a thread on `device` can take as one vector.
    pub(crate) fn lanes(self, device: Device) -> Result<u32> {
        device.gpu().map_or(Ok(1), |_| self.lanes_on_a_gpu())
    }

    pub(crate) fn lanes_on_a_gpu(self) -> Result<u32> {
        Ok(self.generated()?.lanes.unwrap_or(1))
    }

    /// The dynamic shared memory that its tiles need on a GPU.
    pub(crate) fn tile_bytes(self) -> Result<usize> {
        Ok(self.generated()?.tile_bytes)
    }

    /// What it takes of `device`, where it is loaded for that. `None` on `cpu` and `sim`.
    pub fn resources(self, device: Device) -> Result<Option<Resources>> {
        self.resources_with(device, 1)
    }

    /// The same for a block of so many `threads`.
    pub(crate) fn resources_with(self, device: Device, threads: u64) -> Result<Option<Resources>> {
        device.gpu().map(|_| Ok(self.on_gpu(device, threads)?.resources)).transpose()
    }

    /// Its occupancy on `device`, which must be a GPU.
    pub(crate) fn occupancy(
        self,
        device: Device,
        block: Dim3,
        shared_bytes: usize,
    ) -> Result<Occupancy> {
        let gpu = device.gpu().expect("only a GPU has an occupancy");
        let function = self.on_gpu(device, block.volume())?.entry.function;
        function.occupancy(gpu, block.volume() as u32, shared_bytes)
    }

    /// Loads it on `device` for a block of so many `threads`, and gives the most threads and dynamic shared
    /// bytes that a block can then have.
    pub(crate) fn limits(self, device: Device, threads: u64) -> Result<(u32, u32)> {
        let resources = self.resources_with(device, threads)?;
        let (threads, taken) = resources.map_or((1024, 0), |it| (it.max_threads, it.shared_bytes));
        let shared_bytes = device.max_shared_bytes().saturating_sub(taken);
        Ok((threads.min(self.signature().max_block_threads.unwrap_or(threads)), shared_bytes))
    }
}
