//! Cargo's configuration files, as they apply to a kernel crate.
//!
//! The builder reads them itself, for two reasons. A cache hit must notice a change in them where
//! there is no Cargo. And Cargo must not see all of them: it runs with unstable features allowed,
//! so it would obey an `[unstable]` table that the user's own Cargo ignores.

use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::{Table, Value};

use crate::Target;
use crate::inputs::relative;
use crate::toolchain::GPU_TARGET;

/// The path of a setting, as its keys from the top of the file down. `*` matches any key.
type Pattern = &'static [&'static str];

/// The settings for downloading packages. They cannot change the compiled code.
const DOWNLOADS: [Pattern; 6] =
    [&["source"], &["registries"], &["registry"], &["credential-alias"], &["net"], &["http"]];

/// The settings that change the compiled code, besides `[env]`. The builder overrides the rest of the
/// profile.
const SETTINGS: [Pattern; 7] = [
    &["patch"],
    &["paths"],
    &["profile", "release", "overflow-checks"],
    &["profile", "release", "debug-assertions"],
    &["profile", "release", "package"],
    RUSTFLAGS[0],
    RUSTFLAGS[1],
];

const RUSTFLAGS: [Pattern; 2] = [&["build", "rustflags"], &["target", GPU_TARGET, "rustflags"]];

/// The other settings that are passed on to Cargo.
const OTHERS: [Pattern; 3] = [&["env"], &["resolver"], &["target", "*", "linker"]];

/// The settings that are paths. Cargo reads them relative to the folder that holds `.cargo`.
const PATHS: [Pattern; 5] = [
    &["patch", "*", "*", "path"],
    &["paths"],
    &["source", "*", "directory"],
    &["source", "*", "local-registry"],
    &["http", "cainfo"],
];

/// The merged configuration files of one crate.
#[derive(Default)]
pub struct Config {
    /// The files that were read for the crate.
    pub files: Vec<PathBuf>,
    /// The first file that could not be read, and why.
    pub error: Option<String>,
    /// The settings to pass to Cargo, with absolute paths. They leave out the file in Cargo's home
    /// folder, which Cargo reads by itself.
    for_cargo: Table,
    /// All the files merged, with paths relative to the crate, so that moving it changes nothing.
    portable: Table,
    /// The `[env]` table of the file in the crate's own folder.
    own_variables: Table,
    sets_build_dir: bool,
}

impl Config {
    /// The configuration of the crate in `folder`, or of none. Either way, a mirror or a vendor folder
    /// that is set for the working directory is used too, since there may be no other.
    pub fn read(folder: Option<&Path>) -> Self {
        let home = env::var_os("CARGO_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        let home = home.and_then(|home| home.canonicalize().ok());
        let is_home = |place: &Path| home.is_some() && place.canonicalize().ok() == home;
        let places_above = |start: Option<&Path>| -> Vec<_> {
            let places = start.iter().flat_map(|start| start.ancestors());
            places.map(|above| above.join(".cargo")).filter(|place| !is_home(place)).collect()
        };
        let (own, working) =
            (places_above(folder), places_above(env::current_dir().ok().as_deref()));

        // Each later file overrides those before it.
        let mut config = Self::default();
        for place in working.iter().rev().filter(|place| !own.contains(place)) {
            for (root, table) in Self::default().read_place(place) {
                merge(&mut config.for_cargo, select(&rooted(table, &root), &DOWNLOADS));
            }
        }
        for place in home.iter().chain(own.iter().rev()) {
            for (root, table) in config.read_place(place) {
                config.sets_build_dir |= !select(&table, &[&["build", "build-dir"]]).is_empty();
                let Some(folder) = folder else { continue };
                if !is_home(place) {
                    let wanted = [&DOWNLOADS[..], &SETTINGS, &OTHERS].concat();
                    merge(&mut config.for_cargo, select(&rooted(table.clone(), &root), &wanted));
                }
                let table = rooted(table, &relative(&root, folder));
                if !is_home(place) && place.parent() == Some(folder) {
                    merge(&mut config.own_variables, select(&table, &[&["env"]]));
                }
                merge(&mut config.portable, table);
            }
        }
        config
    }

    /// Reads the configuration file in the folder `place`. Returns the files that it includes and then
    /// the file itself, each with the folder that its paths are relative to.
    fn read_place(&mut self, place: &Path) -> Vec<(PathBuf, Table)> {
        let mut files = ["config", "config.toml"].map(|name| place.join(name)).into_iter();
        files.find(|file| file.is_file()).map(|file| self.read_file(&file)).unwrap_or_default()
    }

    fn read_file(&mut self, file: &Path) -> Vec<(PathBuf, Table)> {
        let real = file.canonicalize().unwrap_or_else(|_| file.into());
        if self.files.contains(&real) {
            return Vec::new();
        }
        self.files.push(real);
        let text = fs::read_to_string(file).map_err(|error| error.to_string());
        let mut table = match text.and_then(|text| text.parse::<Table>().map_err(|e| e.to_string()))
        {
            Ok(table) => table,
            Err(why) => {
                self.error.get_or_insert(format!("{}: {why}", file.display()));
                return Vec::new();
            }
        };
        let (place, mut tables) = (file.parent().unwrap_or(file), Vec::new());
        for included in table.remove("include").iter().filter_map(Value::as_array).flatten() {
            let path = place.join(included.get("path").unwrap_or(included).as_str().unwrap_or(""));
            if path.exists() || included.get("optional") != Some(&Value::Boolean(true)) {
                tables.extend(self.read_file(&path));
            }
        }
        for pattern in RUSTFLAGS {
            visit(&mut table, pattern, &mut keep_cfg_flags);
        }
        // The builder has its own patches for the device library.
        visit(&mut table, &["patch", "crates-io"], &mut |patches| {
            let is_ours = |name: &str| {
                let name = name.strip_prefix("ferrokern-");
                name.is_some_and(|name| crate::device_library::CRATES.contains(&name))
            };
            patches.as_table_mut().into_iter().for_each(|all| all.retain(|name, _| !is_ours(name)));
        });
        tables.push((place.parent().unwrap_or(place).into(), table));
        tables
    }

    /// The text of a file for Cargo's `--config`, with the tables of `overrides` on top.
    pub fn for_cargo(&self, overrides: Table) -> String {
        let mut table = self.for_cargo.clone();
        drop_what_variables_set(&mut table, "CARGO");
        merge(&mut table, overrides);
        table.to_string()
    }

    pub fn sets_build_dir(&self) -> bool {
        self.sets_build_dir
    }

    /// The `--cfg` flags among the `rustflags` for `target`. The builder chooses all other flags.
    pub fn cfg_flags(&self, target: Target) -> impl Iterator<Item = &str> {
        let flags = |pattern: Pattern| {
            let top = self.portable.get(pattern[0])?;
            pattern[1..].iter().try_fold(top, |value, key| value.get(key))?.as_array()
        };
        let chosen = flags(RUSTFLAGS[1]).filter(|_| target.is_gpu()).or(flags(RUSTFLAGS[0]));
        chosen.into_iter().flatten().filter_map(Value::as_str)
    }

    /// A configuration file with only what changes the code, or `None` if nothing does. Of `[env]`, it
    /// has the crate's own table, since a build script need not say which variables it reads.
    pub fn settings(&self) -> Option<String> {
        let mut table = select(&self.portable, &SETTINGS);
        merge(&mut table, self.own_variables.clone());
        let text = (!table.is_empty()).then(|| table.to_string());
        self.error.as_ref().map(|_| "# unreadable".into()).or(text)
    }

    /// A configuration file with only the variable `name`, or `None` if it is not set.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.portable.get("env")?.get(name)?;
        Some(nested(&["env", name], value.clone()).to_string())
    }
}

/// One configuration file with all that `parts`, from [`Config::settings`] and [`Config::variable`], say.
pub fn joined<'a>(parts: impl Iterator<Item = &'a [u8]>) -> String {
    let mut table = Table::new();
    parts.flat_map(toml::from_slice).for_each(|part| merge(&mut table, part));
    table.to_string()
}

/// A table with only `value`, below `keys`.
pub fn nested(keys: &[&str], value: Value) -> Table {
    let wrap = |inner, key: &&str| Value::Table(Table::from_iter([(key.to_string(), inner)]));
    keys.iter().rev().fold(value, wrap).as_table().cloned().unwrap_or_default()
}

/// Merges `later` into `table` as Cargo does: tables by key, arrays by appending, and anything else by
/// replacing.
pub fn merge(table: &mut Table, later: Table) {
    for (key, value) in later {
        match (table.get_mut(&key), value) {
            (Some(Value::Table(known)), Value::Table(more)) => merge(known, more),
            (Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
            (_, value) => drop(table.insert(key, value)),
        }
    }
}

/// The parts of `table` that match one of `patterns`, without empty tables and arrays.
fn select(table: &Table, patterns: &[&[&str]]) -> Table {
    let selected = table.iter().filter_map(|(key, value)| {
        let below = patterns.iter().filter_map(|pattern| match pattern {
            [] => Some(*pattern),
            [first, rest @ ..] => (first == key || *first == "*").then_some(rest),
        });
        let below: Vec<_> = below.collect();
        let value = match value {
            Value::Table(inner) => Some(select(inner, &below)).filter(|t| !t.is_empty())?.into(),
            Value::Array(items) if items.is_empty() => return None,
            _ => below.iter().any(|rest| rest.is_empty()).then(|| value.clone())?,
        };
        Some((key.clone(), value))
    });
    selected.collect()
}

/// Calls `change` on each value that matches `pattern`.
fn visit(table: &mut Table, pattern: &[&str], change: &mut dyn FnMut(&mut Value)) {
    let [first, rest @ ..] = pattern else { return };
    for (_, value) in table.iter_mut().filter(|(key, _)| key == first || *first == "*") {
        match value {
            _ if rest.is_empty() => change(value),
            Value::Table(inner) => visit(inner, rest, change),
            _ => {}
        }
    }
}

/// `table`, with `root` in front of each of its relative paths.
fn rooted(mut table: Table, root: &Path) -> Table {
    fn prefix(value: &mut Value, root: &Path) {
        match value {
            Value::String(path) => *path = root.join(&*path).to_string_lossy().into(),
            Value::Array(paths) => paths.iter_mut().for_each(|path| prefix(path, root)),
            _ => {}
        }
    }
    for pattern in PATHS {
        visit(&mut table, pattern, &mut |value| prefix(value, root));
    }
    // A name without a slash is looked up on `PATH`.
    visit(&mut table, &["target", "*", "linker"], &mut |program| {
        if program.as_str().is_some_and(|name| name.contains('/')) {
            prefix(program, root);
        }
    });
    visit(&mut table, &["env", "*"], &mut |variable| {
        if variable.get("relative") == Some(&Value::Boolean(true)) {
            variable.get_mut("value").into_iter().for_each(|path| prefix(path, root));
        }
    });
    table
}

/// Reduces a `rustflags` setting to an array of its `--cfg` flags.
fn keep_cfg_flags(flags: &mut Value) {
    let words: Vec<_> = match &*flags {
        Value::Array(words) => words.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().split_whitespace().collect(),
    };
    let cfgs = words.iter().enumerate().filter_map(|(i, word)| match *word {
        "--cfg" => words.get(i + 1).copied(),
        _ => word.strip_prefix("--cfg="),
    });
    *flags = cfgs.map(|cfg| format!("--cfg={cfg}")).collect::<Vec<_>>().into();
}

/// Removes each setting that an environment variable also sets. For example, `CARGO_NET_OFFLINE` should
/// override a file's `net.offline`, but would not once that file is passed with `--config`.
fn drop_what_variables_set(table: &mut Table, prefix: &str) {
    table.retain(|key, value| {
        let name = format!("{prefix}_{}", key.to_uppercase().replace(['-', '.'], "_"));
        if let Value::Table(inner) = value {
            drop_what_variables_set(inner, &name);
            return true;
        }
        crate::toolchain::is_withheld(&name) || env::var_os(name).is_none()
    });
}
