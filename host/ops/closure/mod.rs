//! Rust closures as operations. Each is written into a kernel around one of the built-in engines,
//! for one dtype at a time. The `.rs.in` files are those kernels, with `$NAMES` to fill in.

#[cfg_attr(not(feature = "jit"), path = "no_jit.rs")]
mod jit;

use once_cell::race::OnceRef;

use crate::base::{DType, Error, Kind, Result, Scalar};
use crate::kernel::launch::{Kernel, Program};
use crate::ops::backend::{Mapper, Reducer};
use crate::ops::plan::dtype::{accumulating, is_half, refuse_float8};

/// The names by which errors speak of a closure's operands.
pub(super) const OPERANDS: [&str; 8] = [
    "operand 1",
    "operand 2",
    "operand 3",
    "operand 4",
    "operand 5",
    "operand 6",
    "operand 7",
    "operand 8",
];

/// A program for each dtype that has been used.
#[derive(Default)]
struct Programs([OnceRef<'static, Program>; DType::ALL.len()]);

impl Programs {
    fn get(
        &self,
        dtype: DType,
        files: impl FnOnce() -> Result<Vec<(&'static str, String)>>,
    ) -> Result<&'static Program> {
        self.0[dtype as usize].get_or_try_init(|| {
            jit::compile(files()?).map_err(|error| match error {
                Error::Compile(message) => Error::Compile(format!("for {dtype}, {message}")),
                other => other,
            })
        })
    }
}

fn kernel(program: &'static Program, name: &str) -> Kernel {
    program.kernels().find(|kernel| kernel.signature().name == name).expect("the template has it")
}

fn element_type(dtype: DType) -> &'static str {
    if dtype == DType::Bool { "Bool" } else { dtype.rust_name() }
}

fn wide(dtype: DType) -> DType {
    if is_half(dtype) { DType::F32 } else { dtype }
}

fn fill(template: &str, dtype: DType, more: &[(&str, &str)]) -> String {
    let open = if dtype == DType::Bool { "wide.0 != 0" } else { "wide" };
    let common = [
        ("$STORED", element_type(dtype)),
        ("$WIDE", element_type(wide(dtype))),
        ("$VALUE", wide(dtype).rust_name()),
        ("$OPEN", open),
    ];
    let text = include_str!("prelude.rs.in").to_owned() + template;
    common.iter().chain(more).fold(text, |text, (name, value)| text.replace(name, value))
}

/// An elementwise operation, given as a Rust closure. [`Elementwise::of`](super::Elementwise::of)
/// makes it callable.
pub struct MapClosure {
    text: String,
    arity: usize,
    /// The dtype of each result, or `None` for that of the operands.
    results: Vec<Option<DType>>,
    /// The result that this operation gives.
    chosen: usize,
    programs: Programs,
}

impl MapClosure {
    /// Takes a closure of 1 to 8 operands, such as `|a, b| a * b + 1.0`. It is compiled when it is
    /// first used with each dtype. With several `results` it returns a tuple, of which the operation gives the
    /// `chosen` one. Each has its own dtype, or else that of the operands.
    pub fn new(closure: &str, results: Vec<Option<DType>>, chosen: usize) -> Result<Self> {
        assert!(chosen < results.len());
        results
            .iter()
            .flatten()
            .try_for_each(|&dtype| refuse_float8("elementwise", "dtype", dtype))?;
        let arity = jit::arity("closure", closure)?;
        if !(1..=OPERANDS.len()).contains(&arity) {
            return Err(Error::Invalid(format!(
                "`closure` must take 1 to {} operands, not {arity}",
                OPERANDS.len()
            )));
        }
        Ok(Self { text: closure.into(), arity, results, chosen, programs: Programs::default() })
    }

    /// The number of operands.
    pub fn arity(&self) -> usize {
        self.arity
    }

    /// The dtype of the result, unless it is that of the operands.
    pub fn result(&self) -> Option<DType> {
        self.results[self.chosen]
    }

    pub(super) fn mapper<const N: usize>(&self, dtype: DType) -> Result<Mapper<N>> {
        let output = self.result().unwrap_or(dtype);
        let program = self.programs.get(dtype, || {
            let types: Vec<_> =
                self.results.iter().map(|it| wide(it.unwrap_or(dtype)).rust_name()).collect();
            let (returned, field) = match types[..] {
                [only] => (only.into(), String::new()),
                _ => (format!("({})", types.join(", ")), format!(".{}", self.chosen)),
            };
            let names: Vec<_> = (0..N).map(|i| format!("x{i}")).collect();
            let more = [
                ("$ARITY", &*N.to_string()),
                ("$NAMES", &names.join(", ")),
                ("$TYPES", &["Value"; N].join(", ")),
                ("$RETURNED", &returned),
                ("$FIELD", &field),
                ("$RESULT", element_type(wide(output))),
                ("$OUTPUT", element_type(output)),
            ];
            Ok(vec![
                ("elementwise.rs", fill(include_str!("map.rs.in"), dtype, &more)),
                ("closure.rs", self.text.clone()),
            ])
        })?;
        let others =
            ["elementwise_strided", "elementwise_transposed"].map(|name| kernel(program, name));
        Ok(Mapper {
            flat: kernel(program, "elementwise_flat"),
            for_any_layout: (!dtype.is_complex()).then_some(others),
            family: None,
            cpu_loop: None,
            operation: 0,
            input: dtype,
            output,
        })
    }
}

/// A reduction, given as Rust closures.
pub struct ReduceClosure {
    map: String,
    combine: String,
    pub(super) identity: Scalar,
    dtype: Option<DType>,
    /// For each dtype of the result.
    programs: Box<[Programs; DType::ALL.len()]>,
}

impl ReduceClosure {
    /// Each element is converted to `dtype`, or without one to the dtype of a wider output, and goes
    /// through `map` if there is one.
    /// `combine` joins the values: it must be associative and commutative, with this `identity`.
    pub fn new(
        map: Option<&str>,
        combine: &str,
        identity: Scalar,
        dtype: Option<DType>,
    ) -> Result<Self> {
        if let Some(dtype) = dtype.filter(|dtype| dtype.is_float8()) {
            return Err(Error::DType(format!(
                "`dtype` is {dtype}, which has no arithmetic; reduce in float32, and convert the result \
                 with `astype`"
            )));
        }
        let map = map.unwrap_or("|x| x");
        for (name, closure, expected) in [("map", map, 1), ("combine", combine, 2)] {
            let found = jit::arity(name, closure)?;
            if found != expected {
                return Err(Error::Invalid(format!(
                    "`{name}` must take {expected} operand(s), not {found}"
                )));
            }
        }
        Ok(Self {
            map: map.into(),
            combine: combine.into(),
            identity,
            dtype,
            programs: Box::default(),
        })
    }

    /// The result's dtype, if the identity is a value of it.
    pub(super) fn output(&self, input: DType) -> Result<DType> {
        let output = self.dtype.unwrap_or(input);
        if let Scalar::Float(value) = self.identity
            && output.kind() < Kind::Float
            && value.fract() != 0.0
        {
            return Err(Error::DType(format!(
                "reduction: `identity` is {value}, which is not a value of {output}"
            )));
        }
        let word = self.identity.to_word(wide(output));
        word.map(|_| output)
            .map_err(|error| Error::Overflow(format!("reduction: for `identity`, {error}")))
    }

    /// The code for elements of `input` whose result goes to `out`, and the dtype that it gives.
    pub(super) fn reducer(&self, input: DType, out: DType) -> Result<(Reducer, DType)> {
        let values = self.output(accumulating(input, out))?;
        // The closures see 16-bit floats as `f32`, so only the conversion to `out` need round.
        let output = if values == out { values } else { wide(values) };
        let program = self.programs[output as usize].get(input, || {
            let identity = format!("{:#x}", self.identity.to_word(wide(values))?);
            let root = fill(
                include_str!("reduce.rs.in"),
                values,
                &[
                    ("$INPUT", element_type(input)),
                    ("$OUTPUT", element_type(output)),
                    ("$IDENTITY", &identity),
                ],
            );
            Ok(vec![
                ("reduction.rs", root),
                ("map.rs", self.map.clone()),
                ("combine.rs", self.combine.clone()),
            ])
        })?;
        let [rows, short, columns, merge] =
            ["reduction_rows", "reduction_short", "reduction_columns", "reduction_merge"]
                .map(|name| kernel(program, name));
        let state_size = wide(values).size();
        Ok((Reducer { rows, short, columns, merge, state_size, on_cpu: None }, output))
    }
}
