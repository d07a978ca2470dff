use serde_json::json;
use upjet_core::{Credentials, Instance, Redactor, SecretData, Value};

#[test]
fn secrets_are_hidden_however_a_message_spells_them() {
    let mut redactor = Redactor::default();
    ["p\"ss wörd\n", "abcdef", "defghi", "no"]
        .into_iter()
        .for_each(|secret| redactor.add(secret));
    redactor.add_value(&Value::map([
        ("pin", 123_456.into()),
        ("flag", true.into()),
    ]));
    redactor.add_credentials(&Credentials::new(
        json!({"region": "eu-west-1", "role": [{"token": "t0ken"}]}),
    ));
    for (text, shown) in [
        ("p\"ss wörd!", "[redacted]!"),
        (r#""p\"ss wörd\n""#, r#""[redacted]""#),
        ("u:p%22ss%20w%C3%B6rd%0A@h", "u:[redacted]@h"),
        ("<abcdefghi>", "<[redacted]>"),
        ("no, true, 123456", "no, true, [redacted]"),
        ("t0ken in eu-west-1", "[redacted] in eu-west-1"),
    ] {
        assert_eq!(redactor.redact(text), shown);
    }
}

#[test]
fn holders_of_secrets_do_not_print_them() {
    let mut redactor = Redactor::default();
    redactor.add("hunter2");
    assert!(!format!("{redactor:?}").contains("hunter2"));
    assert_eq!(
        format!("{:?}", Credentials::new(json!({"key": "hunter2"}))),
        "Credentials(..)"
    );
    assert_eq!(
        format!("{:?}", SecretData::new().with("key", "hunter2")),
        r#"{"key"}"#
    );
    assert_eq!(
        format!("{:?}", Instance::new("hunter2".into())),
        "Instance { exists: true, .. }"
    );
}
