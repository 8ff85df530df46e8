//! Makes Cargo build again what it would wrongly take for fresh.
//!
//! Cargo can compare Rust sources by checksum, but it compares a build script's files by their times,
//! it does not notice that a link has a new target, and it cannot tell a crate from a copy of it in
//! another folder. So the target folder also has a record for each package, of what Cargo would miss.
//! Before a build, Cargo is made to forget each package whose record is out of date, or absent.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Project;
use super::packages::{Package, Report, files_in};
use crate::Result;
use crate::error::At;
use crate::inputs::{Input, Listing, digest_of_value};

/// The kernel crate that a local package was built for, and the package's inputs at that time.
type Record = (Option<String>, Listing);

/// Record files are named after packages, as Cargo's own folders are.
fn record_file(project: &Project<'_>, name: &str) -> PathBuf {
    project.target_dir.join("ferrokern").join(name)
}

fn read_record(file: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

/// Deletes Cargo's fingerprints and build script output for each package without a current record.
pub fn forget_stale_packages(project: &Project<'_>) -> Result<()> {
    // Cargo has `release` for build scripts and macros, and `TARGET/release` for each target.
    let targets = files_in(project.target_dir).chain([project.target_dir.into()]);
    let parents =
        targets.flat_map(|it| ["release/.fingerprint", "release/build"].map(|s| it.join(s)));
    let mut folders = BTreeMap::<String, Vec<PathBuf>>::new();
    for folder in parents.flat_map(|parent| files_in(&parent)) {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if let Some((package, _hash)) = name.rsplit_once('-') {
            folders.entry(package.into()).or_default().push(folder);
        }
    }
    let is_current = |(source, listing): Record| {
        source.is_none_or(|source| Path::new(&source) == project.source)
            && listing.iter().all(|(name, then)| {
                Input::from_name(name)
                    .is_some_and(|input| digest_of_value(&project.reader.read(&input)) == *then)
            })
    };
    for (name, folders) in folders {
        let file = record_file(project, &name);
        if !read_record(&file).is_some_and(is_current) {
            let _ = fs::remove_file(file);
            folders.iter().try_for_each(|folder| fs::remove_dir_all(folder).at(folder))?;
        }
    }
    Ok(())
}

/// Records the packages of a build that began at `start`, whether or not it got to its end.
pub fn record(project: &Project<'_>, report: &Report, start: SystemTime) -> Result<()> {
    let mut by_name = BTreeMap::<&str, Vec<&Package>>::new();
    for package in report.packages.values().filter(|package| !package.name.is_empty()) {
        by_name.entry(&package.name).or_default().push(package);
    }
    for (name, packages) in by_name {
        let file = record_file(project, name);
        // An existing record is from a build for another target, and was current when this one began.
        let (mut source, mut listing) = read_record(&file).unwrap_or_default();
        // If an input was edited during the build, nobody knows which version was compiled.
        let mut is_settled = true;
        for package in packages {
            if package.is_local {
                source = Some(project.source.to_string_lossy().into());
            }
            let is_linked = |path: &Path| path.canonicalize().is_ok_and(|real| real != path);
            let linked = package.compiled.read.iter().filter(|it| it.path().is_some_and(is_linked));
            let scripted = package.scripted.read.iter().filter(|input| input.path().is_some());
            for input in linked.chain(scripted).chain(package.is_local.then_some(&Input::Settings))
            {
                listing.insert(input.name(), digest_of_value(&project.reader.read(input)));
                is_settled &= !project.reader.has_changed_since(input, start);
            }
        }
        if is_settled {
            let text = serde_json::json!([source, listing]).to_string();
            fs::create_dir_all(file.parent().unwrap_or(&file)).at(&file)?;
            fs::write(&file, text).at(&file)?;
        } else {
            let _ = fs::remove_file(file);
        }
    }
    Ok(())
}
