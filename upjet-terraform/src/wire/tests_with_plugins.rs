//! Checks our messages against the protobuf descriptors that real plugins serve by gRPC reflection.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use upjet_core::Result;
use upjet_testkit::Group;

use super::{Method, Protocol};
use crate::{
    PluginOptions,
    connection::Connection,
    launcher::{Launcher, Origin},
};

/// Each method, with the structs that we send and receive. `()` has no fields.
const CALLS: &[(Method, &str, &str)] = &[
    (Method::SCHEMA, "()", "SchemaResponse"),
    (Method::IDENTITY_SCHEMAS, "()", "IdentitySchemasResponse"),
    (
        Method::VALIDATE_PROVIDER,
        "ValidateProviderRequest",
        "ValidateProviderResponse",
    ),
    (Method::CONFIGURE, "ConfigureRequest", "Diagnostics"),
    (Method::VALIDATE, "ValidateRequest", "Diagnostics"),
    (Method::UPGRADE, "UpgradeRequest", "UpgradeResponse"),
    (Method::READ, "ReadRequest", "ReadResponse"),
    (Method::PLAN, "PlanRequest", "PlanResponse"),
    (Method::APPLY, "ApplyRequest", "ApplyResponse"),
    (Method::IMPORT, "ImportRequest", "ImportResponse"),
    (Method::VALIDATE_DATA, "DataRequest", "Diagnostics"),
    (Method::READ_DATA, "DataRequest", "DataResponse"),
    (Method::STOP, "()", "()"),
    (Method::SHUTDOWN, "()", "()"),
    (Method::STDIO, "()", "()"),
    (Method::HEALTH, "HealthRequest", "()"),
];

/// These are newer than the plugin that speaks protocol 6.
const LIST_CALLS: &[(Method, &str, &str)] = &[
    (Method::VALIDATE_LIST, "DataRequest", "Diagnostics"),
    (Method::LIST, "ListRequest", "ListEvent"),
];

/// The structs that we decode later from a `bytes` field, each with its message.
const DECODED_LATER: &[(&str, &str)] = &[
    ("Schema", "Schema"),
    ("IdentitySchema", "ResourceIdentitySchema"),
    ("Attribute", "Schema.Attribute"),
];

#[tokio::test]
async fn every_field_has_the_name_number_and_type_that_plugins_declare() -> Result<()> {
    let mut checker = Checker {
        structs: our_structs(),
        messages: BTreeMap::new(),
        checked: BTreeSet::new(),
    };
    for (group, name, protocol, package, attribute) in [
        (
            Group::Base,
            "random",
            Protocol::V5,
            "tfplugin5",
            "AttributeV5",
        ),
        (
            Group::V6,
            "kubernetes",
            Protocol::V6,
            "tfplugin6",
            "AttributeV6",
        ),
    ] {
        let binary = upjet_testkit::plugin(group, name).await?;
        let launcher = Launcher::new(Origin::Binary(binary), PluginOptions::default());
        let connection = launcher
            .connect(None, crate::environment::Tuning::Nothing)
            .await?;
        assert_eq!(connection.protocol(), protocol);
        let lists = LIST_CALLS.iter().filter(|_| protocol == Protocol::V5);
        for &(method, request, response) in CALLS.iter().chain(lists) {
            let rpc = checker.describe(&connection, method).await?;
            checker.check(request, &rpc.input_type);
            checker.check(response, &rpc.output_type);
        }
        for (ours, message) in DECODED_LATER {
            checker.check(ours, &format!(".{package}.{message}"));
        }
        checker.check(attribute, &format!(".{package}.Schema.Attribute"));
        connection.close().await;
    }
    let all: BTreeSet<_> = checker.structs.into_keys().collect();
    assert_eq!(checker.checked, all, "every struct must be checked");
    Ok(())
}

/// A field as our source declares it.
#[derive(Clone, Copy)]
struct OurField {
    name: &'static str,
    rust_type: &'static str,
    /// The text inside `#[prost(...)]`.
    attribute: &'static str,
}

/// Reads the structs from the source, because prost keeps no names or tags for run time.
fn our_structs() -> BTreeMap<&'static str, Vec<OurField>> {
    let sources = [include_str!("calls.rs"), include_str!("schemas.rs")];
    let mut structs = BTreeMap::new();
    for source in sources {
        for declaration in source.split("pub(crate) struct ").skip(1) {
            let (name, rest) = declaration.split_once(" {").unwrap();
            let (body, _) = rest.split_once("\n}").unwrap();
            let fields = body.split("#[prost(").skip(1).map(our_field);
            structs.insert(name, fields.collect());
        }
    }
    structs
}

fn our_field(text: &'static str) -> OurField {
    let (attribute, rest) = text.split_once(")]").unwrap();
    let (_, rest) = rest.split_once("pub(crate) ").unwrap();
    let (name, rest) = rest.split_once(": ").unwrap();
    let (rust_type, _) = rest.split_once(',').unwrap();
    OurField {
        name: name.trim_start_matches("r#"),
        rust_type: rust_type.trim_end_matches('>').rsplit('<').next().unwrap(),
        attribute,
    }
}

struct Checker {
    structs: BTreeMap<&'static str, Vec<OurField>>,
    /// The fields of the plugins' messages, by names such as `.tfplugin5.Schema.Block`.
    messages: BTreeMap<String, Vec<FieldDescriptor>>,
    checked: BTreeSet<&'static str>,
}

impl Checker {
    /// Asks the plugin about `method`, and keeps the messages of the file that declares it.
    async fn describe(
        &mut self,
        connection: &Connection,
        method: Method,
    ) -> Result<MethodDescriptor> {
        let path = method.path(connection.protocol());
        let (service, name) = path[1..].split_once('/').unwrap();
        let request = ReflectionRequest {
            file_containing_symbol: service.into(),
        };
        let response: ReflectionResponse = connection.call(REFLECTION, request).await?;
        let file = response.files.expect(path).files.remove(0);
        self.add_messages(&format!(".{}", file.package), file.messages);
        let is_wanted = |it: &ServiceDescriptor| service == format!("{}.{}", file.package, it.name);
        let service = file.services.into_iter().find(is_wanted).expect(path);
        let found = service.methods.into_iter().find(|it| it.name == name);
        Ok(found.expect(path))
    }

    fn add_messages(&mut self, scope: &str, messages: Vec<MessageDescriptor>) {
        for message in messages {
            let name = format!("{scope}.{}", message.name);
            self.add_messages(&name, message.nested);
            self.messages.insert(name, message.fields);
        }
    }

    /// Checks the struct `ours`, and the structs inside it, against `message`.
    fn check(&mut self, ours: &'static str, message: &str) {
        let mut pending = vec![(ours, message.to_owned())];
        let mut seen = BTreeSet::new();
        while let Some((ours, message)) = pending.pop() {
            if ours == "()" || seen.contains(&(ours, message.clone())) {
                continue;
            }
            for field in &self.structs[ours] {
                let place = format!("{ours}.{} in {message}", field.name);
                let mut declared = self.messages[&message].iter();
                let theirs = declared.find(|it| it.name == field.name);
                // These are newer than the plugin that speaks protocol 6.
                if theirs.is_none()
                    && ["deprecation_message", "list_resource_schemas"].contains(&field.name)
                    && message.contains("tfplugin6")
                {
                    continue;
                }
                let theirs = theirs.expect(&place);
                assert_same_encoding(field, theirs, &place);
                if field.attribute.starts_with("message") {
                    pending.push((field.rust_type, theirs.type_name.clone()));
                }
            }
            self.checked.insert(ours);
            seen.insert((ours, message));
        }
    }
}

fn assert_same_encoding(ours: &OurField, theirs: &FieldDescriptor, place: &str) {
    const LABEL_REPEATED: i32 = 3;
    let tag = format!("tag = \"{}\"", theirs.number);
    assert!(ours.attribute.ends_with(&tag), "{place} needs {tag}");
    let is_repeated = ours.attribute.contains("repeated");
    assert_eq!(is_repeated, theirs.label == LABEL_REPEATED, "{place}");
    // The numbers are those of `FieldDescriptorProto.Type`.
    let allowed: &[&str] = match theirs.r#type {
        3 => &["int64"],
        8 => &["bool"],
        9 => &["string"],
        11 => &["message", "bytes"],
        12 => &["bytes"],
        // An enum.
        14 => &["int32"],
        _ => &[],
    };
    let fits = allowed.iter().any(|kind| ours.attribute.starts_with(kind));
    assert!(fits, "{place} must be one of {allowed:?}");
}

const REFLECTION: Method =
    Method::common("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo");

#[derive(Message)]
struct ReflectionRequest {
    #[prost(string, tag = "4")]
    file_containing_symbol: String,
}

#[derive(Message)]
struct ReflectionResponse {
    #[prost(message, tag = "4")]
    files: Option<FileDescriptors>,
}

#[derive(Message)]
struct FileDescriptors {
    #[prost(message, repeated, tag = "1")]
    files: Vec<FileDescriptor>,
}

#[derive(Message)]
struct FileDescriptor {
    #[prost(string, tag = "2")]
    package: String,
    #[prost(message, repeated, tag = "4")]
    messages: Vec<MessageDescriptor>,
    #[prost(message, repeated, tag = "6")]
    services: Vec<ServiceDescriptor>,
}

#[derive(Message)]
struct MessageDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    fields: Vec<FieldDescriptor>,
    #[prost(message, repeated, tag = "3")]
    nested: Vec<MessageDescriptor>,
}

#[derive(Message)]
struct FieldDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, tag = "3")]
    number: i32,
    #[prost(int32, tag = "4")]
    label: i32,
    #[prost(int32, tag = "5")]
    r#type: i32,
    #[prost(string, tag = "6")]
    type_name: String,
}

#[derive(Message)]
struct ServiceDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    methods: Vec<MethodDescriptor>,
}

#[derive(Message)]
struct MethodDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    input_type: String,
    #[prost(string, tag = "3")]
    output_type: String,
}
