//! The messages. Spans exist only inside the compiler, so the command-line tool's scaffolding test
//! checks those.

use proc_macro2::TokenStream;
use syn::{DeriveInput, Result};

use crate::{attribute, terraformed};

fn errors(expand: fn(&DeriveInput) -> Result<TokenStream>, source: &str) -> Vec<String> {
    expand(&syn::parse_str(source).unwrap())
        .err()
        .into_iter()
        .flatten()
        .map(|error| error.to_string())
        .collect()
}

fn assert_error(found: &[String], message: &str) {
    assert!(
        matches!(found, [text] if text.contains(message)),
        "{message}: {found:?}"
    );
}

#[test]
fn a_faulty_field_is_explained() {
    for (field, message) in [
        ("#[upjet(computd)] size: u8", "expected computed"),
        ("#[upjet(computed, replace)] size: u8", "cannot `replace`"),
        ("#[upjet(optional)] size: u8", "use an Option"),
        (
            "#[upjet(computed, default = 1)] size: u8",
            "cannot have a `default`",
        ),
        (
            "#[upjet(computed, reference = Vpc)] vpc: String",
            "cannot be a `reference`",
        ),
        (
            "#[upjet(sensitive, reference = Vpc)] vpc: String",
            "comes from a Secret",
        ),
        (
            "#[upjet(attribute = \"arn\")] vpc: String",
            "goes with `reference",
        ),
        (
            "#[upjet(external_name, sensitive)] key: String",
            "is public",
        ),
        (
            "#[upjet(external_name)] a: String, #[upjet(external_name)] b: String",
            "only one field",
        ),
        ("#[serde(rename = \"maxSize\")] size: u8", "snake case"),
        (
            "#[serde(rename = \"fine\")] size: u8",
            "already called `fine`",
        ),
        (
            "#[serde(flatten)] rest: Rest",
            "cannot follow serde's `flatten`",
        ),
        ("#[serde(default)] size: u8", "#[upjet(default = value)]"),
    ] {
        assert_error(
            &errors(
                terraformed::expand,
                &format!("struct Disk {{ fine: u8, {field} }}"),
            ),
            message,
        );
    }
}

#[test]
fn a_faulty_type_is_explained() {
    for (source, message) in [
        ("enum Disk { Small }", "must be a struct"),
        ("struct Disk(u8);", "needs a name"),
        (
            "#[upjet(knd = \"Disk\")] struct Disk;",
            "expected type, group",
        ),
        (
            "#[upjet(kind = Other)] struct Disk;",
            "expected string literal",
        ),
    ] {
        assert_error(&errors(terraformed::expand, source), message);
    }
    for (source, message) in [
        ("enum Size { Small, Exact(u8) }", "cannot hold data"),
        (
            "struct Rule { #[upjet(default = 80)] port: u16 }",
            "the resource itself",
        ),
    ] {
        assert_error(&errors(attribute::expand, source), message);
    }
}

#[test]
fn every_faulty_field_is_reported_at_once() {
    let found = errors(
        terraformed::expand,
        "struct Disk { #[upjet(optional)] a: u8, b: u8, #[upjet(nope)] c: u8 }",
    );
    assert_eq!(found.len(), 2, "{found:?}");
}
