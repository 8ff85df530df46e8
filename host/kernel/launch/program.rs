//! Users' kernels, and their loading onto each GPU.

use std::path::Path;

use ferrokern_abi::signature::{self, Signature};
use ferrokern_abi::{Arch, FaultRecord};
use ferrokern_builder::{Library, Sources, avoid_miscompilation};
use once_cell::race::OnceBox;

use super::cpu_library::CpuLibrary;
use super::{Entry, ptx, stack, ticket};
use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, Error, PerDevice, Result};
use crate::driver::Resources;
use crate::runtime::panics::TrackedKernel;

/// What there is of a program besides its PTX.
#[derive(PartialEq)]
pub enum Origin {
    /// Nothing, so it runs only on a GPU.
    Ptx,
    /// The code for the CPU is compiled from these when it is needed.
    Sources(Sources),
    /// Likewise, with a library beneath them.
    Closure(Sources, &'static Library),
    /// A build script has compiled it, from sources in `folder`.
    Built { on_cpu: [&'static [u8]; 2], folder: &'static str },
}

impl Origin {
    fn folder(&self) -> Option<&Path> {
        match self {
            Self::Sources(sources) => sources.folder(),
            Self::Built { folder, .. } => Some(folder.as_ref()),
            Self::Ptx | Self::Closure(..) => None,
        }
    }
}

/// Some kernels, for every device.
///
/// Queued work may use its code at any time, so it lives as long as the process. Loading the same
/// thing again gives the same one.
pub struct Program {
    pub ptx: String,
    pub signatures: Vec<Signature>,
    pub origin: Origin,
    target: Arch,
    prints: bool,
    on_gpus: PerDevice<OnGpu>,
    /// Without checks, and with them.
    pub(super) on_cpu: [OnceBox<CpuLibrary>; 2],
}

/// A program as one GPU has it.
pub(super) struct OnGpu {
    kernels: Vec<LoadedKernel>,
}

/// A kernel as one GPU has it.
#[derive(Clone, Copy)]
pub struct LoadedKernel {
    pub(super) entry: Entry,
    pub resources: Resources,
}

impl Program {
    pub fn new(ptx: String, origin: Origin) -> Result<&'static Self> {
        static ALL: ForkSafeMutex<Vec<&Program>> = ForkSafeMutex::new(Vec::new());
        let is_same = |known: &&Self| known.ptx == ptx && known.origin == origin;
        if let Some(known) = ALL.with(|all| all.iter().copied().find(is_same)) {
            return Ok(known);
        }
        let refuse = |why: String| Error::Invalid(format!("the PTX cannot be loaded: {why}"));
        let (signatures, code) = (signature::parse(&ptx).map_err(refuse)?, ptx::code(&ptx));
        let target = ptx::target(&code)
            .ok_or_else(|| refuse("it is not PTX, as it has no `.target`".into()))?;
        let signatures = signatures.ok_or_else(|| {
            let symbols: Vec<_> = ptx::entries(&code).map(|(symbol, _)| symbol).collect();
            refuse(format!(
                "it has no signature header, so give `signatures` for its kernels: {}",
                symbols.join(", ")
            ))
        })?;
        signatures
            .iter()
            .try_for_each(|signature| check_against(&code, signature))
            .map_err(refuse)?;
        let program = &*Box::leak(Box::new(Self {
            ptx,
            signatures,
            origin,
            target,
            prints: code.contains("vprintf"),
            on_gpus: PerDevice::new(),
            on_cpu: Default::default(),
        }));
        ALL.with(|all| all.push(program));
        Ok(program)
    }

    pub fn kernels(&'static self) -> impl Iterator<Item = UserKernel> {
        (0..self.signatures.len()).map(move |index| UserKernel { program: self, index })
    }

    pub(super) fn on_gpu(&self, device: Device) -> Result<&OnGpu> {
        if let Some(known) = self.on_gpus.get(device) {
            return Ok(known);
        }
        let _loading = device.gpu().expect("only a GPU loads PTX").lock_for_loading()?;
        self.on_gpus.get_or_try_init(device, || self.load(device))
    }

    fn load(&self, device: Device) -> Result<OnGpu> {
        let gpu = device.gpu().expect("only a GPU loads PTX");
        let name = self.signatures.first().map_or("", |signature| &signature.name);
        let (target, limit) = (self.target, device.kernel_arch());
        if target.number() > limit.number() || !target.runs_on(gpu.arch) {
            let limited = if limit < gpu.arch { ", by FERROKERN_ARCH" } else { "" };
            return Err(Error::Invalid(format!(
                "the kernel `{name}` needs {target}, and {device} is {limit}{limited}"
            )));
        }
        let located = self.origin.folder().map(|folder| ptx::locate_sources(&self.ptx, folder));
        let mended = avoid_miscompilation(located.as_deref().unwrap_or(&self.ptx));
        let with_tickets = ticket::add_parameter(&mended);
        let module = gpu.load(with_tickets.as_deref().unwrap_or(&mended), name)?;
        let fault_record = match with_tickets {
            Some(_) => None,
            None => module.global(FaultRecord::SYMBOL, size_of::<FaultRecord>())?,
        };
        stack::provide(gpu, &module, &ptx::code(&self.ptx), &self.signatures)?;
        let load = |signature: &Signature| {
            let function = module.function(&signature.symbol)?;
            let resources = function.resources(gpu)?;
            function
                .allow_shared(gpu, gpu.max_shared_bytes.saturating_sub(resources.shared_bytes))?;
            Ok(LoadedKernel { entry: Entry { function, fault_record }, resources })
        };
        let kernels = self.signatures.iter().map(load).collect::<Result<_>>()?;
        Ok(OnGpu { kernels })
    }
}

/// A launch with other sizes than the kernel's would read memory at random.
fn check_against(code: &str, signature: &Signature) -> std::result::Result<(), String> {
    let symbol = &signature.symbol;
    let Some((_, parameters)) = ptx::entries(code).find(|(found, _)| found == symbol) else {
        let symbols: Vec<_> = ptx::entries(code).map(|(symbol, _)| symbol).collect();
        return Err(format!("it has no kernel `{symbol}`, only: {}", symbols.join(", ")));
    };
    let expected: Vec<_> =
        signature.parameters.iter().flat_map(|parameter| parameter.launch_sizes()).collect();
    match ptx::parameter_sizes(parameters) {
        Some(found) if found == expected => Ok(()),
        Some(found) => Err(format!(
            "the signature of `{symbol}` gives launch parameters of {expected:?} bytes, but the \
             kernel has {found:?}"
        )),
        None => Err(format!("the parameters of `{symbol}` are damaged")),
    }
}

/// One of a program's kernels.
#[derive(Clone, Copy)]
pub struct UserKernel {
    pub(super) program: &'static Program,
    pub(super) index: usize,
}

impl UserKernel {
    pub fn signature(self) -> &'static Signature {
        &self.program.signatures[self.index]
    }

    /// What the panic tracker needs to know about it.
    pub fn tracked(self) -> TrackedKernel {
        TrackedKernel { signature: self.signature(), prints: self.program.prints }
    }

    pub(super) fn on_gpu(self, device: Device) -> Result<LoadedKernel> {
        Ok(self.program.on_gpu(device)?.kernels[self.index])
    }

    /// Loads it on `device`, if that is a GPU.
    pub fn resources(self, device: Device) -> Result<Option<Resources>> {
        device.gpu().map(|_| Ok(self.on_gpu(device)?.resources)).transpose()
    }

    /// Loads it on `device`, and gives the most threads and dynamic shared bytes of a block there.
    pub fn limits(self, device: Device) -> Result<(u32, u32)> {
        let resources = self.resources(device)?;
        let (threads, taken) = resources.map_or((1024, 0), |it| (it.max_threads, it.shared_bytes));
        let shared_bytes = device.max_shared_bytes().saturating_sub(taken);
        Ok((threads.min(self.signature().max_block_threads.unwrap_or(threads)), shared_bytes))
    }
}
