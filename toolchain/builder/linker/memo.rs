//! Remembers PTX, so that another profile or a small edit does not generate it again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::SystemTime;
use std::{env, fs, process};

use crate::Result;

/// What `generate` gives, or gave before for the same `inputs`. The folder is only a help, so
/// failing to use it is no error.
pub fn remembered(
    folder: &Path,
    inputs: impl Hash,
    generate: impl FnOnce() -> Result<String>,
) -> Result<String> {
    // This program's folder is named after its source.
    let program = env::current_exe().map_err(|e| e.to_string())?;
    let file = folder.join(hash((inputs, program.parent().and_then(Path::file_name))));
    let stored = fs::read_to_string(&file).unwrap_or_default();
    if let Some((checksum, ptx)) = stored.split_once('\n')
        && checksum == hash(ptx)
    {
        // The builder removes the entries that were used longest ago.
        let _ = fs::File::open(&file).and_then(|file| file.set_modified(SystemTime::now()));
        return Ok(ptx.into());
    }
    let ptx = generate()?;
    let draft = file.with_extension(process::id().to_string());
    let _ = fs::write(&draft, format!("{}\n{ptx}", hash(&*ptx)))
        .and_then(|()| fs::rename(&draft, &file));
    Ok(ptx)
}

fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
