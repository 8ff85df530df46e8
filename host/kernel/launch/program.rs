//! The kernels of one file or crate, with their code for every device.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use ferrokern_abi::pipeline::Form;
use ferrokern_abi::signature::{self, Signature};
use ferrokern_abi::{Arch, Finding, Parameter};
use once_cell::race::OnceBox;

use super::constants::Constants;
use super::cpu_library::CpuLibrary;
use super::gpu_module::{GpuModule, LoadedKernel, Variant, refuse};
use super::origin::Origin;
use super::ptx;
use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, Error, Result};
use crate::driver::Resources;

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
    /// Where each kernel is, in the order of `signatures`. One that multiplies tiles has a place for each of
    /// its forms, the oldest first.
    places: Vec<Vec<Place>>,
    /// In the order of `signatures`.
    told: Vec<Told>,
    /// For each module, the code for the CPU of those kernels that are compiled apart. The last has all others.
    on_cpu: Vec<CpuCode>,
}

/// The shared libraries of some kernels.
#[derive(Default)]
pub(super) struct CpuCode {
    /// That for `cpu`, and that for `sim`, which has overflow checks.
    pub plain: [OnceBox<CpuLibrary>; 2],
    /// That for the race detector, and the bytes of its file, which has the line tables.
    #[cfg(feature = "jit")]
    pub traced: OnceBox<(CpuLibrary, Vec<u8>)>,
}

/// Which of a kernel's warnings have been given.
#[derive(Default)]
pub struct Told {
    pub findings: AtomicBool,
    pub spills: AtomicBool,
    /// Set by each launch on a GPU that may call for a warning: the first, and any with more local memory.
    pub is_due: AtomicBool,
    /// What the variant with the most local memory takes, of those that have been launched.
    pub launched: ForkSafeMutex<Option<Resources>>,
    /// Further warnings that it may be slow, which its next launch on a GPU gives.
    pub others: ForkSafeMutex<Vec<String>>,
    /// One more than the local memory of `launched`, which a launch can read without a lock.
    local_bound: AtomicU32,
}

impl Told {
    pub fn add_warning(&self, message: String) {
        self.others.with(|others| others.push(message));
        self.is_due.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_launch(&self, resources: Resources) {
        if resources.local_bytes >= self.local_bound.load(Ordering::Relaxed) {
            self.local_bound.fetch_max(resources.local_bytes + 1, Ordering::Relaxed);
            self.launched.with(|launched| *launched = Some(resources));
            self.is_due.store(true, Ordering::Relaxed);
        }
    }
}

/// A kernel's module, and its position among the kernels there.
#[derive(Clone, Copy)]
struct Place {
    module: usize,
    position: usize,
    /// The oldest architecture that may run it.
    arch: Arch,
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
        let (signatures, modules, places): (_, Vec<_>, _) = match &gpu_code {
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
                let mut places = vec![Vec::new(); signatures.len()];
                for (module, (kernels, form)) in compiled.modules().enumerate() {
                    for (position, &kernel) in kernels.iter().enumerate() {
                        places[kernel].push(Place {
                            module,
                            position,
                            arch: form.unwrap_or_default(),
                        });
                    }
                }
                (signatures, compiled.modules().map(|_| OnceBox::new()).collect(), places)
            }
        };
        // Cargo has shown the findings in what a build script has compiled.
        let is_built = matches!(origin, Origin::Built { .. });
        let told = signatures.iter().map(|_| Told { findings: is_built.into(), ..Told::default() });
        let told = told.collect();
        let on_cpu = (0..=modules.len()).map(|_| CpuCode::default()).collect();
        Ok(Self { gpu_code, signatures, origin, modules, places, told, on_cpu })
    }

    pub fn kernels(&'static self) -> impl Iterator<Item = Kernel> {
        (0..self.signatures.len()).map(move |index| Kernel { program: self, index, form: 0 })
    }
}

/// Finds a kernel of a PTX file's first header among the file's modules. A launch is checked against
/// that header, and the code against the module's own, so the two must agree.
fn find(signature: &Signature, modules: &[GpuModule]) -> Result<Vec<Place>> {
    let sizes = |signature: &Signature| -> Vec<_> {
        signature.parameters.iter().map(|it| Vec::from_iter(it.launch_sizes())).collect()
    };
    let is_it = |own: &Signature| own.symbol == signature.symbol && sizes(own) == sizes(signature);
    let places = modules.iter().enumerate().filter_map(|(module, inspected)| {
        Some(Place {
            module,
            position: inspected.signatures.iter().position(is_it)?,
            arch: inspected.target,
        })
    });
    let mut places: Vec<_> = places.collect();
    places.sort_by_key(|place| place.arch);
    Some(places).filter(|places| !places.is_empty()).ok_or_else(|| {
        refuse(format!("none of its modules has the kernel `{}` of its header", signature.symbol))
    })
}

/// A kernel, with its generic arguments chosen.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub(super) program: &'static Program,
    pub(super) index: usize,
    /// Which of its places it stands for.
    form: usize,
}

impl Kernel {
    /// Its name, its doc comment and its parameters.
    pub fn signature(self) -> &'static Signature {
        &self.program.signatures[self.index]
    }

    fn place(self) -> Place {
        self.program.places[self.index][self.form]
    }

    /// An instance that multiplies tiles takes seconds to compile for the CPU, and a file often has dozens. So
    /// each is compiled at its own first launch, with only those that share a mutable static with it.
    fn cpu_group(self) -> usize {
        let can_be_apart = match &self.program.origin {
            #[cfg(feature = "jit")]
            Origin::Sources { sources, .. } => !sources.is_crate(),
            _ => false,
        };
        match can_be_apart && self.signature().pipelined_rows.is_some() {
            true => self.program.places[self.index][0].module,
            false => self.program.modules.len(),
        }
    }

    pub(super) fn cpu_code(self) -> &'static CpuCode {
        &self.program.on_cpu[self.cpu_group()]
    }

    /// The position and the signature of each kernel in that code.
    pub(super) fn cpu_companions(self) -> Vec<(usize, &'static Signature)> {
        let group = self.program.kernels().filter(|other| other.cpu_group() == self.cpu_group());
        group.map(|it| (it.index, it.signature())).collect()
    }

    /// The same kernel in the newest form that `device` runs. Only one that multiplies tiles has several.
    pub(crate) fn on(self, device: Device) -> Self {
        let places = &self.program.places[self.index];
        Self {
            form: places[1..].iter().rposition(|it| device.runs(it.arch)).map_or(0, |at| at + 1),
            ..self
        }
    }

    /// The instructions by which it multiplies tiles.
    pub(crate) fn form(self) -> Form {
        Form::of(self.place().arch)
    }

    /// Its module, whose PTX is generated if there is none yet.
    fn module(self) -> Result<&'static GpuModule> {
        let index = self.place().module;
        let module = self.program.modules[index].get_or_try_init(|| {
            let ptx = self.program.gpu_code.module(index).map_err(|error| match error {
                Error::Compile(why) => {
                    Error::Compile(format!("kernel `{}`: {why}", self.signature().name))
                }
                other => other,
            })?;
            GpuModule::inspect(ptx).map(Box::new)
        })?;
        match &module.signatures[self.place().position].refusal {
            None => Ok(module),
            Some(why) => Err(Error::Compile(format!("kernel `{}`: {why}", self.signature().name))),
        }
    }

    /// Generates the PTX of several kernels of one program, which the link step does in parallel. An error
    /// is left for each kernel to meet by itself.
    #[cfg_attr(not(feature = "jit"), expect(unused_variables))]
    pub(crate) fn generate_together(kernels: &[Self]) -> Result<()> {
        #[cfg(feature = "jit")]
        if let GpuCode::Compiled(compiled) = &kernels[0].program.gpu_code {
            let modules = kernels.iter().map(|kernel| kernel.place().module);
            if let Err(ferrokern_builder::Error::Interrupted) = compiled.fill(modules) {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    /// Whether it is a candidate that the link step is known to have refused, in its form for `device`.
    pub fn is_refused(self, device: Device) -> bool {
        let Place { module, position, .. } = self.on(device).place();
        self.program.modules[module]
            .get()
            .is_some_and(|it| it.signatures[position].refusal.is_some())
    }

    /// Whether its module has no mutable static.
    pub(crate) fn is_stateless(self) -> Result<bool> {
        Ok(self.generated()?.is_stateless)
    }

    /// Whether it, or another kernel of its module, may print.
    pub(super) fn prints(self) -> Result<bool> {
        Ok(self.module()?.prints)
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

    /// A variant of the kernel on a GPU. The first call generates its module's PTX if need be, and loads that.
    pub(super) fn compiled(self, device: Device, variant: &Variant) -> Result<LoadedKernel> {
        let (module, Place { module: index, position, .. }) = (self.module()?, self.place());
        if let Some(kernel) = module.loaded(device, position, variant) {
            return Ok(kernel);
        }
        let Program { gpu_code, origin, .. } = self.program;
        module.load(device, position, variant, gpu_code.module(index)?, origin)
    }

    pub(super) fn constants(self) -> Result<&'static Constants> {
        Ok(&self.module()?.constants[self.place().position])
    }

    /// Its signature in its module's own header, which also says what only the code shows.
    pub(super) fn generated(self) -> Result<&'static Signature> {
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

    /// The dynamic shared memory that its tiles need.
    pub(crate) fn tile_bytes(self) -> Result<usize> {
        Ok(self.generated()?.tile_bytes)
    }

    /// What it takes of `device`, where it is loaded for that. `None` on `cpu` and `sim`.
    pub fn resources(self, device: Device) -> Result<Option<Resources>> {
        device
            .gpu()
            .map(|_| Ok(self.on(device).compiled(device, &Variant::default())?.resources))
            .transpose()
    }
}
