//! Fills the descriptions that a schema lacks from the Terraform provider's own documentation.

mod page;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use upjet_core::{Block, ProviderSchema, Schema, Shape};

use self::page::{Entry, Page};
use crate::{SetupError, yaml};

const LIMIT_MIB: u64 = 4;
/// Where the pages are, below the folder that is given.
const ROOTS: [&str; 3] = ["", "docs", "website/docs"];

/// `dir` is a checkout of the provider, or its folder of documentation.
pub(super) fn describe(schemas: &mut ProviderSchema, dir: &Path) -> Result<(), SetupError> {
    fs::read_dir(dir).map_err(|source| SetupError::Read {
        path: dir.into(),
        source,
    })?;
    let resources = describe_all(&mut schemas.resources, &pages(dir, ["resources", "r"]))?;
    let data_sources = describe_all(
        &mut schemas.data_sources,
        &pages(dir, ["data-sources", "d"]),
    )?;
    if resources + data_sources == 0 {
        return Err(SetupError::File {
            path: dir.into(),
            problem: "it documents none of the served types; it should have a folder such as \
                      docs/resources or website/docs/r"
                .into(),
        });
    }
    Ok(())
}

fn pages(dir: &Path, folders: [&str; 2]) -> Vec<PathBuf> {
    let folders = ROOTS
        .iter()
        .flat_map(|root| folders.map(|it| dir.join(root).join(it)));
    let entries = folders.flat_map(fs::read_dir).flatten().flatten();
    let mut pages: Vec<_> = entries.map(|entry| entry.path()).collect();
    pages.retain(|path| {
        path.is_file()
            && path
                .extension()
                .is_some_and(|it| it == "md" || it == "markdown")
    });
    pages.sort();
    pages
}

/// Returns how many of the `schemas` have a page.
fn describe_all(
    schemas: &mut BTreeMap<String, Arc<Schema>>,
    pages: &[PathBuf],
) -> Result<usize, SetupError> {
    let first = schemas.keys().next().and_then(|name| name.split_once('_'));
    let prefix = format!("{}_", first.unwrap_or_default().0);
    let mut described = HashSet::new();
    for path in pages {
        let page = Page::parse(&yaml::load(path, LIMIT_MIB)?);
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = file_name.split('.').next().unwrap_or_default();
        // Some files are not named after their type, and some titles are copied from another page.
        let in_title = page.title.split([' ', '`', ':']).map(str::to_owned);
        let mut names = [format!("{prefix}{stem}"), stem.into()]
            .into_iter()
            .chain(in_title.filter(|name| !described.contains(name)));
        if let Some(name) = names.find(|name| schemas.contains_key(name))
            && let Some(schema) = schemas.get_mut(&name)
        {
            let mut block = schema.block().clone();
            if block.description.is_empty() {
                block.description.clone_from(&page.summary);
            }
            Matcher::new(&page, schema.block()).fill(&mut block, "");
            *schema = Arc::new(Schema::new(&name, schema.version(), block));
            described.insert(name);
        }
    }
    Ok(described.len())
}

/// Finds each field's entry on a page.
struct Matcher<'a> {
    by_name: HashMap<&'a str, Vec<&'a Entry>>,
    /// How many fields of the schema have each name.
    namesakes: HashMap<&'a str, usize>,
    /// The names of the schema's nested blocks.
    blocks: HashSet<&'a str>,
}

impl<'a> Matcher<'a> {
    fn new(page: &'a Page, block: &'a Block) -> Self {
        let mut matcher = Self {
            by_name: HashMap::new(),
            namesakes: HashMap::new(),
            blocks: HashSet::new(),
        };
        for entry in &page.entries {
            matcher.by_name.entry(&entry.name).or_default().push(entry);
        }
        let mut pending = vec![block];
        while let Some(block) = pending.pop() {
            for (name, field) in &block.fields {
                *matcher.namesakes.entry(name).or_default() += 1;
                if let Some(nested) = field.shape.nested() {
                    matcher.blocks.insert(name);
                    pending.push(&nested.block);
                }
            }
        }
        matcher
    }

    /// `parent` is the dotted name of `block`.
    fn fill(&self, block: &mut Block, parent: &str) {
        for (name, field) in &mut block.fields {
            if let Some(entry) = self.entry(parent, name) {
                if field.description.is_empty() {
                    field.description = entry.description().into();
                }
                field.replaces |= field.is_argument() && entry.forces_replacement();
            }
            if let Shape::Block(nested) | Shape::Attributes(nested) = &mut field.shape {
                self.fill(
                    &mut nested.block,
                    format!("{parent}.{name}").trim_start_matches('.'),
                );
            }
        }
    }

    /// No description is better than that of another field with the same name.
    fn entry(&self, parent: &str, name: &str) -> Option<&'a Entry> {
        let entries = self.by_name.get(name)?;
        let first = |fits: &dyn Fn(&str) -> bool| {
            entries
                .iter()
                .find(|entry| entry.context.iter().any(|it| fits(it)))
        };
        let found = if parent.is_empty() {
            let names_block =
                |context: &String| self.blocks.iter().any(|block| has_words(context, block));
            entries
                .iter()
                .find(|entry| !entry.context.iter().any(names_block))
        } else {
            let innermost = parent.rsplit('.').next().unwrap_or_default();
            let names_longer = |context: &str| {
                let mut longer = self.blocks.iter().filter(|it| it.len() > innermost.len());
                longer.any(|block| has_words(context, block))
            };
            first(&|context| context == parent)
                .or_else(|| first(&|context| parent.ends_with(&format!(".{context}"))))
                .or_else(|| {
                    first(&|context| has_words(context, innermost) && !names_longer(context))
                })
        };
        found
            .or(entries.first().filter(|_| self.namesakes[name] == 1))
            .copied()
    }
}

/// Whether `words` stand in `text`, between underscores or dots.
fn has_words(text: &str, words: &str) -> bool {
    format!("_{}_", text.replace('.', "_")).contains(&format!("_{words}_"))
}
