//! `CudaBuilder` in the build script of a real Cargo build.
//!
//! The script runs this test program to do the building, so that the builder is not compiled again.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use ferrokern_builder::CudaBuilder;
use tempfile::TempDir;

use crate::kernel_crate::{KernelCrate, assert_mentions};

/// Set for the build script, to the kernel crate's folder and to the builder's `target_dir`.
const FOLDERS: [&str; 2] = ["FERROKERN_TEST_KERNELS", "FERROKERN_TEST_TARGET_DIR"];

const KERNEL: &str = r#"#[kernel] pub fn fill(out: Output<u32>) {
    for (_, slot) in out { *slot = include!(concat!(env!("OUT_DIR"), "/value.rs")) }
}"#;

const KERNELS_SCRIPT: &str = r#"fn main() {
    println!("cargo::rerun-if-changed=base.txt\ncargo::rerun-if-env-changed=TILE");
    let value = std::fs::read_to_string("base.txt").unwrap() + &std::env::var("TILE").unwrap();
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/value.rs", value).unwrap();
}"#;

/// A project whose build script compiles a kernel crate that has a build script of its own.
struct Project {
    folder: TempDir,
    kernels: KernelCrate,
}

impl Project {
    /// The build script's child runs the same test as its parent, and ends in this call.
    fn new() -> Self {
        if let [Some(kernels), Some(target_dir)] = FOLDERS.map(env::var_os) {
            // The test harness has left a line unfinished.
            println!();
            CudaBuilder::new(kernels)
                .target_dir(target_dir)
                .copy_to("kernels.ptx")
                .build()
                .unwrap();
            process::exit(0);
        }
        let (folder, kernels) = (tempfile::tempdir().unwrap(), KernelCrate::scratch(KERNEL));
        let (program, test) = (env::current_exe().unwrap(), thread::current());
        let script = format!(
            "fn main() {{ assert!(std::process::Command::new({program:?})
                .args([\"--exact\", \"--nocapture\", {:?}]).status().unwrap().success()) }}",
            test.name().unwrap()
        );
        let manifest =
            "[package]\nname = 'outer'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]";
        write(&folder.path().join("Cargo.toml"), manifest);
        write(&folder.path().join("lib.rs"), "");
        write(&folder.path().join("build.rs"), &script);
        write(&kernels.folder().join("build.rs"), KERNELS_SCRIPT);
        write(&kernels.folder().join("base.txt"), "770");
        Self { folder, kernels }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a release build with `TILE` set, and returns the PTX.
    fn build(&self, tile: &str) -> String {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--release", "--quiet", "--offline", "--target-dir=target"]);
        cargo.envs(FOLDERS.into_iter().zip([self.kernels.folder(), self.kernels.target_dir()]));
        let mut cargo = cargo.env("TILE", tile).current_dir(&self.folder).spawn().unwrap();
        let deadline = Instant::now() + Duration::from_secs(600);
        while cargo.try_wait().unwrap().is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        cargo.kill().unwrap();
        assert!(cargo.wait().unwrap().success(), "the build failed, or hung");
        fs::read_to_string(self.path("kernels.ptx")).unwrap()
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn it_runs_again_when_an_input_of_the_kernels_changes_and_only_then() {
    let project = Project::new();
    assert!(project.build("16").contains("77016"));
    assert!(project.build("32").contains("77032"));

    let older = project.kernels.target_dir().join("older.txt");
    write(&older, "880");
    File::open(&older).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::rename(older, project.kernels.folder().join("base.txt")).unwrap();
    assert!(project.build("32").contains("88032"));

    write(&project.path("kernels.ptx"), "untouched");
    assert_eq!(project.build("32"), "untouched");

    let forced = "env.TILE = { value = '64', force = true }";
    write(&project.kernels.folder().join(".cargo/config.toml"), forced);
    assert!(project.build("32").contains("88064"));
}

#[test]
fn it_does_not_wait_for_the_outer_builds_folder() {
    let project = Project::new();
    let setting = format!("build.build-dir = {:?}", project.path("shared"));
    write(&project.path(".cargo/config.toml"), &setting);
    write(&project.kernels.folder().join(".cargo/config.toml"), &setting);
    assert!(project.build("16").contains("77016"));
    assert!(project.path("shared/release").is_dir());
}

#[test]
fn it_has_cargo_warn_of_a_slow_kernel() {
    let project = Project::new();
    let source = "#[cuda_std::kernel] pub fn pick(at: usize, out: cuda_std::Output<[u32; 64]>) {
        for (_, slot) in out { let mut all = *slot; all[at] += 1; slot[0] = all[at / 2] }
    }";
    write(&project.kernels.folder().join("src/lib.rs"), source);
    project.build("16");
    // Cargo keeps what the script has printed in a file.
    let runs = fs::read_dir(project.path("target/release/build")).unwrap().flatten();
    let printed: String =
        runs.flat_map(|run| fs::read_to_string(run.path().join("output"))).collect();
    let warning =
        "cargo::warning=the kernel `pick` may be slow: its PTX keeps an array of 256 bytes";
    assert_mentions(&printed, &[warning, "DebugInfo::LineTables"]);
}
