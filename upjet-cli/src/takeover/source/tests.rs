//! A small provider in the form that upjet generates.

use std::sync::Arc;

use tempfile::TempDir;
use upjet::{Block, Field, Json, Type, json, model::Schema};

use super::*;

const GROUP: &str = r#"package v1

const (
	CRDGroup   = "mq.acme.example.org"
	CRDVersion = "v1"
)
"#;

/// The fields that only a Queue has.
const QUEUE_FIELDS: &str = r#"
	// +crossplane:generate:reference:type=example.org/acme/apis/mq/v1.Broker
	BrokerID *string `json:"brokerId,omitempty" tf:"broker_id,omitempty"`
	BrokerIDRef *v1.Reference `json:"brokerIdRef,omitempty" tf:"-"`
	BrokerIDSelector *v1.Selector `json:"brokerIdSelector,omitempty" tf:"-"`

	// +crossplane:generate:reference:type=Topic
	// +crossplane:generate:reference:extractor=github.com/crossplane/upjet/v2/pkg/resource.ExtractParamPath("url",true)
	Feed *string `json:"feed,omitempty" tf:"feed,omitempty"`
	FeedRef *v1.Reference `json:"feedRef,omitempty" tf:"-"`
	FeedSelector *v1.Selector `json:"feedSelector,omitempty" tf:"-"`

	// +crossplane:generate:reference:type=Topic
	// +crossplane:generate:reference:extractor=example.org/acme/config.Prefixed()
	Sink *string `json:"sink,omitempty" tf:"sink,omitempty"`
	SinkRef *v1.Reference `json:"sinkRef,omitempty" tf:"-"`
	SinkSelector *v1.Selector `json:"sinkSelector,omitempty" tf:"-"`

	// +crossplane:generate:reference:type=Topic
	// +crossplane:generate:reference:extractor=example.org/acme/config.Opaque()
	Spill *string `json:"spill,omitempty" tf:"spill,omitempty"`
	SpillRef *v1.Reference `json:"spillRef,omitempty" tf:"-"`
	SpillSelector *v1.Selector `json:"spillSelector,omitempty" tf:"-"`

	AutoGeneratePassword *bool `json:"autoGeneratePassword,omitempty" tf:"-"`
	PasswordSecretRef *v1.SecretKeySelector `json:"passwordSecretRef,omitempty" tf:"-"`
"#;

const CONFIG: &str = r#"package config

import (
	"github.com/crossplane/crossplane-runtime/v2/pkg/fieldpath"
	"github.com/crossplane/upjet/v2/pkg/config"
)

var names = map[string]config.ExternalName{
	"acme_broker": config.IdentifierFromProvider,
	"acme_queue":  config.TemplatedStringAsIdentifier("name", "{{ .parameters.broker_id }}/{{ .external_name }}"),
	"acme_topic":  byHand(),
}

func byHand() config.ExternalName {
	name := config.NameAsIdentifier
	name.GetIDFn = lookUp
	return name
}

func Provider() *config.Provider {
	p := config.NewProvider(config.WithDefaultResourceOptions(from(names)))
	p.AddResourceConfigurator("acme_broker", func(r *config.Resource) {
		r.TerraformCustomDiff = quiet
		r.Sensitive.AdditionalConnectionDetailsFn = keys
	})
	return p
}

func Prefixed() reference.ExtractValueFn {
	return func(mg resource.Managed) string {
		paved, err := fieldpath.PaveObject(mg)
		if err != nil {
			return ""
		}
		url, _ := paved.GetString("status.atProvider.url")
		return "topics/" + url
	}
}

func Opaque() reference.ExtractValueFn {
	return func(mg resource.Managed) string { return digest.Of(mg) }
}
"#;

const CONFIG_TYPES: &str = r#"package v1beta1

type ProviderConfigSpec struct {
	Server string `json:"serverUrl"`
	// +kubebuilder:default="pods"
	Mount *string `json:"mount,omitempty"`
}

// +kubebuilder:resource:scope=Cluster
type ProviderConfig struct {
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec ProviderConfigSpec `json:"spec"`
}

const (
	Group   = "acme.example.org"
	Version = "v1beta1"
)
"#;

const SETUP: &str = r#"package clients

import "os"

func Builder() terraform.SetupFn {
	return func(ctx context.Context, kube client.Client, mg resource.Managed) (terraform.Setup, error) {
		setup := terraform.Setup{}
		spec, _ := resolve.Config(ctx, kube, mg)
		setup.Configuration["address"] = spec.Server
		switch spec.Credentials.Source {
		case "Pod":
			token, _ := os.ReadFile("/run/token")
			setup.Configuration["token"] = string(token)
		}
		return setup, nil
	}
}
"#;

fn types_of(kind: &str, fields: &str) -> String {
    format!(
        r#"package v1

type {kind}Parameters struct {{{fields}}}

type {kind}Observation struct {{
	ID *string `json:"id,omitempty" tf:"id,omitempty"`
	URL *string `json:"url,omitempty" tf:"url,omitempty"`
}}

type {kind}Spec struct {{
	v1.ResourceSpec `json:",inline"`
	ForProvider {kind}Parameters `json:"forProvider"`
}}

type {kind}Status struct {{
	AtProvider {kind}Observation `json:"atProvider,omitempty"`
}}

// +kubebuilder:storageversion

// {kind} is a kind.
// +kubebuilder:resource:scope=Cluster,categories={{crossplane,managed}}
type {kind} struct {{
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec {kind}Spec `json:"spec"`
	Status {kind}Status `json:"status,omitempty"`
}}
"#
    )
}

/// The files of the checkout, by their paths.
fn checkout() -> Vec<(String, String)> {
    let files = [
        ("go.mod", "module example.org/acme\n"),
        ("Makefile", "export TERRAFORM_PROVIDER_VERSION ?= 1.4.2\n"),
        ("apis/mq/v1/zz_groupversion_info.go", GROUP),
        ("apis/v1beta1/types.go", CONFIG_TYPES),
        ("config/provider.go", CONFIG),
        ("internal/clients/acme.go", SETUP),
    ];
    let mut files = files
        .map(|(path, text)| (path.into(), text.into()))
        .to_vec();
    for kind in ["Broker", "Login", "Queue", "Retired", "Topic"] {
        let lower = kind.to_lowercase();
        let fields = if kind == "Queue" { QUEUE_FIELDS } else { "" };
        let path = |ending| format!("apis/mq/v1/zz_{lower}_{ending}.go");
        files.push((path("types"), types_of(kind, fields)));
        if kind != "Login" {
            let method = format!("func (mg *{kind}) GetTerraformResourceType() string");
            let text = format!("package v1\n\n{method} {{\n\treturn \"acme_{lower}\"\n}}\n");
            files.push((path("terraformed"), text));
        }
    }
    files
}

fn schemas() -> ProviderSchema {
    let text = || Field::optional(Type::String);
    let plain = Block::new()
        .field("id", Field::computed(Type::String))
        .field("url", Field::computed(Type::String));
    let named = plain.clone().field("name", Field::required(Type::String));
    let mut queue = named.clone().field("password", text().sensitive());
    for name in ["broker_id", "feed", "sink", "spill"] {
        queue = queue.field(name, text());
    }
    let mut schemas = ProviderSchema::default();
    schemas.provider = Block::new().field("address", text()).field("token", text());
    for (name, block) in [
        ("acme_broker", plain),
        ("acme_queue", queue),
        ("acme_topic", named),
    ] {
        let schema = Arc::new(Schema::new(name, 0, block));
        schemas.resources.insert(name.into(), schema);
    }
    schemas
}

fn write(files: &[(String, String)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (path, text) in files {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

fn read(files: &[(String, String)]) -> Result<Inferred> {
    infer(write(files).path(), "acme", None, &schemas())
}

/// The checkout, with `change` made to each file whose path holds `part`.
fn altered(part: &str, change: impl Fn(&str) -> String) -> Vec<(String, String)> {
    let mut files = checkout();
    for (_, text) in files.iter_mut().filter(|(path, _)| path.contains(part)) {
        *text = change(text);
    }
    files
}

fn settings(inferred: &Inferred, type_name: &str) -> Json {
    json!(inferred.kinds[type_name].settings)
}

#[test]
fn references_take_what_their_extractors_take() {
    let queue = settings(&read(&checkout()).unwrap(), "acme_queue");
    let expected = json!({
        "broker_id": {"type": "acme_broker"},
        "feed": {"type": "acme_topic", "attribute": "url"},
        "sink": {"type": "acme_topic", "attribute": "url", "format": "topics/{{ .value }}"},
        "spill": {"type": "acme_topic", "unconfirmed": true},
    });
    assert_eq!(queue["references"], expected);
    let generated = &queue["fields"]["password"]["generateWhen"];
    assert_eq!(generated, "autoGeneratePassword");
}

#[test]
fn only_a_standard_constructor_gives_a_certain_name() {
    let inferred = read(&checkout()).unwrap();
    let names = ["acme_broker", "acme_queue", "acme_topic"]
        .map(|type_name| settings(&inferred, type_name)["externalName"].take());
    let template = "{{ .parameters.broker_id }}/{{ .external_name }}";
    let expected = [
        Json::Null,
        json!({"argument": "name", "template": template}),
        json!({"argument": "name", "uncertain": true}),
    ];
    assert_eq!(names, expected);
}

#[test]
fn code_that_may_change_a_name_makes_it_uncertain() {
    let configurator = |body: &str| {
        format!(
            "p.AddResourceConfigurator(\"acme_queue\", func(r *config.Resource) {{\n{body}\n}})"
        )
    };
    let option =
        "return p\n}\nfunc option() config.ResourceOption {\nreturn func(r *config.Resource)";
    for code in [
        configurator("if r.Name == chosen { r.ExternalName = config.IdentifierFromProvider }"),
        configurator("if chosen { func() { r.ExternalName = config.IdentifierFromProvider }() }"),
        configurator("name := config.IdentifierFromProvider; own(&name); r.ExternalName = name"),
        configurator("r.ExternalName.GetIDFn = own").replace("\"acme_queue\"", "chosen"),
        format!("{option} {{ r.ExternalName.GetIDFn = own }}"),
        format!("{option} {{ if chosen {{ r.ExternalName = config.NameAsIdentifier }} }}"),
    ] {
        let change = |text: &str| text.replace("return p\n", &format!("{code}\nreturn p\n"));
        let inferred = read(&altered("config/", change)).unwrap();
        assert!(!inferred.report().contains("does not parse"), "{code}");
        let name = &inferred.kinds["acme_queue"].settings.external_name;
        assert!(name.uncertain, "{code}");
    }
}

#[test]
fn a_configurator_of_unknown_types_is_reported() {
    let change = |text: &str| text.replace("Configurator(\"acme_broker\"", "Configurator(chosen");
    let report = read(&altered("config/", change)).unwrap().report();
    let expected = "config: a configurator whose types are not known has hand-written connection";
    assert!(report.contains(expected), "{report}");
}

#[test]
fn a_piece_of_a_value_is_certain_only_if_it_is_the_last() {
    for (index, is_certain) in [("len(pieces)-1", true), ("1", false)] {
        let code = format!("pieces := strings.Split(url, \"/\")\nreturn pieces[{index}]");
        let change = |text: &str| text.replace("return \"topics/\" + url", &code);
        let inferred = read(&altered("config/", change)).unwrap();
        let sink = &inferred.kinds["acme_queue"].settings.references["sink"];
        assert_eq!(!sink.unconfirmed, is_certain, "{index}");
    }
}

#[test]
fn the_setup_function_gives_the_mapping_and_the_makefile_the_version() {
    let expected = json!({
        "arguments": {
            "address": {"field": "serverUrl"},
            "token": {"file": "/run/token", "whenSource": "Pod"},
        },
        "crdDefaults": {"mount": "pods"},
    });
    let mapping = read(&checkout()).unwrap().config;
    assert_eq!(json!(mapping), expected);
    let is_accepted = |mount| {
        mapping
            .check_fields(&json!({"mount": mount}), "Pod")
            .is_ok()
    };
    assert_eq!((is_accepted("pods"), is_accepted("other")), (true, false));
    let version = pinned_version(write(&checkout()).path());
    assert_eq!(version.as_deref(), Some("1.4.2"));
}

#[test]
fn the_report_names_what_is_not_carried_over_and_puts_the_dangerous_first() {
    let report = read(&checkout()).unwrap().report();
    let mut rest = report.as_str();
    for expected in [
        "logins.mq.acme.example.org",
        "the plugin has no acme_retired",
        "connection keys, which are not published (1):\n  Broker.mq",
        "where Go left it (1):\n  Broker.mq",
        "uncertain form (1):\n  Topic.mq",
        "confirm their attribute (1):\n  Queue.mq",
    ] {
        let found = rest.split_once(expected);
        rest = found.unwrap_or_else(|| panic!("{expected}\n{report}")).1;
    }
}

#[test]
fn a_file_that_does_not_parse_is_named_and_costs_only_what_it_holds() {
    let broken = |text: &str| format!("{text}\nfunc ((\n");
    let inferred = read(&altered("zz_broker_types", broken)).unwrap();
    assert!(inferred.report().contains("zz_broker_types.go: line"));
    assert!(inferred.kinds.keys().eq(["acme_queue", "acme_topic"]));

    let inferred = read(&altered("config/", broken)).unwrap();
    assert!(inferred.report().contains("provider.go: line"));
    assert_eq!(inferred.kinds.len(), 3);
    for kind in inferred.kinds.values() {
        assert!(kind.settings.external_name.uncertain, "{}", kind.name);
    }
}

#[test]
fn a_folder_that_is_no_upjet_provider_is_named() {
    for unwanted in ["apis/", "_terraformed"] {
        let mut files = checkout();
        files.retain(|(path, _)| !path.contains(unwanted));
        let dir = write(&files);
        let error = infer(dir.path(), "acme", None, &schemas()).err().unwrap();
        let expected = format!("{}: it is no ", dir.path().display());
        assert!(error.to_string().starts_with(&expected), "{error}");
    }
}

#[test]
fn a_checkout_means_the_same_however_it_is_saved() {
    let all = |inferred: Inferred| {
        let kinds = inferred.kinds.values().map(|kind| &kind.settings);
        json!([
            kinds.collect::<Vec<_>>(),
            inferred.config,
            inferred.report()
        ])
    };
    let saved = altered("", |text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(all(read(&saved).unwrap()), all(read(&checkout()).unwrap()));
    assert!(pinned_version(write(&saved).path()).is_some());
}

#[test]
fn no_configuration_causes_a_panic_or_an_endless_evaluation() {
    let endless = "func byHand() config.ExternalName { return pair(byHand(), byHand()) }\nfunc x(";
    let nested = format!(
        "{}config.NameAsIdentifier{}",
        "(".repeat(50_000),
        ")".repeat(50_000)
    );
    for (from, to) in [
        ("func byHand(", endless),
        ("config.NameAsIdentifier", &nested),
    ] {
        let inferred = read(&altered("config/", |text| text.replace(from, to))).unwrap();
        let name = &inferred.kinds["acme_topic"].settings.external_name;
        assert!(name.uncertain);
    }
    let dir = write(&checkout());
    upjet_testkit::fuzz(&[CONFIG, SETUP], |text| {
        for path in ["config/provider.go", "internal/clients/acme.go"] {
            fs::write(dir.path().join(path), text).unwrap();
        }
        let inferred = infer(dir.path(), "acme", None, &schemas()).unwrap();
        assert!(inferred.kinds.contains_key("acme_broker"));
    });
}
