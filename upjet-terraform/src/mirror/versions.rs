//! Terraform's version constraints, and the order of versions.

use std::{cmp::Ordering, str::FromStr};

use semver::Version;

/// Which versions will do, such as `5.9.0` or `~> 5.9, != 5.9.1`. The default allows all.
#[derive(Clone, Debug, Default)]
pub struct Constraint(Vec<Bound>);

/// Why a text is no [`Constraint`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a version or a constraint, such as 5.9.0, ~> 5.9 or >= 5.2, < 6")]
pub struct ConstraintError(String);

#[derive(Clone, Debug)]
struct Bound {
    operator: Operator,
    version: Version,
    /// How many of the three numbers were written.
    numbers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    /// Only the last number that was written may grow.
    Compatible,
}

const OPERATORS: [(&str, Operator); 7] = [
    ("~>", Operator::Compatible),
    (">=", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("!=", Operator::NotEqual),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Equal),
];

impl Constraint {
    /// Whether `version` will do. Unless anything does, a pre-release must be asked for exactly.
    pub fn allows(&self, version: &str) -> bool {
        if self.0.is_empty() {
            return true;
        }
        parse(version).is_some_and(|(version, _)| {
            let is_asked_for = self.0.iter().any(|it| it.operator == Operator::Equal);
            (version.pre.is_empty() || is_asked_for) && self.0.iter().all(|it| it.allows(&version))
        })
    }

    /// The newest release among `versions` that will do, or else the newest such pre-release.
    pub fn newest<'a>(&self, versions: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let allowed = versions.into_iter().filter(|it| self.allows(it));
        allowed.max_by_key(|version| rank(version))
    }
}

impl FromStr for Constraint {
    type Err = ConstraintError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bound = |part: &str| {
            let part = part.trim();
            let mut written = OPERATORS.iter();
            let (rest, operator) = written
                .find_map(|(sign, operator)| Some((part.strip_prefix(sign)?, *operator)))
                .unwrap_or((part, Operator::Equal));
            let (version, numbers) = parse(rest.trim_start())?;
            Some(Bound {
                operator,
                version,
                numbers,
            })
        };
        let bounds: Option<_> = text.split(',').map(bound).collect();
        bounds.map(Self).ok_or_else(|| ConstraintError(text.into()))
    }
}

impl Bound {
    fn allows(&self, version: &Version) -> bool {
        let order = version.cmp_precedence(&self.version);
        match self.operator {
            Operator::Equal => order == Ordering::Equal,
            Operator::NotEqual => order != Ordering::Equal,
            Operator::Above => order == Ordering::Greater,
            Operator::AtLeast => order != Ordering::Less,
            Operator::Below => order == Ordering::Less,
            Operator::AtMost => order != Ordering::Greater,
            Operator::Compatible => {
                order != Ordering::Less
                    && version.major == self.version.major
                    && (self.numbers < 3 || version.minor == self.version.minor)
            }
        }
    }
}

/// Whether `text` is a version, and so also safe as part of a path or a URL.
pub fn is_version(text: &str) -> bool {
    parse(text).is_some()
}

/// Orders releases above pre-releases, and those above what is no version.
pub(super) fn rank(version: &str) -> Option<(bool, Version)> {
    parse(version).map(|(version, _)| (version.pre.is_empty(), version))
}

/// A version, with zeros for the numbers that `text` leaves out, and how many it gives.
fn parse(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let count = numbers.split('.').count();
    let zeros = ".0".repeat(3_usize.checked_sub(count)?);
    Some((format!("{numbers}{zeros}{suffix}").parse().ok()?, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_picks_the_version_that_terraform_would() {
        let versions = ["1.2.0", "1.2.10", "1.2.9", "1.10.0", "2.0.0", "3.0.0-rc.1"];
        for (constraint, newest) in [
            ("1.2", Some("1.2.0")),
            ("= v1.2.9", Some("1.2.9")),
            ("~> 1.2.0", Some("1.2.10")),
            ("~>1.2", Some("1.10.0")),
            ("~> 1", Some("1.10.0")),
            (">= 1.2, < 2, != 1.10.0", Some("1.2.10")),
            ("<= 1.2.9", Some("1.2.9")),
            ("> 1", Some("2.0.0")),
            ("> 2", None),
            ("3.0.0-rc.1", Some("3.0.0-rc.1")),
        ] {
            let parsed: Constraint = constraint.parse().unwrap();
            assert_eq!(parsed.newest(versions), newest, "{constraint}");
        }
        for wrong in ["", "latest", "^1.2", "1.2.3.4", ">= 1,", "../1"] {
            assert!(wrong.parse::<Constraint>().is_err(), "{wrong}");
        }
    }
}
