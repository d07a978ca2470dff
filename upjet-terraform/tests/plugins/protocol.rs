//! What goes over the wire, in both protocols.

use std::fs;

use serde_json::{Value as Json, json};
use upjet_core::{
    Field, Identity, Instance, Path, Provider, Result, Schema, Selection, Shape, Type, Value, json,
};
use upjet_terraform::{Plugin, PluginOptions};
use upjet_testkit::{Cluster, Group, Moto};

use crate::support::{Resource, complete, credentials, empty, plugin};

#[tokio::test]
async fn a_file_is_created_found_missing_and_destroyed() -> Result<()> {
    let (plugin, dir) = (
        plugin("local", PluginOptions::default()).await?,
        tempfile::tempdir()?,
    );
    let file = Resource::of(&plugin, "local_file", &empty()).await?;
    let path = dir.path().join("greeting");
    let config = json!({"filename": path, "content": "héllo"});

    let created = file.create(&config).await?;
    assert_eq!(fs::read_to_string(&path)?, "héllo");
    assert_eq!(
        file.plan(&file.read(&created).await?, &config)
            .await?
            .planned
            .state,
        created.state
    );

    let edited = file
        .plan(&created, &json!({"filename": path, "content": "bye"}))
        .await?;
    assert_eq!(edited.requires_replace, [Path::attribute("content")]);
    assert_eq!(edited.planned.state.get("id"), &Value::Unknown);

    assert!(file.change(&created, &Json::Null).await?.state.is_null());
    assert!(!path.exists());
    assert!(file.read(&created).await?.state.is_null());
    Ok(())
}

#[tokio::test]
async fn only_the_selected_schemas_are_kept_and_no_process_stays() -> Result<()> {
    let plugin = plugin("random", PluginOptions::default()).await?;
    let some = plugin
        .schema(&Selection::resources([
            "random_password",
            "random_nonsense",
        ]))
        .await?;
    assert_eq!(
        some.resources.keys().collect::<Vec<_>>(),
        ["random_password"]
    );
    assert!(some.type_names.contains(&"random_pet".to_owned()));
    let fields = &some.resources["random_password"].block().fields;
    assert!(fields["length"].required && fields["number"].deprecated);
    assert!(
        fields["result"].sensitive && fields["result"].computed && !fields["result"].is_argument()
    );

    assert_eq!(
        plugin
            .schema(&Selection::everything())
            .await?
            .resources
            .len(),
        some.type_names.len()
    );
    assert_eq!(plugin.stats().processes, 0);
    Ok(())
}

#[tokio::test]
async fn errors_name_their_field_and_warnings_are_dropped() -> Result<()> {
    let plugin = plugin("random", PluginOptions::default()).await?;
    let password = Resource::of(&plugin, "random_password", &empty()).await?;
    password
        .validate(&json!({"length": 8, "number": true}))
        .await
        .expect("a deprecated argument only warns");
    let error = password.validate(&json!({"length": 0})).await.unwrap_err();
    assert_eq!(error.diagnostics()[0].path, Path::attribute("length"));
    assert!(error.to_string().contains("at least 1"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_refused_apply_is_certain() -> Result<()> {
    let (plugin, obstacle) = (
        plugin("local", PluginOptions::default()).await?,
        tempfile::NamedTempFile::new()?,
    );
    let file = Resource::of(&plugin, "local_file", &empty()).await?;
    let error = file
        .create(&json!({"filename": obstacle.path().join("a/b"), "content": ""}))
        .await
        .unwrap_err();
    assert!(
        !error.is_uncertain() && error.to_string().contains("not a directory"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn an_apply_whose_state_cannot_be_read_is_uncertain() -> Result<()> {
    let plugin = plugin("random", PluginOptions::default()).await?;
    let mut pet = Resource::of(&plugin, "random_pet", &empty()).await?;
    let block = pet
        .schema
        .block()
        .clone()
        .field("id", Field::computed(Type::Bool));
    pet.schema = Schema::new("random_pet", 0, block).into();
    let error = pet.create(&json!({})).await.unwrap_err();
    assert!(
        error.is_uncertain() && error.to_string().contains("cannot read the state"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn state_is_imported_and_upgraded_but_never_downgraded() -> Result<()> {
    let plugin = plugin("time", PluginOptions::default()).await?;
    let Resource { schema, session } = Resource::of(&plugin, "time_static", &empty()).await?;
    let imported = session
        .read(
            &schema,
            &session.import(&schema, "2020-02-12T06:36:13Z").await?,
        )
        .await?;
    assert_eq!(imported.state.get("year"), &Value::from(2020));
    assert!(session.import(&schema, "yesterday").await.is_err());

    let stored = json::to_state(&imported.state);
    assert_eq!(
        session
            .upgrade_state(&schema, schema.version(), &stored)
            .await?,
        imported.state
    );
    let error = session
        .upgrade_state(&schema, schema.version() + 1, &stored)
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("use a newer provider"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn a_data_source_is_validated_and_read_however_large() -> Result<()> {
    let (plugin, file) = (
        plugin("local", PluginOptions::default()).await?,
        tempfile::NamedTempFile::new()?,
    );
    // Configured before any schema call, and with a reply above gRPC's usual limit of 4 MiB.
    let session = plugin.configure(&credentials(Json::Null)).await?;
    let schema = &plugin.schema(&Selection::everything()).await?.data_sources["local_file"];
    fs::write(&file, "x".repeat(3 << 20))?;
    let state = session
        .read_data_source(
            schema,
            &complete(schema, &json!({"filename": file.path()}))?,
        )
        .await?;
    assert_eq!(state.get("content").as_str().map(str::len), Some(3 << 20));

    let error = session
        .read_data_source(schema, &complete(schema, &json!({}))?)
        .await
        .unwrap_err();
    assert_eq!(error.diagnostics()[0].path, Path::attribute("filename"));
    Ok(())
}

#[tokio::test]
async fn a_plugin_that_cannot_plan_a_destroy_is_not_asked_to() -> Result<()> {
    let plugin = Plugin::new(
        upjet_testkit::plugin(Group::Postgres, "postgresql").await?,
        PluginOptions::default(),
    );
    // It connects on first use, so it needs no server here.
    let role = Resource::of(
        &plugin,
        "postgresql_role",
        &credentials(json!({"host": "127.0.0.1"})),
    )
    .await?;
    // This state cannot be encoded, so any call would fail.
    let mut prior = Instance::new(Value::from("not an object"));
    prior.private = b"notes".to_vec();
    let plan = role.plan(&prior, &Json::Null).await?;
    assert_eq!(
        (plan.planned.state, plan.planned.private),
        (Value::Null, prior.private)
    );
    Ok(())
}

#[tokio::test]
async fn protocol_6_carries_nested_attributes_and_dynamic_values() -> Result<()> {
    let cluster = Cluster::start().await?;
    let plugin = Plugin::new(
        upjet_testkit::plugin(Group::V6, "kubernetes").await?,
        PluginOptions::default(),
    );
    let schemas = plugin.schema(&Selection::everything()).await?;
    let session = plugin
        .configure(&credentials(json!({"config_path": cluster.kubeconfig()})))
        .await?;

    let schema = schemas.resources["kubernetes_validating_admission_policy_v1"].clone();
    assert!(matches!(
        schema.block().fields["spec"].shape,
        Shape::Attributes(_)
    ));
    let policy = Resource {
        schema,
        session: session.clone(),
    };
    let config = |expression: &str| {
        let rule = json!({"api_groups": ["apps"], "api_versions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
        json!({"metadata": {"name": "replicas"}, "spec": {
            "failure_policy": "Fail",
            "audit_annotations": [{"key": "seen", "value_expression": "'yes'"}],
            "match_constraints": {"resource_rules": [rule]},
            "validations": [{"expression": expression, "message": "too many"}],
        }})
    };
    let object = upjet_testkit::object(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        "",
        "replicas",
    );
    let created = policy.create(&config("object.spec.replicas < 5")).await?;
    let updated = policy
        .change(
            &policy.read(&created).await?,
            &config("object.spec.replicas < 9"),
        )
        .await?;
    assert_eq!(
        cluster.get(&object).await?["spec"]["validations"][0]["expression"],
        "object.spec.replicas < 9"
    );
    policy.change(&updated, &Json::Null).await?;
    cluster.wait_gone(&object).await?;

    let manifest = Resource {
        schema: schemas.resources["kubernetes_manifest"].clone(),
        session,
    };
    let mut map = upjet_testkit::object("v1", "ConfigMap", "default", "dynamic");
    map["data"] = json!({"colour": "teal"});
    let created = manifest.create(&json!({"manifest": map})).await?;
    assert_eq!(cluster.get(&map).await?["data"], map["data"]);
    assert_eq!(
        json::to_plain(&manifest.read(&created).await?.state)["object"]["data"],
        map["data"]
    );
    Ok(())
}

#[tokio::test]
async fn aws_takes_write_only_values_and_guards_identities() -> Result<()> {
    let moto = Moto::start().await?;
    let plugin = Plugin::new(
        upjet_testkit::plugin(Group::Aws, "aws").await?,
        PluginOptions::default(),
    );
    let schemas = plugin
        .schema(&Selection::resources(["aws_ssm_parameter", "aws_vpc"]))
        .await?
        .resources;
    let session = plugin
        .configure(&credentials(moto.provider_config()))
        .await?;

    let parameter = Resource {
        schema: schemas["aws_ssm_parameter"].clone(),
        session: session.clone(),
    };
    assert!(parameter.schema.block().fields["value_wo"].write_only);
    let config = json!({"name": "token", "type": "SecureString", "value_wo": "hunter22", "value_wo_version": 1});
    let created = parameter.create(&config).await?;
    assert!(
        !json::to_state(&created.state)
            .to_string()
            .contains("hunter22")
    );
    let stored = moto
        .json(
            "ssm",
            "AmazonSSM.GetParameter",
            &json!({"Name": "token", "WithDecryption": true}),
        )
        .await?;
    assert_eq!(stored["Parameter"]["Value"], "hunter22");

    let vpc = Resource {
        schema: schemas["aws_vpc"].clone(),
        session,
    };
    let mut first = vpc.create(&json!({"cidr_block": "10.1.0.0/16"})).await?;
    let second = vpc.create(&json!({"cidr_block": "10.2.0.0/16"})).await?;
    let (own, other) = (first.identity.clone().unwrap(), second.identity.unwrap());
    first.identity = Some(other.clone());
    let error = vpc.read(&first).await.unwrap_err();
    assert!(
        error.to_string().contains("Unexpected Identity Change"),
        "{error}"
    );
    first.identity = Some(Identity::new(other.version + 1, other.packed));
    assert_eq!(
        vpc.read(&first).await?.identity,
        Some(own),
        "an identity of another version is not sent"
    );
    Ok(())
}
