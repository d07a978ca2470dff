//! Whether two messages tell of one cause. Backends put a request ID or a time in each of theirs.

use std::sync::LazyLock;

use regex_lite::Regex;
use upjet_core::Digest;

/// The parts of a message that differ from one attempt to the next. A resource's ID, such as
/// `subnet-0a1b2c3d4e5f67890`, is not among them.
const PASSING: [&str; 8] = [
    // Whatever is labelled as the ID of a request.
    r#"(?i:(req(uest)?|host|trace|correlation|operation|activity|tracking|ray|span|debug)[-_ ]?id)\\?["']?\s*[:=]?\s*\\?["']?[\w+/=.:|-]+"#,
    r"[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}",
    // A random word that stands alone or follows `req`.
    r"(^|[^\w-]|\breq[-_])([[:xdigit:]]{16,}|[A-Z0-9]{0,15}\d[A-Z0-9]{15,})\b",
    // An encoded blob, such as AWS's account of a denial.
    r"[\w+=-]{80,}",
    // A time, and one in milliseconds or less, as in the name of a session.
    r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?|\d{8}T\d{6}Z|\d{13,}\b",
    // How long something took.
    r"\b(\d+h)?(\d+m)?\d+\.\d+(s|ms|µs)",
    // Our own end of a connection.
    r":\d+->",
    // The socket of a plugin process.
    r"/plugin\d+",
];

/// A digest of `message` that is the same for each attempt that fails in the same way.
/// `external_name` is the object's, which may look like the ID of a request.
pub(crate) fn of(message: &str, external_name: Option<&str>) -> Digest {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&PASSING.join("|")).expect("the patterns are valid"));
    let named = external_name.filter(|name| message.contains(name));
    Digest::of((PATTERN.replace_all(message, "*"), named))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changes_with_each_attempt_is_overlooked() {
        let blob = ["Ab3_-".repeat(40), "x9Z-_".repeat(41)];
        let uuids = [
            "0b5c1f6e-2a44-4c0e-9d51-7f3a9e8b1c20",
            "f1e2d3c4-b5a6-4978-8695-a4b3c2d1e0f9",
        ];
        for (template, [first, second], is_same) in [
            ("StatusCode: 403, RequestID: @, denied", ["7", "x-8"], true),
            ("HostID: @, api error", ["a+b/c=", "Zz9/+="], true),
            (r#"{"requestId":"@"}"#, ["abc", "def"], true),
            ("x-amzn-trace-id=@ refused", ["1-a", "1-b"], true),
            ("refused (req-@)", uuids, true),
            (
                "refused [@]",
                ["4442587FB7D0A2F9", "9f86d081884c7d65"],
                true,
            ),
            ("failure message: @", [&*blob[0], &*blob[1]], true),
            (
                "expired at @",
                ["2031-01-02T03:04:05.6Z", "2031-01-03T13:14:15Z"],
                true,
            ),
            (
                "assumed-role/ci/aws-go-sdk-@ is not authorized",
                ["1703859000123456789", "1703859600987654321"],
                true,
            ),
            ("gave up after @", ["1.25s", "1m3.5s"], true),
            ("read tcp 10.0.0.1:@->10.0.0.2:443", ["40112", "5021"], true),
            ("StatusCode: @, RequestID: 1", ["403", "500"], false),
            ("RequestID: 1, api error @", ["Denied", "Throttled"], false),
            (
                "subnet-@ does not exist",
                ["0a1b2c3d4e5f67890", "0f9e8d7c6b5a43210"],
                false,
            ),
            (
                "account @ is closed",
                ["123456789012", "210987654321"],
                false,
            ),
            ("dial tcp 10.0.0.2:@", ["443", "8443"], false),
        ] {
            let cause = |part| of(&template.replace('@', part), None);
            assert_eq!(cause(first) == cause(second), is_same, "{template}");
        }
        assert_ne!(of(uuids[0], Some(uuids[1])), of(uuids[1], Some(uuids[1])));
    }
}
