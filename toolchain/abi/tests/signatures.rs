//! The parser of signature headers, on good input and on mutations of it.

use ferrokern_abi::signature::{header_for, parse};
use ferrokern_abi::{ConstValue, FieldKind, Validity};

const FORMAT_1: &str = "\
// ferrokern-ptx 1
// kernel blur_f32
// name blur
// generic T f32
// min_arch sm_80
// doc Caf\\u{e9}.
// max_block_threads 384
// parameter image slice 6 1 [[u8;3];2]
// parameter counts slice 4 4 atomic_u32
// parameter settings value 24 8 struct
// parameter out output 4 4 f32
// end
.version 8.0
";

const FORMAT_2: &str = "\
// ferrokern-ptx 2
// kernel run
// parameter jobs slice 24 4 [struct;2]
// field jobs 0 12 struct Job
// field jobs.mode 0 1 enum Mode
// field jobs.mode.tag 0 1 u8 u8
// field jobs.mode.Fast 0 1 variant=3 Mode
// field jobs.caf\\u{e9} 1 3 array [bool; 3]
// field jobs.caf\\u{e9}.0 0 1 bool bool
// field jobs.letter 4 4 u32:0-55295:57344-1114111 char
// field jobs.scale 8 4 f32 f32
// parameter mask slice 1 1 bool
// normalises_bools 1
// end
";

#[test]
fn fields_are_read_as_they_were_written() {
    let [jobs, mask] = &parse(FORMAT_2).unwrap().unwrap()[0].parameters[..] else { panic!("two") };
    let layout = jobs.layout.as_ref().unwrap();
    let found: Vec<_> =
        layout.fields.iter().map(|it| (&*it.name, it.offset, it.validity)).collect();
    let expected = [
        ("mode", 0, Validity::Restricted),
        ("café", 1, Validity::Bools),
        ("letter", 4, Validity::Restricted),
        ("scale", 8, Validity::AnyBytes),
    ];
    assert_eq!(found, expected);
    assert_eq!(layout.fields[0].fields[1].kind, FieldKind::Variant(Some(3)));
    assert!(FORMAT_2.contains(&layout.to_header("jobs")));
    assert_eq!(jobs.to_string(), "&[[Job; 2]]");
    assert_eq!((jobs.normalises_bools, mask.normalises_bools), (false, true));
}

#[test]
fn what_the_link_step_found_is_false_unless_the_header_says_so() {
    let found = |header: &str| {
        let signature = &parse(header).unwrap().unwrap()[0];
        (signature.cooperates, signature.is_stateless, signature.lanes)
    };
    assert_eq!(found(FORMAT_1), (false, false, None));
    let header = FORMAT_2.replace("// end", "// cooperates\n// stateless\n// lanes 8\n// end");
    assert_eq!(found(&header), (true, true, Some(8)));
}

#[test]
fn a_field_lies_inside_what_holds_it() {
    for (from, to) in [
        ("jobs 0 12", "jobs 0 8"),
        ("scale 8 4", "scale 9 4"),
        ("scale 8 4", "scale 8 2"),
        ("jobs.scale 8", "jobs.letter.scale 0"),
        ("jobs.scale 8 4 f32", "jobs.scale 8 4 variant"),
        ("0 1 bool bool", "0 2 u16 u16"),
        ("// field jobs 0 12 struct Job\n", ""),
        ("normalises_bools 1", "normalises_bools 2"),
    ] {
        assert!(parse(&FORMAT_2.replace(from, to)).unwrap_err().contains("damaged"), "{to}");
    }
}

#[test]
fn format_1_is_read_whole() {
    let [blur] = &parse(FORMAT_1).unwrap().unwrap()[..] else { panic!("one kernel") };
    assert_eq!((&*blur.symbol, &*blur.name, &*blur.doc), ("blur_f32", "blur", "Café.\n"));
    assert_eq!(blur.max_block_threads, Some(384));
    let types: Vec<_> = blur.parameters.iter().map(ToString::to_string).collect();
    assert_eq!(types, ["&[[[u8; 3]; 2]]", "&[AtomicU32]", "struct", "Output<f32>"]);
    let written: Vec<_> = blur.parameters.iter().map(|parameter| parameter.is_written()).collect();
    assert_eq!(written, [false, true, false, true]);
    assert_eq!(blur.parameters[0].lengths, [2, 3]);
    assert_eq!(parse(&FORMAT_1.replace('\n', "\r\n")), parse(FORMAT_1));
}

#[test]
fn a_kernel_may_read_its_position_unless_its_header_would_say_so() {
    let reads_position = |header: &str| parse(header).unwrap().unwrap()[0].reads_position;
    let format_2 = FORMAT_1.replace("ptx 1", "ptx 2");
    assert!(reads_position(FORMAT_1));
    assert!(reads_position(&header_for([("k", Vec::new())]).unwrap()));
    assert!(!reads_position(&format_2));
    assert!(reads_position(&format_2.replace("// end", "// reads_position\n// end")));
}

#[test]
fn a_constant_has_a_value_in_either_format() {
    let value = |header: &str| parse(header).map(|all| all.unwrap()[0].generics[0].value);
    assert_eq!(value(FORMAT_1), Ok(None));
    assert_eq!(value(&FORMAT_1.replace("T f32", "T 4")), Ok(Some(ConstValue::Int(4))));
    let format_2 = |line| FORMAT_1.replace("ptx 1", "ptx 2").replace("min_arch sm_80", line);
    assert_eq!(value(&format_2("const T i8 -4")), Ok(Some(ConstValue::Int(-4))));
    assert_eq!(value(&format_2("const T bool 1")), Ok(Some(ConstValue::Bool(true))));
    for line in ["const U i8 1", "const T char -1", "const T 1"] {
        assert!(value(&format_2(line)).unwrap_err().contains("damaged"), "{line}");
    }
}

#[test]
fn damage_is_named() {
    for (from, to, reason) in [
        ("ptx 1", "ptx 3", "format 3"),
        ("// end\n", "", "stops before `end`"),
        ("slice 6 1", "slice 7 1", "`image` do not fit"),
        ("output", "outlet", "line 11: `outlet` is not a mode"),
        ("max_block_threads 384", "block 32 0 1", "is not a block"),
        ("max_block_threads 384", "shared_bytes -1", "is not a size"),
        ("// end", "// groups 3\n// end", "`out` cannot have groups of 3 lanes"),
        ("atomic_u32", "atomic_u32\n// scatter", "`counts` is a scatter"),
        ("{e9}", "{d800}", "not a character"),
    ] {
        let error = parse(&FORMAT_1.replace(from, to)).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
    assert_eq!(parse(".version 8.0"), Ok(None));
}

const TENSOR_MAPS: &str = "\
// ferrokern-ptx 2
// kernel k
// parameter x input_map3 2 2 bf16
// box 128 1 1 32 64
// parameter out output_map2 4 4 f32
// optional
// box 0 0 8 4
// end
";

#[test]
fn a_tensor_map_has_a_box_and_two_launch_parameters() {
    let signatures = parse(TENSOR_MAPS).unwrap().unwrap();
    let [x, out] = &signatures[0].parameters[..] else { panic!("two parameters") };
    assert_eq!((x.is_written(), out.is_written(), out.takes_null()), (false, true, true));
    assert_eq!(x.launch_sizes().chain(out.launch_sizes()).collect::<Vec<_>>(), [128, 16, 128, 12]);
    let (clamped, fixed) = (x.tensor_box.unwrap(), out.tensor_box.unwrap());
    assert_eq!((clamped.shape(), clamped.swizzle()), (&[1, 32, 64][..], 128));
    assert_eq!([0, 5, 99].map(|len| clamped.len_along(1, len)), [1, 5, 32]);
    assert_eq!((clamped.len_along(2, 5), fixed.len_along(0, 5)), (64, 8));
}

#[test]
fn a_box_that_tma_cannot_take_is_refused_with_its_rule() {
    for (from, to, reason) in [
        ("// box 0 0 8 4\n", "", "`out` has no box"),
        ("0 0 8 4", "0 2 8 4", "is not a box"),
        ("0 0 8 4", "0 0 4", "from 2 to 5 axes"),
        ("0 0 8 4", "0 0 1 1 1 1 8 4", "from 2 to 5 axes"),
        ("0 0 8 4", "0 0 0 4", "from 1 to 256"),
        ("0 0 8 4", "0 0 257 4", "from 1 to 256"),
        ("0 0 8 4", "0 0 8 6", "a multiple of 16 bytes"),
        ("0 0 8 4", "16 0 8 4", "32, 64 or 128"),
        ("0 0 8 4", "32 0 8 4", "as many bytes as its swizzle"),
        ("0 0 8 4", "0 0 256 256", "fit in shared memory"),
        ("0 0 8 4", "0 0 1 8 4", "does not fit its type"),
        ("input_map3", "view3", "does not fit its type"),
        ("4 4 f32", "4 4 struct", "does not fit its type"),
    ] {
        let error = parse(&TENSOR_MAPS.replace(from, to)).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

/// Cuts, repeats and replaces parts of `text`, the same way in every run.
fn mutations(text: &str) -> impl Iterator<Item = String> {
    const PIECES: [&str; 12] =
        ["[", "]", ";", " ", "\n", "0", "99999999999999999999", "\\u{", "}", "é", ":", "&"];
    let characters: Vec<char> = text.chars().collect();
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = move |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    (0..20_000).map(move |_| {
        let mut mutant = characters.clone();
        for _ in 0..=below(3) {
            let start = below(mutant.len() + 1);
            let end = mutant.len().min(start + below(4));
            mutant.splice(start..end, PIECES[below(PIECES.len())].repeat(below(3)).chars());
        }
        mutant.into_iter().collect()
    })
}

#[test]
fn a_mutated_header_is_refused_or_consistent() {
    let (mut accepted, mut refused) = (0, 0);
    for mutant in mutations(FORMAT_1).chain(mutations(FORMAT_2)).chain(mutations(TENSOR_MAPS)) {
        let Ok(signatures) = parse(&mutant) else {
            refused += 1;
            continue;
        };
        for parameter in signatures.iter().flatten().flat_map(|signature| &signature.parameters) {
            accepted += 1;
            assert!(parameter.size > 0 && parameter.size % parameter.align == 0, "{mutant}");
            if let Some(dtype) = parameter.element.dtype() {
                assert_eq!(
                    parameter.lengths.iter().product::<usize>() * dtype.size(),
                    parameter.size,
                    "{mutant}"
                );
            }
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} and {refused}");
}
