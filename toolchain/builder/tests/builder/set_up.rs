//! How the builder finds the compiler and the sources of `core` on a machine that is new to it.
//!
//! Each build runs in a child process whose `PATH` has only stand-ins, so nothing is downloaded.
//! Each stand-in `core` is a syntax error, which ends the build early and shows which was chosen.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, thread};

use ferrokern_builder::CudaBuilder;
use tempfile::TempDir;

use crate::kernel_crate::assert_mentions;

/// Set in the child process, to the crate that it is to build.
const CRATE_TO_BUILD: &str = "FERROKERN_TEST_CRATE";
const LIBRARY: &str = "lib/rustlib/src/rust/library";
const ADD_RUST_SRC: &str = "rustup component add rust-src --toolchain 1.95.0";
const ADD_TOOLCHAIN: &str = "rustup toolchain install 1.95.0";

/// A home folder, which also holds the programs, the toolchain, the cache and a crate.
struct Machine(TempDir);

impl Machine {
    /// A machine without Rust. The child runs the same test as its parent, and ends in this call.
    fn bare() -> Self {
        if let Some(folder) = env::var_os(CRATE_TO_BUILD) {
            eprintln!("{:?}", CudaBuilder::new(folder).build());
            process::exit(0);
        }
        let machine = Self(tempfile::tempdir().unwrap());
        machine.write("crate/Cargo.toml", "");
        machine
    }

    /// A machine with the pinned compiler, whose rustup runs `on_add` when asked for a component.
    fn with_rustup(on_add: &str) -> Self {
        let machine = Self::bare();
        let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
        fs::create_dir_all(machine.path("toolchain/bin")).unwrap();
        symlink(rustc, machine.path("toolchain/bin/rustc")).unwrap();
        let script = format!(
            r#"case "$*" in
                "run 1.95.0 rustc --version") echo "rustc 1.95.0 (stand-in)" ;;
                "run 1.95.0 rustc --print=sysroot") echo "$HOME/toolchain" ;;
                *) echo "rustup $*" >> "$HOME/installs"; {on_add} ;;
            esac"#
        );
        machine.add_program("rustup", &script);
        machine
    }

    fn offline() -> Self {
        Self::with_rustup("echo 'the network is unreachable' >&2; exit 1")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn add_program(&self, name: &str, script: &str) {
        let name = format!("bin/{name}");
        self.write(&name, &format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"));
        fs::set_permissions(self.path(&name), Permissions::from_mode(0o755)).unwrap();
    }

    /// Puts sources below `prefix` that make the compiler quote `marker`.
    fn add_sources(&self, prefix: &str, marker: &str) {
        self.write(&format!("{prefix}/{LIBRARY}/core/src/lib.rs"), marker);
    }

    /// The commands that tried to install something.
    fn installs(&self) -> Vec<String> {
        let log = fs::read_to_string(self.path("installs")).unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }

    /// Builds with `FERROKERN_RUST_SRC` set to `rust_src`, and returns all that the user is told.
    fn build(&self, rust_src: Option<&str>) -> String {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
        child.env(CRATE_TO_BUILD, self.path("crate")).env("HOME", self.0.path());
        child.env("PATH", self.path("bin")).env("FERROKERN_CACHE_DIR", self.path("cache"));
        match rust_src {
            Some(folder) => child.env("FERROKERN_RUST_SRC", self.path(folder)),
            None => child.env_remove("FERROKERN_RUST_SRC"),
        };
        String::from_utf8(child.output().unwrap().stderr).unwrap()
    }
}

#[test]
fn the_variable_comes_before_the_toolchain_and_may_name_any_usual_level() {
    let machine = Machine::offline();
    machine.add_sources("toolchain", "core_of_the_toolchain");
    machine.add_sources("chosen", "core_of_the_variable");
    for folder in ["chosen", "chosen/lib/rustlib/src/rust", &format!("chosen/{LIBRARY}")] {
        assert_mentions(&machine.build(Some(folder)), &["core_of_the_variable"]);
    }
}

#[test]
fn a_wrong_variable_is_an_error_although_the_toolchain_has_sources() {
    let machine = Machine::offline();
    machine.add_sources("toolchain", "core_of_the_toolchain");
    let complaint = format!("FERROKERN_RUST_SRC is {}", machine.path("typo").display());
    assert_mentions(&machine.build(Some("typo")), &[&complaint, "core/src/lib.rs"]);
}

#[test]
fn the_toolchains_sources_are_used_without_installing() {
    let machine = Machine::offline();
    machine.add_sources("toolchain", "core_of_the_toolchain");
    assert_mentions(&machine.build(None), &["core_of_the_toolchain"]);
    assert_eq!(machine.installs(), [""; 0]);
}

#[test]
fn rustup_installs_the_sources_once_where_there_is_no_micromamba() {
    let machine = Machine::with_rustup(r#"cp -R "$HOME/download/lib" "$HOME/toolchain""#);
    machine.add_sources("download", "core_from_rustup");
    assert_mentions(
        &machine.build(None),
        &["installing rust-src, with rustup", "core_from_rustup"],
    );
    assert_mentions(&machine.build(None), &["core_from_rustup"]);
    assert_eq!(machine.installs(), [ADD_RUST_SRC]);
}

#[test]
fn where_rustup_cannot_micromamba_installs_the_sources_once_into_the_cache() {
    let machine = Machine::offline();
    machine.add_sources("download", "core_from_conda_forge");
    machine.add_program(
        "micromamba",
        r#"[ "$1" = --version ] && exit
        echo "micromamba $*" >> "$HOME/installs"
        while [ "$1" != --prefix ]; do shift || exit; done
        cp -R "$HOME/download" "$2""#,
    );
    assert_mentions(&machine.build(None), &["with micromamba", "core_from_conda_forge"]);
    assert_mentions(&machine.build(None), &["core_from_conda_forge"]);
    let installs = machine.installs();
    let (last, earlier) = installs.split_last().unwrap();
    let is_rustup_first = env::var_os("RUSTUP_AUTO_INSTALL").is_none_or(|it| it != "0");
    assert_eq!(earlier, if is_rustup_first { &[ADD_RUST_SRC][..] } else { &[] });
    assert_mentions(last, &["--channel conda-forge", "rust-src=1.95.0"]);
    assert!(machine.path("cache/toolchain/rust-src-1.95.0/library").is_dir());
}

#[test]
fn offline_the_error_has_the_cause_and_the_command_to_run() {
    let output = Machine::offline().build(None);
    assert_mentions(&output, &["the network is unreachable", ADD_RUST_SRC, "FERROKERN_RUST_SRC"]);
}

#[test]
fn without_a_toolchain_the_error_has_the_command_to_run() {
    assert_mentions(&Machine::bare().build(None), &[ADD_TOOLCHAIN]);
}

#[test]
fn another_version_of_rust_is_not_used() {
    let machine = Machine::bare();
    machine.add_program("rustc", "echo 'rustc 1.96.0 (stand-in)'");
    assert_mentions(&machine.build(None), &[ADD_TOOLCHAIN]);
}
