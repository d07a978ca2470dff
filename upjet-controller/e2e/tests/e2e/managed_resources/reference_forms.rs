//! References with several kinds of target, with a format, and with an attribute that is a guess.

use serde_json::json;
use upjet_e2e::Result;

use crate::provider;

const KINDS: &str = r#"
resources:
  random_integer:
  random_uuid:
  random_pet:
    fields:
      uuid_prefix: {aliasOf: prefix}
    references:
      prefix: {type: random_integer, attribute: result, format: "n{{ .value }}"}
      uuid_prefix: {type: random_uuid, format: '{{ .value | AfterLast "-" }}'}
      separator: {type: random_integer, attribute: result, unconfirmed: true}
"#;

#[tokio::test]
async fn one_argument_takes_two_kinds_and_a_guess_waits_for_its_edit() -> Result {
    let mut rig = provider("random", KINDS).start().await?;
    rig.apply("random/Integer", "seven", json!({"min": 7, "max": 7}))
        .await?;
    let uuid = rig.apply("random/UUID", "unique", json!({})).await?;
    let uuid = rig.settled(&uuid).await?;
    let uuid = uuid["status"]["atProvider"]["result"].as_str();
    let tail = &uuid.ok_or("no result")?[24..];

    let (seven, unique) = (json!({"name": "seven"}), json!({"name": "unique"}));
    for (name, spec, prefix) in [
        ("by-number", json!({"prefixRef": seven}), "n7"),
        ("by-uuid", json!({"uuidPrefixRef": unique}), tail),
    ] {
        let pet = rig.apply("random/Pet", name, spec).await?;
        let pet = rig.settled(&pet).await?;
        assert_eq!(pet["status"]["atProvider"]["prefix"], prefix);
    }
    let both = json!({"prefixRef": seven, "uuidPrefixRef": unique});
    let both = rig.apply("random/Pet", "both", both).await?;
    rig.failure(&both, "not both").await?;

    let guessed = json!({"separatorRef": seven});
    let guessed = rig.apply("random/Pet", "guessed", guessed).await?;
    rig.failure(&guessed, "remove `unconfirmed`").await?;
    let file = rig.dir.path().join("provider.yaml");
    let confirmed = std::fs::read_to_string(&file)?.replace(", unconfirmed: true", "");
    std::fs::write(file, confirmed)?;
    rig.restart().await?;
    let pet = rig.settled(&guessed).await?;
    assert_eq!(pet["status"]["atProvider"]["separator"], "7");
    Ok(())
}
