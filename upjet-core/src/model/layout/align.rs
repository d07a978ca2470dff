//! Which item of a set in `forProvider` an item in `initProvider` belongs to.

use serde_json::Value as Json;

use super::{Form, Input, Layout, Member};

impl Layout {
    /// Completes each item of a set in `init_provider` with the plain fields of its partner in
    /// `for_provider`, so that the two can be paired once their order is lost.
    ///
    /// Partners have the same merge keys or `name`. An item that gives neither goes by its
    /// position, unless that item has other values. Returns the manifest paths of the items that have no partner.
    pub fn align_sets(&self, for_provider: &Json, init_provider: &mut Json) -> Vec<String> {
        let mut strays = Vec::new();
        for member in &self.members {
            let Some(layout) = member.form.layout() else {
                continue;
            };
            let name = member.spec_name();
            let mut below = |place: String, wanted: &Json, initial: &mut Json| {
                let found = layout.align_sets(wanted, initial).into_iter();
                strays.extend(found.map(|path| format!("{place}.{path}")));
            };
            match (
                &member.form,
                &for_provider[name],
                init_provider.get_mut(name),
            ) {
                (Form::Set(_), Json::Array(wanted), Some(Json::Array(initial))) => {
                    let mut lonely = Vec::new();
                    for (index, item) in initial.iter_mut().enumerate() {
                        let place = format!("{name}[{index}]");
                        match partner(member, layout, item, index, wanted) {
                            Some(partner) => {
                                layout.copy_plain_fields(partner, item);
                                below(place, partner, item);
                            }
                            None => lonely.push(place),
                        }
                    }
                    strays.append(&mut lonely);
                }
                (Form::List(_), Json::Array(wanted), Some(Json::Array(initial))) => {
                    for (index, (wanted, item)) in wanted.iter().zip(initial).enumerate() {
                        below(format!("{name}[{index}]"), wanted, item);
                    }
                }
                (Form::Object(_) | Form::Singleton { .. }, wanted, Some(initial)) => {
                    below(name.into(), wanted, initial);
                }
                _ => {}
            }
        }
        strays
    }

    fn copy_plain_fields(&self, from: &Json, to: &mut Json) {
        let scalars = self.members.iter();
        for member in
            scalars.filter(|it| matches!(it.form, Form::Leaf(_)) && it.input != Input::None)
        {
            let name = member.spec_name();
            if let (Some(value), Some(to)) = (from.get(name), to.as_object_mut()) {
                to.insert(name.into(), value.clone());
            }
        }
    }
}

fn partner<'a>(
    set: &Member,
    layout: &Layout,
    item: &Json,
    position: usize,
    candidates: &'a [Json],
) -> Option<&'a Json> {
    let mut keys: Vec<_> = set
        .merge_keys
        .iter()
        .filter_map(|key| layout.get(key))
        .collect();
    if keys.is_empty() {
        keys.extend(layout.get("name"));
    }
    keys.retain(|key| !item[&key.name].is_null());
    let agrees = |candidate: &&Json| {
        if !keys.is_empty() {
            return keys
                .iter()
                .all(|key| candidate[&key.name] == item[&key.name]);
        }
        let mut fields = item.as_object().into_iter().flatten();
        fields.all(|(name, value)| {
            let other = &candidate[name];
            other.is_null() || other == value || value.is_object() || value.is_array()
        })
    };
    candidates.get(position).filter(agrees).or_else(|| {
        let mut others = candidates.iter().filter(agrees);
        let is_identified = !keys.is_empty() || position < candidates.len();
        others
            .next()
            .filter(|_| is_identified && others.next().is_none())
    })
}
