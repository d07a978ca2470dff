use proptest::prelude::*;
use upjet_core::Number;

fn number(text: &str) -> Number {
    text.parse().unwrap()
}

#[test]
fn numbers_are_exact_and_ordered() {
    let ascending = "-9223372036854775809 -9223372036854775808 -1.5 -1 -0.01 0 0.1 0.10000000000000000001 1 9.5 10 \
        9007199254740992 9007199254740993 9223372036854775807 9223372036854775808";
    let texts: Vec<_> = ascending.split(' ').collect();
    for (position, text) in texts.iter().enumerate() {
        assert_eq!(number(text).to_string(), *text);
        for (other, other_text) in texts.iter().enumerate() {
            assert_eq!(
                number(text).cmp(&number(other_text)),
                position.cmp(&other),
                "{text} and {other_text}"
            );
        }
    }
}

#[test]
fn spelling_does_not_matter() {
    for (text, plain) in [
        ("1.0", "1"),
        ("10e-1", "1"),
        ("+001", "1"),
        ("-0.0", "0"),
        (".50", "0.5"),
        ("1E3", "1000"),
    ] {
        assert_eq!(number(text), number(plain));
    }
    assert_eq!(Number::from_f64(0.1), Some(number("0.1")));
    assert_eq!(Number::from(1_u64 << 63), number("9223372036854775808"));
}

#[test]
fn what_is_no_number_is_refused() {
    for text in [
        "",
        "-",
        ".",
        "1e",
        "--1",
        "1.2.3",
        "0x1",
        " 1",
        "NaN",
        "inf",
        "1e999999999",
        "1e2147483647",
    ] {
        assert!(text.parse::<Number>().is_err(), "{text:?}");
    }
    assert_eq!(Number::from_f64(f64::INFINITY), None);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn floats_keep_their_value_and_order(left: f64, right: f64) {
        let [first, second] = [left, right].map(|float| Number::from_f64(float).unwrap());
        prop_assert_eq!(first.to_f64(), left);
        prop_assert_eq!(first.partial_cmp(&second), left.partial_cmp(&right));
    }
}
