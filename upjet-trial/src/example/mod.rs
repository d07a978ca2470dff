//! From files to examples, each with all the objects that it needs.

pub(crate) mod claims;
pub(crate) mod directions;
mod files;
mod links;
mod object;
mod placeholders;

use std::{cmp::Reverse, collections::HashMap, path::Path, sync::Arc, time::Duration};

use upjet_core::{Result, managed::Action};

use self::{files::File, links::Link};
pub(crate) use self::{
    object::{Id, Kinds, ManagedKind, Object},
    placeholders::Data,
};
use crate::{Failure, Suite};

/// The objects of one file, and those from other files that they refer to.
pub(crate) struct Example {
    pub members: Vec<Member>,
    pub fixtures: Vec<Arc<Object>>,
    /// Managed resources that it names and that no file has. The cluster may have them.
    pub outsiders: Vec<(Id, ManagedKind)>,
}

/// A managed resource of an example.
#[derive(Clone)]
pub(crate) struct Member {
    pub object: Arc<Object>,
    pub kind: ManagedKind,
    /// The members that must be ready first.
    pub needs: Vec<usize>,
    /// The fields that name a member which the example creates, and which its resource cannot exist
    /// without.
    pub parent_fields: Vec<String>,
}

/// What became of one file.
pub(crate) enum Loaded {
    Example(Example),
    /// It needs a person, for this.
    Skipped(String),
    Refused(Failure),
    /// It was given only for what examples refer to, and is of no use.
    Unusable(Failure),
}

/// The files of `suite` by name, in order, but for those that only hold what examples refer to.
pub(crate) fn load(suite: &Suite, kinds: &Kinds, data: &Data) -> Result<Vec<(String, Loaded)>> {
    let files = files::read(suite, kinds, data)?;
    let index = Index::new(&files);
    let skip = |work: Option<&str>| {
        let work = work.filter(|_| !suite.include_manual);
        work.map(|work| Loaded::Skipped(work.to_owned()))
    };
    let mut examples = Vec::new();
    for file in &files {
        let loaded = match &file.objects {
            Err(failure) if !file.is_tested => Loaded::Unusable(failure.clone()),
            Err(failure) => {
                skip(file.manual_work.as_deref()).unwrap_or(Loaded::Refused(failure.clone()))
            }
            Ok(objects) if file.is_tested && objects.iter().any(|it| it.managed.is_some()) => {
                let example = index.complete(&file.path, objects, kinds);
                skip(example.manual_work()).unwrap_or(Loaded::Example(example))
            }
            Ok(_) => continue,
        };
        examples.push((file.path.display().to_string(), loaded));
    }
    Ok(examples)
}

impl Example {
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        let members = self.members.iter().map(|member| &member.object);
        members.chain(&self.fixtures)
    }

    /// What a person would have to do first.
    fn manual_work(&self) -> Option<&str> {
        self.objects()
            .find_map(|it| it.directions.manual.as_deref())
    }

    /// The longest limit that an object states.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.objects().filter_map(|it| it.directions.timeout).max()
    }
}

/// An object, and the file that it is in.
type Entry<'a> = (&'a Path, &'a Arc<Object>);

/// The objects of all files, under each key that a [`Link`] may have: their ID, that with no name,
/// the names of their resource, and their connection Secret.
struct Index<'a>(HashMap<Id, Vec<Entry<'a>>>);

impl<'a> Index<'a> {
    fn new(files: &'a [File]) -> Self {
        let mut entries = HashMap::<_, Vec<_>>::new();
        for file in files {
            for object in file.objects.iter().flatten() {
                let mut nameless = object.id.clone();
                nameless.name.clear();
                let names = object.resource_names().into_iter();
                let keys = names.map(|name| object.id.of_resource(name));
                let keys = keys.chain([object.id.clone(), nameless]);
                for key in keys.chain(object.connection_secret()) {
                    entries.entry(key).or_default().push((&*file.path, object));
                }
            }
        }
        Self(entries)
    }

    /// The example whose own `objects` are in `file`.
    fn complete(&self, file: &'a Path, objects: &'a [Arc<Object>], kinds: &Kinds) -> Example {
        let mut entries: Vec<Entry> = objects.iter().map(|object| (file, object)).collect();
        let mut positions: HashMap<&Id, usize> = objects.iter().map(|it| &it.id).zip(0..).collect();
        let mut example = Example {
            members: Vec::new(),
            fixtures: Vec::new(),
            outsiders: Vec::new(),
        };
        // For each entry, its position among the members.
        let mut as_member = Vec::new();
        while let Some(&(origin, object)) = entries.get(as_member.len()) {
            let (mut needs, mut parent_fields) = (Vec::new(), Vec::new());
            for link in links::of(object, kinds) {
                let targets = self.targets(&link, object, [file, origin]);
                if targets
                    .iter()
                    .any(|(_, target)| target.allows(Action::Create))
                {
                    parent_fields.extend(link.parent_field);
                }
                if let (Some(kind), None, []) = (link.kind, link.selector, &targets[..]) {
                    example.outsiders.push((link.id, kind));
                }
                for target in targets {
                    needs.push(*positions.entry(&target.1.id).or_insert_with(|| {
                        entries.push(target);
                        entries.len() - 1
                    }));
                }
            }
            as_member.push(object.managed.as_ref().map(|_| example.members.len()));
            match object.managed.clone() {
                Some(kind) => example.members.push(Member {
                    object: object.clone(),
                    kind,
                    needs,
                    parent_fields,
                }),
                None => example.fixtures.push(object.clone()),
            }
        }
        for member in &mut example.members {
            member.needs = member
                .needs
                .iter()
                .filter_map(|it| as_member[*it])
                .collect();
        }
        example
    }

    /// What `link` of `object` leads to, all from one file: the first of `preferred` that has any,
    /// or else the nearest to them.
    fn targets(&self, link: &Link, object: &Object, preferred: [&Path; 2]) -> Vec<Entry<'a>> {
        let candidates = self.0.get(&link.id).into_iter().flatten().copied();
        let fits = |other: &Object| link.selector.as_ref().is_none_or(|it| it.matches(other));
        let mut found: Vec<_> = candidates
            .filter(|(_, other)| other.id != object.id && fits(other))
            .collect();
        let distance = |file: &Path| {
            let shared = file.iter().zip(preferred[1]).take_while(|(a, b)| a == b);
            (file != preferred[0], Reverse(shared.count()))
        };
        let nearest = found
            .iter()
            .map(|(file, _)| *file)
            .min_by_key(|it| distance(it));
        found.retain(|(file, _)| Some(*file) == nearest);
        found.sort_by_key(|(_, other)| &other.id.name);
        if !link.selector.as_ref().is_some_and(|it| it.takes_all) {
            found.truncate(1);
        }
        found
    }
}
