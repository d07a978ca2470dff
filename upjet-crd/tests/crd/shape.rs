use serde_json::{Value as Json, json};
use tokio::sync::OnceCell;
use upjet_core::{
    Block, Catalog, ConfigSpec, CustomConfig, Field, Mode, Nested, Nesting, Scope, Settings, Shape,
    Type,
    settings::{ExternalName, Reference},
};
use upjet_crd::{CrdError, crds, each_crd, managed_crd};
use upjet_testkit::Cluster;

use crate::{catalog, kind};

fn shop() -> Catalog {
    let user = Block::new()
        .field("login", Field::required(Type::String))
        .field("token", Field::required(Type::String).sensitive())
        .field("joined", Field::computed(Type::String));
    let database = Block::new()
        .field("name", Field::required(Type::String))
        .field("region", Field::required(Type::String))
        .field(
            "size",
            Field::required(Type::Number).describe("In GiB. Terraform rounds it. At least one."),
        )
        .field("namespace", Field::required(Type::String))
        .field("anything", Field::required(Type::Dynamic))
        .field("password", Field::required(Type::String).sensitive())
        .field(
            "keys",
            Field::optional(Type::list(Type::String)).sensitive(),
        )
        .field(
            "headers",
            Field::optional(Type::map(Type::String)).sensitive(),
        )
        .field("network_id", Field::required(Type::String))
        .field("peers", Field::optional(Type::set(Type::String)))
        .field("tags", Field::optional(Type::map(Type::String)))
        .field(
            "owner",
            Field::optional(Shape::Block(
                Nested::new(Nesting::List, user.clone()).at_most(1),
            )),
        )
        .field(
            "user",
            Field::optional(Shape::Block(Nested::new(Nesting::Set, user))),
        );
    let settings = Settings::new()
        .external_name(
            ExternalName::argument("name").template(
                "{{ .parameters.region }}/{{ .external_name }}"
                    .parse()
                    .unwrap(),
            ),
        )
        .reference("network_id", Reference::to("shop_network"))
        .reference("peers", Reference::to("shop_network"));
    let zone = Block::new()
        .field("name", Field::required(Type::String))
        .field("open", Field::computed(Type::Bool));
    catalog(
        "shop",
        vec![
            kind(Mode::Resource, "shop_database", database, settings),
            kind(
                Mode::Resource,
                "shop_network",
                Block::new(),
                Settings::new(),
            ),
            kind(Mode::DataSource, "shop_zone", zone, Settings::new()),
        ],
    )
}

fn database(scope: Scope) -> Json {
    let shop = shop();
    managed_crd(&shop, &shop.kinds[0], scope).unwrap()
}

/// The schema at a dotted path of properties, where `*` stands for the items of an array.
fn at<'a>(crd: &'a Json, path: &str) -> &'a Json {
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    path.split('.').fold(root, |schema, name| {
        if name == "*" {
            &schema["items"]
        } else {
            &schema["properties"][name]
        }
    })
}

fn names(schema: &Json) -> String {
    let mut names: Vec<_> = schema["properties"]
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect();
    names.sort_unstable();
    names.join(" ")
}

async fn admit(api_version: &str, kind: &str, spec: Json) -> Result<Json, String> {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let cluster = Cluster::shared().await.unwrap();
    INSTALLED
        .get_or_init(async || {
            let documents: Vec<_> = crds(&shop()).unwrap().iter().map(Json::to_string).collect();
            cluster.apply(&documents.join("\n---\n")).await.unwrap();
        })
        .await;
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "one"}, "spec": spec});
    cluster
        .dry_run(&object.to_string())
        .await
        .map(|mut all| all[0]["spec"].take())
        .map_err(|error| error.to_string())
}

#[test]
fn configs_and_usages_come_before_the_kinds_in_both_scopes() {
    let line = |crd: &Json| {
        format!("{} {}", crd["metadata"]["name"], crd["spec"]["scope"]).replace('"', "")
    };
    assert_eq!(
        crds(&shop())
            .unwrap()
            .iter()
            .map(line)
            .take(7)
            .collect::<Vec<_>>(),
        [
            "providerconfigs.shop.example.org Cluster",
            "providerconfigs.shop.m.example.org Namespaced",
            "clusterproviderconfigs.shop.m.example.org Cluster",
            "providerconfigusages.shop.example.org Cluster",
            "providerconfigusages.shop.m.example.org Namespaced",
            "databases.shop.shop.example.org Cluster",
            "databases.shop.shop.m.example.org Namespaced",
        ]
    );
}

#[test]
fn each_section_has_its_own_fields() {
    let crd = database(Scope::Cluster);
    let arguments = "anything headersSecretRef keysSecretRef namespace networkId networkIdRef networkIdSelector owner \
                     passwordSecretRef peers peersRefs peersSelector region size tags user";
    assert_eq!(names(at(&crd, "spec.forProvider")), arguments);
    assert_eq!(
        names(at(&crd, "spec.initProvider")),
        arguments.replace("region ", ""),
        "without identifiers"
    );
    assert_eq!(
        names(at(&crd, "status.atProvider")),
        "anything id name namespace networkId owner peers region size tags user"
    );
    assert_eq!(
        names(at(&crd, "spec.forProvider.user.*")),
        "login tokenSecretRef"
    );
    assert_eq!(names(at(&crd, "status.atProvider.owner")), "joined login");
    assert_eq!(at(&crd, "spec.forProvider")["required"], json!(["region"]));
    assert!(at(&crd, "spec.initProvider")["required"].is_null());
    assert!(at(&crd, "spec.initProvider.owner")["required"].is_null());
}

#[test]
fn only_cluster_scoped_objects_name_a_secrets_namespace() {
    let [cluster, namespaced] = Scope::ALL.map(database);
    for (path, in_cluster, in_namespace) in [
        (
            "spec.forProvider.passwordSecretRef",
            "key name namespace",
            "key name",
        ),
        (
            "spec.forProvider.keysSecretRef.*",
            "key name namespace",
            "key name",
        ),
        (
            "spec.forProvider.headersSecretRef",
            "name namespace",
            "name",
        ),
        ("spec.writeConnectionSecretToRef", "name namespace", "name"),
        (
            "spec.forProvider.peersRefs.*",
            "name policy",
            "name namespace policy",
        ),
        ("spec.providerConfigRef", "name policy", "kind name"),
    ] {
        assert_eq!(
            [names(at(&cluster, path)), names(at(&namespaced, path))],
            [in_cluster, in_namespace],
            "{path}"
        );
    }
}

#[test]
fn markers_columns_and_descriptions_are_there() {
    let crd = database(Scope::Namespaced);
    assert_eq!(
        at(&crd, "spec.forProvider.peers")["x-kubernetes-list-type"],
        "set"
    );
    assert!(at(&crd, "spec.forProvider.user")["x-kubernetes-list-type"].is_null());
    assert_eq!(
        at(&crd, "spec.forProvider.tags")["x-kubernetes-map-type"],
        "granular"
    );
    assert_eq!(
        at(&crd, "spec.forProvider.size")["description"],
        "Required. In GiB. At least one."
    );
    assert_eq!(
        crd["spec"]["names"]["categories"],
        json!(["crossplane", "managed", "shop"])
    );
    let columns = crd["spec"]["versions"][0]["additionalPrinterColumns"]
        .as_array()
        .unwrap();
    assert_eq!(
        columns.iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["SYNCED", "READY", "EXTERNAL-NAME", "AGE"]
    );
    assert!(
        crd["spec"]["conversion"].is_null(),
        "one version needs no webhook"
    );
}

#[tokio::test]
async fn required_arguments_are_needed_unless_the_resource_is_only_observed() {
    let admit = |spec| admit("shop.shop.m.example.org/v1alpha1", "Database", spec);
    let error = admit(json!({"forProvider": {"region": "north"}}))
        .await
        .unwrap_err();
    for field in ["namespace", "passwordSecretRef", "size"] {
        assert!(
            error.contains(&format!("spec.forProvider.{field} is a required parameter")),
            "{error}"
        );
    }
    assert!(
        !error.contains("networkId"),
        "a reference can fill it: {error}"
    );

    let given = json!({"region": "north", "namespace": "a", "passwordSecretRef": {"name": "a", "key": "b"}});
    admit(json!({"forProvider": given, "initProvider": {"size": 1.5, "anything": [{"a": 1}]}}))
        .await
        .unwrap();
    admit(json!({"managementPolicies": ["Observe"], "forProvider": {"region": "north"}}))
        .await
        .unwrap();
    let error = admit(json!({"managementPolicies": ["Observe"], "forProvider": {}}))
        .await
        .unwrap_err();
    assert!(
        error.contains("spec.forProvider.region: Required value"),
        "{error}"
    );
}

#[tokio::test]
async fn the_api_server_fills_in_crossplanes_defaults() {
    let spec = admit(
        "shop.shop.example.org/v1alpha1",
        "Network",
        json!({"forProvider": {}}),
    )
    .await
    .unwrap();
    let config = json!({"name": "default"});
    assert_eq!(
        spec,
        json!({"forProvider": {}, "managementPolicies": ["*"], "deletionPolicy": "Delete", "providerConfigRef": config})
    );
    let spec = admit(
        "shop.shop.m.example.org/v1alpha1",
        "Network",
        json!({"forProvider": {}}),
    )
    .await
    .unwrap();
    let config = json!({"kind": "ClusterProviderConfig", "name": "default"});
    assert_eq!(
        spec,
        json!({"forProvider": {}, "managementPolicies": ["*"], "providerConfigRef": config})
    );
}

#[tokio::test]
async fn a_data_source_always_needs_its_required_arguments() {
    let admit = |spec| admit("shop.shop.example.org/v1alpha1", "Zone", spec);
    admit(json!({"forProvider": {"name": "a"}})).await.unwrap();
    let error = admit(json!({"managementPolicies": ["Observe"], "forProvider": {}}))
        .await
        .unwrap_err();
    assert!(
        error.contains("spec.forProvider.name: Required value"),
        "{error}"
    );
    let error = admit(json!({"forProvider": {"name": "a"}, "initProvider": {}}))
        .await
        .unwrap_err();
    assert!(error.contains("initProvider"), "{error}");
}

#[tokio::test]
async fn a_provider_config_keeps_its_free_form_configuration() {
    let admit = |spec| admit("shop.m.example.org/v1beta1", "ClusterProviderConfig", spec);
    let spec = json!({"credentials": {"source": "None"}, "configuration": {"endpoints": [{"max_tries": 2}]}});
    assert_eq!(admit(spec.clone()).await.unwrap(), spec);
    let error = admit(json!({"credentials": {"source": "Vault"}}))
        .await
        .unwrap_err();
    assert!(
        error.contains("spec.credentials.source: Unsupported value"),
        "{error}"
    );
}

#[test]
fn an_authors_config_fields_replace_the_free_form_ones() {
    #[derive(serde::Deserialize)]
    struct Own;
    impl ConfigSpec for Own {
        fn fields() -> Block {
            Block::new().field("base_url", Field::required(Type::String))
        }

        fn provider_block(self, _: Option<&[u8]>) -> upjet_core::Result<Json> {
            Ok(Json::Null)
        }
    }
    let mut shop = shop();
    shop.config.custom = Some(CustomConfig::of::<Own>().unwrap().into());
    let crd = &crds(&shop).unwrap()[0];
    assert_eq!(names(at(crd, "spec")), "baseUrl credentials");
    assert_eq!(
        at(crd, "spec")["required"],
        json!(["baseUrl", "credentials"])
    );
}

fn wide(type_name: &str, fields: usize, description: &str) -> std::sync::Arc<upjet_core::Kind> {
    let field = || Field::optional(Type::String).describe(description);
    let block = (0..fields).fold(Block::new(), |block, index| {
        block.field(format!("field{index}"), field())
    });
    kind(
        Mode::Resource,
        type_name,
        block.field("description", field()),
        Settings::new(),
    )
}

#[tokio::test]
async fn a_large_kind_loses_its_descriptions_and_is_stored() {
    let large = catalog("large", vec![wide("large_thing", 1000, &"<".repeat(100))]);
    let crd = managed_crd(&large, &large.kinds[0], Scope::Cluster).unwrap();
    assert_eq!(
        at(&crd, "spec.forProvider.description"),
        &json!({"type": "string"})
    );
    Cluster::shared()
        .await
        .unwrap()
        .apply_value(&crd)
        .await
        .unwrap();
}

#[test]
fn a_kind_that_cannot_be_stored_is_refused_and_the_others_go_on() {
    let huge = catalog(
        "huge",
        vec![wide("huge_a", 20_000, ""), wide("huge_b", 1, "")],
    );
    let outcomes: Vec<Result<Json, CrdError>> = each_crd(&huge).skip(5).collect();
    assert_eq!(
        outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [false, false, true, true]
    );
    let error = outcomes[0].as_ref().unwrap_err().to_string();
    assert!(
        error.starts_with("huge_a: its CRD takes at least") && error.ends_with("at most 1504 KiB"),
        "{error}"
    );
}
