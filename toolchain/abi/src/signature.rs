//! Reads the kernel signatures that travel inside PTX. docs/toolchain.md has the format.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use crate::{ConstValue, Dim3, Generic, Parameter};

/// The newest format. Every earlier one is still read.
pub const FORMAT: u32 = 2;

const START: &str = "// ferrokern-ptx ";

/// What a launcher must know about one kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// The format of the header that it was read from.
    pub format: u32,
    /// Its name in the PTX.
    pub symbol: String,
    /// The function's name, which the instances of a generic kernel share.
    pub name: String,
    /// Its generic arguments, in the order of their declaration.
    pub generics: Vec<Generic>,
    /// The doc comment.
    pub doc: String,
    /// Whether the function is known not to be `unsafe`.
    pub is_safe: bool,
    /// Whether the kernel's own code may ask for its thread's position.
    pub reads_position: bool,
    /// Whether it does so only through `grid_stride`, which covers its range with any grid.
    pub takes_any_grid: bool,
    /// Whether its own code may use a barrier or a warp operation.
    pub cooperates: bool,
    /// Whether it uses tiles. They settle its block and its dynamic shared memory.
    pub is_tiled: bool,
    /// If it multiplies tiles, the rows that those of its `Products` have. It then has a module for each
    /// [form](crate::pipeline::Form), and the launch lays out its shared memory.
    pub pipelined_rows: Option<usize>,
    /// Whether it shares out tiles among its blocks itself, by `tile::origins`.
    pub shares_origins: bool,
    /// Whether one thread may stand for each of its blocks, because nothing in it could tell.
    pub runs_as_loops: bool,
    /// The dynamic shared memory that its tiles need. Only the header of a module with code says so.
    pub tile_bytes: usize,
    /// How many consecutive items of an `Output` a thread can take as one vector, if that is several.
    /// Only the header of a module with code says so.
    pub lanes: Option<u32>,
    /// Whether its module has no mutable static, so that a second copy of the module would behave the same.
    /// Only the header of a module with code says so.
    pub is_stateless: bool,
    /// The only block that it may be launched with, if it states one.
    pub block: Option<Dim3>,
    /// The only size of dynamic shared memory that it may be launched with, if it states one.
    pub shared_bytes: Option<usize>,
    /// The largest block, if it has a bound.
    pub max_block_threads: Option<u32>,
    /// Blocks per cluster, if it has clusters.
    pub cluster_blocks: Option<u32>,
    /// Why the link step has refused this candidate of a tuned kernel. Its module then has no code.
    /// Only that module's header says so.
    pub refusal: Option<String>,
    /// The Rust parameters.
    pub parameters: Vec<Parameter>,
}

impl Signature {
    /// Its generic arguments as a caller knows them: `T=f32, N=4`.
    pub fn generic_arguments(&self) -> String {
        self.generics.iter().map(Generic::to_string).collect::<Vec<_>>().join(", ")
    }

    /// Its name for a message, with any generic arguments: `` `scale` with T=f32 ``.
    pub fn quoted_name(&self) -> String {
        match self.generics.is_empty() {
            true => format!("`{}`", self.name),
            false => format!("`{}` with {}", self.name, self.generic_arguments()),
        }
    }
}

/// The signatures in `ptx`, or `None` if it has no header. An error says what is wrong, and where.
pub fn parse(ptx: &str) -> Result<Option<Vec<Signature>>, String> {
    let mut lines = (1..).zip(ptx.lines()).skip_while(|(_, line)| !line.starts_with(START));
    let Some((_, first)) = lines.next() else { return Ok(None) };
    let stated = first[START.len()..].trim();
    let Ok(format @ 1..=FORMAT) = stated.parse() else {
        return Err(format!(
            "its signatures are in format {stated}, and this version of ferrokern knows only \
             formats 1 to {FORMAT}; upgrade ferrokern"
        ));
    };
    let mut signatures = Vec::new();
    for (number, line) in lines {
        let damaged =
            |why: String| format!("its signature header is damaged at line {number}: {why}");
        let line =
            line.strip_prefix("// ").ok_or_else(|| damaged("it stops before `end`".into()))?;
        if line.trim_end() == "end" {
            check_boxes(&signatures).map_err(damaged)?;
            return Ok(Some(signatures));
        }
        add_line(&mut signatures, format, &unescape(line).map_err(damaged)?).map_err(damaged)?;
    }
    Err("its signature header is damaged: it stops before `end`".into())
}

fn check_boxes(signatures: &[Signature]) -> Result<(), String> {
    let mut parameters = signatures.iter().flat_map(|signature| &signature.parameters);
    let lacks_tile = |it: &Parameter| it.mode.is_staged() && it.tile.is_empty();
    match parameters.find(|it| it.mode.is_tensor_map() && it.tensor_box.is_none() || lacks_tile(it))
    {
        Some(map) => Err(format!("the tensor map `{}` has no box", map.name)),
        None => Ok(()),
    }
}

fn add_line(signatures: &mut Vec<Signature>, format: u32, line: &str) -> Result<(), String> {
    let (key, value) = line.split_once(' ').unwrap_or((line, ""));
    let name = || match value.trim_end() {
        name if is_symbol(name) => Ok(name.to_string()),
        other => Err(format!("`{other}` is not a kernel's name")),
    };
    if key == "kernel" {
        signatures.push(Signature {
            format,
            symbol: name()?,
            name: name()?,
            // Format 1 does not record this, so assume that the kernel reads its position.
            reads_position: format == 1,
            ..Signature::default()
        });
        return Ok(());
    }
    let signature = signatures.last_mut().ok_or("`kernel` must come first")?;
    let count = || {
        value
            .trim_end()
            .parse()
            .ok()
            .filter(|&count| count > 0)
            .ok_or(format!("`{value}` is not a count"))
    };
    let size = || value.trim_end().parse().map_err(|_| format!("`{value}` is not a size"));
    match key {
        "name" => signature.name = name()?,
        "generic" => {
            let (name, label) =
                value.split_once(' ').ok_or("`generic` needs a name and a label")?;
            let value = ConstValue::from_label(label).filter(|_| format == 1);
            let (name, label) = (name.into(), label.into());
            signature.generics.push(Generic {
                name,
                label,
                value,
                const_type: None,
                is_tuned: false,
            });
        }
        "tune" => {
            let generic = signature.generics.iter_mut().find(|it| it.name == value.trim_end());
            generic.ok_or(format!("there is no generic parameter `{value}`"))?.is_tuned = true;
        }
        "refused" => signature.refusal = Some(value.trim_end().into()),
        "const" => {
            let &[name, ty, number] = &value.split_whitespace().collect::<Vec<_>>()[..] else {
                return Err("`const` needs a name, a type and a number".into());
            };
            let generic = signature.generics.iter_mut().find(|generic| generic.name == name);
            let value = ConstValue::from_header(ty, number);
            let generic = generic.ok_or(format!("there is no generic parameter `{name}`"))?;
            generic.value = Some(value.ok_or(format!("`{number}` is not a value of `{ty}`"))?);
            generic.const_type = Some(ty.into());
        }
        "doc" => signature.doc.extend([value, "\n"]),
        "block" => {
            let axes: Result<Vec<u32>, _> = value.split_whitespace().map(str::parse).collect();
            let Ok(&[x @ (1..), y @ (1..), z @ (1..)]) = axes.as_deref() else {
                return Err(format!("`{value}` is not a block"));
            };
            signature.block = Some(Dim3::new(x, y, z));
        }
        "shared_bytes" => signature.shared_bytes = Some(size()?),
        "tiled" => signature.is_tiled = true,
        "pipelined" => signature.pipelined_rows = Some(count()? as usize),
        "shares_origins" => signature.shares_origins = true,
        "runs_as_loops" => signature.runs_as_loops = true,
        "tile_bytes" => signature.tile_bytes = size()?,
        "max_block_threads" => signature.max_block_threads = Some(count()?),
        "cluster_blocks" => signature.cluster_blocks = Some(count()?),
        "parameter" => signature.parameters.push(Parameter::from_header(value)?),
        "safe" => signature.is_safe = true,
        "reads_position" => signature.reads_position = true,
        "any_grid" => signature.takes_any_grid = true,
        "cooperates" => signature.cooperates = true,
        "stateless" => signature.is_stateless = true,
        "lanes" => signature.lanes = Some(count()?),
        "normalises_bools" => {
            let position = value.trim_end().parse::<usize>().ok();
            let parameter = position.and_then(|position| signature.parameters.get_mut(position));
            parameter.ok_or(format!("there is no parameter {value}"))?.normalises_bools = true;
        }
        "box" | "element" | "field" | "optional" | "plain" | "strided" | "tile" | "written" => {
            let parameter = signature.parameters.last_mut().ok_or("`parameter` must come first")?;
            match key {
                "box" => parameter.add_box(value.trim_end())?,
                "element" => parameter.element_name = Some(name()?),
                "field" => parameter.add_field(value.trim_end())?,
                "optional" => parameter.make_optional()?,
                "strided" => parameter.make_strided()?,
                "tile" => parameter.add_tile(value)?,
                "written" => parameter.written_type = Some(value.trim_end().into()),
                _ => parameter.is_plain_struct = true,
            }
        }
        "derived" | "groups" | "scatter" => {
            let parameter = signature.parameters.last_mut().ok_or("`parameter` must come first")?;
            match key {
                "derived" => {
                    let hash = value.trim_end().parse().map_err(|_| "a hash is not a number")?;
                    parameter.derived = Some(hash);
                }
                "groups" => parameter.make_grouped(count()?)?,
                _ => parameter.make_scatter()?,
            }
        }
        // These are for the link step, and show in the PTX itself.
        "fast_math" | "min_arch" | "min_blocks" | "min_ptx" => {}
        other => return Err(format!("`{other}` is not known")),
    }
    Ok(())
}

fn is_symbol(name: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte))
}

pub(crate) fn unescape(mut line: &str) -> Result<String, String> {
    let mut text = String::new();
    while let Some((plain, rest)) = line.split_once("\\u{") {
        let (digits, rest) = rest.split_once('}').ok_or("an escape is not closed")?;
        let character = u32::from_str_radix(digits, 16).ok().and_then(char::from_u32);
        text.push_str(plain);
        text.push(character.ok_or("an escape is not a character")?);
        line = rest;
    }
    Ok(text + line)
}

/// A header for kernels that were built elsewhere. Each comes as its name and its parameters.
pub fn header_for<'a>(
    kernels: impl IntoIterator<Item = (&'a str, Vec<Parameter>)>,
) -> Result<String, String> {
    let mut header = format!("{START}{FORMAT}\n");
    for (name, parameters) in kernels {
        if !is_symbol(name) {
            return Err(format!("`{name}` is not a kernel's name"));
        }
        // Nothing is known about its code, so it may read its position.
        header += &format!("// kernel {name}\n// reads_position\n");
        header.extend(parameters.iter().map(Parameter::to_header));
    }
    Ok(header + "// end\n")
}
