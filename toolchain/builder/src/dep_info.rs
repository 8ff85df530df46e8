//! Reads the Makefile rule in which rustc and Cargo list what a build read.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::At;

pub struct Inputs {
    pub files: Vec<PathBuf>,
    /// The names of the environment variables that `env!` read.
    pub variables: Vec<String>,
}

pub fn read(path: &Path) -> Result<Inputs> {
    let text = fs::read_to_string(path).at(path)?.replace("\\ ", "\0");
    let rule =
        text.lines().next().and_then(|rule| rule.split_once(": ")).map_or("", |(_, files)| files);
    let variables =
        text.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
    Ok(Inputs {
        files: rule
            .split(' ')
            .filter(|file| !file.is_empty())
            .map(|file| file.replace('\0', " ").into())
            .collect(),
        variables: variables.map(str::to_owned).collect(),
    })
}
