//! Learns from Cargo's messages which packages a build used, and what each of them read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cargo_metadata::{Artifact, Message};

use super::Project;
use crate::error::At;
use crate::inputs::{Input, Inputs};
use crate::{Result, dep_info, process, toolchain};

/// One package of a build, and the files and variables that it depends on.
#[derive(Default)]
pub struct Package {
    pub name: String,
    /// The folder of its manifest.
    pub folder: PathBuf,
    /// Whether the user can edit it. That is false for a package from a registry or from git, and for
    /// the device library.
    pub is_local: bool,
    /// What rustc read for it.
    pub compiled: Inputs,
    /// What its build script says that it read.
    pub scripted: Inputs,
}

/// What one run of Cargo built.
#[derive(Default)]
pub struct Report {
    /// The packages, by Cargo's package ID.
    pub packages: BTreeMap<String, Package>,
    /// The libraries that Cargo built. Each comes after its dependencies.
    pub files: Vec<PathBuf>,
}

impl Report {
    /// `messages` has a line of JSON for each step that Cargo finished, or found done already.
    pub fn read(project: &Project<'_>, messages: &str) -> Result<Self> {
        let mut report = Self::default();
        for message in Message::parse_stream(messages.as_bytes()).flatten() {
            match message {
                Message::CompilerArtifact(artifact) => report.add_artifact(project, artifact)?,
                Message::BuildScriptExecuted(script) => {
                    let output = script.out_dir.as_std_path().with_file_name("output");
                    let package = report.packages.entry(script.package_id.repr).or_default();
                    package.add_scripted(project, &output)?;
                }
                _ => {}
            }
        }
        Ok(report)
    }

    /// Adds a library or a build script that rustc has compiled.
    fn add_artifact(&mut self, project: &Project<'_>, artifact: Artifact) -> Result<()> {
        let Some(file) = artifact.filenames.first().map(PathBuf::from) else { return Ok(()) };
        let (id, manifest) = (&artifact.package_id.repr, artifact.manifest_path.as_std_path());
        let package = self.packages.entry(id.clone()).or_default();
        package.name = name_in(id).into();
        package.folder = manifest.parent().unwrap_or(manifest).into();
        package.is_local = id.starts_with("path+") && !project.cache.holds_tool(manifest);
        let dep_info = if artifact.target.is_custom_build() {
            let mut beside = files_in(file.parent().unwrap_or(&file));
            beside.find(|file| file.extension().is_some_and(|it| it == "d")).unwrap_or(file)
        } else {
            let dep_info = companion(&file, "d")?;
            self.files.push(file);
            dep_info
        };
        package.add_compiled(project, &dep_info, artifact.target.src_path.as_std_path())
    }
}

impl Package {
    /// Adds the inputs that rustc lists in `dep_info`, for the crate whose root is the file `root`.
    fn add_compiled(&mut self, project: &Project<'_>, dep_info: &Path, root: &Path) -> Result<()> {
        let list = dep_info::read(dep_info)?;
        // The list starts with the root, as seen from the folder that rustc ran in.
        let depth = list.files.first().map_or(0, |file| file.components().count());
        let ran_in = root.ancestors().nth(depth).unwrap_or(&self.folder).to_owned();
        for path in list.files.iter().map(|file| ran_in.join(file)) {
            if self.may_change(project, &path) {
                self.compiled.add_path(path);
            }
        }
        self.compiled.read.extend(list.variables.iter().flat_map(|name| variable(name)));
        Ok(())
    }

    /// Adds what the build script names in `output`, the file where Cargo keeps what it printed.
    fn add_scripted(&mut self, project: &Project<'_>, output: &Path) -> Result<()> {
        let (text, mut names_an_input) = (fs::read(output).at(output)?, false);
        for line in String::from_utf8_lossy(&text).lines().map(str::trim) {
            let instruction = line.strip_prefix("cargo::").or_else(|| line.strip_prefix("cargo:"));
            match instruction.and_then(|instruction| instruction.split_once('=')) {
                Some(("rerun-if-changed", path)) => {
                    let path = self.folder.join(path);
                    if self.may_change(project, &path) {
                        self.scripted.add_path(path);
                    }
                }
                Some(("rerun-if-env-changed", name)) => self.scripted.read.extend(variable(name)),
                _ => continue,
            }
            names_an_input = true;
        }
        // Cargo, too, assumes that a script which names no input reads its whole package.
        if self.is_local && !names_an_input {
            self.scripted.read.extend(Input::Package(self.folder.clone()).with_its_files());
        }
        Ok(())
    }

    fn may_change(&self, project: &Project<'_>, path: &Path) -> bool {
        (self.is_local || !path.starts_with(&self.folder))
            && !path.starts_with(project.target_dir)
            && !project.cache.holds_tool(path)
    }
}

/// Takes one of Cargo's messages as it comes, and names the downloaded library that it has compiled.
pub fn show_progress(message: &str) {
    if let Ok(Message::CompilerArtifact(artifact)) = serde_json::from_str(message)
        && !artifact.fresh
        && !artifact.target.is_custom_build()
        && !artifact.package_id.repr.starts_with("path+")
    {
        process::show_progress(&format!("compiled {}", name_in(&artifact.package_id.repr)));
    }
}

/// The inputs behind a variable, unless its value comes from Cargo or from the builder.
fn variable(name: &str) -> Vec<Input> {
    const SET_BY_CARGO: [&str; 4] =
        ["CARGO_CRATE_NAME", "CARGO_MANIFEST_", "CARGO_PKG_", "CARGO_PRIMARY_PACKAGE"];
    if name == "CARGO" || SET_BY_CARGO.iter().any(|prefix| name.starts_with(prefix)) {
        return Vec::new();
    }
    let inherited = (!toolchain::is_withheld(name)).then(|| Input::Variable(name.into()));
    inherited.into_iter().chain([Input::ConfiguredVariable(name.into())]).collect()
}

/// A package ID ends in `#NAME@VERSION`, or in `/NAME#VERSION` if its folder has its name.
fn name_in(id: &str) -> &str {
    let (address, fragment) = id.rsplit_once('#').unwrap_or((id, ""));
    let folder = address.split('?').next().and_then(|path| path.rsplit('/').next());
    fragment.split_once('@').map(|(name, _)| name).or(folder).unwrap_or(id)
}

/// The file with this `extension` that rustc wrote along with `library`.
///
/// Cargo keeps each variant of a crate in `deps`, under a hash. For the crate that it was asked to
/// build it reports only a link to the chosen variant, or a copy of it.
pub fn companion(library: &Path, extension: &str) -> Result<PathBuf> {
    let variant = if library.parent().is_some_and(|folder| folder.ends_with("deps")) {
        library.to_owned()
    } else {
        let (variants, contents) = (library.with_file_name("deps"), fs::read(library).at(library)?);
        let is_chosen = |file: &PathBuf| {
            file.extension() == library.extension()
                && file.metadata().is_ok_and(|about| about.len() == contents.len() as u64)
                && fs::read(file).is_ok_and(|bytes| bytes == contents)
        };
        let chosen = files_in(&variants).find(is_chosen);
        chosen.ok_or_else(|| io::Error::other("Cargo left no library here")).at(&variants)?
    };
    let stem = variant.file_stem().unwrap_or_default().to_string_lossy();
    Ok(variant.with_file_name(format!("{}.{extension}", stem.strip_prefix("lib").unwrap_or(&stem))))
}

pub fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
