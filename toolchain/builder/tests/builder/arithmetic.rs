//! Arithmetic that LLVM's back end would get wrong, or could not compile.

use crate::ptx::kernel;

#[test]
fn a_float_remainder_does_not_go_through_a_rounded_quotient() {
    for ty in ["f32", "f64"] {
        let ptx = kernel(&format!("remainder_{ty}"));
        ptx.assert_lacks(&format!("cvt.rzi.{ty}.{ty}"));
        // The exact method works on the significands, as integers.
        ptx.assert_has("shl.b");
    }
}

#[test]
fn only_mul_add_is_fused() {
    let arithmetic = |symbol| kernel(symbol).opcodes(&["fma.", "mul.", "add."]);
    assert_eq!(arithmetic("fused"), ["fma.rn.f32"]);
    // Without `.rn`, ptxas would be free to fuse the two.
    assert_eq!(arithmetic("multiply_then_add"), ["mul.rn.f32", "add.rn.f32"]);
}

#[test]
fn transcendental_functions_need_no_library_and_no_stack() {
    kernel("transcendental").assert_lacks(".extern");
    kernel("transcendental").assert_lacks(".local");
}

#[test]
fn integers_of_128_bits_convert_and_divide_without_a_library() {
    for symbol in ["wide_to_float", "wide_division"] {
        kernel(symbol).assert_has("st.global");
        kernel(symbol).assert_lacks(".extern");
    }
}

#[test]
fn bf16_narrows_with_an_instruction_only_from_sm_80() {
    kernel("narrow_on_turing").assert_has(".target sm_75");
    kernel("narrow_on_turing").assert_lacks("bf16");
    kernel("narrow_on_ampere").assert_has(".target sm_80");
    kernel("narrow_on_ampere").assert_count("cvt.rn.bf16x2.f32", 1);
}

#[test]
fn an_addition_that_may_wrap_is_not_folded_into_an_address() {
    kernel("wrapped_index").assert_has("add.s16");
    kernel("wrapped_index").assert_lacks("400]");
}
