//! Measures the worst error of each math function, and holds it to the bound of CUDA's.
//!
//! The ignored tests are the long measurements, whose results docs/numerics.md lists. The variable
//! `FUNCTIONS`, as in `FUNCTIONS=sin,cos`, restricts a run.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod inputs;
mod reference;
mod sweep;

use ferrokern_std::GpuFloat;
use ferrokern_std::random::Philox;
use reference::{Measured, Reference, call_extended};

/// Applies a function to each pair of arguments. A unary one ignores the second.
type Batch<F> = fn(&[F], &[F], &mut [F]);

struct Case {
    name: &'static str,
    is_binary: bool,
    singles: Batch<f32>,
    doubles: Batch<f64>,
    reference: Reference,
    /// The exact `f(-x) / f(x)`, if that is constant.
    parity: Option<f64>,
    /// The bounds for `f32` and `f64` in the CUDA C++ Programming Guide.
    bounds: [f64; 2],
}

macro_rules! batch {
    ($name:ident $($y:ident)?) => {
        |x, y, out| {
            for ((&x, &_y), out) in x.iter().zip(y).zip(out) {
                $(let $y = _y;)?
                *out = GpuFloat::$name(x $(, $y)?);
            }
        }
    };
}

macro_rules! reference {
    ($double:ident $extended:ident $($y:ident)?) => {{
        #[link(name = "m")]
        unsafe extern "C" {
            safe fn $double(x: f64 $(, $y: f64)?) -> f64;
            fn $extended();
        }
        Reference {
            double: |x, _y| { $(let $y = _y;)? $double(x $(, $y)?) },
            // SAFETY: it is the `long double` version of a function of one or two floats.
            extended: |x, y| unsafe { call_extended($extended, x, y) },
        }
    }};
}

macro_rules! case {
    ($name:ident($($y:ident)?), $reference:expr, $parity:expr, $single:literal, $double:literal) => {
        Case {
            name: stringify!($name),
            is_binary: !stringify!($($y)?).is_empty(),
            singles: batch!($name $($y)?),
            doubles: batch!($name $($y)?),
            reference: $reference,
            parity: $parity,
            bounds: [$single.into(), $double.into()],
        }
    };
}

const ODD: Option<f64> = Some(-1.0);
const EVEN: Option<f64> = Some(1.0);

/// C has no `rsqrt`. Its `pow` differs from one at -0 and -∞, which these arguments correct.
const RSQRT: Reference = Reference {
    double: |x, _| 1.0 / x.sqrt(),
    extended: |x, _| {
        let base = if x < 0.0 { f64::NAN } else { x };
        (reference!(pow powl y).extended)(base, if x == 0.0 { -1.0 } else { -0.5 })
    },
};

fn cases() -> impl Iterator<Item = Case> {
    let all = [
        case!(exp(), reference!(exp expl), None, 2, 1),
        case!(exp2(), reference!(exp2 exp2l), None, 2, 1),
        case!(exp_m1(), reference!(expm1 expm1l), None, 1, 1),
        case!(ln(), reference!(log logl), None, 1, 1),
        case!(log2(), reference!(log2 log2l), None, 1, 1),
        case!(log10(), reference!(log10 log10l), None, 2, 1),
        case!(ln_1p(), reference!(log1p log1pl), None, 1, 1),
        case!(powf(y), reference!(pow powl y), None, 4, 2),
        case!(rsqrt(), RSQRT, None, 2, 1),
        case!(cbrt(), reference!(cbrt cbrtl), ODD, 1, 1),
        case!(hypot(y), reference!(hypot hypotl y), None, 3, 2),
        case!(sin(), reference!(sin sinl), ODD, 2, 2),
        case!(cos(), reference!(cos cosl), EVEN, 2, 2),
        case!(tan(), reference!(tan tanl), ODD, 4, 2),
        case!(asin(), reference!(asin asinl), ODD, 2, 2),
        case!(acos(), reference!(acos acosl), None, 2, 2),
        case!(atan(), reference!(atan atanl), ODD, 2, 2),
        case!(atan2(y), reference!(atan2 atan2l y), None, 3, 2),
        case!(sinh(), reference!(sinh sinhl), ODD, 3, 2),
        case!(cosh(), reference!(cosh coshl), EVEN, 2, 1),
        case!(tanh(), reference!(tanh tanhl), ODD, 2, 1),
        case!(asinh(), reference!(asinh asinhl), ODD, 3, 3),
        case!(acosh(), reference!(acosh acoshl), None, 4, 3),
        case!(atanh(), reference!(atanh atanhl), ODD, 3, 2),
        case!(erf(), reference!(erf erfl), ODD, 2, 2),
        case!(erfc(), reference!(erfc erfcl), None, 4, 5),
        case!(tgamma(), reference!(tgamma tgammal), None, 5, 10),
        case!(lgamma(), reference!(lgamma lgammal), None, 6, 4),
        case!(round(), reference!(round roundl), ODD, 0, 0),
    ];
    let chosen = std::env::var("FUNCTIONS").ok();
    all.into_iter().filter(move |case| {
        chosen.as_ref().is_none_or(|names| names.split(',').any(|name| name == case.name))
    })
}

#[derive(Default)]
struct Worst {
    ulps: f64,
    at: (f64, f64),
}

impl Worst {
    fn note<F: GpuFloat>(&mut self, case: &Case, x: F, y: F, mut ulps: f64) {
        if ulps <= self.ulps {
            return;
        }
        // CUDA gives no bound around the zeros of lgamma's negative half. There, a result below 1
        // is measured in ulps of 1.
        let zeros = if size_of::<F>() == 4 { -10.001..-2.264 } else { -23.0001..-2.2637 };
        if case.name == "lgamma" && zeros.contains(&x.into()) {
            let size = (case.reference.double)(x.into(), 0.0).abs();
            ulps *= size.log2().floor().exp2().min(1.0);
        }
        if ulps > self.ulps {
            *self = Self { ulps, at: (x.into(), y.into()) };
        }
    }
}

/// The worst error over all pairs of special values, and `count` seeded inputs.
fn worst_of_sample<F: Measured>(case: &Case, ours: Batch<F>, count: usize) -> Worst {
    let specials = inputs::specials::<F>();
    let pairs = specials.iter().flat_map(|&x| specials.iter().map(move |&y| (x, y)));
    let mut random = Philox::new(0, 0);
    let seeded = (0..count).map(|_| match case.is_binary {
        true => inputs::two(&mut random),
        false => (inputs::one(&mut random), F::default()),
    });
    let mut worst = Worst::default();
    for (x, y) in pairs.chain(seeded) {
        let mut found = [F::default()];
        ours(&[x], &[y], &mut found);
        worst.note(case, x, y, found[0].error(case.reference, x, y));
    }
    worst
}

/// Prints each function's worst error, and fails if any is above its bound.
fn check<F>(measure: impl Fn(&Case) -> Worst) {
    let mut failed = Vec::new();
    for case in cases() {
        let Worst { ulps, at: (x, y) } = measure(&case);
        let bound = case.bounds[size_of::<F>() / 8];
        let at = if case.is_binary { format!("{x:e}, {y:e}") } else { format!("{x:e}") };
        println!("f{} {:6} {ulps:.4} of {bound} ulps, at {at}", 8 * size_of::<F>(), case.name);
        if ulps > bound {
            failed.push(case.name);
        }
    }
    assert!(failed.is_empty(), "these are above their bounds: {failed:?}");
}

#[test]
fn a_small_sample_of_f32() {
    check::<f32>(|case| worst_of_sample(case, case.singles, 50_000));
}

#[test]
fn a_small_sample_of_f64() {
    check::<f64>(|case| worst_of_sample(case, case.doubles, 50_000));
}

#[test]
#[ignore = "takes minutes"]
fn every_f32() {
    check::<f32>(|case| match case.is_binary {
        true => worst_of_sample(case, case.singles, 100_000_000),
        false => sweep::worst_of_all(case),
    });
}

#[test]
#[ignore = "takes minutes"]
fn a_large_sample_of_f64() {
    check::<f64>(|case| worst_of_sample(case, case.doubles, 10_000_000));
}

#[test]
fn sin_cos_has_the_bits_of_sin_and_cos() {
    fn compare<F: GpuFloat>() {
        let mut random = Philox::new(0, 0);
        for x in
            inputs::specials::<F>().into_iter().chain((0..50_000).map(|_| inputs::one(&mut random)))
        {
            let bits = |y: F| (!y.is_nan()).then(|| y.into().to_bits());
            let (sine, cosine) = x.sin_cos();
            assert_eq!([sine, cosine].map(bits), [x.sin(), x.cos()].map(bits), "at {}", x.into());
        }
    }
    compare::<f32>();
    compare::<f64>();
}

#[test]
fn results_that_a_float_holds_are_exact() {
    fn compare<F: GpuFloat>(largest_factorial: u8, largest_power_of_ten: u8) {
        let float = |n: u8| F::from(n.into());
        let mut factorial = float(1);
        for n in 1..=largest_factorial {
            factorial *= float(n);
            assert!(float(n + 1).tgamma() == factorial, "{n}!");
        }
        for n in 0..=largest_power_of_ten {
            let power = float(10).powi(n.into());
            assert!(float(10).powf(float(n)) == power && power.log10() == float(n), "10^{n}");
        }
        for n in 0..=127 {
            let (x, power) = (float(n), float(2).powi(n.into()));
            assert!(x.exp2() == power && power.log2() == x, "2^{n}");
            assert!((-x).powf(float(3)) == -x * x * x && (x * x * x).cbrt() == x, "{n}³");
            assert!((x * x).powf(F::from(0.5)) == x, "{n}²");
            assert!((power * power).rsqrt() == (power * power).sqrt().powi(-1), "4^{n}");
        }
    }
    compare::<f32>(13, 10);
    compare::<f64>(22, 22);
}
