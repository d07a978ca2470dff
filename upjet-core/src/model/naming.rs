//! Who gives a resource its external name.

use crate::{Template, settings::ExternalName};

/// Who gives a resource its external name. It decides whether a resource can be found before its
/// create has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// The user does. An object without an external name takes its own name.
    Chosen,
    /// It follows from the resource's arguments, by a template.
    Derived,
    /// The backend does, when it creates the resource.
    Assigned,
}

impl ExternalName {
    /// Who gives the name under these settings.
    pub fn naming(&self) -> Naming {
        let template = self.template.as_ref();
        if self.chosen
            || self.argument.is_some()
            || template.is_some_and(Template::uses_external_name)
        {
            Naming::Chosen
        } else if template.is_some() {
            Naming::Derived
        } else {
            Naming::Assigned
        }
    }
}
