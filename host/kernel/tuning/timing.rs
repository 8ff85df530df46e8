//! Times the candidates of one call.
//!
//! A GPU's clock rises after it has been idle, and falls when it gets hot. So the candidates take turns, in
//! rounds, and each is judged by its share of a round. A change of the clock then spoils only one round.

use std::time::{Duration, Instant};

use super::progress::Progress;
use super::request::Request;
use super::scratch::Scratch;
use crate::base::{Error, Result};
use crate::kernel::Kernel;
use crate::kernel::launch::is_interrupted;
use crate::runtime::panics::PrivateMailbox;

/// How long the candidates run before any time counts.
const WARM_UP: Duration = Duration::from_millis(50);
/// Measuring ends after this many rounds and this long...
const LEAST: (usize, Duration) = (5, Duration::from_millis(50));
/// ...or with the round in which this much time has passed.
const MOST: Duration = Duration::from_secs(2);

/// A candidate's time, or why it has none. That may be an [`Error::KernelPanic`].
pub type Outcome = std::result::Result<Duration, Error>;

/// Whether an error from launching a candidate says nothing about the others.
pub fn rules_out_candidate(error: &Error) -> bool {
    matches!(error, Error::Invalid(_) | Error::Compile(_) | Error::Cuda { .. })
}

pub struct Timing<'a> {
    pub request: &'a Request<'a>,
    pub candidates: &'a [Kernel],
    pub scratch: Scratch<'a>,
    pub mailbox: &'a PrivateMailbox,
    pub progress: &'a Progress,
}

impl Timing<'_> {
    /// The outcome for each candidate. `outcomes` has the errors of those that are known not to fit.
    ///
    /// # Safety
    /// The request must meet the conditions of [`Kernel::launch`], for every candidate.
    pub unsafe fn measure(&self, mut outcomes: Vec<Outcome>) -> Result<Vec<Outcome>> {
        let mut number = 0;
        let mut round = |outcomes: &mut [Outcome]| {
            number += 1;
            // SAFETY: the caller guarantees the same.
            unsafe { self.round(number, outcomes) }.map(|()| outcomes.iter().any(Result::is_ok))
        };
        // In the first round the driver may compile variants, while the GPU idles.
        let mut is_any_left = round(&mut outcomes)?;
        let (start, so_far) = (Instant::now(), outcomes.iter().flatten().sum::<Duration>());
        while is_any_left && so_far + start.elapsed() < WARM_UP {
            is_any_left = round(&mut outcomes)?;
        }
        let (start, mut rounds) = (Instant::now(), Vec::new());
        while is_any_left && !is_enough(rounds.len(), start.elapsed()) {
            is_any_left = round(&mut outcomes)?;
            rounds.push(Vec::from_iter(outcomes.iter().map(|it| it.clone().unwrap_or_default())));
        }
        summarise(&rounds, &mut outcomes);
        Ok(outcomes)
    }

    /// Runs once each candidate that has not failed, and replaces its outcome. Every other round goes
    /// backwards, so that a steady drift favours neither end.
    ///
    /// # Safety
    /// As for [`measure`](Self::measure).
    unsafe fn round(&self, number: usize, outcomes: &mut [Outcome]) -> Result<()> {
        let count = outcomes.len();
        for turn in 0..count {
            let index = if number % 2 == 1 { turn } else { count - 1 - turn };
            if is_interrupted() {
                return Err(Error::Interrupted);
            }
            if outcomes[index].is_ok() {
                self.progress.stage(format!("round {number}, candidate {} of {count}", turn + 1));
                // SAFETY: the caller guarantees the same.
                outcomes[index] = unsafe { self.run_once(self.candidates[index]) }?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`measure`](Self::measure).
    unsafe fn run_once(&self, kernel: Kernel) -> Result<Outcome> {
        let Request { stream, config, copier, .. } = *self.request;
        let arguments = self.scratch.fresh_arguments()?;
        let trial = kernel.with_launch(stream, config, &arguments, copier, |launch, binding| {
            // SAFETY: the binding has checked all that the signature says, and the caller the rest. The
            // scratch arrays have the shapes and the contents of the caller's.
            binding.with_parameters(|parameters, reads, writes| unsafe {
                launch.trial(
                    stream,
                    parameters,
                    [reads, writes],
                    &self.scratch.filler,
                    self.mailbox,
                )
            })
        });
        match trial {
            Err(error) if rules_out_candidate(&error) => Ok(Err(error)),
            trial => match trial?.finish() {
                Ok(outcome) => Ok(outcome.map_err(|panic| Error::KernelPanic(Box::new(panic)))),
                Err(Error::Cuda { code, message }) => {
                    let name = kernel.signature().quoted_name();
                    let message = format!("{message}. The kernel {name} was being timed");
                    Err(Error::Cuda { code, message })
                }
                Err(other) => Err(other),
            },
        }
    }
}

fn is_enough(rounds: usize, time: Duration) -> bool {
    (rounds >= LEAST.0 && time >= LEAST.1) || (rounds > 0 && time >= MOST)
}

/// Gives each candidate that has never failed its median share of the median round.
fn summarise(rounds: &[Vec<Duration>], outcomes: &mut [Outcome]) {
    let total = |round: &Vec<Duration>| {
        let times = round.iter().zip(&*outcomes).filter(|(_, outcome)| outcome.is_ok());
        times.map(|(time, _)| time.as_secs_f64()).sum::<f64>().max(f64::MIN_POSITIVE)
    };
    let totals: Vec<_> = rounds.iter().map(total).collect();
    for (index, outcome) in outcomes.iter_mut().enumerate() {
        let Ok(time) = outcome else { continue };
        let shares = rounds.iter().zip(&totals).map(|(it, total)| it[index].as_secs_f64() / total);
        *time = Duration::from_secs_f64(median(shares.collect()) * median(totals.clone()));
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
