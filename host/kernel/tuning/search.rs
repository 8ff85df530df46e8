//! Finds the candidate for a class of call that a tuner has not seen.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use ferrokern_abi::tuning::Tuned;

use super::class::Class;
use super::progress::Progress;
use super::request::Request;
use super::scratch::Scratch;
use super::store::Store;
use super::timing::{Outcome, Timing, rules_out_candidate};
use crate::base::{Device, Error, PerDevice, Result, settings};
use crate::driver::{self, Gpu};
use crate::kernel::launch::is_interrupted;
use crate::kernel::{Field, FieldKind, Kernel};
use crate::runtime::panics::PrivateMailbox;

/// If timing leaves more than this in our cache of memory, the cache is emptied. Other libraries could not
/// take that memory back.
const MOST_BYTES_TO_CACHE: usize = 64 << 20;

/// A candidate, and how long it stays the choice.
pub enum Found {
    ForClass(Kernel),
    UntilTimed(Kernel),
    ForThisCall(Kernel),
}

pub struct Search<'a> {
    pub store: &'a Store,
    pub request: &'a Request<'a>,
    pub class: &'a Class,
    /// In the order in which `#[kernel]` lists them, each in its form for the device. There is at least one.
    pub candidates: Vec<Kernel>,
}

impl Search<'_> {
    /// # Safety
    /// If it `may_time`, the request must meet the conditions of [`Kernel::launch`] for every candidate.
    pub unsafe fn run(&self, may_time: bool) -> Result<Found> {
        let (first, device) = (self.candidates[0], self.request.stream.device());
        if self.candidates.len() == 1 {
            return Ok(Found::ForClass(first));
        }
        self.request.bind(first)?;
        let Some(gpu) = device.gpu() else { return self.first_that_fits().map(Found::ForClass) };
        let mut result = Tuned::default();
        result.kernel = first.signature().name.clone();
        result.card =
            format!("{} ({}, {} SMs)", gpu.name, device.kernel_arch(), gpu.multiprocessors);
        result.call = self.class.describe(first);
        if let Some(kernel) = self.stored(&result)? {
            return Ok(Found::ForClass(kernel));
        }
        // A debugger would stop in the trials, and code that is built for one is slow in other places.
        if !settings::tune()? || device.is_debugging() {
            return self.first_that_fits().map(Found::ForClass);
        }
        if !may_time {
            return self.first_that_fits().map(Found::UntilTimed);
        }
        let mailbox = take_turn(device, gpu)?;
        // The thread that had the last turn may have timed this very class.
        if let Some(kernel) = self.stored(&result)? {
            return Ok(Found::ForClass(kernel));
        }
        let progress = Progress::start(format!("{}({})", result.kernel, result.call));
        // SAFETY: the caller guarantees the same.
        let found = unsafe { self.time(result, &mailbox, &progress) }?;
        let (Found::ForClass(it) | Found::UntilTimed(it) | Found::ForThisCall(it)) = found;
        progress.finish(&format!("chose {}", it.signature().tuned_constants()));
        Ok(found)
    }

    /// The choice of a stored result with the key of `wanted`. It may no longer fit, as after an upgrade.
    fn stored(&self, wanted: &Tuned) -> Result<Option<Kernel>> {
        for result in self.store.find(wanted.key()) {
            if let Some(kernel) = self.named(&result.choice)
                && self.misfit(kernel)?.is_none()
            {
                return Ok(Some(kernel));
            }
        }
        Ok(None)
    }

    fn named(&self, constants: &str) -> Option<Kernel> {
        self.candidates.iter().copied().find(|it| it.signature().tuned_constants() == constants)
    }

    /// Why `kernel` does not fit this call, if it does not.
    fn misfit(&self, kernel: Kernel) -> Result<Option<Error>> {
        match self.request.check_fit(kernel) {
            Err(error) if rules_out_candidate(&error) => Ok(Some(error)),
            outcome => outcome.map(|()| None),
        }
    }

    fn first_that_fits(&self) -> Result<Kernel> {
        let mut errors = Vec::new();
        for &kernel in &self.candidates {
            let Some(error) = self.misfit(kernel)? else { return Ok(kernel) };
            errors.push(error);
        }
        Err(self.none_fits(errors))
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn time(
        &self,
        result: Tuned,
        mailbox: &PrivateMailbox,
        progress: &Progress,
    ) -> Result<Found> {
        let (request, candidates) = (self.request, &self.candidates);
        progress.stage(format!("compiling {} candidates", candidates.len()));
        Kernel::generate_together(candidates)?;
        let mut outcomes = Vec::new();
        for (number, &kernel) in (1..).zip(candidates) {
            progress.stage(format!("loading candidate {number} of {}", candidates.len()));
            outcomes.push(self.misfit(kernel)?.map_or(Ok(Duration::ZERO), Err));
        }
        let Some(first) = outcomes.iter().position(Result::is_ok).map(|it| candidates[it]) else {
            return self.conclude(result, outcomes);
        };
        if let Some(why) = obstacle(first)? {
            return Ok(untimed(first, why));
        }
        let device = request.stream.device();
        let cached = device.memory_info()?.cached;
        // SAFETY: the caller guarantees the same.
        let outcomes = Scratch::new(first.signature(), request).and_then(|scratch| unsafe {
            Timing { request, candidates, scratch, mailbox, progress }.measure(outcomes)
        });
        if device.memory_info().is_ok_and(|now| now.cached > cached + MOST_BYTES_TO_CACHE) {
            device.empty_cache()?;
        }
        match outcomes {
            Err(error @ Error::OutOfMemory { .. }) => {
                Ok(untimed(first, &format!("its scratch copies do not fit ({error})")))
            }
            outcomes => self.conclude(result, outcomes?),
        }
    }

    /// Completes and stores `result`, if any candidate has a time.
    fn conclude(&self, mut result: Tuned, outcomes: Vec<Outcome>) -> Result<Found> {
        let pairs = || self.candidates.iter().copied().zip(&outcomes);
        let timed = pairs().filter_map(|(kernel, outcome)| Some((kernel, outcome.as_ref().ok()?)));
        let Some((fastest, _)) = timed.min_by_key(|&(_, time)| time) else {
            // If all that fit have panicked, the arguments are at fault. The real launch then panics in the
            // usual way, and the next call is timed afresh.
            return match pairs().find(|(_, outcome)| matches!(outcome, Err(Error::KernelPanic(_))))
            {
                Some((kernel, _)) => Ok(Found::ForThisCall(kernel)),
                None => Err(self.none_fits(outcomes.into_iter().filter_map(Result::err).collect())),
            };
        };
        result.choice = fastest.signature().tuned_constants();
        for (kernel, outcome) in pairs() {
            let name = kernel.signature().tuned_constants();
            match outcome {
                Ok(time) => drop(result.nanoseconds.insert(name, time.as_nanos() as u64)),
                Err(error) => drop(result.skipped.insert(name, reason(kernel, error))),
            }
        }
        let device = self.request.stream.device();
        let mut errors = pairs().filter_map(|(kernel, it)| Some((kernel, it.as_ref().err()?)));
        match errors.any(|(kernel, error)| may_pass(kernel, device, error)) {
            true => self.store.remember(result.clone()),
            false => self
                .store
                .save(result.clone(), |other| result.nanoseconds.contains_key(&other.choice)),
        }
        Ok(Found::ForClass(self.stored(&result)?.unwrap_or(fastest)))
    }

    /// The error for a call that fails with each candidate. `errors` has one for each.
    fn none_fits(&self, mut errors: Vec<Error>) -> Error {
        if errors.iter().all(|error| error.to_string() == errors[0].to_string()) {
            return errors.swap_remove(0);
        }
        let lines = self.candidates.iter().zip(&errors).map(|(&kernel, error)| {
            format!("\n  {}: {}", kernel.signature().tuned_constants(), reason(kernel, error))
        });
        let (device, lines) = (self.request.stream.device(), lines.collect::<String>());
        let message =
            self.candidates[0].says(format_args!("no candidate fits on {device}:{lines}"));
        match errors.iter().all(|error| matches!(error, Error::Compile(_))) {
            true => Error::Compile(message),
            false => Error::Invalid(message),
        }
    }
}

/// The error's message, without the kernel's name in front.
fn reason(kernel: Kernel, error: &Error) -> String {
    let message = error.to_string();
    message.strip_prefix(&kernel.says("")).unwrap_or(&message).into()
}

/// Whether the error comes from the state of this machine, such as a missing compiler or a full GPU. A
/// result without that candidate must not outlast the process.
fn may_pass(kernel: Kernel, device: Device, error: &Error) -> bool {
    match error {
        Error::Compile(_) => !kernel.is_refused(device),
        Error::Cuda { code, .. } => *code == driver::OUT_OF_MEMORY,
        _ => false,
    }
}

/// Why `kernel` must not be run more often than it is called, if it can write what has no scratch copy.
fn obstacle(kernel: Kernel) -> Result<Option<&'static str>> {
    fn has_pointer(field: &Field) -> bool {
        field.kind == FieldKind::Pointer || field.fields.iter().any(has_pointer)
    }
    let mut layouts = kernel.signature().parameters.iter().filter_map(|it| it.layout.as_ref());
    Ok(if !kernel.is_stateless()? {
        Some("it has a mutable static in its module, which timing would change")
    } else {
        layouts.any(has_pointer).then_some("it may write through a pointer in a struct")
    })
}

/// Settles for `fallback`, and has its launch warn of that.
fn untimed(fallback: Kernel, why: &str) -> Found {
    let constants = fallback.signature().tuned_constants();
    fallback.told().add_warning(format!(
        "the kernel `{}` may be slow: it runs with {constants} and is not tuned, because {why}. A \
         keyword chooses another candidate",
        fallback.signature().name
    ));
    Found::ForClass(fallback)
}

/// Waits until no other thread times kernels on this GPU, since each would slow the other's.
fn take_turn(device: Device, gpu: &Gpu) -> Result<MutexGuard<'static, PrivateMailbox>> {
    static TURNS: PerDevice<Mutex<PrivateMailbox>> = PerDevice::new();
    // A forked child may have inherited it locked.
    driver::check_not_forked()?;
    let turn = TURNS.get_or_try_init(device, || PrivateMailbox::new(gpu).map(Mutex::new))?;
    loop {
        match turn.try_lock() {
            Ok(mailbox) => return Ok(mailbox),
            Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) if is_interrupted() => return Err(Error::Interrupted),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}
