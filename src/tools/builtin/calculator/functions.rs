//! Named functions and constants.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use super::{
    CalcResult,
    number::{
        Estimate, MAX_BITS,
        Number::{self, Exact, Inexact, Pi},
        TOO_LARGE, ratio,
    },
    quantity::Quantity,
};

const NAMES: &str = "sqrt cbrt exp ln log10 log2 log(x, base) sin cos tan asin acos atan atan2 sinh cosh tanh degrees \
                     radians abs round floor ceil trunc min max sum mean hypot pow mod gcd lcm factorial comb perm";

/// Whether a comma in this function's brackets may separate arguments.
pub fn takes_several(name: &str) -> bool {
    let several = "log atan2 round min max sum mean avg average hypot pow mod gcd lcm comb ncr binomial perm npr";
    several.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}

pub fn constant(name: &str) -> Option<Number> {
    match name {
        "pi" | "Pi" | "PI" | "π" => Some(Pi(ratio(1, 1))),
        "tau" => Some(Pi(ratio(2, 1))),
        "e" | "E" => Estimate::rounded(std::f64::consts::E, 0.0).ok().map(Inexact),
        _ => None,
    }
}

pub fn call(name: &str, arguments: &[Quantity]) -> CalcResult<Quantity> {
    let name = name.to_lowercase();
    match (name.as_str(), arguments) {
        ("sqrt", [x]) => x.power(&ratio(1, 2).into()),
        ("cbrt", [x]) if x.number.is_negative() => Ok(call("cbrt", &[x.negated()])?.negated()),
        ("cbrt", [x]) => x.power(&ratio(1, 3).into()),
        ("pow", [x, exponent]) => x.power(exponent.plain()?),
        ("sin", [x]) => sine(&x.radians()?, 0).map(Quantity::from),
        ("cos", [x]) => sine(&x.radians()?, 1).map(Quantity::from),
        ("tan", [x]) => sine(&x.radians()?, 0)?.over(&sine(&x.radians()?, 1)?).map(Quantity::from),
        ("abs" | "fabs", [x]) => Ok(x.with(x.number.abs())),
        ("floor", [x]) => Ok(x.with(x.number.floor()?)),
        ("ceil", [x]) => Ok(x.with(x.number.negated().floor()?.negated())),
        ("trunc" | "int", [x]) => call(if x.number.is_negative() { "ceil" } else { "floor" }, arguments),
        ("round", [x]) => Ok(x.with(round(&x.number, &0.into())?)),
        ("round", [x, places]) => Ok(x.with(round(&x.number, places.plain()?)?)),
        ("sum", [first, rest @ ..]) => rest.iter().try_fold(first.clone(), |sum, x| sum.plus(x)),
        ("mean" | "avg" | "average", _) => call("sum", arguments)?.over(&Number::from(arguments.len() as i64).into()),
        ("min" | "max", [first, rest @ ..]) => rest.iter().try_fold(first.clone(), |best, x| {
            let is_less = x.plus(&best.negated())?.number.is_negative();
            Ok(if is_less == (name == "min") { x.clone() } else { best })
        }),
        _ => of_numbers(&name, &arguments.iter().map(Quantity::plain).collect::<CalcResult<Vec<_>>>()?)
            .map(Quantity::from),
    }
}

fn of_numbers(name: &str, arguments: &[&Number]) -> CalcResult<Number> {
    let float = |x: &Number, function: fn(f64) -> f64| x.estimate()?.map(function).map(Inexact);
    match (name, arguments) {
        ("exp" | "cosh", [x]) if x.is(0) => Ok(1.into()),
        ("asin" | "arcsin" | "atan" | "arctan" | "sinh" | "tanh", [x]) if x.is(0) => Ok(0.into()),
        ("acos" | "arccos", [x]) if x.is(1) => Ok(0.into()),
        ("exp", [x]) => float(x, f64::exp),
        ("asin" | "arcsin", [x]) => float(x, f64::asin),
        ("acos" | "arccos", [x]) => float(x, f64::acos),
        ("atan" | "arctan", [x]) => float(x, f64::atan),
        ("sinh", [x]) => float(x, f64::sinh),
        ("cosh", [x]) => float(x, f64::cosh),
        ("tanh", [x]) => float(x, f64::tanh),
        ("atan2", [y, x]) => angle_of(x, y),
        ("ln", [x]) => x.ln(),
        ("log10", [x]) => logarithm(x, &10.into()),
        ("log2", [x]) => logarithm(x, &2.into()),
        ("log", [x, base]) => logarithm(x, base),
        ("log", [_]) => Err("log(x) is ambiguous: write ln(x), log10(x) or log(x, base)".into()),
        ("degrees", [x]) => x.over(&Pi(ratio(1, 180))),
        ("radians", [x]) => x.times(&Pi(ratio(1, 180))),
        ("hypot", [x, y]) => x.times(x)?.plus(&y.times(y)?)?.power(&ratio(1, 2).into()),
        ("mod", [x, y]) => x.modulo(y),
        ("pow", [x, exponent, modulus]) => modular_power(whole(x)?, natural(exponent)?, natural(modulus)?),
        ("gcd", [first, rest @ ..]) => rest.iter().try_fold(first.abs(), |so_far, x| gcd(&so_far, x)),
        ("lcm", _) if arguments.iter().any(|x| x.is(0)) => Ok(0.into()),
        ("lcm", [first, rest @ ..]) => {
            rest.iter().try_fold(first.abs(), |so_far, x| x.abs().over(&gcd(&so_far, x)?)?.times(&so_far))
        }
        ("factorial", [n]) => selections(natural(n)?, natural(n)?, Order::Matters),
        ("perm" | "npr", [n, k]) => selections(natural(n)?, natural(k)?, Order::Matters),
        ("comb" | "ncr" | "binomial", [n, k]) => selections(natural(n)?, natural(k)?, Order::Ignored),
        _ => Err(format!("there is no function {name} of {} argument(s). There are: {NAMES}", arguments.len())),
    }
}

/// The sine of `angle` plus that many right angles.
fn sine(angle: &Number, right_angles: i64) -> CalcResult<Number> {
    let half_turns = match angle {
        Pi(half_turns) => half_turns + ratio(right_angles, 2),
        _ if angle.is(0) => ratio(right_angles, 2),
        _ => {
            let Estimate { value, error } = angle.estimate()?;
            return Estimate::rounded(if right_angles == 0 { value.sin() } else { value.cos() }, error).map(Inexact);
        }
    };
    let acute = half_turns.abs().fract().min(ratio(1, 1) - half_turns.abs().fract());
    let rational = [(ratio(0, 1), ratio(0, 1)), (ratio(1, 6), ratio(1, 2)), (ratio(1, 2), ratio(1, 1))];
    let size = match rational.into_iter().find(|(known, _)| *known == acute) {
        Some((_, sine)) => Exact(sine),
        None => Inexact(Pi(acute).estimate()?.map(f64::sin)?),
    };
    Ok(if half_turns.floor().numer().bit(0) { size.negated() } else { size })
}

fn angle_of(x: &Number, y: &Number) -> CalcResult<Number> {
    let half_turns = |part| Pi(ratio(if y.is_negative() { -1 } else { 1 }, part));
    if x.is(0) && !y.is(0) {
        return Ok(half_turns(2));
    }
    let angle = of_numbers("atan", &[&y.over(x)?])?;
    if x.is_negative() { angle.plus(&half_turns(1)) } else { Ok(angle) }
}

/// Exact for whole powers of the base, so that `floor(log10(1000))` is 3.
fn logarithm(x: &Number, base: &Number) -> CalcResult<Number> {
    let logarithm = x.ln()?.over(&base.ln()?)?;
    let nearest = Number::from(logarithm.estimate()?.value.round() as i64);
    let is_exact = matches!(x, Exact(_)) && base.power(&nearest).as_ref() == Ok(x);
    Ok(if is_exact { nearest } else { logarithm })
}

fn round(x: &Number, places: &Number) -> CalcResult<Number> {
    if whole(places)?.abs() > 99.into() {
        return Err("round takes at most 99 decimal places".into());
    }
    let scale = Number::from(10).power(places)?;
    let raised = x.abs().times(&scale)?.plus(&ratio(1, 2).into())?;
    // Halves go up at school and to the even digit in Python.
    if raised.integer().is_some_and(|up| up.bit(0)) {
        return Err("the value is exactly half-way, where rounding rules differ: work it out without round".into());
    }
    let size = raised.floor()?.over(&scale)?;
    Ok(if x.is_negative() { size.negated() } else { size })
}

fn gcd(a: &Number, b: &Number) -> CalcResult<Number> {
    let (mut a, mut b) = (whole(a)?.abs(), whole(b)?.abs());
    while !b.is_zero() {
        (b, a) = (a % &b, b);
    }
    Ok(a.into())
}

fn modular_power(base: &BigInt, exponent: &BigInt, modulus: &BigInt) -> CalcResult<Number> {
    if modulus.is_zero() || modulus.bits().max(exponent.bits()) > 4096 {
        return Err("pow(x, y, m) needs an m above 0, and at most 4,096 bits in y and m".into());
    }
    Ok(base.modpow(exponent, modulus).into())
}

#[derive(PartialEq)]
enum Order {
    Matters,
    Ignored,
}

/// The ways to pick `k` of `n` things.
fn selections(n: &BigInt, k: &BigInt, order: Order) -> CalcResult<Number> {
    if k > n {
        return Ok(0.into());
    }
    let k = if order == Order::Ignored { k.clone().min(n - k) } else { k.clone() };
    let mut ways = BigInt::from(1);
    for picked in 0..k.to_u64().ok_or(TOO_LARGE)? {
        ways *= n - picked;
        if order == Order::Ignored {
            ways /= picked + 1;
        }
        if ways.bits() > MAX_BITS {
            return Err(TOO_LARGE.into());
        }
    }
    Ok(ways.into())
}

fn whole(x: &Number) -> CalcResult<&BigInt> {
    x.integer().ok_or_else(|| "a whole number is needed here".into())
}

fn natural(x: &Number) -> CalcResult<&BigInt> {
    x.integer().filter(|n| !n.is_negative()).ok_or_else(|| "a whole number from 0 up is needed here".into())
}
