//! Writes a report as plain text, in columns that suit a terminal and a notebook.

use std::fmt::{self, Display, Formatter};

use ferrokern_abi::{Finding, SourceLine};
use ferrokern_std::warp::WARP_SIZE;

use super::{Access, OnGpu, Report};

const WIDTH: usize = 100;

/// A label or a place, and what there is to say about it.
type Row = (String, String);

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut title = format!("Kernel {}", self.signature.name);
        if !self.signature.generics.is_empty() {
            title += &format!(" with {}", self.signature.generic_arguments());
        }
        if let Ok(OnGpu { device, .. }) = self.on_gpu {
            title += &format!(" on {device}");
        }
        let vectors = self.lanes.map(|lanes| match lanes {
            1 => "not vectorised".into(),
            _ => format!("vectorised, with {lanes} items in a vector"),
        });
        let mut summary = self.resources();
        summary.extend(vectors.map(|text| ("output loop".into(), text)));
        section(f, &title, &summary)?;
        let accesses = self.accesses.chunk_by(|a, b| a.place == b.place).map(|on_line| {
            let each: Vec<_> = on_line.iter().map(Access::to_string).collect();
            (place(on_line[0].place.as_ref()), each.join(", "))
        });
        section(
            f,
            "\nGlobal memory accesses, with the bytes for each thread",
            &Vec::from_iter(accesses),
        )?;
        match &self.checks {
            Some(checks) => section(f, "\nChecks that remain", &rows(checks))?,
            None => f.write_str(
                "\n\nChecks that remain: not recorded; build this PTX again to list them",
            )?,
        }
        if !self.hangs.is_empty() {
            section(f, "\nBarriers that may hang", &rows(&self.hangs))?;
        }
        match self.slow_spots.is_empty() {
            true => Ok(()),
            false => section(f, "\nLocal arrays and calls", &rows(&self.slow_spots)),
        }
    }
}

impl Report {
    fn resources(&self) -> Vec<Row> {
        let shared = |bytes: usize| match self.dynamic_shared_bytes {
            0 => format!("{bytes} bytes for each block"),
            dynamic => format!("{bytes} static and {dynamic} dynamic bytes for each block"),
        };
        let values = match &self.on_gpu {
            Ok(OnGpu { resources, spilled_bytes, block, occupancy, .. }) => {
                let spills = spilled_bytes.map(|bytes| format!(", of which {bytes} are spills"));
                let warps = occupancy.blocks * (block.volume() as u32).div_ceil(WARP_SIZE);
                let most_warps = occupancy.most_threads / WARP_SIZE;
                [
                    format!("{} for each thread", resources.registers),
                    format!(
                        "{} bytes for each thread{}",
                        resources.local_bytes,
                        spills.unwrap_or_default()
                    ),
                    shared(resources.shared_bytes as usize),
                    format!(
                        "{}%: {warps} of {most_warps} warps on each multiprocessor, in {} blocks of {} threads",
                        100 * warps / most_warps.max(1),
                        occupancy.blocks,
                        block.volume()
                    ),
                ]
            }
            Err(why) => [
                format!("need a GPU to be known; {why}"),
                format!("{} bytes for each thread, before any spills and calls", self.frame_bytes),
                shared(self.static_shared_bytes),
                "needs a GPU too".into(),
            ],
        };
        let labels = ["registers", "local memory", "shared memory", "occupancy"];
        labels.map(String::from).into_iter().zip(values).collect()
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {}", self.count, self.operation)?;
        self.bytes.map_or(Ok(()), |bytes| write!(f, " of {bytes} B"))
    }
}

fn place(place: Option<&SourceLine>) -> String {
    place.map_or("(no line)".into(), SourceLine::to_string)
}

fn rows(findings: &[Finding]) -> Vec<Row> {
    // A check's message has `{}` where a panic would fill in a number.
    findings.iter().map(|it| (place(it.place.as_ref()), it.text.replace("{}", "_"))).collect()
}

/// A `title` that starts with a line break is set apart by an empty line. The text does not end in one.
fn section(f: &mut Formatter<'_>, title: &str, rows: &[Row]) -> fmt::Result {
    let gap = if title.starts_with('\n') { "\n" } else { "" };
    write!(f, "{gap}{title}{}", if rows.is_empty() { ": none" } else { "" })?;
    let width = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
    for (label, text) in rows {
        write!(f, "\n  {label:width$} ")?;
        let mut used = 0;
        for word in text.split_whitespace() {
            if used > 0 && width + 4 + used + word.len() > WIDTH {
                write!(f, "\n  {:width$} ", "")?;
                used = 0;
            }
            write!(f, " {word}")?;
            used += 1 + word.len();
        }
    }
    Ok(())
}
