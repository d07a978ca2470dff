//! A first pass over a file, which finds its documents and enforces the limits before any value is
//! built.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{
    self as yaml, ErrorKind, Event, Parser, ScanError, Span, StrInput,
};

use crate::{MAX_ALIAS_BYTES, MAX_DEPTH, MAX_OBJECTS, MAX_VALUES, Problem};

const NODE_BYTES: usize = 16;

/// About what a value takes once it is built, and what a mapping takes besides.
const BUILT_VALUE_BYTES: usize = 64;
const BUILT_MAPPING_BYTES: usize = 640;
/// What is built may take this much memory, or this many times the size of its text.
const MAX_BUILT_BYTES: usize = 1280 << 20;
const MAX_GROWTH: usize = 20;

/// One YAML document that is within the limits.
pub struct Document<'a> {
    /// Its text.
    pub text: &'a str,
    /// Its position in the file, counted from 1.
    pub number: usize,
    /// The line of the file at which `text` starts.
    pub first_line: usize,
    /// The line at which its value starts.
    pub line: usize,
    /// The line at which each of its `items` starts.
    pub item_lines: Vec<usize>,
}

/// How much of the limits the texts so far have used.
#[derive(Default)]
pub struct Tally {
    copied_bytes: usize,
    objects: usize,
    text_bytes: usize,
    built_bytes: usize,
    /// The values of the current object.
    values: usize,
}

impl Tally {
    /// The documents of `text`, if it is YAML without custom tags and stays within the limits.
    pub fn documents<'a>(&mut self, text: &'a str) -> Result<Vec<Document<'a>>, Problem> {
        self.text_bytes += text.len();
        let mut documents = Vec::new();
        let mut outline = Outline::default();
        let mut start = Span::default().start;
        for event in parser(text) {
            let number = documents.len() + 1;
            let at = |line, cause| Problem {
                document: number,
                line,
                cause,
            };
            let (event, span) =
                event.map_err(|error| at(error.marker().line(), syntax_problem(&error)))?;
            match event {
                Event::DocumentStart(..) => start = span.start,
                Event::DocumentEnd => {
                    let Outline {
                        line, item_lines, ..
                    } = std::mem::take(&mut outline);
                    let from = start.byte_offset().unwrap_or(text.len());
                    let to = span.start.byte_offset().unwrap_or(text.len());
                    // The first line's indentation is part of the document.
                    let from = text[..from].trim_end_matches(' ').len();
                    let text = text.get(from..to).unwrap_or_default();
                    documents.push(Document {
                        text,
                        number,
                        first_line: start.line(),
                        line,
                        item_lines,
                    });
                }
                event => outline
                    .visit(&event, span.start.line(), self)
                    .map_err(|cause| at(span.start.line(), cause))?,
            }
        }
        Ok(documents)
    }

    fn copy(&mut self, size: Size) -> Result<(), String> {
        self.copied_bytes += size.bytes;
        if self.copied_bytes > MAX_ALIAS_BYTES {
            return Err(format!(
                "aliases expand to more than the limit of {} MiB",
                MAX_ALIAS_BYTES >> 20
            ));
        }
        Ok(())
    }

    fn count_value(&mut self, is_mapping: bool) -> Result<(), String> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(format!(
                "an object holds more than the limit of {MAX_VALUES} values"
            ));
        }
        self.built_bytes += BUILT_VALUE_BYTES + if is_mapping { BUILT_MAPPING_BYTES } else { 0 };
        let limit = MAX_BUILT_BYTES.max(self.text_bytes * MAX_GROWTH);
        if self.built_bytes > limit {
            return Err(format!(
                "the input has so many values that they would take more than the limit of {} MiB; split it",
                limit >> 20
            ));
        }
        Ok(())
    }

    fn count_object(&mut self) -> Result<(), String> {
        self.values = 0;
        self.objects += 1;
        if self.objects > MAX_OBJECTS {
            return Err(format!(
                "the input holds more than the limit of {MAX_OBJECTS} objects"
            ));
        }
        Ok(())
    }
}

/// The number of the document in which `text` breaks off.
pub(crate) fn last_document(text: &str) -> usize {
    parser(text)
        .map_while(Result::ok)
        .filter(|(event, _)| matches!(event, Event::DocumentStart(..)))
        .count()
        .max(1)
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
    fn visit(&mut self, event: &Event<'_>, line: usize, tally: &mut Tally) -> Result<(), String> {
        if event.is_node() {
            let is_object = self.locate(event, line);
            if is_object {
                tally.count_object()?;
            }
            tally.count_value(matches!(event, Event::MappingStart(..)))?;
        }
        // Ignoring the tag would turn an unquoted `!password` into nothing.
        if event
            .tag()
            .is_some_and(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").is_none())
        {
            return Err("custom tags are not supported; quote a value that starts with `!`".into());
        }
        match *event {
            Event::MappingStart(_, anchor, _) | Event::SequenceStart(_, anchor, _) => {
                self.open.push(Open {
                    anchor,
                    size: Size {
                        bytes: NODE_BYTES,
                        depth: 1,
                    },
                    children: 0,
                });
                self.check_depth(0)?;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                let Open { anchor, size, .. } = self
                    .open
                    .pop()
                    .expect("the parser ends only what it started");
                // The library keeps a copy for each anchor, even of one inside another.
                if anchor != 0 {
                    tally.copy(size)?;
                }
                self.add(anchor, size);
            }
            Event::Scalar(ref text, _, anchor, _) => self.add(
                anchor,
                Size {
                    bytes: NODE_BYTES + text.len(),
                    depth: 0,
                },
            ),
            Event::Alias(anchor) => {
                let size = *self
                    .anchors
                    .get(&anchor)
                    .ok_or("an alias refers to a value that contains it")?;
                tally.copy(size)?;
                self.check_depth(size.depth)?;
                self.add(0, size);
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes where `node` starts, and tells whether it is a document's value or one of its `items`.
    fn locate(&mut self, node: &Event<'_>, line: usize) -> bool {
        match self.open.as_slice() {
            [] => self.line = line,
            [_, _] if self.in_items => self.item_lines.push(line),
            [top] if top.children % 2 == 0 => {
                self.in_items = node.scalar().is_some_and(|(key, _)| key == "items");
                return false;
            }
            _ => return false,
        }
        true
    }

    fn check_depth(&self, below: usize) -> Result<(), String> {
        if self.open.len() + below > MAX_DEPTH {
            Err(too_deep())
        } else {
            Ok(())
        }
    }

    /// Counts a finished value. Anchor 0 stands for none.
    fn add(&mut self, anchor: usize, size: Size) {
        if anchor != 0 {
            self.anchors.insert(anchor, size);
        }
        if let Some(parent) = self.open.last_mut() {
            parent.size.bytes += size.bytes;
            parent.size.depth = parent.size.depth.max(size.depth + 1);
            parent.children += 1;
        }
    }
}
