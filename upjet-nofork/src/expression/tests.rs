use std::sync::Arc;

use upjet_core::{Block, Field, Hooks, Kind, Mode, Schema, Settings, Type};
use upjet_testkit::fuzz_text;

use super::*;

const EVALUATED: &[&str] = &[
    r#"${jsonencode({Version = "2012-10-17", Statement = [{"Effect": "Allow", Action = ["s3:*"], Sid = null}]})}"#,
    "${jsonencode({\n  b = 1 # why\n  a = [\n    true,\n    {},\n  ]\n})\n}",
    r#"${jsonencode({path = "home/$${aws:username}/*", html = "<a&b>\u2028\n\t\"\\\u0008\u007f", "é" = "e\u0301"})}"#,
    r#"${jsonencode([1.0, 1.50, -3, 0.1, 1e3, 1E-7, 12345678901234567890123, 0.12345678901234567890123, 007])}"#,
    r#"${jsonencode({1 = 2, true = 3, null = 4, ("a") = 5, "${lower("B")}" = 6, d-e = "${9}"})}"#,
    r#"a\tb ${upper("x")} $${kept} %%{kept} 100% $5 ${max(1, 2.5)}${contains(["a"], "a")}"#,
    r#"$${upper(escaped)}"#,
    r#"${jsonencode (jsondecode("{\"b\": [1.25, null, 1e2], \"a\": {\"c\": \"d\"}}"))}"#,
    r#"${jsondecode("{\"a\": [5, 6]}").a[1]}"#,
    r#"${base64encode("héllo")} ${base64decode("aMOp\nbGxv")} ${base64encode(12)}"#,
    r#"${title("a b_c d-e 1f it's")} ${strrev("abc")} ${substr("hello", 1, 3)} ${substr("hello", 2, -1)}"#,
    r#"${jsonencode([substr("abc", 9, 1), substr("abc", 1, 0), chomp("a\r\n\n"), trimspace(" a\n"), title("")])}"#,
    r#"${trim("?!a?b!", "!?")} ${trimprefix("aab", "a")} ${trimsuffix("abb", "b")} ${indent(2, "a\nb\n")}"#,
    r#"${join("-", concat(split(",", "a,,b"), [1, true]))} ${jsonencode(split(",", ""))}"#,
    r#"${format("%s is %d%%", "a", 5)}"#,
    r#"${jsonencode([compact(["a", ""]), distinct(["b", "a", "b"]), sort(["b", 10, 9]), reverse([1, "a"])])}"#,
    r#"${jsonencode([flatten([[1, [2]], {a = [3]}]), slice([1, 2, 3], 1, 2), coalescelist([], [1]), element([1, 2], 3)])}"#,
    r#"${jsonencode([keys({b = 1, a = 2}), values({b = 1, a = "x"}), merge({a = 1}, {a = null, b = 2}), zipmap(["a"], [1])])}"#,
    r#"${jsonencode([abs(-1.5), ceil(-1.5), ceil(-0.5), floor(1.5), signum(-4), min([3, 1]...), parseint("-fF", 16), contains([1], "1")])}"#,
];

/// These fail when they are evaluated.
const FAILING: &[&str] = &[
    r#"${split(",", "a,b")}"#,
    r#"x${split(",", "a")}"#,
    r#"x${jsondecode("null")}"#,
    r#"${jsondecode("{")}"#,
    r#"${base64decode("!")}"#,
    r#"${base64decode("/w==")}"#,
    r#"${element([], 0)}"#,
    r#"${jsonencode(slice([1], 1, 0))}"#,
    r#"${join(",", [null])}"#,
    r#"${keys({a = 1})[1]}"#,
];

/// These are not even HCL.
const MALFORMED: &[&str] = &[
    "${upper(\"a\")}\n",
    "${upper(\"a\nb\")}",
    r#"{"a": "${upper("b")}"}"#,
    r#"\d ${upper("a")}"#,
];

mod with_plugins {
    use std::process::Command;

    use upjet_testkit::{Group, program};

    use super::*;

    /// The local `value` as OpenTofu's console gives it; `None` if it fails.
    async fn oracle(value: &str) -> Option<Vec<Option<String>>> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(
            directory.path().join("main.tf"),
            format!("locals {{\n  value = {value}\n}}\n"),
        )
        .unwrap();
        std::fs::write(
            directory.path().join("input"),
            "base64encode(jsonencode(local.value))",
        )
        .unwrap();
        let mut console = Command::new(program(Group::Oracle, "tofu").await.unwrap());
        console
            .arg("console")
            .current_dir(&directory)
            .stdin(std::fs::File::open(directory.path().join("input")).unwrap());
        let output = console.output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let json = base64::Engine::decode(
            &base64::prelude::BASE64_STANDARD,
            printed.lines().last().unwrap_or_default().trim_matches('"'),
        );
        output
            .status
            .success()
            .then(|| serde_json::from_slice(&json.unwrap()).unwrap())
    }

    #[tokio::test]
    async fn values_and_failures_are_those_of_opentofu() {
        let cases = [EVALUATED, FAILING].concat();
        let attempts: String = cases
            .iter()
            .map(|case| format!("try(tostring(\"{case}\"), null),\n"))
            .collect();
        let expected = oracle(&format!("[\n{attempts}]")).await.unwrap();
        assert_eq!(expected.len(), cases.len());
        for (case, expected) in cases.iter().zip(expected) {
            assert_eq!(expected.is_some(), EVALUATED.contains(case), "{case}");
            assert_eq!(evaluate(case), Ok(expected), "{case}");
        }
        for case in MALFORMED {
            assert_eq!(oracle(&format!("[\"{case}\"]")).await, None, "{case}");
            assert_eq!(evaluate(case), Ok(None), "{case}");
        }
    }
}

#[test]
fn what_go_does_not_evaluate_stays() {
    for (why, text) in [
        ("no call", r"a\tb ${aws:username} $${x}"),
        ("a space before the name", r#"${ upper("a")}"#),
        ("Go has no such function", r#"${file("key.pem")}"#),
        ("there are no variables", "${jsonencode(var.policy)}"),
    ] {
        assert_eq!(evaluate(text), Ok(None), "{why}");
    }
}

#[test]
fn what_we_cannot_match_or_afford_is_an_error() {
    let nested = |open: &str, close: &str, depth| {
        format!("${{{}\"a\"{}}}", open.repeat(depth), close.repeat(depth))
    };
    for (text, cause) in [
        ("${yamlencode({a = 1})}".into(), "this call of yamlencode"),
        (r#"${upper("ß")}"#.into(), "this call of upper"),
        (r#"${format("%05d", 1)}"#.into(), "this call of format"),
        (
            r#"${jsonencode(jsondecode("0.12345678901234567890"))}"#.into(),
            "this call of jsondecode",
        ),
        ("${jsonencode({a = 1, a = 2})}".into(), "a repeated key"),
        (
            r#"${jsondecode("{\"a\": [], \"a\": 1}").a}"#.into(),
            "this call of jsondecode",
        ),
        ("${jsonencode(1 / 3)}".into(), "an operator"),
        (
            "${jsonencode([for n in [1] : n])}".into(),
            "a for expression",
        ),
        ("${jsonencode(1e200)}".into(), "such a number"),
        (
            r#"${indent(99999999999, "a\nb\nc")}"#.into(),
            "more than 1 MiB",
        ),
        (nested("jsonencode(", ")", 40), "more than 1 MiB"),
        (nested("upper(", ")", 10_000), "deep nesting"),
        (
            format!("${{upper(1)}}{}", "%{if true}".repeat(100)),
            "deep nesting",
        ),
        (nested("upper(\"${", "}\")", 10_000), "deep nesting"),
        (
            format!("${{upper(\"{}\")}}", "a".repeat(MAX_SIZE)),
            "more than 1 MiB",
        ),
    ] {
        let error = evaluate(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn the_strings_of_an_object_share_one_limit() {
    let block = Block::new().field("texts", Field::optional(Type::list(Type::String)));
    let kind = Kind::new(
        Mode::Resource,
        Arc::new(Schema::new("x_y", 0, block)),
        Settings::new(),
        Hooks::default(),
    );
    let texts = vec![Value::from(r#"${indent(400000, "a\nb")}"#); 3];
    let error = evaluate_all(
        &kind.unwrap().layout,
        &mut Value::object([("texts", texts.into())]),
    )
    .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("texts[2]: cannot evaluate functions that return more than 1 MiB"),
        "{error}"
    );
}

#[test]
fn long_chains_do_not_overflow_the_stack() {
    for link in [
        "1 + ",
        "-",
        "!",
        "true ? 1 : ",
        "(",
        "[",
        "{a = ",
        "[for a in ",
        "\"%{if true}",
        "[1][0].a",
    ] {
        let value = evaluate(&format!("${{jsonencode({}1)}}", link.repeat(50_000)));
        assert!(!matches!(value, Ok(Some(_))), "{link}");
    }
}

#[test]
fn fuzzed_expressions_give_a_small_value_or_none() {
    let unsupported = [r#"${upper(true ? "%{if !true}a%{endif}" : [for a in [1] : -a * 2][*].b)}"#];
    fuzz_text(
        &[EVALUATED, FAILING, MALFORMED, &unsupported].concat(),
        |text| {
            assert!(
                evaluate(text)
                    .ok()
                    .flatten()
                    .is_none_or(|value| value.len() < 2 * MAX_SIZE)
            );
        },
    );
}
