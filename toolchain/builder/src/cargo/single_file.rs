//! A crate around a single file of kernels, by which that file can use other crates.
//!
//! A GPU has no `std`, which most crates use by default. Their convention is that it goes away with the
//! default features, and that a feature `libm` then supplies the math functions. The first is written
//! into the manifest. The second must wait for the build, since only Cargo knows which crates have it.

use std::path::Path;

use cargo_metadata::Metadata;
use toml::{Table, Value};

use crate::{Error, Result};

const PACKAGE: &str = "kernels";
const LIBRARY: &str = "ferrokern-std";

/// The key under `[package.metadata]` that marks such a manifest. Pickles have it, so it must stay.
const MARK: &str = "ferrokern-enables-libm";

/// The manifest for the file `root`. `dependencies` is Cargo's table of that name, as JSON.
pub fn manifest(root: &str, dependencies: &str) -> Result<String> {
    let mut dependencies: Table = serde_json::from_str(dependencies).map_err(|error| {
        Error::Invalid(format!("`dependencies` has a value that Cargo's manifest cannot: {error}"))
    })?;
    for (name, entry) in &mut dependencies {
        if entry.is_str() {
            *entry = Table::from_iter([("version".into(), entry.clone())]).into();
        }
        let refuse = |why| Err(Error::Invalid(format!("the dependency `{name}` {why}")));
        let Some(table) = entry.as_table_mut() else {
            return refuse("must be a version such as \"0.30\", or a table as in Cargo.toml");
        };
        // Such a crate has no folder, so nothing would notice an edit to the dependency.
        if table.contains_key("path") {
            return refuse(
                "has a `path`; for that, make a crate of the kernels and load its folder",
            );
        }
        table.entry("default-features").or_insert(false.into());
    }
    // Cargo refuses a package under two names.
    let is_renamed = |entry: &Value| entry.get("package").and_then(Value::as_str) == Some(LIBRARY);
    if !dependencies.values().any(is_renamed) {
        dependencies.entry(LIBRARY).or_insert(env!("CARGO_PKG_VERSION").into());
    }
    let metadata = Table::from_iter([(MARK.into(), true.into())]);
    let manifest = toml::toml! {
        dependencies = dependencies

        [package]
        name = PACKAGE
        edition = "2024"
        metadata = metadata

        [lib]
        path = root

        [workspace]
    };
    Ok(manifest.to_string())
}

/// Whether the crate in `folder` has a manifest from [`manifest`].
pub fn is_one(folder: &Path) -> bool {
    let mark = |manifest: Table| manifest.get("package")?.get("metadata")?.get(MARK).cloned();
    super::manifest_in(folder).and_then(mark) == Some(Value::Boolean(true))
}

/// The argument for Cargo that enables `libm` in each direct dependency that has that feature.
/// `metadata` is what `cargo metadata` has printed.
pub fn libm_features(step: &str, metadata: &str) -> Result<Option<String>> {
    let unreadable = |error| Error::Compile { step: step.into(), output: format!("{error}") };
    serde_json::from_str(metadata).map(|it| features_in(&it)).map_err(unreadable)
}

fn features_in(metadata: &Metadata) -> Option<String> {
    let root = metadata.root_package()?;
    let node = &metadata.resolve.as_ref()?[&root.id];
    let with_libm = node.deps.iter().map(|it| &metadata[&it.pkg]);
    let with_libm: Vec<_> = with_libm.filter(|it| it.features.contains_key("libm")).collect();
    let features = root.dependencies.iter().filter_map(|declared| {
        with_libm.iter().find(|it| *it.name == declared.name)?;
        Some(format!("{}/libm", declared.rename.as_ref().unwrap_or(&declared.name)))
    });
    Some(format!("--features={}", features.collect::<Vec<_>>().join(",")))
}
