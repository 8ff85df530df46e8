//! Tells the user which operation is at fault, and why.

use std::collections::HashSet;

use super::Fault;
use super::behaviour::{POSITION, describe_source};
use crate::Result;
use crate::findings::{Finding, Place};

/// An operation on which the threads of a block may disagree.
pub struct Violation {
    kernel: String,
    place: Option<Place>,
    cause: Cause,
    /// What the divergence comes from, and where that is.
    source: (&'static str, Option<Place>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Cause {
    /// Only some threads reach it, because of the branch at this place.
    Branch(Option<Place>),
    /// The threads use different tiles in it.
    Operand,
}

impl Violation {
    pub(super) fn new(&Fault { kernel, call, branch, source }: &Fault) -> Self {
        let place = Place::choose(Place::in_constant(call.operand(0)), Place::of(call));
        let place_of = |instruction| {
            Place::of(instruction).or_else(|| place.as_ref()?.in_same_file(instruction))
        };
        // A branch that LLVM has merged with another has no line, but its condition may.
        let cause = branch.map_or(Cause::Operand, |branch| {
            let operands = branch.operands().filter(|it| it.is_instruction());
            Cause::Branch([branch].into_iter().chain(operands).find_map(place_of))
        });
        let source = (describe_source(source), place_of(source));
        Self { kernel: kernel.name(), place, cause, source }
    }

    pub fn into_warning(self) -> Finding {
        let text = format!(
            "all threads that have not returned must reach this barrier or reduction together, but {}. \
             Move the call out of the `if` or loop, and let idle threads pass a neutral value",
            self.reason()
        );
        Finding::hang(self.kernel, self.place, text)
    }

    fn error(&self) -> String {
        let place = self.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        let demand = match self.cause {
            Cause::Branch(_) => "reach this operation together",
            Cause::Operand => "use the same tile here",
        };
        let (kernel, reason) = (&self.kernel, self.reason());
        format!(
            "{place}all threads of a block must {demand}, but in the kernel `{kernel}` {reason}"
        )
    }

    fn reason(&self) -> String {
        let (subject, named) = match &self.cause {
            Cause::Branch(Some(place)) => (format!("the branch at {place}"), Some(place)),
            Cause::Branch(None) => ("a branch on the way".into(), None),
            Cause::Operand => ("the choice".into(), None),
        };
        let (source, place) = &self.source;
        // LLVM merges all reads of the position, so the line of the one that is left says nothing.
        let place = place.as_ref().filter(|&place| Some(place) != named && *source != POSITION);
        let place = place.map(|place| format!(" ({place})")).unwrap_or_default();
        format!("{subject} depends on {source}{place}, and so can differ between threads")
    }
}

/// Fails if there are any `errors`. One that several kernels or instances share is given once.
pub fn refuse(errors: impl Iterator<Item = Violation>) -> Result<()> {
    let mut named = HashSet::new();
    let errors = errors.filter(|error| named.insert((error.place.clone(), error.cause.clone())));
    let errors: Vec<_> = errors.map(|error| error.error()).collect();
    if errors.is_empty() {
        return Ok(());
    }
    Err(format!(
        "{}\nhelp: move the operation out of the `if`, loop or per-item closure, or ahead of the early \
         `return`, and give idle threads a neutral value. Conditions around it may depend on \
         parameters, the block's index and the results of block-wide operations",
        errors.join("\nerror: ")
    ))
}
