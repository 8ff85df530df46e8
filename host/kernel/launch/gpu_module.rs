//! One PTX module of a program, and its loading onto each GPU.

use std::collections::HashMap;

use ferrokern_abi::print::Queue;
use ferrokern_abi::signature::{self, Signature};
use ferrokern_abi::{Arch, FaultRecord, Finding, ptxas};

use super::constants::Constants;
use super::formula::Values;
use super::origin::Origin;
use super::{Entry, ptx, stack, ticket};
use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, Error, PerDevice, Result};
use crate::driver::{self, Registers, Resources};
use crate::runtime::panics::TrackedKernel;
use crate::runtime::printing;

/// What the driver compiles and loads in one piece. It holds one instance as a rule, but kernels
/// that share a mutable static are together, and so may be those of a PTX file.
pub struct GpuModule {
    /// The signatures in its own header. Only these say which arrays of `bool` the PTX normalises.
    pub signatures: Vec<Signature>,
    /// What the link step has found in its kernels.
    pub findings: Vec<Finding>,
    /// Whether one of its kernels may print through the driver, as older and foreign PTX does.
    uses_printf: bool,
    /// Whether one of them may print through our own queue.
    pub prints: bool,
    pub target: Arch,
    /// The launch constants of each kernel, in the order of `signatures`.
    pub constants: Vec<Constants>,
    /// Its kernels as the PTX has them, in the same order.
    on_gpus: PerDevice<Vec<LoadedKernel>>,
    /// The further compiles of single kernels, by the kernel's position.
    variants: PerDevice<ForkSafeMutex<HashMap<(usize, Variant), LoadedKernel>>>,
}

/// One way in which the driver compiles a kernel. The default suits any launch whose block fits.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The values of its launch constants. Without any, the kernel computes them.
    pub values: Values,
    pub registers: Registers,
    /// Whether its module gets no queue to print to, so that what it prints is dropped.
    pub is_silent: bool,
}

/// A kernel as one GPU has it.
#[derive(Clone, Copy)]
pub struct LoadedKernel {
    pub(super) entry: Entry,
    /// What the panic tracker needs to know, unless the kernel is built in.
    pub(super) tracked: Option<TrackedKernel>,
    pub resources: Resources,
}

/// The error for PTX that is damaged, or that does not match its signatures.
pub fn refuse(why: String) -> Error {
    Error::Invalid(format!("the PTX cannot be loaded: {why}"))
}

impl GpuModule {
    /// Reads the header of `ptx`, and checks it against the code.
    pub fn inspect(ptx: &str) -> Result<Self> {
        let (signatures, code) = (signature::parse(ptx).map_err(refuse)?, ptx::code(ptx));
        // The module of a candidate that the link step has refused is only a header, and its target in a comment.
        let is_refused = matches!(signatures.as_deref(), Some([only]) if only.refusal.is_some());
        let after_header = ptx.split_once("\n// end").filter(|_| is_refused);
        let target = ptx::target(after_header.map_or(&code, |(_, comments)| comments))
            .ok_or_else(|| refuse("it is not PTX, as it has no `.target`".into()))?;
        let signatures = signatures.ok_or_else(|| {
            refuse(format!(
                "it has no signature header, so give `signatures` for its kernels: {}",
                symbols_in(&code)
            ))
        })?;
        signatures.iter().filter(|_| !is_refused).try_for_each(|it| check_against(&code, it))?;
        let findings = Finding::all_in(ptx).collect();
        let prints = code.contains(Queue::SYMBOL);
        let uses_printf = code.contains("vprintf") && !prints;
        let constants_of = |kernel: &Signature| {
            let why = || refuse(format!("a launch constant of `{}` is damaged", kernel.symbol));
            Constants::of(kernel, ptx).ok_or_else(why)
        };
        Ok(Self {
            constants: signatures.iter().map(constants_of).collect::<Result<_>>()?,
            signatures,
            findings,
            uses_printf,
            prints,
            target,
            on_gpus: PerDevice::new(),
            variants: PerDevice::new(),
        })
    }

    /// That variant of the kernel at `position`, if it has been loaded on `device`.
    pub fn loaded(
        &self,
        device: Device,
        position: usize,
        variant: &Variant,
    ) -> Option<LoadedKernel> {
        if *variant == Variant::default() {
            return self.on_gpus.get(device).map(|kernels| kernels[position]);
        }
        self.variants.get(device)?.with(|all| all.get(&(position, variant.clone())).copied())
    }

    /// Loads that variant of the kernel at `position` on `device`. `ptx` is the text that was
    /// inspected, and `origin` is that of its program.
    pub fn load(
        &'static self,
        device: Device,
        position: usize,
        variant: &Variant,
        ptx: &str,
        origin: &Origin,
    ) -> Result<LoadedKernel> {
        let gpu = device.gpu().expect("only a GPU loads PTX");
        let name = &self.signatures[position].name;
        let (target, limit) = (self.target, device.kernel_arch());
        if !device.runs(target) {
            let limited = if limit < gpu.arch { ", by FERROKERN_ARCH" } else { "" };
            return Err(Error::Invalid(format!(
                "the kernel `{name}` needs {target}, and {device} is {limit}{limited}{}",
                self.companions_of(name)
            )));
        }
        let _loading = gpu.lock_for_loading()?;
        if let Some(kernel) = self.loaded(device, position, variant) {
            return Ok(kernel);
        }
        let compile = |ptx: &str, kernels: &'static [Signature]| -> Result<Vec<_>> {
            let located = origin.folder().map(|folder| ptx::locate_sources(ptx, folder));
            let text = located.as_deref().unwrap_or(ptx);
            // A user's PTX may be older than this fix. The link step has made it in the built-in kernels.
            let is_builtin = matches!(origin, Origin::Builtin(_));
            let mended = (!is_builtin).then(|| ptxas::avoid_miscompilation(text));
            let text = mended.as_deref().unwrap_or(text);
            let newer = ptxas::for_later_gpu(text, limit, driver::is_at_least(12, 1));
            let text = newer.as_deref().unwrap_or(text);
            let unprinted =
                ptx.contains(Queue::SYMBOL).then(|| ptx::without_printf(text)).flatten();
            let text = unprinted.as_deref().unwrap_or(text);
            let with_tickets = ticket::add_parameter(text);
            let module =
                gpu.load(with_tickets.as_deref().unwrap_or(text), name, variant.registers)?;
            // PTX of format 1 takes no ticket. It leaves a panic in a global, if it can panic at all.
            // It has no variants, and a variant may have lost only the kernels that take tickets.
            let is_old = with_tickets.is_none() && *variant == Variant::default();
            let fault_record = match is_old && ptx.contains(FaultRecord::SYMBOL) {
                true => module.global(FaultRecord::SYMBOL, size_of::<FaultRecord>())?,
                false => None,
            };
            stack::provide(gpu, &module, &ptx::code(ptx), kernels)?;
            if ptx.contains(Queue::SYMBOL)
                && !variant.is_silent
                && let Some(global) = module.global(Queue::SYMBOL, size_of::<u64>())?
            {
                printing::connect(device, global)?;
            }
            // Most built-in kernels cannot panic. A user's that cannot may still fault, and the
            // tracker then names it.
            let is_tracked =
                !is_builtin || (with_tickets.is_some() && ptx.contains(FaultRecord::SYMBOL));
            let load = |signature: &'static Signature| {
                let function = module.function(&signature.symbol)?;
                let resources = function.resources(gpu)?;
                let dynamic_bytes = gpu.max_shared_bytes.saturating_sub(resources.shared_bytes);
                function.allow_shared(gpu, dynamic_bytes)?;
                let (uses_printf, checks_indices) =
                    (self.uses_printf, origin.checks_indices(&signature.name));
                let tracked =
                    is_tracked.then_some(TrackedKernel { signature, uses_printf, checks_indices });
                Ok(LoadedKernel { entry: Entry { function, fault_record }, tracked, resources })
            };
            kernels.iter().map(load).collect()
        };
        if *variant == Variant::default() {
            return Ok(
                self.on_gpus.get_or_try_init(device, || compile(ptx, &self.signatures))?[position]
            );
        }
        let symbol = &self.signatures[position].symbol;
        let text = self.constants[position].apply(ptx, symbol, &self.signatures, &variant.values);
        let kernel = compile(&text, &self.signatures[position..=position])?[0];
        let variants = self.variants.get_or_init(device, Default::default);
        variants.with(|all| all.insert((position, variant.clone()), kernel));
        Ok(kernel)
    }

    /// The end of a message about the target, which another kernel may be the reason for.
    fn companions_of(&self, name: &str) -> String {
        let others = self.signatures.iter().filter(|other| other.name != name);
        let mut others: Vec<_> = others.map(|other| format!("`{}`", other.name)).collect();
        others.dedup();
        match others.is_empty() {
            true => String::new(),
            false => format!(". It shares its PTX module and target with {}", others.join(", ")),
        }
    }
}

fn symbols_in(code: &str) -> String {
    ptx::entries(code).map(|(symbol, _)| symbol).collect::<Vec<_>>().join(", ")
}

/// A launch with other parameter sizes than the kernel's would read memory at random.
fn check_against(code: &str, signature: &Signature) -> Result<()> {
    let symbol = &signature.symbol;
    let Some((_, parameters)) = ptx::entries(code).find(|(found, _)| found == symbol) else {
        return Err(refuse(format!("it has no kernel `{symbol}`, only: {}", symbols_in(code))));
    };
    let expected: Vec<_> =
        signature.parameters.iter().flat_map(|parameter| parameter.launch_sizes()).collect();
    match ptx::parameter_sizes(parameters) {
        Some(found) if found == expected => Ok(()),
        Some(found) => Err(refuse(format!(
            "the signature of `{symbol}` gives launch parameters of {expected:?} bytes, but the \
             kernel has {found:?}"
        ))),
        None => Err(refuse(format!("the parameters of `{symbol}` are damaged"))),
    }
}
