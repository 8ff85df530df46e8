//! Kernel crates on disk, for tests to build.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ferrokern_builder::CudaBuilder;

/// A crate that one test has to itself until it is dropped.
///
/// All have the same folder, which has an awkward name and outlives the test. A new folder would compile every dependency again.
pub struct KernelCrate {
    root: PathBuf,
    _lock: File,
}

impl KernelCrate {
    /// `library` is the name under which `source` knows ferrokern-std.
    pub fn new(library: &str, source: &str) -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("noyaux accélérés");
        fs::create_dir_all(&root).unwrap();
        let lock = File::create(root.join("lock")).unwrap();
        lock.lock().unwrap();
        let this = Self { root, _lock: lock };

        if this.folder().exists() {
            fs::remove_dir_all(this.folder()).unwrap();
        }
        fs::create_dir_all(this.folder().join("src")).unwrap();
        // Without its own `[workspace]`, Cargo would take it for a stray member of ours.
        let manifest = format!(
            "[package]\nname = 'test-kernels'\nversion = '0.0.0'\nedition = '2024'\n\
             [dependencies]\n{library} = {{ package = 'ferrokern-std', version = '0.1' }}\n\
             [workspace]\n"
        );
        fs::write(this.folder().join("Cargo.toml"), manifest).unwrap();
        fs::write(this.folder().join("src/lib.rs"), source).unwrap();
        this
    }

    /// A crate with these `items`, which uses the name `cuda_std`.
    pub fn scratch(items: &str) -> Self {
        let source = format!("use cuda_std::prelude::*;\n{items}");
        Self::new("cuda_std", &source)
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join("crate")
    }

    pub fn target_dir(&self) -> PathBuf {
        self.root.join("output")
    }

    pub fn builder(&self) -> CudaBuilder {
        CudaBuilder::new(self.folder()).target_dir(self.target_dir())
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "expected `{phrase}` in:\n{text}");
    }
}
