//! Parses rustc's dep-info file, the Makefile rule that lists what a compilation read.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::At;

pub struct DepInfo {
    /// The source files, with the crate's root first. A relative path is relative to the folder
    /// that rustc ran in.
    pub files: Vec<PathBuf>,
    /// The names of the environment variables that `env!` read.
    pub variables: Vec<String>,
}

pub fn read(path: &Path) -> Result<DepInfo> {
    let text = fs::read_to_string(path).at(path)?.replace("\\ ", "\0");
    let rule = text.split_once(": ").and_then(|(_, files)| files.lines().next()).unwrap_or("");
    let variables =
        text.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
    Ok(DepInfo {
        files: rule
            .split(' ')
            .filter(|file| !file.is_empty())
            .map(|file| file.replace('\0', " ").into())
            .collect(),
        variables: variables.map(str::to_owned).collect(),
    })
}
