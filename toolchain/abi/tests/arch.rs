//! The names and the order of GPU architectures.

use ferrokern_abi::Arch;

fn named(name: &str) -> Arch {
    Arch::from_name(name).unwrap()
}

#[test]
fn names_survive_parsing_and_sort_by_age() {
    let names = ["sm_75", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_120a"];
    assert_eq!(names.map(|name| named(name).to_string()), names);
    assert!(names.map(named).is_sorted_by(|older, newer| older < newer));
}

#[test]
fn malformed_names_are_refused() {
    for name in ["", "80", "sm_", "sm_a", "sm_90aa", "sm_8.0", "compute_80", "sm_99999999999"] {
        assert_eq!(Arch::from_name(name), None, "{name}");
    }
}

#[test]
fn only_the_compilers_targets_parse() {
    assert_eq!("sm_90a".parse::<Arch>().unwrap(), Arch::SM_90A);
    for name in ["sm_61", "sm_81", "sm_80a", "sm_100"] {
        let message = name.parse::<Arch>().unwrap_err().to_string();
        assert!(message.contains(name) && message.ends_with("sm_89, sm_90, sm_90a"), "{message}");
    }
}

#[test]
fn code_runs_on_later_gpus_unless_it_is_exact() {
    let gpus = ["sm_80", "sm_90", "sm_100"].map(named);
    assert_eq!(gpus.map(|gpu| Arch::SM_90.runs_on(gpu)), [false, true, true]);
    assert_eq!(gpus.map(|gpu| Arch::SM_90A.runs_on(gpu)), [false, true, false]);
}
