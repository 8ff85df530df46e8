//! The candidates of a tuned kernel, and the results of timing them as they travel inside PTX.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use crate::Generic;
use crate::signature::{Signature, unescape};

impl Signature {
    /// Whether it is a candidate: an instance of a kernel that has `tune(...)`.
    #[inline]
    pub fn is_tuned(&self) -> bool {
        self.generics.iter().any(|generic| generic.is_tuned)
    }

    /// Whether the two are instances of one function that differ in nothing but tuned constants.
    pub fn competes_with(&self, other: &Self) -> bool {
        let mut generics = self.generics.iter().zip(&other.generics);
        self.name == other.name && generics.all(|(a, b)| a.is_tuned || a == b)
    }

    /// What tells it from the other candidates: `M=64, N=128`.
    pub fn tuned_constants(&self) -> String {
        let tuned = self.generics.iter().filter(|generic| generic.is_tuned);
        tuned.map(Generic::to_string).collect::<Vec<_>>().join(", ")
    }
}

/// Says which kernels a result is for. Both parts are hashes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// That of the user's Rust files. Exported results go by it, so that they outlast an upgrade of
    /// ferrokern.
    pub source: String,
    /// That of the compiled code. The results in the cache go by it.
    pub build: String,
}

impl Identity {
    const START: &str = "// tuning ";

    /// Its line in PTX.
    pub fn to_comment(&self) -> String {
        format!("{}{} {}\n", Self::START, self.source, self.build)
    }

    /// The one that `ptx` states.
    pub fn find_in(ptx: &str) -> Option<Self> {
        let line = ptx.lines().rev().find_map(|line| line.strip_prefix(Self::START))?;
        let (source, build) = line.trim_end().split_once(' ')?;
        // `build` becomes the name of a folder.
        let is_hash = !build.is_empty() && build.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then(|| Self { source: source.into(), build: build.into() })
    }
}

/// What tuning has found for one kernel, card and class of call. Print it with `{}`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuned {
    /// The name of the `#[kernel]` function.
    pub kernel: String,
    /// The GPU, as in `NVIDIA H200 (sm_90, 132 SMs)`.
    pub card: String,
    /// The class of call, as in `T=f32, x=1024x4096, out=1024`. Lengths are rounded up.
    pub call: String,
    /// The candidate that such calls run, as in `M=64, N=128`.
    pub choice: String,
    /// The time of each candidate that has run.
    pub nanoseconds: BTreeMap<String, u64>,
    /// Why each of the others has not.
    pub skipped: BTreeMap<String, String>,
}

impl Tuned {
    const START: &str = "// tuned ";

    /// What it is the result for.
    #[doc(hidden)]
    pub fn key(&self) -> [&str; 3] {
        [&self.kernel, &self.card, &self.call]
    }

    /// Keeps the first of the `results` for each key, and sorts them by key.
    #[doc(hidden)]
    pub fn distinct(results: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut all = Vec::from_iter(results);
        all.sort_by(|a, b| a.key().cmp(&b.key()));
        all.dedup_by(|a, b| a.key() == b.key());
        all
    }

    /// Its line in PTX, with tabs between the fields. A candidate's time is a number, and the reason to
    /// skip it starts with `!`.
    #[doc(hidden)]
    pub fn to_comment(&self) -> String {
        let times = self.nanoseconds.iter().flat_map(|(it, time)| [it.clone(), time.to_string()]);
        let skipped = self.skipped.iter().flat_map(|(it, why)| [it.clone(), format!("!{why}")]);
        let head = self.key().into_iter().chain([&*self.choice]).map(String::from);
        let fields: Vec<_> = head.chain(times).chain(skipped).map(|it| escape(&it)).collect();
        format!("{}{}\n", Self::START, fields.join("\t"))
    }

    /// Reads a line of PTX. `None` if it is something else, or is damaged.
    #[doc(hidden)]
    pub fn from_comment(line: &str) -> Option<Self> {
        let fields = line.strip_prefix(Self::START)?.split('\t').map(|it| unescape(it).ok());
        let mut fields = fields.collect::<Option<Vec<_>>>()?.into_iter();
        let mut tuned = Self {
            kernel: fields.next()?,
            card: fields.next()?,
            call: fields.next()?,
            choice: fields.next()?,
            ..Self::default()
        };
        while let Some(candidate) = fields.next() {
            let outcome = fields.next()?;
            match outcome.strip_prefix('!') {
                Some(why) => drop(tuned.skipped.insert(candidate, why.into())),
                None => drop(tuned.nanoseconds.insert(candidate, outcome.parse().ok()?)),
            }
        }
        Some(tuned)
    }
}

/// The choice, and then a line for each candidate, the fastest first.
impl fmt::Display for Tuned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}) on {}: {}", self.kernel, self.call, self.card, self.choice)?;
        let mut times = Vec::from_iter(&self.nanoseconds);
        times.sort_by_key(|&(_, time)| time);
        for (candidate, &time) in times {
            write!(f, "\n  {candidate}: {:.1} us", time as f64 / 1e3)?;
        }
        self.skipped.iter().try_for_each(|(it, why)| write!(f, "\n  {it}: skipped: {why}"))
    }
}

fn escape(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        ' '..='~' if c != '\\' => c.to_string(),
        _ => c.escape_unicode().to_string(),
    });
    escaped.collect()
}
