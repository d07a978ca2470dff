//! Go files, parsed.

use std::{collections::HashMap, fs, io::Read, path::Path};

use tree_sitter::{Node, Parser, Tree};

/// The largest generated file of the largest provider has 3 MiB.
const FILE_LIMIT_MIB: u64 = 32;

pub(super) struct GoFile {
    text: String,
    tree: Tree,
    /// The path of each import, by the name that the file gives it.
    pub imports: HashMap<String, String>,
}

/// A piece of a file.
#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    node: Node<'a>,
    pub file: &'a GoFile,
}

impl GoFile {
    /// The error names the file.
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let failed = |problem: String| format!("{}: {problem}", path.display());
        let limit = FILE_LIMIT_MIB << 20;
        let mut text = String::new();
        fs::File::open(path)
            .and_then(|file| file.take(limit + 1).read_to_string(&mut text))
            .map_err(|error| failed(error.to_string()))?;
        if text.len() as u64 > limit {
            return Err(failed(format!("it is larger than {FILE_LIMIT_MIB} MiB")));
        }
        Self::parse(text).map_err(failed)
    }

    pub(super) fn parse(text: String) -> Result<Self, String> {
        let mut parser = Parser::new();
        let language = parser.set_language(&tree_sitter_go::LANGUAGE.into());
        language.map_err(|error| error.to_string())?;
        let tree = parser.parse(&text, None).ok_or("it does not parse as Go")?;
        let mut faulty = Some(tree.root_node()).filter(Node::has_error);
        while let Some(node) = faulty {
            faulty = node.children(&mut node.walk()).find(Node::has_error);
            if faulty.is_none() {
                let line = node.start_position().row + 1;
                return Err(format!("line {line} does not parse as Go"));
            }
        }
        let mut file = Self {
            text,
            tree,
            imports: HashMap::new(),
        };
        let imports = file.declarations("import_spec").filter_map(|import| {
            let path = import.field("path")?.string()?;
            let last = path.rsplit('/').next()?;
            let name = import.field("name").map_or(last, Code::text).to_owned();
            Some((name, path))
        });
        file.imports = imports.collect();
        Ok(file)
    }

    /// The top-level declarations of this kind, such as `const_spec`, also those in a group.
    pub(super) fn declarations(&self, kind: &'static str) -> impl Iterator<Item = Code<'_>> {
        let root = Code {
            node: self.tree.root_node(),
            file: self,
        };
        let mut open = root.children();
        let mut found = Vec::new();
        while let Some(code) = open.pop() {
            let groups = ["import", "const", "var", "type"];
            let is_group = groups.iter().any(|it| code.kind().starts_with(it))
                && (code.kind().ends_with("_declaration") || code.kind().ends_with("_list"));
            if code.kind() == kind {
                found.push(code);
            } else if is_group {
                open.extend(code.children());
            }
        }
        found.into_iter().rev()
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }
}

impl<'a> Code<'a> {
    pub(super) fn kind(self) -> &'a str {
        self.node.kind()
    }

    pub(super) fn text(self) -> &'a str {
        self.file
            .text
            .get(self.node.byte_range())
            .unwrap_or_default()
    }

    pub(super) fn field(self, name: &str) -> Option<Self> {
        Some(self.with(self.node.child_by_field_name(name)?))
    }

    /// The text of a field; empty if there is none.
    pub(super) fn text_of(self, name: &str) -> &'a str {
        self.field(name).map_or("", Self::text)
    }

    pub(super) fn fields(self, name: &str) -> Vec<Self> {
        let mut cursor = self.node.walk();
        let nodes = self.node.children_by_field_name(name, &mut cursor);
        nodes
            .filter(Node::is_named)
            .map(|node| self.with(node))
            .collect()
    }

    /// Its parts, without punctuation and comments.
    pub(super) fn children(self) -> Vec<Self> {
        let mut cursor = self.node.walk();
        let nodes = self.node.named_children(&mut cursor);
        let nodes = nodes.filter(|node| node.kind() != "comment");
        nodes.map(|node| self.with(node)).collect()
    }

    /// The markers, such as `kubebuilder:storageversion`, in the comments above it.
    pub(super) fn markers(self) -> Vec<&'a str> {
        let before = self
            .file
            .text
            .get(..self.node.start_byte())
            .unwrap_or_default();
        let lines = before.rsplit('\n').skip(1).map(str::trim);
        lines
            .take_while(|line| line.is_empty() || line.starts_with("//"))
            .filter_map(|line| line.strip_prefix("//")?.trim_start().strip_prefix('+'))
            .collect()
    }

    /// Its value, if it is a string literal.
    pub(super) fn string(self) -> Option<String> {
        match self.kind() {
            "raw_string_literal" => Some(self.text().trim_matches('`').replace('\r', "")),
            // The escapes that names and IDs have are those of JSON.
            "interpreted_string_literal" => serde_json::from_str(self.text()).ok(),
            _ => None,
        }
    }

    fn with(self, node: Node<'a>) -> Self {
        Self { node, ..self }
    }
}
