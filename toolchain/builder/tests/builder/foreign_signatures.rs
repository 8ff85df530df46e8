//! The parser of parameter lists for PTX that was built elsewhere.

use ferrokern_abi::{DType, Element, Mode, Parameter, signature};
use ferrokern_builder::foreign_header;

fn parameters(list: &str) -> Result<Vec<Parameter>, String> {
    let header = foreign_header([("k", list)]).map_err(|error| error.to_string())?;
    Ok(signature::parse(&header).expect(&header).unwrap().remove(0).parameters)
}

#[test]
fn rust_syntax_becomes_a_header() {
    let list = "a: &[f32], b: &[u8; 3], n: usize, c: *mut f64, d: &[AtomicF32],";
    let found: Vec<_> =
        parameters(list).unwrap().iter().map(|it| (it.mode, it.element, it.size)).collect();
    let expected = [
        (Mode::Slice, Element::Number(DType::F32), 4),
        (Mode::Reference, Element::Number(DType::U8), 3),
        (Mode::Value, Element::Number(DType::U64), 8),
        (Mode::PointerMut, Element::Number(DType::F64), 8),
        (Mode::Slice, Element::Atomic(DType::F32), 4),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_parameter_may_be_optional_and_keeps_its_spelling() {
    let list = "a: Option<View<f32,\n 2>>, n: usize";
    let [a, n] = &parameters(list).unwrap()[..] else { panic!("two") };
    assert_eq!((a.mode, a.rank, a.is_optional, n.is_optional), (Mode::View, 2, true, false));
    assert_eq!([a.to_string(), n.to_string()], ["Option<View<f32, 2>>", "usize"]);
    let error = parameters("out: Option<Output<f32>>").unwrap_err();
    assert!(error.contains("neither a slice nor a `View`"), "{error}");
}

#[test]
fn a_name_may_be_a_keyword_and_a_list_may_have_comments() {
    let list = "in: * const f32, // rows, columns\n r#type: & [ [u8; 0x10] ]";
    let found: Vec<_> =
        parameters(list).unwrap().iter().map(|it| format!("{}: {it}", it.name)).collect();
    assert_eq!(found, ["in: *const f32", "type: &[[u8; 16]]"]);
}

#[test]
fn a_refusal_names_the_kernel_and_the_cause() {
    for (list, cause) in [
        ("x", "`name: type, ...`"),
        ("x: &[f32", "`name: type, ...`"),
        ("x: float", "`float` is not a type"),
        ("x: &mut [f32]", "is not a type"),
        ("x: View<f32, N>", "is not a type"),
        ("x: [u8; 99999999999999999999]", "is not a type"),
        ("x: Rows<f32, 2>", "cannot have 2 axes"),
        ("x: Option<Option<&[f32]>>", "is not a type"),
        ("x: InputMap<f32, 2>", "is a tensor map"),
        ("é: f32", "is not a parameter's name"),
        (&format!("x: {}f32", "&".repeat(100_000)), "nested too deeply"),
        (&format!("x: {}f32", "&".repeat(30)), "is not a type"),
    ] {
        let error = parameters(list).unwrap_err();
        assert!(error.contains("`k`") && error.contains(cause), "{error}");
    }
}

/// `parameters` panics if it is given a header that cannot be read back.
#[test]
fn a_header_from_a_mutated_list_can_always_be_read() {
    let list = "a: &[[u8; 3]], out: Output<f32, 2>, n: u128";
    let mut accepted = 0;
    for start in 0..list.len() {
        for end in start..list.len().min(start + 4) {
            for text in ["", "[", "]", ";", " ", "\n", "0", "99999999999999999999", "é", ":", "&"]
            {
                let mutant = format!("{}{text}{}", &list[..start], &list[end..]);
                accepted += usize::from(parameters(&mutant).is_ok());
            }
        }
    }
    assert!(accepted > 100, "{accepted}");
}
