//! Which examples would get in each other's way.

use std::collections::HashMap;

use upjet_core::Digest;

use super::Example;

/// The objects and the names of resources that an example uses. A fixture has the digest of its
/// content, because examples that agree on that can share it.
pub(crate) struct Claims(HashMap<Digest, Option<Digest>>);

impl Claims {
    pub(crate) fn of(example: &Example) -> Self {
        let mut claims = HashMap::new();
        for fixture in &example.fixtures {
            let content = ["spec", "data", "stringData", "type"].map(|it| &fixture.manifest[it]);
            claims.insert(Digest::of(&fixture.id), Some(Digest::of(content)));
        }
        for member in &example.members {
            let object = &member.object;
            let ids = object
                .connection_secret()
                .into_iter()
                .chain([object.id.clone()]);
            claims.extend(ids.map(|id| (Digest::of(id), None)));
            let names = object.resource_names().into_iter();
            claims.extend(names.map(|name| (Digest::of((member.kind.position, name)), None)));
        }
        Self(claims)
    }

    pub(crate) fn collide_with(&self, other: &Self) -> bool {
        self.0.iter().any(|(key, ours)| {
            let theirs = other.0.get(key);
            theirs.is_some_and(|theirs| ours.is_none() || ours != theirs)
        })
    }

    /// What it shares with nobody.
    pub(crate) fn exclusive(&self) -> impl Iterator<Item = Digest> {
        let claims = self.0.iter();
        claims.filter_map(|(key, content)| content.is_none().then_some(*key))
    }
}
