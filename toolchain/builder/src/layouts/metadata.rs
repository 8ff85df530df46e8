//! Reads the debug information in LLVM's textual IR. Each node has a line of its own:
//!
//! ```text
//! !12 = !{!13, !14}
//! !13 = !DIDerivedType(tag: DW_TAG_member, name: "dt", baseType: !11, size: 32, offset: 64)
//! ```

use std::collections::HashMap;

pub struct Metadata {
    /// What stands between each node's brackets, by its name, such as `!12`.
    nodes: HashMap<String, String>,
    /// The node of each function, by its symbol.
    functions: HashMap<String, String>,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    metadata: &'a Metadata,
    body: &'a str,
}

impl Metadata {
    pub fn parse(ir: &str) -> Self {
        let (mut nodes, mut functions) = (HashMap::new(), HashMap::new());
        for line in ir.lines() {
            if let Some((symbol, node)) = definition(line) {
                functions.insert(symbol.into(), node.into());
            } else if let Some((name, body)) = node(line) {
                nodes.insert(name.into(), body.into());
            }
        }
        Self { nodes, functions }
    }

    pub fn function(&self, symbol: &str) -> Option<Node<'_>> {
        self.node(self.functions.get(symbol)?)
    }

    fn node(&self, name: &str) -> Option<Node<'_>> {
        Some(Node { metadata: self, body: self.nodes.get(name)? })
    }
}

/// From `define void @SYMBOL(...) !dbg NODE {`.
fn definition(line: &str) -> Option<(&str, &str)> {
    let (symbol, rest) = line.strip_prefix("define ")?.split_once('@')?.1.split_once('(')?;
    Some((symbol.trim_matches('"'), rest.rsplit_once("!dbg ")?.1.split(' ').next()?))
}

fn node(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once(" = ").filter(|_| line.starts_with('!'))?;
    Some((name, value.split_once(['(', '{'])?.1.strip_suffix([')', '}'])?))
}

impl<'a> Node<'a> {
    fn items(self) -> impl Iterator<Item = &'a str> {
        // A quote inside a string is escaped as `\22`.
        let mut is_quoted = false;
        let ends_item = move |c| {
            is_quoted ^= c == '"';
            c == ',' && !is_quoted
        };
        self.body.split(ends_item).map(str::trim)
    }

    /// The value of `key`, as it is written.
    pub fn word(self, key: &str) -> Option<&'a str> {
        self.items().find_map(|item| item.strip_prefix(key)?.strip_prefix(": "))
    }

    /// The node that `key` refers to.
    pub fn get(self, key: &str) -> Option<Self> {
        self.metadata.node(self.word(key)?)
    }

    /// The nodes of the list that `key` refers to, without its `null`s.
    pub fn list(self, key: &str) -> impl Iterator<Item = Self> {
        self.get(key).into_iter().flat_map(Self::items).filter_map(|name| self.metadata.node(name))
    }

    /// A size or an offset. LLVM counts those in bits, and leaves out a zero.
    pub fn bytes(self, key: &str) -> usize {
        self.word(key).and_then(|bits| bits.parse::<usize>().ok()).unwrap_or(0) / 8
    }

    pub fn name(self) -> String {
        let mut pieces = self.word("name").unwrap_or_default().trim_matches('"').split('\\');
        let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
        for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(2)) {
            bytes.extend(u8::from_str_radix(digits, 16).into_iter().chain(rest.bytes()));
        }
        String::from_utf8_lossy(&bytes).into()
    }

    /// Its name, after those of the crate and the modules that it is in.
    pub fn path(self) -> String {
        self.get("scope").map_or(String::new(), |scope| scope.path() + "::") + &self.name()
    }
}
