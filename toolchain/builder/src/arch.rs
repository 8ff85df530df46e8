use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A GPU architecture, such as `sm_80`. Code for it also runs on later ones, unless its name
/// ends in `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch(usize);

/// Those that PTX 8.0 knows, from Turing on.
const NAMES: [&str; 7] = ["sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_90a"];

impl Default for Arch {
    /// `sm_75`, the oldest.
    fn default() -> Self {
        Self(0)
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let position = NAMES.iter().position(|known| *known == name);
        position.map(Self).ok_or_else(|| Error::Arch { name: name.into(), known: NAMES.join(", ") })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[self.0])
    }
}
