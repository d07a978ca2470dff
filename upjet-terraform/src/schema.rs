//! Fetching a plugin's schemas, and decoding those that are wanted.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem::take,
    sync::Arc,
};

use bytes::Bytes;
use prost::Message;
use upjet_core::{
    Block, Deferred, Error, Field, Nested, Nesting, ProviderSchema, Result, Schema, Selection,
    Shape, Step, Type,
};

use crate::{
    connection::Connection,
    diagnostics,
    wire::{self, Method, Protocol},
};

/// The deepest schema known, in the aws provider, has 15 levels.
const MAX_DEPTH: usize = 48;

/// The small part of a plugin's schema that is needed to configure and call each of its processes.
pub(crate) struct Profile {
    pub(crate) provider: Schema,
    pub(crate) capabilities: wire::ServerCapabilities,
    /// The version of each resource type's identity schema. Types at version 0 are left out.
    identity_versions: HashMap<String, i64>,
    /// The filter of each selected resource type that can be listed.
    pub(crate) list_filters: BTreeMap<String, Arc<Schema>>,
}

impl Profile {
    pub(crate) fn identity_version(&self, resource: &Schema) -> i64 {
        self.identity_versions
            .get(resource.name())
            .copied()
            .unwrap_or_default()
    }
}

/// All that a plugin tells about its schemas, still encoded.
#[derive(Message)]
pub(crate) struct Told {
    #[prost(message, required, tag = "1")]
    schemas: wire::SchemaResponse,
    #[prost(message, required, tag = "2")]
    identities: wire::IdentitySchemasResponse,
    #[prost(bool, tag = "3")]
    is_protocol_6: bool,
}

impl Told {
    pub(crate) fn is_empty(&self) -> bool {
        self.schemas.resource_schemas.is_empty() && self.schemas.data_source_schemas.is_empty()
    }
}

pub(crate) async fn fetch(connection: &Connection) -> Result<Told> {
    let mut schemas: wire::SchemaResponse = connection.call(Method::SCHEMA, ()).await?;
    diagnostics::check(&Type::Dynamic, take(&mut schemas.diagnostics))?;
    let mut identities: wire::IdentitySchemasResponse = connection
        .call_if_implemented(Method::IDENTITY_SCHEMAS)
        .await?;
    diagnostics::check(&Type::Dynamic, take(&mut identities.diagnostics))?;
    // Go's maps come in any order, and a package must come out the same each time.
    for entries in [
        &mut schemas.resource_schemas,
        &mut schemas.data_source_schemas,
        &mut schemas.list_resource_schemas,
        &mut identities.identity_schemas,
    ] {
        entries.sort_by(|left, right| left.key.cmp(&right.key));
    }
    Ok(Told {
        schemas,
        identities,
        is_protocol_6: connection.protocol() == Protocol::V6,
    })
}

pub(crate) fn decode(told: Told, wanted: &Selection) -> Result<(ProviderSchema, Profile)> {
    let reply = told.schemas;
    let decoder = Decoder {
        protocol: if told.is_protocol_6 {
            Protocol::V6
        } else {
            Protocol::V5
        },
        depth: 0,
    };
    let provider = decoder.schema("provider", reply.provider)?;

    let mut schema = ProviderSchema::default();
    schema.provider = provider.block().clone();
    let only = |names| (!wanted.everything).then_some(names);
    schema.resources = decoder.select(&reply.resource_schemas, only(&wanted.resources))?;
    schema.data_sources = decoder.select(&reply.data_source_schemas, only(&wanted.data_sources))?;
    let names: BTreeSet<_> = reply
        .resource_schemas
        .into_iter()
        .chain(reply.data_source_schemas)
        .map(|entry| entry.key)
        .collect();
    schema.type_names = names.into_iter().collect();

    let mut identity_versions = HashMap::new();
    for wire::Entry { key: name, value } in told.identities.identity_schemas {
        let identity = wire::IdentitySchema::decode(value)?;
        if schema.resources.contains_key(&name) {
            let attributes = identity.identity_attributes.into_iter();
            let required = attributes.filter(|it| it.required_for_import);
            schema
                .identities
                .insert(name.clone(), required.map(|it| it.name).collect());
        }
        if identity.version != 0 {
            identity_versions.insert(name, identity.version);
        }
    }
    let profile = Profile {
        provider,
        capabilities: reply.server_capabilities.unwrap_or_default(),
        identity_versions,
        list_filters: decoder.select(&reply.list_resource_schemas, only(&wanted.resources))?,
    };
    Ok((schema, profile))
}

#[derive(Clone, Copy)]
struct Decoder {
    protocol: Protocol,
    depth: usize,
}

impl Decoder {
    fn select(
        self,
        entries: &[wire::Entry],
        only: Option<&BTreeSet<String>>,
    ) -> Result<BTreeMap<String, Arc<Schema>>> {
        let mut schemas = BTreeMap::new();
        for entry in entries {
            if only.is_none_or(|names| names.contains(&entry.key)) {
                let schema = self.schema(&entry.key, entry.value.clone())?;
                schemas.insert(entry.key.clone(), Arc::new(schema));
            }
        }
        Ok(schemas)
    }

    /// Checks a schema, and keeps it compressed until it is needed.
    fn schema(self, name: &str, encoded: Bytes) -> Result<Schema> {
        let packed: Box<[u8]> = lz4_flex::block::compress_prepend_size(&encoded)[..].into();
        let (version, _) = self
            .version_and_block(encoded)
            .map_err(|error| Error::new(format!("the schema of {name} is invalid: {error}")))?;
        let block = Deferred::new(move || {
            let encoded = lz4_flex::block::decompress_size_prepended(&packed).map_err(Error::from);
            let decoded = encoded.and_then(|it| self.version_and_block(it.into()));
            decoded.expect("the same bytes were decoded before").1
        });
        Ok(Schema::deferred(name, version, block))
    }

    fn version_and_block(self, encoded: Bytes) -> Result<(i64, Block)> {
        let schema = wire::Schema::decode(encoded)?;
        let block = self.block(schema.block.unwrap_or_default())?;
        Ok((schema.version, block))
    }

    fn block(self, block: wire::Block) -> Result<Block> {
        if self.depth > MAX_DEPTH {
            return Err(Error::new(format!(
                "nested more than {MAX_DEPTH} levels deep"
            )));
        }
        let inner = Self {
            depth: self.depth + 1,
            ..self
        };
        let attributes = block
            .attributes
            .into_iter()
            .map(|attribute| inner.attribute(attribute));
        let blocks = block
            .block_types
            .into_iter()
            .map(|nested| inner.nested_block(nested));
        let description = describe(&block.deprecation_message, block.description);
        let mut decoded = Block::new().describe(description);
        decoded.deprecated = block.deprecated;
        decoded.fields = attributes.chain(blocks).collect::<Result<_>>()?;
        Ok(decoded)
    }

    fn attribute(self, encoded: Bytes) -> Result<(String, Field)> {
        let attribute = wire::Attribute::decode(encoded.clone())?;
        let (nested, write_only, deprecation) = match self.protocol {
            Protocol::V5 => {
                let rest = wire::AttributeV5::decode(encoded)?;
                (None, rest.write_only, rest.deprecation_message)
            }
            Protocol::V6 => {
                let rest = wire::AttributeV6::decode(encoded)?;
                (rest.nested_type, rest.write_only, rest.deprecation_message)
            }
        };
        let shape = match nested {
            Some(nested) => {
                let block = wire::Block {
                    attributes: nested.attributes,
                    ..Default::default()
                };
                self.nested(nested.nesting, block).map(Shape::Attributes)
            }
            None => serde_json::from_slice(&attribute.r#type)
                .map(Shape::Value)
                .map_err(Error::from),
        };
        let shape = shape.map_err(|error| error.under(Step::Attribute(attribute.name.clone())))?;
        let mut field =
            Field::optional(shape).describe(describe(&deprecation, attribute.description));
        field.required = attribute.required;
        field.optional = attribute.optional;
        field.computed = attribute.computed;
        field.sensitive = attribute.sensitive;
        field.deprecated = attribute.deprecated;
        field.write_only = write_only;
        Ok((attribute.name, field))
    }

    fn nested_block(self, nested: wire::NestedBlock) -> Result<(String, Field)> {
        let block = nested.block.unwrap_or_default();
        let description = describe(&block.deprecation_message, block.description.clone());
        let deprecated = block.deprecated;
        let body = self
            .nested(nested.nesting, block)
            .map_err(|error| error.under(Step::Attribute(nested.type_name.clone())))?;
        let shape = Shape::Block(body.at_most(nested.max_items.try_into().unwrap_or_default()));
        let mut field = if nested.min_items > 0 {
            Field::required(shape)
        } else {
            Field::optional(shape)
        };
        field.deprecated = deprecated;
        Ok((nested.type_name, field.describe(description)))
    }

    fn nested(self, nesting: i32, block: wire::Block) -> Result<Nested> {
        let nesting = match nesting {
            1 => Nesting::Single,
            2 => Nesting::List,
            3 => Nesting::Set,
            4 => Nesting::Map,
            5 => Nesting::Group,
            other => return Err(Error::new(format!("unknown nesting mode {other}"))),
        };
        Ok(Nested::new(nesting, self.block(block)?))
    }
}

/// `description`, after what the provider says to use instead, unless it says that already.
fn describe(deprecation: &str, description: String) -> String {
    let deprecation = deprecation.trim().trim_end_matches('.');
    if description.contains(deprecation) {
        return description;
    }
    format!("{deprecation}. {description}")
        .trim_end()
        .to_owned()
}
