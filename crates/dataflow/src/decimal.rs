//! Exact decimal numbers.
//!
//! A value is one `i128`, so that it is as quick to add, compare and hash as an integer. Whatever
//! needs more digits on the way, or rounds, is left to `bigdecimal`.

use std::fmt::{self, Display};
use std::ops::Neg;
use std::str::FromStr;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::typed::{self, ParseError, Typed};

/// SQL's `DECIMAL(PRECISION, SCALE)`: a number of up to `PRECISION` digits, at most 38, of which
/// `SCALE` follow the point.
///
/// A value that does not fit is `None` or an error. Only the methods that say so round.
///
/// ```
/// # use yarnflow_dataflow::Decimal;
/// type Money = Decimal<10, 2>;
///
/// let price: Money = "19.9".parse()?;
/// assert_eq!(price.to_string(), "19.90");
/// assert_eq!(price.mul_rounded(3), Some("59.70".parse()?));
///
/// let rate: Decimal<4, 3> = "0.075".parse()?;
/// assert_eq!(price.mul_rounded(rate), Some("1.49".parse()?));
/// assert!("19.999".parse::<Money>().is_err());
/// # Ok::<(), yarnflow_dataflow::ParseError>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal<const PRECISION: u8, const SCALE: u8>(i128);

impl<const PRECISION: u8, const SCALE: u8> Decimal<PRECISION, SCALE> {
    /// Zero.
    pub const ZERO: Self = Self(0);
    /// The least value.
    pub const MIN: Self = Self(-Self::MAX.0);
    /// The greatest value, whose digits are all nines.
    pub const MAX: Self = {
        assert!(1 <= PRECISION && PRECISION <= 38, "a `Decimal` has 1 to 38 digits");
        assert!(SCALE <= PRECISION, "a `Decimal`'s scale cannot exceed its precision");
        Self(10_i128.pow(PRECISION as u32) - 1)
    };

    /// So many units of the last digit: 1990 is 19.90 at a scale of 2.
    #[inline]
    pub const fn from_units(units: i128) -> Option<Self> {
        if Self::MIN.0 <= units && units <= Self::MAX.0 { Some(Self(units)) } else { None }
    }

    /// How many units of the last digit this is.
    #[inline]
    pub const fn as_units(self) -> i128 {
        self.0
    }

    /// The sum, if it fits.
    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Self::from_units(self.0.checked_add(other.0)?)
    }

    /// The difference, if it fits.
    #[inline]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    /// The product with a decimal or an integer, [rounded](Self::round) to this type.
    pub fn mul_rounded<const P: u8, const S: u8>(
        self,
        factor: impl Into<Decimal<P, S>>,
    ) -> Option<Self> {
        let factor = factor.into();
        if S == 0 {
            return Self::from_units(self.0.checked_mul(factor.0)?);
        }
        Self::nearest(&(self.to_big() * factor.to_big()))
    }

    /// The quotient by a decimal or an integer, [rounded](Self::round) to this type. It is `None`
    /// for a divisor of zero.
    pub fn div_rounded<const P: u8, const S: u8>(
        self,
        divisor: impl Into<Decimal<P, S>>,
    ) -> Option<Self> {
        let divisor = Some(divisor.into()).filter(|divisor| divisor.0 != 0)?;
        Self::nearest(&(self.to_big() / divisor.to_big()))
    }

    /// The nearest value of another type, if it fits. A half goes away from zero, as in SQL.
    pub fn round<const P: u8, const S: u8>(self) -> Option<Decimal<P, S>> {
        self.cast().or_else(|| Decimal::nearest(&self.to_big()))
    }

    /// The same value in another type, if that holds it exactly.
    pub fn cast<const P: u8, const S: u8>(self) -> Option<Decimal<P, S>> {
        Decimal::scaled(self.0, -i32::from(SCALE))
    }

    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    #[inline]
    pub(crate) fn widen(self) -> Decimal<38, SCALE> {
        Decimal(self.0)
    }

    fn to_big(self) -> BigDecimal {
        BigDecimal::new(self.0.into(), SCALE.into())
    }

    fn nearest(number: &BigDecimal) -> Option<Self> {
        let rounded = number.with_scale_round(SCALE.into(), RoundingMode::HalfUp);
        Self::from_units(rounded.into_bigint_and_exponent().0.to_i128()?)
    }

    /// Exactly `digits` times ten to the `exponent`.
    #[inline]
    fn scaled(digits: i128, exponent: i32) -> Option<Self> {
        if digits == 0 {
            return Some(Self::ZERO);
        }
        let shift = exponent.checked_add(SCALE.into())?;
        let factor = 10_i128.checked_pow(shift.unsigned_abs())?;
        Self::from_units(match shift {
            0.. => digits.checked_mul(factor)?,
            _ => (digits % factor == 0).then(|| digits / factor)?,
        })
    }

    /// `BigDecimal`'s parser allocates, and takes `1_0`.
    fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = match text.split_once(['e', 'E']) {
            Some((number, exponent)) => (number, exponent.parse().ok()?),
            None => (text, 0_i32),
        };
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let fraction = fraction.trim_end_matches('0');
        let digits = whole.chars().chain(fraction.chars()).try_fold(0_i128, |digits, next| {
            digits.checked_mul(10)?.checked_add(next.to_digit(10)?.into())
        })?;
        let value = Self::scaled(digits, exponent.checked_sub(fraction.len().try_into().ok()?)?)?;
        Some(if number.starts_with('-') { -value } else { value })
    }
}

macro_rules! from_integers {
    ($($type:ty)*) => {$(
        impl From<$type> for Decimal<38, 0> {
            #[inline]
            fn from(number: $type) -> Self {
                Self(number.into())
            }
        }
    )*};
}

from_integers!(u8 u16 u32 u64 i8 i16 i32 i64);

impl<const PRECISION: u8, const SCALE: u8> Neg for Decimal<PRECISION, SCALE> {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// Takes `-12.5` and `1.25E+1`. Digits beyond the scale must be zeros.
impl<const PRECISION: u8, const SCALE: u8> FromStr for Decimal<PRECISION, SCALE> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text).ok_or_else(|| ParseError::new(text, Self::description()))
    }
}

/// Writes `SCALE` digits after the point, and never an exponent.
impl<const PRECISION: u8, const SCALE: u8> Display for Decimal<PRECISION, SCALE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(SCALE);
        let mut digits = format!("{:01$}", self.0.unsigned_abs(), scale + 1);
        if scale > 0 {
            digits.insert(digits.len() - scale, '.');
        }
        f.pad_integral(self.0 >= 0, "", &digits)
    }
}

impl<const PRECISION: u8, const SCALE: u8> fmt::Debug for Decimal<PRECISION, SCALE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl<const PRECISION: u8, const SCALE: u8> Typed for Decimal<PRECISION, SCALE> {
    const NAME: &'static str = match str::from_utf8(&typed::decimal_name(PRECISION, SCALE)) {
        Ok(name) => name,
        Err(_) => panic!("a `Decimal` has 1 to 38 digits"),
    };
    type Integer = i128;

    #[inline]
    fn to_integer(self) -> i128 {
        self.0
    }

    #[inline]
    fn from_integer(units: i128) -> Option<Self> {
        Self::from_units(units)
    }

    fn description() -> impl Display {
        let whole = PRECISION - SCALE;
        format!("a number with at most {whole} digits before a `.` and {SCALE} after it")
    }
}

impl<const PRECISION: u8, const SCALE: u8> Serialize for Decimal<PRECISION, SCALE> {
    #[inline]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        typed::serialize(*self, to)
    }
}

impl<'de, const PRECISION: u8, const SCALE: u8> Deserialize<'de> for Decimal<PRECISION, SCALE> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        typed::deserialize(from)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Money = Decimal<6, 2>;

    fn money(text: &str) -> Money {
        text.parse().unwrap()
    }

    #[test]
    fn each_spelling_of_a_number_gives_one_value() {
        let zeros = format!("12.5{}", "0".repeat(60));
        for text in ["12.5", "+012.50", "1.25e1", "1250E-2", ".125E+2", &zeros] {
            assert_eq!(money(text).as_units(), 1250, "{text}");
        }
        for text in ["0", "-0.0", "0.", "0E-18", "0e999999999"] {
            assert_eq!(money(text).to_string(), "0.00", "{text}");
        }
        assert_eq!(format!("{:>6}", money("-.05")), " -0.05");
    }

    #[test]
    fn what_does_not_fit_is_refused_and_never_rounded() {
        let nines = "9".repeat(60);
        let no_numbers = ["", ".", "-", "--1", "1,5", "1_0", "1.2.0", "1e", "NaN", "१"];
        let misfits = ["10000", "0.001", "1e999999999", "1.1e-2147483648", &nines];
        for text in no_numbers.into_iter().chain(misfits) {
            let wanted = "a number with at most 4 digits before a `.` and 2 after it";
            let error = text.parse::<Money>().unwrap_err();
            assert_eq!(error.to_string(), format!("`{text}` is not {wanted}"));
        }
        assert_eq!(Money::MIN.checked_sub(money("0.01")), None);
        assert_eq!(money("1.25").cast::<6, 1>(), None);
        assert_eq!(Decimal::<38, 0>::MAX.cast::<38, 1>(), None);
    }

    #[test]
    fn a_half_is_rounded_away_from_zero() {
        assert_eq!(money("-1.25").round::<2, 1>().unwrap().to_string(), "-1.3");
        assert_eq!(money("9.95").round::<2, 1>(), None);
        assert_eq!(money("0.05").mul_rounded(money("0.5")), Some(money("0.03")));
        assert_eq!(money("-0.05").div_rounded(2), Some(money("-0.03")));
        assert_eq!(money("1").div_rounded(0), None);
        assert_eq!(Money::MAX.mul_rounded(2_u64), None);
    }

    #[test]
    fn a_product_may_have_more_than_38_digits_before_it_is_rounded() {
        let almost_one = Decimal::<38, 38>::MAX;
        let square = almost_one.mul_rounded(almost_one).unwrap();
        assert_eq!(square.as_units(), almost_one.as_units() - 1);
        assert_eq!(square.div_rounded(almost_one), Some(almost_one));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_agrees_with_bigdecimal(units: i128, shift in 1..128_u8) {
            let value = Decimal::<38, 10>::from_units(units >> shift).unwrap();
            prop_assert_eq!(value.to_string().parse::<BigDecimal>().unwrap(), value.to_big());
            prop_assert_eq!(value.to_big().to_scientific_notation().parse(), Ok(value));
            prop_assert_eq!(value.to_f64(), format!("{}e-10", value.0).parse::<f64>().unwrap());
        }

        #[test]
        fn a_quotient_is_the_nearest_value(dividend: i64, divisor in 1..2000_i64) {
            let value = Decimal::<38, 2>(dividend.into());
            let (units, divisor) = (value.0, i128::from(divisor));
            let nearest = (2 * units + units.signum() * divisor) / (2 * divisor);
            prop_assert_eq!(value.div_rounded(Decimal::<38, 0>(divisor)), Some(Decimal(nearest)));
        }
    }
}
