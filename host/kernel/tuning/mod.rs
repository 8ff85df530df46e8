//! Chooses among the candidates of a kernel that has `tune(...)`.
//!
//! A call is put in a [`Class`], and the [`Tuner`] remembers the candidate for each class. On a miss,
//! `search` looks in the [`Store`], and failing that has `timing` run the candidates on `scratch` copies.

mod class;
mod progress;
mod request;
mod scratch;
mod search;
mod store;
mod timing;

use std::collections::HashMap;

use class::Class;
use ferrokern_abi::tuning::Tuned;
pub use request::Request;
use search::{Found, Search};
use store::Store;

use super::Kernel;
use super::launch::Program;
use crate::base::Result;
use crate::base::fork::ForkSafeMutex;

/// Chooses the candidates for the kernels of one module, and has its results.
pub struct Tuner {
    program: &'static Program,
    store: Store,
    known: ForkSafeMutex<HashMap<Class, Known>>,
}

#[derive(Clone, Copy)]
struct Known {
    kernel: Kernel,
    /// Whether it was only the first that fits, for a call that could not be timed.
    is_provisional: bool,
}

impl Tuner {
    pub(crate) fn new(program: &'static Program) -> Self {
        Self { program, store: Store::of(program), known: ForkSafeMutex::default() }
    }

    /// The instance to launch for `request`, which may first be found by timing. `first` is the first
    /// candidate. A kernel that is not tuned is its own only candidate.
    ///
    /// # Safety
    /// The request must meet the conditions of [`Kernel::launch`], for every candidate.
    #[inline]
    pub unsafe fn tune(&self, first: Kernel, request: &Request<'_>) -> Result<Kernel> {
        if !first.signature().is_tuned() {
            return Ok(first);
        }
        // SAFETY: the caller guarantees the same.
        unsafe { self.look_up(first, request, true) }
    }

    /// As [`tune`](Self::tune), but it launches nothing. Without a result, it is the first that fits.
    pub fn peek(&self, first: Kernel, request: &Request<'_>) -> Result<Kernel> {
        if !first.signature().is_tuned() {
            return Ok(first);
        }
        // SAFETY: without timing, nothing is launched.
        unsafe { self.look_up(first, request, false) }
    }

    /// # Safety
    /// If it `may_time`, as for [`tune`](Self::tune).
    unsafe fn look_up(&self, first: Kernel, request: &Request, may_time: bool) -> Result<Kernel> {
        let class = Class::of(first, request);
        let may_time = || may_time && !request.stream.is_in_graph();
        match self.known.with(|known| known.get(&class).copied()) {
            Some(known) if !(known.is_provisional && may_time()) => return Ok(known.kernel),
            _ => {}
        }
        let candidates = self.program.kernels().filter(|&it| request.admits(first, it));
        let candidates: Vec<_> = candidates.map(|it| it.on(request.stream.device())).collect();
        if candidates.is_empty() {
            let rivals =
                self.program.kernels().filter(|it| it.signature().competes_with(first.signature()));
            let listed: Vec<_> =
                rivals.map(|it| format!("({})", it.signature().tuned_constants())).collect();
            let why = format!(
                "no candidate has all the given constants; `tune` lists {}",
                listed.join(", ")
            );
            return Err(crate::base::Error::Invalid(first.says(why)));
        }
        let search = Search { store: &self.store, request, class: &class, candidates };
        // SAFETY: if timing is allowed, the caller guarantees that each candidate may be launched.
        let known = match unsafe { search.run(may_time()) }? {
            Found::ForClass(kernel) => Known { kernel, is_provisional: false },
            Found::UntilTimed(kernel) => Known { kernel, is_provisional: true },
            Found::ForThisCall(kernel) => return Ok(kernel),
        };
        self.known.with(|all| all.insert(class, known));
        Ok(known.kernel)
    }

    /// The results that were shipped with the kernels, and those that were measured on this machine.
    pub fn results(&self) -> Vec<Tuned> {
        self.store.all()
    }

    /// Writes the [`results`](Self::results) to a file, which keeps those that it has for other cards
    /// and calls.
    pub fn export(&self, path: &std::path::Path) -> std::io::Result<()> {
        use std::io::{Error, ErrorKind};
        if !self.program.kernels().any(|kernel| kernel.signature().is_tuned()) {
            let why = "none of these kernels has `tune(...)`, so there is nothing to export";
            return Err(Error::new(ErrorKind::InvalidData, why));
        }
        cfg_select! {
            feature = "jit" => {
                ferrokern_builder::tuning_file::export(path, self.store.source(), self.results())
            }
            _ => {
                let why = format!("exporting to {} needs ferrokern's feature `jit`", path.display());
                Err(Error::new(ErrorKind::Unsupported, why))
            }
        }
    }
}

#[cfg(feature = "jit")]
impl Tuner {
    /// A tuner that also has the results in an exported file, and the warning if those are stale.
    pub(super) fn importing(
        &self,
        path: &std::path::Path,
    ) -> std::io::Result<(Self, Option<String>)> {
        use ferrokern_builder::tuning_file::{Imported, import};
        let (results, warning) = match import(path, self.store.source(), &self.program.signatures)?
        {
            Imported::Results(results) => (results, None),
            Imported::Stale(warning) => (Vec::new(), Some(warning)),
        };
        let mut tuner = Self::new(self.program);
        tuner.store.ship(results);
        Ok((tuner, warning))
    }

    /// `ptx` with the shipped results as comments, so that whoever loads it has them too.
    pub(super) fn annotate<'a>(&self, ptx: std::borrow::Cow<'a, str>) -> std::borrow::Cow<'a, str> {
        if self.store.shipped().is_empty() {
            return ptx;
        }
        let rest = ptx.lines().filter(|line| Tuned::from_comment(line).is_none());
        let mut text: String = rest.flat_map(|line| [line, "\n"]).collect();
        text.extend(self.store.shipped().iter().map(Tuned::to_comment));
        text.into()
    }
}
