//! A first pass over a file, which finds its documents and enforces the limits before any value is built.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{self as yaml, ErrorKind, Event, Parser, ScanError, Span, StrInput};

use super::{Error, MAX_ALIAS_BYTES, MAX_DEPTH, Origin, document::Document};

const NODE_BYTES: usize = 16;

pub(super) fn each_document(
    file: &str,
    text: &str,
    alias_bytes: &mut usize,
    mut visit: impl FnMut(Document<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut outline = Outline::default();
    let (mut document, mut start) = (1, Span::default().start);
    for event in parser(text) {
        let at = |line| Origin { file: file.into(), document, line };
        let (event, span) = event.map_err(|error| at(error.marker().line()).malformed(syntax_problem(&error)))?;
        match event {
            Event::DocumentStart(..) => start = span.start,
            Event::DocumentEnd => {
                let Outline { line, item_lines, .. } = std::mem::take(&mut outline);
                let [from, to] = [start, span.start].map(|mark| mark.byte_offset().unwrap_or(text.len()));
                // The first line's indentation is part of the document.
                let from = text[..from].trim_end_matches(' ').len();
                let text = text.get(from..to).unwrap_or_default();
                visit(Document { text, first_line: start.line(), origin: at(line), item_lines })?;
                document += 1;
            }
            event => {
                let line = span.start.line();
                outline.take(&event, line, alias_bytes).map_err(|problem| at(line).malformed(problem))?;
            }
        }
    }
    Ok(())
}

/// The number of the document in which `text` breaks off.
pub(super) fn last_document(text: &str) -> usize {
    parser(text).map_while(Result::ok).filter(|(event, _)| matches!(event, Event::DocumentStart(..))).count().max(1)
}

fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let mut options = yaml::Options::default();
    options.set_emit_comments(false);
    Parser::new_from_str_with_options(text, options)
}

fn syntax_problem(error: &ScanError) -> String {
    match error.kind() {
        // The parser's own message shows the character, which may belong to a password.
        ErrorKind::UnexpectedCharacter { .. } => {
            "invalid YAML: a character is not allowed here; quote the value".into()
        }
        ErrorKind::RecursionLimitExceeded => too_deep(),
        _ => format!("invalid YAML: {}", error.info()),
    }
}

fn too_deep() -> String {
    format!("the nesting is deeper than the limit of {MAX_DEPTH} levels")
}

/// The size of a value with its aliases expanded.
#[derive(Clone, Copy)]
struct Size {
    bytes: usize,
    depth: usize,
}

/// A mapping or list that has not ended yet.
struct Open {
    anchor: usize,
    size: Size,
    children: usize,
}

#[derive(Default)]
struct Outline {
    open: Vec<Open>,
    anchors: HashMap<usize, Size>,
    /// Where the document's value starts.
    line: usize,
    /// Whether the last top-level key was `items`.
    in_items: bool,
    item_lines: Vec<usize>,
}

impl Outline {
    fn take(&mut self, event: &Event<'_>, line: usize, alias_bytes: &mut usize) -> Result<(), String> {
        if event.is_node() {
            self.locate(event, line);
        }
        // Ignoring the tag would turn an unquoted `!password` into nothing.
        if event.tag().is_some_and(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").is_none()) {
            return Err("custom tags are not supported; quote a value that starts with `!`".into());
        }
        match *event {
            Event::MappingStart(_, anchor, _) | Event::SequenceStart(_, anchor, _) => {
                self.open.push(Open { anchor, size: Size { bytes: NODE_BYTES, depth: 1 }, children: 0 });
                self.check_depth(0)?;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                let Open { anchor, size, .. } = self.open.pop().expect("the parser ends only what it started");
                self.add(anchor, size);
            }
            Event::Scalar(ref text, _, anchor, _) => {
                self.add(anchor, Size { bytes: NODE_BYTES + text.len(), depth: 0 })
            }
            Event::Alias(anchor) => {
                let size = *self.anchors.get(&anchor).ok_or("an alias refers to a value that contains it")?;
                *alias_bytes += size.bytes;
                if *alias_bytes > MAX_ALIAS_BYTES {
                    return Err(format!("aliases expand to more than the limit of {} MiB", MAX_ALIAS_BYTES >> 20));
                }
                self.check_depth(size.depth)?;
                self.add(0, size);
            }
            _ => {}
        }
        Ok(())
    }

    fn locate(&mut self, node: &Event<'_>, line: usize) {
        match self.open.as_slice() {
            [] => self.line = line,
            [top] if top.children % 2 == 0 => self.in_items = node.scalar().is_some_and(|(key, _)| key == "items"),
            [_, _] if self.in_items => self.item_lines.push(line),
            _ => {}
        }
    }

    fn check_depth(&self, below: usize) -> Result<(), String> {
        if self.open.len() + below > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }

    /// Counts a finished value. Anchor 0 stands for none.
    fn add(&mut self, anchor: usize, size: Size) {
        if anchor != 0 {
            self.anchors.insert(anchor, size);
        }
        if let Some(parent) = self.open.last_mut() {
            parent.size = Size { bytes: parent.size.bytes + size.bytes, depth: parent.size.depth.max(size.depth + 1) };
            parent.children += 1;
        }
    }
}
