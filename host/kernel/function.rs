//! Chooses the instance of a `#[kernel]` function that a call runs.
//!
//! The constants that the call gives narrow the instances down, and the arguments' dtypes and
//! shapes narrow them further. If several types still fit, the first listed is taken; that decides
//! whether a Python float is an `f32` or an `f64`. A constant is never guessed, since it changes
//! what the kernel computes. Neither is a type that occurs only in optional arrays that are `None`.
//!
//! Tuned constants play no part here. The first candidate stands for all, and the [`Tuner`] then chooses.

use std::mem::discriminant;
use std::sync::Arc;

use super::choice::value_of;
use super::{Argument, Choice, ConstValue, Generic, Kernel, Mode, Parameter, Signature, Tuner};
use crate::base::{Error, Result};

/// A `#[kernel]` function with all of its instances. One that is not generic has exactly one.
#[derive(Clone)]
pub struct Function {
    instances: Vec<Kernel>,
    /// The instances, but of those that differ only in tuned constants, just the first.
    firsts: Vec<Kernel>,
    /// For each of `firsts`, the later ones that the same arguments might also fit. They are
    /// found in advance, so that a call needs no search when shapes always settle the constants.
    rivals: Vec<Vec<Kernel>>,
    tuner: Arc<Tuner>,
}

/// The arguments of a call, of which some may not have a type yet. A Python list, for example,
/// becomes an array of whichever dtype the instance takes.
pub trait Call {
    /// An argument that has been converted for one instance.
    type Converted;
    /// The caller's kind of error.
    type Error;

    /// The argument at `position`, unless it must be converted first.
    fn argument(&self, position: usize) -> Option<Argument<'_>>;

    /// Converts the argument at `position` for `instance`.
    fn convert(
        &self,
        instance: Kernel,
        position: usize,
    ) -> std::result::Result<Self::Converted, Self::Error>;

    /// A converted argument as a kernel takes it.
    fn converted(converted: &Self::Converted) -> Argument<'_>;

    /// Converts one of our errors to the caller's kind.
    fn error(error: Error) -> Self::Error;
}

impl Function {
    pub(super) fn new(instances: &[Kernel], tuner: Arc<Tuner>) -> Self {
        let is_first = |instance: &Kernel| {
            let mut generics = instance.signature().generics.iter().enumerate();
            generics.all(|(at, it)| !it.is_tuned || it.value == value_of(instances[0], at))
        };
        let firsts: Vec<_> = instances.iter().copied().filter(is_first).collect();
        let rivals = firsts.iter().enumerate().map(|(position, instance)| {
            let later = firsts[position + 1..].iter().copied();
            later.filter(|other| are_rivals(instance.signature(), other.signature())).collect()
        });
        Self { instances: instances.into(), rivals: rivals.collect(), firsts, tuner }
    }

    /// The tuner of its module.
    pub fn tuner(&self) -> &Tuner {
        &self.tuner
    }

    /// Its instances, in the order in which `#[kernel]` lists them. There is at least one.
    pub fn instances(&self) -> &[Kernel] {
        &self.instances
    }

    /// The first instance's signature. The doc comment and all names are the same in every one.
    pub fn signature(&self) -> &'static Signature {
        self.instances[0].signature()
    }

    /// The values that are listed for the generic parameter at `position`. A type has none.
    pub fn listed(&self, position: usize) -> Vec<ConstValue> {
        distinct(self.instances.iter().filter_map(|&instance| value_of(instance, position)))
    }

    /// Checks a keyword argument of a call. `value` is `None` if it is of a type that no constant
    /// can have, and `shown` describes it in an error. `launch_options` are the caller's own
    /// keywords, which an error lists too.
    pub fn choice(
        &self,
        name: &str,
        value: Option<ConstValue>,
        shown: impl Fn() -> String,
        launch_options: &[&str],
    ) -> Result<Choice> {
        let first = self.instances[0];
        let generics = &self.signature().generics;
        let Some(position) = generics.iter().position(|generic| generic.name == name) else {
            let parameters = self.signature().parameters.iter().map(|it| &*it.name);
            let constants = generics.iter().filter(|it| it.value.is_some()).map(|it| &*it.name);
            let valid = distinct(parameters.chain(constants).chain(launch_options.iter().copied()));
            return Err(Error::DType(first.says(format_args!(
                "there is no keyword `{name}`, only: {}",
                joined(valid, ", ")
            ))));
        };
        let Some(example) = generics[position].value else {
            return Err(Error::DType(first.says(format_args!(
                "`{name}` is a type, so it follows from the arguments and cannot be given"
            ))));
        };
        let is_listed = |&value: &ConstValue| {
            self.instances.iter().any(|&instance| value_of(instance, position) == Some(value))
        };
        if let Some(value) = value.filter(is_listed) {
            return Ok(Choice(position, value));
        }
        let message = first.says(format_args!(
            "`{name}` is {}, but `#[kernel]` lists only {}",
            shown(),
            joined(self.listed(position), ", ")
        ));
        Err(match value.is_some_and(|value| discriminant(&value) == discriminant(&example)) {
            true => Error::Invalid(message),
            false => Error::DType(message),
        })
    }

    /// The instances that have the constants `choices`.
    pub fn with_constants(&self, choices: &[Choice]) -> impl Iterator<Item = Kernel> {
        self.instances
            .iter()
            .copied()
            .filter(|&it| choices.iter().all(|choice| choice.holds_for(it)))
    }

    /// Finds the instance that has the constants `choices` and takes the arguments of `call`. The
    /// call must have one argument for each parameter. The arguments that were converted for the
    /// instance are returned with it, in order. Of a tuned kernel it finds the first candidate.
    pub fn choose<C: Call>(
        &self,
        choices: &[Choice],
        call: &C,
    ) -> std::result::Result<(Kernel, Vec<C::Converted>), C::Error> {
        if let [only] = self.firsts[..] {
            return convert(only, call).map(|(converted, _)| (only, converted));
        }
        let chosen = || self.firsts.iter().copied().filter(|&it| has_constants(it, choices));
        // If the constants leave only one instance, take it, because its launch gives a more
        // precise error about a wrong argument.
        let is_alone = chosen().nth(1).is_none();
        if is_alone && chosen().next().is_none() {
            return Err(C::error(self.not_listed_together(choices)));
        }
        let is_candidate = |instance: Kernel| {
            has_constants(instance, choices) && (is_alone || takes_typed(instance, call))
        };

        let mut refusal = None;
        for (position, &instance) in self.firsts.iter().enumerate() {
            if !is_candidate(instance) {
                continue;
            }
            match convert(instance, call) {
                Ok((converted, true)) => {
                    let rivals = self.rivals[position].iter().copied().filter(|&rival| {
                        is_candidate(rival)
                            && !has_argument_for_type(instance, rival, call)
                            && matches!(convert(rival, call), Ok((_, true)))
                    });
                    check_settled(instance, &rivals.collect::<Vec<_>>()).map_err(C::error)?;
                    return Ok((instance, converted));
                }
                Ok(_) if self.firsts[position + 1..].iter().any(|&it| is_candidate(it)) => {}
                // No instance takes the arguments. Return this last one, whose launch will say why.
                Ok((converted, false)) => return Ok((instance, converted)),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        Err(refusal.unwrap_or_else(|| C::error(self.no_instance(chosen(), call))))
    }

    fn not_listed_together(&self, choices: &[Choice]) -> Error {
        let generics = &self.signature().generics;
        let given =
            choices.iter().map(|Choice(at, value)| format!("{}={value}", generics[*at].name));
        Error::Invalid(
            self.instances[0].says(format_args!(
                "`#[kernel]` does not list {} together",
                joined(given, " and ")
            )),
        )
    }

    fn no_instance(&self, chosen: impl Iterator<Item = Kernel>, call: &impl Call) -> Error {
        let parameters = self.signature().parameters.iter().enumerate();
        let found = parameters.filter_map(|(position, parameter)| {
            Some(format!("`{}` is {}", parameter.name, call.argument(position)?))
        });
        let offered = distinct(chosen.map(|instance| format!("({})", instance.declared())));
        Error::DType(self.instances[0].says(format_args!(
            "{}, and no instance takes that; they take {}",
            joined(found, ", "),
            joined(offered, " or ")
        )))
    }
}

/// Whether `instance` has those of the constants `choices` that are not tuned.
fn has_constants(instance: Kernel, choices: &[Choice]) -> bool {
    choices.iter().all(|choice| choice.holds_for(instance) || choice.overrides_tuning(instance))
}

/// Whether `instance` takes the arguments that need no conversion.
fn takes_typed(instance: Kernel, call: &impl Call) -> bool {
    instance.signature().parameters.iter().enumerate().all(|(position, parameter)| {
        call.argument(position).is_none_or(|argument| argument.could_be(parameter))
    })
}

/// Converts the remaining arguments for `instance`, and returns them with whether it takes them.
fn convert<C: Call>(
    instance: Kernel,
    call: &C,
) -> std::result::Result<(Vec<C::Converted>, bool), C::Error> {
    let mut all = Vec::new();
    let mut is_taken = true;
    for (position, parameter) in instance.signature().parameters.iter().enumerate() {
        if call.argument(position).is_none() {
            let converted = call.convert(instance, position)?;
            is_taken &= C::converted(&converted).could_be(parameter);
            all.push(converted);
        }
    }
    Ok((all, is_taken))
}

/// Whether the instances differ in a type, and `call` passes something other than `None` for a
/// parameter that depends on it.
fn has_argument_for_type(instance: Kernel, rival: Kernel, call: &impl Call) -> bool {
    let (a, b) = (instance.signature(), rival.signature());
    differing_type(a, b).is_some()
        && differing_parameters(a, b).any(|at| !matches!(call.argument(at), Some(Argument::Null)))
}

fn differing_type<'a>(a: &'a Signature, b: &Signature) -> Option<&'a Generic> {
    let mut pairs = a.generics.iter().zip(&b.generics);
    pairs.find(|(a, b)| a.value.is_none() && a.label != b.label).map(|(a, _)| a)
}

fn differing_parameters(a: &Signature, b: &Signature) -> impl Iterator<Item = usize> {
    let pairs = a.parameters.iter().zip(&b.parameters).enumerate();
    pairs.filter(|(_, (a, b))| a != b).map(|(position, _)| position)
}

/// Fails if there are `rivals`, which fit the call as well as `instance` does. The error names the
/// generic parameters in which they differ.
fn check_settled(instance: Kernel, rivals: &[Kernel]) -> Result<()> {
    if rivals.is_empty() {
        return Ok(());
    }
    let signature = instance.signature();
    for rival in rivals.iter().map(|rival| rival.signature()) {
        let Some(Generic { name, .. }) = differing_type(signature, rival) else { continue };
        let absent = differing_parameters(signature, rival);
        return Err(Error::DType(instance.says(format_args!(
            "only {} could settle the type `{name}`, and None does not; pass an array there, or \
             use `{name}` in another of the kernel's parameters",
            joined(absent.map(|at| format!("`{}`", signature.parameters[at].name)), " or ")
        ))));
    }
    let generics = signature.generics.iter().enumerate();
    let open = generics.filter_map(|(position, Generic { name, .. })| {
        let all = [instance].into_iter().chain(rivals.iter().copied());
        let values = distinct(all.filter_map(|it| value_of(it, position)));
        (values.len() > 1).then(|| format!("`{name}` (one of {})", joined(values, ", ")))
    });
    Err(Error::DType(instance.says(format_args!(
        "the arguments do not settle {}, so the call must give that by keyword",
        joined(open, " and ")
    ))))
}

/// Whether one call could be ambiguous between two instances. That is so if they differ only in
/// constants and some arguments may suit both. It is also so if they differ only in types that
/// occur in nothing but `Option`s of arrays.
fn are_rivals(a: &Signature, b: &Signature) -> bool {
    let generics = || a.generics.iter().zip(&b.generics);
    let has_other_constants = generics().any(|(a, b)| a.value != b.value);
    if differing_type(a, b).is_some() {
        return !has_other_constants
            && differing_parameters(a, b).next().is_some()
            && differing_parameters(a, b).all(|position| a.parameters[position].is_optional);
    }
    has_other_constants && !a.parameters.iter().zip(&b.parameters).any(|(a, b)| are_exclusive(a, b))
}

/// Whether it is certain that no argument suits both parameters.
fn are_exclusive(a: &Parameter, b: &Parameter) -> bool {
    let is_comparable = !a.takes_null()
        && a.mode == b.mode
        && a.element.dtype().is_some()
        && a.lengths.len() == b.lengths.len();
    let has_exact_rank = a.mode == Mode::View || a.mode.is_tensor_map();
    is_comparable && (a.lengths != b.lengths || (has_exact_rank && a.rank != b.rank))
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for item in items {
        if !found.contains(&item) {
            found.push(item);
        }
    }
    found
}

fn joined(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
