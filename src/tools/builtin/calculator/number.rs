//! Numbers that stay exact as long as they can, and then carry a bound on their error.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};

use super::CalcResult;

/// About 10,000 digits. It bounds the time of every single operation.
pub const MAX_BITS: u64 = 33_300;

pub const TOO_LARGE: &str = "the result is too large: the limit is 10,000 digits, or 1e308 if it is inexact";
pub const IMPRECISE: &str = "this needs more precision than the calculator has: rearrange it";
const BY_ZERO: &str = "division by zero";

#[derive(Debug, Clone, PartialEq)]
pub enum Number {
    Exact(BigRational),
    /// That many times π, so that `sin(pi)` is 0 and `tan(90°)` is refused.
    Pi(BigRational),
    Inexact(Estimate),
}

use Number::{Exact, Inexact, Pi};

/// The true number is within `error` of `value`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
}

impl Estimate {
    /// Adds the rounding of the operation that gave `value` to the `error` that its inputs cause.
    pub fn rounded(value: f64, error: f64) -> CalcResult<Self> {
        if value.is_nan() {
            Err("the result is not a real number".into())
        } else if value.is_infinite() {
            Err(TOO_LARGE.into())
        } else if !error.is_finite() {
            Err(IMPRECISE.into())
        } else {
            Ok(Self { value, error: error + value.abs() * f64::EPSILON + f64::MIN_POSITIVE })
        }
    }

    /// Applies a function that is monotonic around the value.
    pub fn map(self, function: impl Fn(f64) -> f64) -> CalcResult<Self> {
        let value = function(self.value);
        let [below, above] = [-self.error, self.error].map(|off| (function(self.value + off) - value).abs());
        Self::rounded(value, if below.is_nan() || above.is_nan() { f64::NAN } else { below.max(above) })
    }
}

impl Number {
    pub fn estimate(&self) -> CalcResult<Estimate> {
        let float = |ratio: &BigRational| ratio.to_f64().unwrap_or(f64::INFINITY);
        match self {
            Exact(ratio) if ratio.is_integer() && ratio.numer().bits() <= 53 => {
                Ok(Estimate { value: float(ratio), error: 0.0 })
            }
            Exact(ratio) => Estimate::rounded(float(ratio), 0.0),
            Pi(ratio) => Estimate::rounded(float(ratio), 0.0)?.map(|times| times * std::f64::consts::PI),
            Inexact(estimate) => Ok(*estimate),
        }
    }

    pub fn integer(&self) -> Option<&BigInt> {
        match self {
            Exact(ratio) if ratio.is_integer() => Some(ratio.numer()),
            _ => None,
        }
    }

    pub fn is(&self, integer: i64) -> bool {
        self.integer().and_then(BigInt::to_i64) == Some(integer)
    }

    pub fn is_negative(&self) -> bool {
        match self {
            Exact(ratio) | Pi(ratio) => ratio.is_negative(),
            Inexact(estimate) => estimate.value < 0.0,
        }
    }

    pub fn negated(&self) -> Self {
        match self {
            Exact(ratio) => Exact(-ratio),
            Pi(ratio) => Pi(-ratio),
            Inexact(estimate) => Inexact(Estimate { value: -estimate.value, ..*estimate }),
        }
    }

    pub fn abs(&self) -> Self {
        if self.is_negative() { self.negated() } else { self.clone() }
    }

    pub fn plus(&self, other: &Self) -> CalcResult<Self> {
        // Fractions are reduced after every operation, which is slow and which integers don't need.
        if let (Some(a), Some(b)) = (self.integer(), other.integer()) {
            return Self::from(a + b).bounded();
        }
        match (self, other) {
            (Exact(a), Exact(b)) => Exact(a + b).bounded(),
            (Pi(a), Pi(b)) => Pi(a + b).bounded(),
            _ => {
                let (a, b) = (self.estimate()?, other.estimate()?);
                Estimate::rounded(a.value + b.value, a.error + b.error).map(Inexact)
            }
        }
    }

    pub fn minus(&self, other: &Self) -> CalcResult<Self> {
        self.plus(&other.negated())
    }

    pub fn times(&self, other: &Self) -> CalcResult<Self> {
        if let (Some(a), Some(b)) = (self.integer(), other.integer()) {
            return Self::from(a * b).bounded();
        }
        match (self, other) {
            (Exact(a), Exact(b)) => Exact(a * b).bounded(),
            (Exact(a), Pi(b)) | (Pi(a), Exact(b)) => Pi(a * b).bounded(),
            _ if self.is(0) || other.is(0) => Ok(0.into()),
            _ => {
                let (a, b) = (self.estimate()?, other.estimate()?);
                let error = a.error * (b.value.abs() + b.error) + b.error * a.value.abs();
                Estimate::rounded(a.value * b.value, error).map(Inexact)
            }
        }
    }

    pub fn times_ten_to(&self, power: i64) -> CalcResult<Self> {
        self.times(&Self::from(10).power(&power.into())?)
    }

    pub fn over(&self, other: &Self) -> CalcResult<Self> {
        match (self, other) {
            _ if other.is(0) => Err(BY_ZERO.into()),
            (Exact(a), Exact(b)) | (Pi(a), Pi(b)) => Exact(a / b).bounded(),
            (Pi(a), Exact(b)) => Pi(a / b).bounded(),
            _ => match other.estimate()? {
                divisor if divisor.value.abs() <= divisor.error => Err(format!("{BY_ZERO}, or very nearly")),
                divisor => self.times(&Inexact(divisor.map(f64::recip)?)),
            },
        }
    }

    pub fn floor(&self) -> CalcResult<Self> {
        if let Exact(ratio) = self {
            return Ok(Exact(ratio.floor()));
        }
        let Estimate { value, error } = self.estimate()?;
        let floor = (value - error).floor();
        let certain = BigRational::from_float(floor).filter(|_| floor == (value + error).floor());
        certain.map(Exact).ok_or_else(|| IMPRECISE.into())
    }

    /// Takes the divisor's sign, as in Python.
    pub fn modulo(&self, other: &Self) -> CalcResult<Self> {
        self.minus(&self.over(other)?.floor()?.times(other)?)
    }

    pub fn power(&self, exponent: &Self) -> CalcResult<Self> {
        if exponent.is(0) || self.is(1) {
            return Ok(1.into());
        }
        if self.is(0) {
            return if exponent.is_negative() { Err(BY_ZERO.into()) } else { Ok(0.into()) };
        }
        if self.is_negative() {
            let whole = exponent.integer().ok_or("a negative number has no real fractional power; cbrt(x) works")?;
            let size = self.negated().power(exponent)?;
            return Ok(if whole.bit(0) { size.negated() } else { size });
        }
        if let (Exact(base), Exact(exponent)) = (self, exponent)
            && let Some(exact) = exact_power(base, exponent)
        {
            return Exact(exact).bounded();
        }
        if self.is_near_one() || self.estimate().is_err() {
            return self.ln()?.times(exponent)?.estimate()?.map(f64::exp).map(Inexact);
        }
        let (base, exponent) = (self.estimate()?, exponent.estimate()?);
        let by_base = base.map(|base| base.powf(exponent.value))?;
        let by_exponent = exponent.map(|exponent| base.value.powf(exponent))?;
        Ok(Inexact(Estimate { error: by_base.error + by_exponent.error, ..by_base }))
    }

    pub fn ln(&self) -> CalcResult<Self> {
        match self {
            _ if self.is_negative() || self.is(0) => Err("only a positive number has a logarithm".into()),
            _ if self.is(1) => Ok(0.into()),
            _ if self.is_near_one() => self.minus(&1.into())?.estimate()?.map(f64::ln_1p).map(Inexact),
            // Outside the range of a float, take out a power of two first.
            Exact(ratio) if ratio.numer().bits().abs_diff(ratio.denom().bits()) > 1000 => {
                let twos = Self::from(ratio.numer().bits() as i64 - ratio.denom().bits() as i64);
                let two = Self::from(2);
                self.over(&two.power(&twos)?)?.ln()?.plus(&two.ln()?.times(&twos)?)
            }
            _ => self.estimate()?.map(f64::ln).map(Inexact),
        }
    }

    /// Growth rates such as `1 + 0.05/365` keep far more digits as a distance from 1 than as a float.
    fn is_near_one(&self) -> bool {
        matches!(self, Exact(ratio) if ratio.to_f64().is_some_and(|value| (0.5..1.5).contains(&value)))
    }

    fn bounded(self) -> CalcResult<Self> {
        match &self {
            Pi(ratio) if ratio.is_zero() => Ok(0.into()),
            Exact(ratio) | Pi(ratio) if bits(ratio) > MAX_BITS => self.estimate().map(Inexact),
            _ => Ok(self),
        }
    }
}

fn bits(ratio: &BigRational) -> u64 {
    ratio.numer().bits().max(ratio.denom().bits())
}

/// A positive `base` to the `exponent`, if that is a fraction of a size worth computing.
fn exact_power(base: &BigRational, exponent: &BigRational) -> Option<BigRational> {
    let degree = exponent.denom().to_u32().filter(|degree| u64::from(*degree) <= bits(base).min(1000))?;
    let root =
        |whole: &BigInt| Some(whole.nth_root(degree)).filter(|root| degree.is_one() || root.pow(degree) == *whole);
    let root = BigRational::new_raw(root(base.numer())?, root(base.denom())?);
    let times = exponent.numer().to_i32()?;
    ((bits(&root) - 1) * u64::from(times.unsigned_abs()) <= MAX_BITS).then(|| root.pow(times))
}

impl From<BigRational> for Number {
    fn from(ratio: BigRational) -> Self {
        Exact(ratio)
    }
}

impl From<BigInt> for Number {
    fn from(integer: BigInt) -> Self {
        Exact(integer.into())
    }
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        BigInt::from(integer).into()
    }
}

pub fn ratio(numerator: i64, denominator: i64) -> BigRational {
    BigRational::new(numerator.into(), denominator.into())
}
