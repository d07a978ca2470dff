//! What a resource type's values look like, and who sets each part.

use std::{borrow::Cow, collections::BTreeMap, sync::OnceLock};

use crate::{Deferred, Map, Type, Value};

/// The schema of one resource type, data source or provider block.
#[derive(Clone, Debug)]
pub struct Schema {
    name: String,
    version: i64,
    block: Deferred<Block>,
    ty: OnceLock<Type>,
}

/// Named fields: the body of a resource or of a nested block.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Block {
    /// Attributes and nested blocks, by Terraform name.
    pub fields: BTreeMap<String, Field>,
    /// What the block is for.
    pub description: String,
    /// The provider advises against the resource type that this is the body of.
    pub deprecated: bool,
}

/// An attribute or a nested block.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Field {
    /// What it holds.
    pub shape: Shape,
    /// The user must set it.
    pub required: bool,
    /// The user may set it.
    pub optional: bool,
    /// The provider chooses it when the user does not.
    pub computed: bool,
    /// It is a secret.
    pub sensitive: bool,
    /// It is sent to the provider and never kept in state.
    pub write_only: bool,
    /// The provider advises against it.
    pub deprecated: bool,
    /// Changing it replaces the resource. For a plugin this is only what its documentation says,
    /// and its plans decide.
    pub replaces: bool,
    /// What it is for.
    pub description: String,
}

/// What a field holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// A plain attribute.
    Value(Type),
    /// A nested block. A collection of blocks is empty when absent, never null.
    Block(Nested),
    /// An attribute whose members have flags of their own.
    Attributes(Nested),
}

/// A block inside another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Nested {
    /// How many there are, and how they are held.
    pub nesting: Nesting,
    /// The body of each.
    pub block: Block,
    /// The most that a list or set may hold; 0 for no limit.
    pub max_items: u64,
}

/// How nested blocks are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// One object, or null.
    Single,
    /// One object, never null.
    Group,
    /// A list of objects.
    List,
    /// A set of objects.
    Set,
    /// A map of objects.
    Map,
}

impl Schema {
    /// The schema of the type `name`, whose states have this `version`.
    pub fn new(name: impl Into<String>, version: i64, block: Block) -> Self {
        Self::deferred(name, version, block.into())
    }

    /// Like [`new`](Self::new), for a block that may never be needed.
    #[doc(hidden)]
    pub fn deferred(name: impl Into<String>, version: i64, block: Deferred<Block>) -> Self {
        Self {
            name: name.into(),
            version,
            block,
            ty: OnceLock::new(),
        }
    }

    /// The [block](Self::block), without keeping it in memory if it is not there yet.
    #[doc(hidden)]
    pub fn glance(&self) -> Cow<'_, Block> {
        self.block.glance()
    }

    /// The Terraform type name, such as `aws_iam_role`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version that states are stored under.
    pub fn version(&self) -> i64 {
        self.version
    }

    /// The top-level fields.
    pub fn block(&self) -> &Block {
        &self.block
    }

    /// The type of a whole configuration or state.
    pub fn ty(&self) -> &Type {
        self.ty.get_or_init(|| self.block.ty())
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.version, &self.block) == (&other.name, other.version, &other.block)
    }
}

impl Block {
    /// A block with no fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a field.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, field: Field) -> Self {
        self.fields.insert(name.into(), field);
        self
    }

    /// Sets the description.
    #[must_use]
    pub fn describe(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// The object type of the block's values.
    pub fn ty(&self) -> Type {
        Type::object(
            self.fields
                .iter()
                .map(|(name, field)| (name, field.shape.ty())),
        )
    }

    /// Fills in what `value` leaves out, the way Terraform does: null attributes and empty
    /// collections of blocks.
    ///
    /// Members that the block does not have are dropped. A null or unknown `value` stays so.
    pub fn complete(&self, value: &mut Value) {
        let Value::Object(members) = value else {
            return;
        };
        let member = |(name, field): (&String, &Field)| {
            let (name, mut value) = members
                .remove_entry(name)
                .unwrap_or_else(|| (name.clone(), Value::Null));
            field.shape.complete(&mut value);
            (name, value)
        };
        *value = Value::Object(self.fields.iter().map(member).collect());
    }
}

impl Field {
    /// A field that the user must set.
    pub fn required(shape: impl Into<Shape>) -> Self {
        Self {
            required: true,
            optional: false,
            ..Self::optional(shape)
        }
    }

    /// A field that the user may set.
    pub fn optional(shape: impl Into<Shape>) -> Self {
        Self {
            shape: shape.into(),
            required: false,
            optional: true,
            computed: false,
            sensitive: false,
            write_only: false,
            deprecated: false,
            replaces: false,
            description: String::new(),
        }
    }

    /// A field that only the provider sets.
    pub fn computed(shape: impl Into<Shape>) -> Self {
        Self {
            optional: false,
            ..Self::optional_computed(shape)
        }
    }

    /// A field that the provider sets unless the user does.
    pub fn optional_computed(shape: impl Into<Shape>) -> Self {
        Self {
            computed: true,
            ..Self::optional(shape)
        }
    }

    /// Marks it secret.
    #[must_use]
    pub fn sensitive(self) -> Self {
        Self {
            sensitive: true,
            ..self
        }
    }

    /// Marks that changing it replaces the native resource.
    #[must_use]
    pub fn replaces(self) -> Self {
        Self {
            replaces: true,
            ..self
        }
    }

    /// Sets the description.
    #[must_use]
    pub fn describe(self, description: impl Into<String>) -> Self {
        Self {
            description: description.into(),
            ..self
        }
    }

    /// Whether a user can set it.
    pub fn is_argument(&self) -> bool {
        self.required || self.optional
    }
}

impl Shape {
    /// The type of the field's values.
    pub fn ty(&self) -> Type {
        match self {
            Self::Value(ty) => ty.clone(),
            Self::Block(nested) | Self::Attributes(nested) => match nested.nesting {
                Nesting::Single | Nesting::Group => nested.block.ty(),
                Nesting::List => Type::list(nested.block.ty()),
                Nesting::Set => Type::set(nested.block.ty()),
                Nesting::Map => Type::map(nested.block.ty()),
            },
        }
    }

    /// The nested block or attributes, if that is what the field holds.
    pub fn nested(&self) -> Option<&Nested> {
        match self {
            Self::Value(_) => None,
            Self::Block(nested) | Self::Attributes(nested) => Some(nested),
        }
    }

    fn complete(&self, value: &mut Value) {
        if let (Self::Block(nested), Value::Null) = (self, &value) {
            *value = match nested.nesting {
                Nesting::Single => Value::Null,
                Nesting::Group => Value::Object(Map::new()),
                Nesting::List => Value::List(Vec::new()),
                Nesting::Set => Value::set([]),
                Nesting::Map => Value::Map(Map::new()),
            };
        }
        match self {
            Self::Value(ty) => complete_objects(ty, value),
            Self::Block(nested) | Self::Attributes(nested) => match nested.nesting {
                Nesting::Single | Nesting::Group => nested.block.complete(value),
                _ => value.edit_children(|item| nested.block.complete(item)),
            },
        }
    }
}

fn complete_objects(ty: &Type, value: &mut Value) {
    match (ty, value) {
        (Type::Object(types), Value::Object(members)) => {
            members.retain(|name, _| types.contains_key(name));
            for (name, ty) in types {
                complete_objects(ty, members.entry(name.clone()).or_default());
            }
        }
        (Type::List(element) | Type::Set(element) | Type::Map(element), value)
            if !matches!(**element, Type::String | Type::Number | Type::Bool) =>
        {
            value.edit_children(|item| complete_objects(element, item));
        }
        _ => {}
    }
}

impl From<Type> for Shape {
    fn from(ty: Type) -> Self {
        Self::Value(ty)
    }
}

impl Nested {
    /// Any number of `block`, held as `nesting` says.
    pub fn new(nesting: Nesting, block: Block) -> Self {
        Self {
            nesting,
            block,
            max_items: 0,
        }
    }

    /// Limits a list or set to `max_items`.
    #[must_use]
    pub fn at_most(self, max_items: u64) -> Self {
        Self { max_items, ..self }
    }

    /// Whether this is a list or set of at most one item, which manifests show as an object.
    pub fn is_singleton(&self) -> bool {
        self.max_items == 1 && matches!(self.nesting, Nesting::List | Nesting::Set)
    }
}
