//! The JSON file to which the tuning results of one module are exported.
//!
//! Each error names the file. Its kind is `InvalidData` if the contents are at fault.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ferrokern_abi::signature::Signature;
use ferrokern_abi::tuning::Tuned;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// The one field that every format has.
#[derive(Deserialize)]
#[serde(expecting = "an object with the field `ferrokern_tuning`")]
struct Version {
    ferrokern_tuning: u32,
}

#[derive(Deserialize, Serialize)]
struct Contents {
    ferrokern_tuning: u32,
    source: String,
    results: Vec<Entry>,
}

/// A [`Tuned`], whose crate is compiled into kernels and so cannot depend on serde.
#[derive(Deserialize, Serialize)]
struct Entry {
    kernel: String,
    card: String,
    call: String,
    choice: String,
    #[serde(default)]
    nanoseconds: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    skipped: BTreeMap<String, String>,
}

impl From<Tuned> for Entry {
    fn from(Tuned { kernel, card, call, choice, nanoseconds, skipped, .. }: Tuned) -> Self {
        Self { kernel, card, call, choice, nanoseconds, skipped }
    }
}

impl From<Entry> for Tuned {
    fn from(entry: Entry) -> Self {
        let mut it = Self::default();
        Entry {
            kernel: it.kernel,
            card: it.card,
            call: it.call,
            choice: it.choice,
            nanoseconds: it.nanoseconds,
            skipped: it.skipped,
        } = entry;
        it
    }
}

/// What a file has for a module.
pub enum Imported {
    /// Its results, each of which names a candidate of the module.
    Results(Vec<Tuned>),
    /// Nothing, because it was exported from other sources. This is the warning to give.
    Stale(String),
}

/// Reads the file for the kernels with these `signatures`, whose sources have the hash `source`.
pub fn import(path: &Path, source: &str, signatures: &[Signature]) -> io::Result<Imported> {
    let contents = fs::read_to_string(path).and_then(|text| parse(&text)).map_err(at(path))?;
    if contents.source != source {
        return Ok(Imported::Stale(format!(
            "the tuning results in {} are not used, because they are for other kernels, or these \
             have been edited since; export them again",
            path.display()
        )));
    }
    for Entry { kernel, choice, .. } in &contents.results {
        let is_it = |it: &Signature| it.name == *kernel && it.tuned_constants() == *choice;
        if !signatures.iter().any(is_it) {
            let why = format!("there is no kernel `{kernel}` with the candidate `{choice}`");
            return Err(at(path)(invalid(why)));
        }
    }
    Ok(Imported::Results(contents.results.into_iter().map(Tuned::from).collect()))
}

/// Writes `results` to the file. It keeps those for other cards and calls that it has for the same
/// `source`. A file that cannot be read is left as it is.
pub fn export(path: &Path, source: &str, results: Vec<Tuned>) -> io::Result<()> {
    // The new file takes the place of a link's target, and not of the link.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    target.and_then(|target| update(&target, source, results)).map_err(at(path))
}

fn update(path: &Path, source: &str, mut results: Vec<Tuned>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    // The processes of one job may all export at once. The file is replaced, so the lock is on its
    // folder. Some network file systems have no locks, which is no reason to fail.
    let turn = File::open(folder)?;
    let _ = turn.lock();
    match fs::read_to_string(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        Ok(text) if !text.is_empty() => {
            let old = Some(parse(&text)?).filter(|old| old.source == source);
            results.extend(old.into_iter().flat_map(|old| old.results).map(Tuned::from));
        }
        _ => {}
    }
    let results = Tuned::distinct(results).into_iter().map(Entry::from).collect();
    let contents = Contents { ferrokern_tuning: FORMAT, source: source.into(), results };
    let permissions = Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    draft.write_all((serde_json::to_string_pretty(&contents)? + "\n").as_bytes())?;
    draft.persist(path)?;
    // A child that was forked meanwhile has the folder open too, so closing it is not enough.
    let _ = turn.unlock();
    Ok(())
}

fn parse(text: &str) -> io::Result<Contents> {
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error| invalid(format!("it is not a valid file of tuning results: {error}"));
    match serde_json::from_str::<Version>(text).map_err(damaged)?.ferrokern_tuning {
        FORMAT => serde_json::from_str(text).map_err(damaged),
        other => Err(invalid(format!(
            "it is in format {other}, and this version of ferrokern knows only format {FORMAT}; \
             upgrade ferrokern"
        ))),
    }
}

fn invalid(why: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
