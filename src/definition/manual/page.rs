//! One page of a Terraform provider's documentation, written by hand or by `tfplugindocs`.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// The sections in which a list is not of fields.
const OTHER_SECTIONS: [&str; 3] = ["example", "import", "timeout"];

#[derive(Default)]
pub(super) struct Page {
    pub title: String,
    /// The first paragraph.
    pub summary: String,
    pub entries: Vec<Entry>,
}

/// A list item such as "`name` - (Required) The name".
pub(super) struct Entry {
    pub name: String,
    pub text: String,
    /// What may name the block that it is in: parts of the heading or the sentence above its list.
    pub context: Vec<String>,
}

/// A heading, a paragraph or the start of a list item.
#[derive(Default)]
struct Passage {
    text: String,
    code: Vec<String>,
    starts_with_code: bool,
}

#[derive(Default)]
struct Reader {
    page: Page,
    passage: Passage,
    /// The field of each list item that is open.
    items: Vec<Option<String>>,
    /// The innermost item has had its own text, and only lists can follow.
    is_item_read: bool,
    context: Vec<String>,
    is_in_other_section: bool,
    /// The depth in quotes, code blocks and front matter.
    asides: usize,
}

impl Page {
    pub(super) fn parse(markdown: &str) -> Self {
        let mut reader = Reader::default();
        for event in Parser::new_ext(markdown, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS) {
            reader.visit(event);
        }
        reader.page
    }
}

impl Reader {
    fn visit(&mut self, event: Event) {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => {
                self.asides += 1
            }
            Event::End(TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => {
                self.asides -= 1
            }
            _ if self.asides > 0 => {}
            Event::Text(text) => self.passage.text += &text,
            Event::SoftBreak | Event::HardBreak => self.passage.text.push(' '),
            Event::Code(code) => {
                self.passage.starts_with_code |= self.passage.text.trim().is_empty();
                self.passage.text += &format!("`{code}`");
                self.passage.code.push(code.into_string());
            }
            Event::End(TagEnd::Heading(level)) => self.end_heading(level),
            Event::End(TagEnd::Paragraph) if self.items.is_empty() => self.end_paragraph(),
            Event::End(TagEnd::Paragraph) | Event::Start(Tag::List(_)) => self.end_item_text(),
            Event::Start(Tag::Item) => {
                self.items.push(None);
                self.is_item_read = false;
            }
            Event::End(TagEnd::Item) => {
                self.end_item_text();
                self.items.pop();
            }
            _ => {}
        }
    }

    fn end_heading(&mut self, level: HeadingLevel) {
        let Passage { text, code, .. } = std::mem::take(&mut self.passage);
        let lower = text.to_lowercase();
        self.context.clear();
        if level == HeadingLevel::H1 && self.page.title.is_empty() {
            self.page.title = text;
            return;
        }
        if level <= HeadingLevel::H2 || lower.contains("argument") {
            self.is_in_other_section = OTHER_SECTIONS.iter().any(|it| lower.starts_with(it));
        }
        let words = lower.split(|c: char| !c.is_alphanumeric() && c != '.');
        self.context = code;
        self.context
            .push(Vec::from_iter(words.filter(|it| !it.is_empty())).join("_"));
    }

    fn end_paragraph(&mut self) {
        let Passage { text, code, .. } = std::mem::take(&mut self.passage);
        // The registry shows these as notes.
        if ["~>", "->", "!>"].iter().any(|sign| text.starts_with(sign)) {
            return;
        }
        if self.page.summary.is_empty() && self.context.is_empty() {
            self.page.summary = text;
        } else if !code.is_empty() && (text.ends_with(':') || text.contains("support")) {
            self.context = code;
        }
    }

    fn end_item_text(&mut self) {
        let Passage {
            text,
            code,
            starts_with_code,
        } = std::mem::take(&mut self.passage);
        let was_read = std::mem::replace(&mut self.is_item_read, true);
        let Some(path) = code
            .first()
            .filter(|_| starts_with_code && !was_read && !self.is_in_other_section)
        else {
            return;
        };
        // As in `rule.*.port`.
        let mut names: Vec<_> = path
            .split('.')
            .filter(|it| it.starts_with(char::is_alphabetic))
            .collect();
        let (Some(name), Some((own, outer))) = (names.pop(), self.items.split_last_mut()) else {
            return;
        };
        let context = match outer.last() {
            _ if !names.is_empty() => vec![names.join(".")],
            Some(Some(parent)) => vec![parent.clone()],
            _ => self.context.clone(),
        };
        *own = Some(name.into());
        self.page.entries.push(Entry {
            name: name.into(),
            text: text.trim_start()[path.len() + "``".len()..].into(),
            context,
        });
    }
}

impl Entry {
    /// The text without what the schema says anyway, such as "(Optional)".
    pub(super) fn description(&self) -> &str {
        let text = self.text.trim_start_matches([' ', '-', '–', ':']);
        let rest = text
            .strip_prefix('(')
            .and_then(|inside| Some(inside.split_once(')')?.1));
        rest.unwrap_or(text)
            .trim_start_matches([' ', '-', '.', ':'])
            .trim_end()
    }

    pub(super) fn forces_replacement(&self) -> bool {
        let text = self.text.to_lowercase();
        let signs = [
            "forces new",
            "forcenew",
            "force new",
            "changing this forces",
            "changing this creates",
        ];
        signs.iter().any(|sign| text.contains(sign))
    }
}
