//! The builder's options, and the files that it makes.

use std::fs;
use std::path::Path;

use ferrokern_builder::{Arch, CudaBuilder, DebugInfo};

use crate::kernel_crate::{KernelCrate, assert_mentions};
use crate::ptx::Ptx;

const TWO_KERNELS: &str = "#[kernel] pub fn second() {} #[kernel] pub fn first() {}";

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn one_file_holds_every_kernel_and_is_copied_to_a_new_folder() {
    let kernels = KernelCrate::scratch(TWO_KERNELS);
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("déjà vu/my kernels.ptx");
    assert_eq!(kernels.builder().copy_to(&copy).build().unwrap(), copy);
    let ptx = Ptx::read(&copy);
    ptx.assert_has(".visible .entry first(");
    ptx.assert_has(".visible .entry second(");
    let header = [
        "ferrokern-ptx 2",
        "kernel first",
        "name first",
        "safe",
        "stateless",
        "kernel second",
        "name second",
        "safe",
        "stateless",
    ];
    assert_eq!(ptx.header(), header);
}

#[test]
fn nothing_is_written_into_the_crate_when_there_is_a_target_dir() {
    let kernels = KernelCrate::scratch(TWO_KERNELS);
    assert!(kernels.builder().build().unwrap().starts_with(kernels.target_dir()));
    assert_eq!(names_in(&kernels.folder()), ["Cargo.toml", "src"]);
    assert_eq!(names_in(&kernels.folder().join("src")), ["lib.rs"]);
}

#[test]
fn modules_follow_changes_to_the_source() {
    let build = |items: &str| {
        let kernels = KernelCrate::scratch(items);
        let modules = kernels.builder().build_modules().unwrap().into_iter();
        modules.map(|module| (module.symbol, Ptx::read(&module.path))).unzip()
    };
    let (symbols, modules): (Vec<_>, Vec<_>) = build(TWO_KERNELS);
    assert_eq!(symbols, ["first", "second"]);
    modules[0].assert_lacks("bar.sync");

    let (symbols, modules) = build("#[kernel] pub fn first() { thread::sync_threads() }");
    assert_eq!(symbols, ["first"]);
    modules[0].assert_has("bar.sync");
}

#[test]
fn a_variant_that_is_built_again_has_its_own_code() {
    let kernels = KernelCrate::scratch(
        "#[kernel] pub fn count(out: Output<usize>) { for (i, slot) in out { *slot = i } }",
    );
    let build =
        |debug| fs::read_to_string(kernels.builder().debug(debug).build().unwrap()).unwrap();
    let (plain, with_lines) = (build(DebugInfo::None), build(DebugInfo::LineTables));
    assert!(with_lines.contains(".loc") && !plain.contains(".loc"));
    assert_eq!(build(DebugInfo::None), plain);
    assert_eq!(build(DebugInfo::LineTables), with_lines);
}

#[test]
fn a_module_targets_the_later_of_the_builders_and_its_kernels_architecture() {
    let kernels = KernelCrate::scratch(
        "#[kernel(min_arch = \"sm_80\")] pub fn earlier() {}
        #[kernel(min_arch = \"sm_90a\")] pub fn later() {}",
    );
    let modules = kernels.builder().arch("sm_86".parse().unwrap()).build_modules().unwrap();
    Ptx::read(&modules[0].path).assert_has(".target sm_86");
    Ptx::read(&modules[1].path).assert_has(".target sm_90a");
}

#[test]
fn an_unknown_architecture_is_named_beside_the_known_ones() {
    let error = "sm_61".parse::<Arch>().unwrap_err();
    assert_mentions(&error.to_string(), &["`sm_61`", "sm_75", "sm_90a"]);
}

#[test]
fn a_folder_without_a_crate_is_named() {
    let (empty, output) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let error = CudaBuilder::new(&empty).target_dir(&output).build().unwrap_err();
    assert_mentions(&error.to_string(), &[empty.path().join("Cargo.toml").to_str().unwrap()]);
}

#[test]
fn a_package_profile_does_not_change_the_code() {
    const LOOPS: &str = "#[kernel] pub fn sums(x: &[[f32; 2]], out: Output<f32>) {
        for (i, slot) in out {
            for word in [0, 1] { *slot += x[i].map(|value| value * value)[word]; }
        }
    }";
    let build = |settings: &str| {
        let kernels = KernelCrate::scratch(LOOPS);
        let manifest = kernels.folder().join("Cargo.toml");
        fs::write(&manifest, fs::read_to_string(&manifest).unwrap() + settings).unwrap();
        let ptx = fs::read_to_string(kernels.builder().build().unwrap()).unwrap();
        // The names of globals hold a hash of the profile.
        let instructions = ptx.lines().filter(|line| line.starts_with('\t'));
        instructions
            .filter_map(|line| line.split_whitespace().next().map(String::from))
            .collect::<Vec<_>>()
    };
    assert_eq!(build("[profile.release.package.test-kernels]\nopt-level = 0\n"), build(""));
}
