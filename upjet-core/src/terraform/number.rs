//! Terraform numbers, which are exact at any size.

use std::{cmp::Ordering, fmt, str::FromStr};

/// Keeps `1e999999999` from becoming a gigabyte of zeros.
const MAX_EXPONENT: u32 = 4096;

/// An exact decimal number. `1`, `1.0` and `10e-1` are the same number.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Number(Repr);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Int(i64),
    /// Never a value that fits `Int`.
    Decimal(Box<Decimal>),
}

/// `0.digits * 10^exponent`, with no leading or trailing zero in `digits`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Decimal {
    negative: bool,
    exponent: i32,
    digits: String,
}

/// The text is not a decimal number, or its exponent is beyond 4096.
#[derive(Debug, thiserror::Error)]
#[error("not a decimal number")]
#[non_exhaustive]
pub struct ParseNumberError;

impl Number {
    /// The number, if it is whole and fits.
    pub fn as_i64(&self) -> Option<i64> {
        match self.0 {
            Repr::Int(int) => Some(int),
            Repr::Decimal(_) => None,
        }
    }

    /// The nearest float.
    pub fn to_f64(&self) -> f64 {
        match self.0 {
            Repr::Int(int) => int as f64,
            Repr::Decimal(_) => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    /// The shortest decimal that reads back as `float`; `None` for infinities and NaN.
    pub fn from_f64(float: f64) -> Option<Self> {
        format!("{float:e}").parse().ok()
    }

    fn to_decimal(&self) -> Decimal {
        match &self.0 {
            Repr::Int(int) => {
                Decimal::parse(&int.to_string()).expect("an integer prints as a decimal")
            }
            Repr::Decimal(decimal) => (**decimal).clone(),
        }
    }
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_start_matches('0');
        let shift = i32::try_from(significant.len())
            .ok()?
            .checked_sub(i32::try_from(fraction.len()).ok()?)?;
        let exponent = exponent.parse::<i32>().ok()?.checked_add(shift)?;
        let digits = significant.trim_end_matches('0').to_owned();
        if digits.is_empty() {
            return Some(Self {
                negative: false,
                exponent: 0,
                digits,
            });
        }
        (exponent.unsigned_abs() <= MAX_EXPONENT).then(|| Self {
            negative: text.starts_with('-'),
            exponent,
            digits,
        })
    }

    /// A key that orders decimals by their absolute value.
    fn magnitude(&self) -> (bool, i32, &str) {
        (!self.digits.is_empty(), self.exponent, &self.digits)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        let digits = &self.digits;
        let places = self.exponent.unsigned_abs() as usize;
        if digits.is_empty() {
            f.write_str("0")
        } else if self.exponent <= 0 {
            write!(f, "{sign}0.{}{digits}", "0".repeat(places))
        } else if places >= digits.len() {
            write!(f, "{sign}{digits:0<places$}")
        } else {
            write!(f, "{sign}{}.{}", &digits[..places], &digits[places..])
        }
    }
}

impl FromStr for Number {
    type Err = ParseNumberError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let decimal = Decimal::parse(text).ok_or(ParseNumberError)?;
        match decimal.to_string().parse() {
            Ok(int) => Ok(Self(Repr::Int(int))),
            Err(_) => Ok(Self(Repr::Decimal(Box::new(decimal)))),
        }
    }
}

impl From<i64> for Number {
    fn from(int: i64) -> Self {
        Self(Repr::Int(int))
    }
}

impl From<u64> for Number {
    fn from(int: u64) -> Self {
        match i64::try_from(int) {
            Ok(small) => Self::from(small),
            Err(_) => int
                .to_string()
                .parse()
                .expect("an integer prints as a decimal"),
        }
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        if let (Repr::Int(left), Repr::Int(right)) = (&self.0, &other.0) {
            return left.cmp(right);
        }
        let left = self.to_decimal();
        let right = other.to_decimal();
        let by_size = left.magnitude().cmp(&right.magnitude());
        match (left.negative, right.negative) {
            (false, false) => by_size,
            (true, true) => by_size.reverse(),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Int(int) => int.fmt(f),
            Repr::Decimal(decimal) => decimal.fmt(f),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
