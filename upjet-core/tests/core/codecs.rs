use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::json;
use upjet_core::{Type, Value, json, msgpack};

fn number(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

fn typed_value() -> impl Strategy<Value = (Type, Value)> {
    let scalar = prop_oneof![
        any::<bool>().prop_map(|flag| (Type::Bool, flag.into())),
        any::<i64>().prop_map(|int| (Type::Number, int.into())),
        "-?[0-9]{1,25}(\\.[0-9]{1,25})?".prop_map(|text| (Type::Number, number(&text))),
        ".{0,40}".prop_map(|text| (Type::String, text.into())),
    ];
    scalar.prop_recursive(4, 24, 3, |inner| {
        (inner.clone(), inner, 0..6).prop_map(|((ty, value), (other_ty, other), holder)| {
            match holder {
                0 => (Type::list(ty), vec![value, Value::Null].into()),
                1 => (Type::set(ty), Value::set([value, Value::Null])),
                2 => (Type::map(ty), Value::map([("a.b", value)])),
                3 => (Type::Tuple(vec![ty, other_ty]), vec![value, other].into()),
                4 => (
                    Type::object([("a", ty), ("b", other_ty)]),
                    Value::object([("a", value), ("b", other)]),
                ),
                _ => (Type::Dynamic, Value::Dynamic(Box::new((ty, value)))),
            }
        })
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn values_survive_both_encodings((ty, value) in typed_value()) {
        prop_assert_eq!(&msgpack::decode(&ty, &msgpack::encode(&ty, &value).unwrap()).unwrap(), &value);
        let stored = serde_json::from_str(&json::to_state(&value).to_string()).unwrap();
        prop_assert_eq!(json::from_state(&ty, &stored).unwrap(), value);
    }

    #[test]
    fn truncated_bytes_are_an_error((ty, value) in typed_value(), cut: Index) {
        let bytes = msgpack::encode(&ty, &value).unwrap();
        prop_assert!(msgpack::decode(&ty, &bytes[..cut.index(bytes.len())]).is_err());
    }

    #[test]
    fn damaged_bytes_give_an_error_or_a_value_of_the_type(
        (ty, value) in typed_value(),
        damage in vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut bytes = msgpack::encode(&ty, &value).unwrap();
        damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        if let Ok(value) = msgpack::decode(&ty, &bytes) {
            prop_assert!(msgpack::encode(&ty, &value).is_ok());
        }
    }
}

#[test]
fn writes_the_bytes_that_providers_expect() {
    let object = Type::object([("a", Type::Bool), ("b", Type::Bool)]);
    for (ty, value, bytes) in [
        (object.clone(), Value::Null, &b"\xc0"[..]),
        (object.clone(), Value::Unknown, b"\xd4\0\0"),
        (
            object,
            Value::object([("b", true.into())]),
            b"\x82\xa1a\xc0\xa1b\xc3",
        ),
        (
            Type::Number,
            number("9007199254740993"),
            b"\xcf\0\x20\0\0\0\0\0\x01",
        ),
        (
            Type::Number,
            number("9223372036854775808"),
            b"\xb39223372036854775808",
        ),
        (Type::Number, number("0.1"), b"\xa30.1"),
        (
            Type::set(Type::Number),
            Value::set([2.into(), 1.into(), 2.into()]),
            b"\x92\x01\x02",
        ),
        (
            Type::Dynamic,
            Value::Dynamic(Box::new((Type::Bool, true.into()))),
            b"\x92\xc4\x06\"bool\"\xc3",
        ),
    ] {
        assert_eq!(msgpack::encode(&ty, &value).unwrap(), bytes, "{value:?}");
    }
}

#[test]
fn reads_every_form_that_providers_send() {
    for (bytes, value) in [
        (&b"\xcb\x3f\xb9\x99\x99\x99\x99\x99\x9a"[..], number("0.1")),
        (b"\xcf\x80\0\0\0\0\0\0\0", number("9223372036854775808")),
        (b"\xa31.0", 1.into()),
        (b"\xc7\x03\x0c\x81\x01\xc2", Value::Unknown),
    ] {
        assert_eq!(msgpack::decode(&Type::Number, bytes).unwrap(), value);
    }
}

#[test]
fn hollow_lengths_and_endless_nesting_are_refused() {
    let nested = b"\x92\xc4\x09\"dynamic\"".repeat(10_000);
    for (ty, bytes, problem) in [
        (
            Type::list(Type::Bool),
            &b"\xdd\xff\xff\xff\xff"[..],
            "cut short",
        ),
        (
            Type::map(Type::Bool),
            b"\xdf\xff\xff\xff\xff",
            "expected a string",
        ),
        (Type::String, b"\xdb\xff\xff\xff\xff", "cut short"),
        (Type::Dynamic, &nested, "levels deep"),
        (
            Type::Dynamic,
            b"\x92\xc4\x17[\"object\",{\"a\":\"bool\"}]\x80",
            "lacks members",
        ),
        (
            Type::Tuple(vec![Type::Bool; 2]),
            b"\x91\xc3",
            "fixed length",
        ),
    ] {
        let error = msgpack::decode(&ty, bytes).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
    let hollow = json!({"type": ["list", ["object", {"a": "bool"}]], "value": [{}]});
    assert!(
        json::from_state(&Type::Dynamic, &hollow)
            .unwrap_err()
            .to_string()
            .contains("lacks members")
    );
}

#[test]
fn plain_json_converts_as_terraform_does() {
    let ty = Type::object([
        ("n", Type::list(Type::Number)),
        ("s", Type::list(Type::String)),
    ]);
    let read = |json| {
        json::from_plain(&ty, &json)
            .map(|value| json::to_plain(&value))
            .map_err(|error| error.to_string())
    };
    assert_eq!(
        read(json!({"n": ["1.0"], "s": [2, "e\u{301}"]})),
        Ok(json!({"n": [1], "s": ["2", "\u{e9}"]}))
    );
    assert_eq!(
        read(json!({"n": [1, true]})),
        Err("n[1]: expected a number".into())
    );
    assert_eq!(read(json!({"x": 1})), Err("x: no such field".into()));
}
