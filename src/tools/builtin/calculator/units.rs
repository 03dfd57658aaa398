//! The units that the calculator knows, each with its exact size.

use num_bigint::BigInt;
use num_rational::BigRational;

use super::number::{Number, ratio};

/// Powers of metre, kilogram, second, ampere, kelvin, mole, bit, radian, month and calorie. Months are apart from
/// seconds because their lengths vary, and the word `calorie` is apart from joules because it names two sizes.
pub type Dimension = [i32; 10];

const fn mechanical(metre: i32, kilogram: i32, second: i32, ampere: i32) -> Dimension {
    [metre, kilogram, second, ampere, 0, 0, 0, 0, 0, 0]
}

const fn base(index: usize) -> Dimension {
    let mut dimension = NONE;
    dimension[index] = 1;
    dimension
}

pub const NONE: Dimension = [0; 10];
pub const ANGLE: Dimension = base(7);
const TEMPERATURE: Dimension = base(4);
const DATA: Dimension = base(6);

/// The units of each dimension, as `symbols and names = size`. The first is the one that sizes are given in.
/// `+` marks a spelling that takes prefixes; names may be plural.
#[rustfmt::skip]
const UNITS: &[(Dimension, &[&str])] = &[
    (base(0), &["+m +meter +metre = 1", "in inch inches = 0.0254", "ft foot feet = 0.3048", "yd yard = 0.9144",
        "mi mile = 1609.344", "nmi nautical_mile = 1852", "au AU = 149597870700",
        "ly lightyear light_year = 9460730472580800"]),
    (base(1), &["kg = 1", "+g +gram = 0.001", "t tonne = 1000", "lb lbs pound = 0.45359237",
        "oz ounce = 0.028349523125", "st stone = 6.35029318"]),
    (base(2), &["+s sec +second = 1", "min minute = 60", "h hr hrs hour = 3600", "d day = 86400", "wk week = 604800"]),
    (base(3), &["+A +amp +ampere = 1"]),
    (TEMPERATURE, &["K kelvin = 1", "°C C degC celsius = 1", "°F F degF fahrenheit = 5/9"]),
    (base(5), &["+mol +mole = 1"]),
    (DATA, &["+bit +b = 1", "+B +byte = 8"]),
    (ANGLE, &["rad radian = 1", "° deg degree = 1/180"]),
    (base(8), &["month = 1", "yr year = 12", "decade = 120", "century centuries = 1200"]),
    (base(9), &["calorie cals = 1"]),
    (mechanical(2, 0, 0, 0), &["m2 sqm = 1", "km2 = 1000000", "cm2 = 0.0001", "ha hectare = 10000",
        "acre = 4046.8564224", "ft2 sqft = 0.09290304"]),
    (mechanical(3, 0, 0, 0), &["m3 = 1", "+L +l +liter +litre = 0.001", "cc cm3 = 0.000001",
        "gal gallon = 0.003785411784", "qt quart = 0.000946352946", "pint = 0.000473176473", "cup = 0.0002365882365",
        "floz fl_oz = 0.0000295735295625", "tbsp tablespoon = 0.00001478676478125",
        "tsp teaspoon = 0.00000492892159375"]),
    (mechanical(1, 0, -1, 0), &["m/s = 1", "kph kmh = 5/18", "mph = 0.44704", "kn knot = 463/900"]),
    (mechanical(0, 0, -1, 0), &["+Hz +hertz = 1", "rpm = 1/60"]),
    (mechanical(1, 1, -2, 0), &["+N +newton = 1", "lbf = 4.4482216152605", "kgf = 9.80665"]),
    (mechanical(2, 1, -2, 0), &["+J +joule = 1", "+Wh +Whs = 3600", "+cal = 4.184",
        "Cal Calorie kCal kilocalorie = 4184", "BTU Btu btu = 1055.05585262", "+eV = 0.0000000000000000001602176634"]),
    (mechanical(2, 1, -3, 0), &["+W +watt = 1", "hp horsepower = 745.69987158227022"]),
    (mechanical(-1, 1, -2, 0), &["+Pa +pascal = 1", "+bar = 100000", "atm atmosphere = 101325",
        "psi = 44482216152605/6451600000", "mmHg = 133.322387415", "torr Torr = 101325/760"]),
    (mechanical(0, 0, 1, 1), &["+coulomb = 1", "+Ah = 3600"]),
    (mechanical(2, 1, -3, -1), &["+V +volt = 1"]),
    (mechanical(2, 1, -3, -2), &["+Ω +ohm = 1"]),
    (mechanical(-2, -1, 4, 2), &["+farad = 1"]),
    ([0, 0, -1, 0, 0, 0, 1, 0, 0, 0], &["+bps = 1"]),
];

/// Why a unit with this base cannot be converted, by the base's place in a `Dimension`.
pub const HINTS: [(usize, &str); 2] =
    [(8, " (months and years vary: use days)"), (9, " (write kcal for those of food, or cal)")];

#[rustfmt::skip]
const PREFIXES: &[(&str, i64, i32)] = &[
    ("p pico", 10, -12), ("n nano", 10, -9), ("µ μ u micro", 10, -6), ("m milli", 10, -3), ("c centi", 10, -2),
    ("d deci", 10, -1), ("h hecto", 10, 2), ("k K kilo", 10, 3), ("M mega", 10, 6), ("G giga", 10, 9),
    ("T tera", 10, 12), ("P peta", 10, 15), ("Ki kibi", 2, 10), ("Mi mebi", 2, 20), ("Gi gibi", 2, 30),
    ("Ti tebi", 2, 40),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Unit {
    /// As it was written.
    pub name: String,
    pub dimension: Dimension,
    pub size: Number,
    /// How many of it lie between absolute zero and its own zero: Celsius and Fahrenheit.
    pub offset: Option<Number>,
}

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        let find = |any_case| Self::listed(name, name, false, any_case).or_else(|| Self::prefixed(name, any_case));
        find(false).or_else(|| find(true))
    }

    /// The SI unit with a name of its own, if the dimension has one.
    pub fn standard(dimension: Dimension) -> Option<Self> {
        let (_, units) = UNITS.iter().find(|(listed, _)| *listed == dimension)?;
        Self::named(units[0].trim_start_matches('+').split(' ').next()?)
    }

    /// The case of a prefix that is a symbol always counts, as it tells `mWatts` from `MWatts`.
    fn prefixed(name: &str, any_case: bool) -> Option<Self> {
        let is_in_capitals = !name.contains(char::is_lowercase);
        PREFIXES.iter().find_map(|(prefixes, radix, exponent)| {
            let stem = |prefix: &str| {
                let (written, stem) = name.split_at_checked(prefix.len())?;
                let is_match = match prefix.len() {
                    4.. => written == prefix || (any_case && written.eq_ignore_ascii_case(prefix)),
                    // The `M` of `MBAR` may be a capital only because the rest is.
                    _ => written == prefix && !(any_case && is_in_capitals),
                };
                Self::listed(name, is_match.then_some(stem)?, true, any_case)
            };
            let unit = prefixes.split(' ').find_map(stem)?;
            // Whoever writes `mb` does not mean a thousandth of a bit.
            if unit.dimension[6] != 0 && (*exponent < 3 || name == "kb") {
                return None;
            }
            Some(Self { size: unit.size.times(&ratio(*radix, 1).pow(*exponent).into()).ok()?, ..unit })
        })
    }

    fn listed(name: &str, spelling: &str, after_prefix: bool, any_case: bool) -> Option<Self> {
        let matches = |listed: &str| match listed.strip_prefix('+') {
            Some(listed) => is_spelling_of(listed, spelling, any_case),
            None => !after_prefix && is_spelling_of(listed, spelling, any_case),
        };
        let mut all = UNITS.iter().flat_map(|(dimension, units)| units.iter().map(move |unit| (*dimension, unit)));
        all.find_map(|(dimension, unit)| {
            let (spellings, size) =
                unit.split_once(" = ").filter(|(spellings, _)| spellings.split(' ').any(matches))?;
            let size = fraction(size);
            let (size, offset) = match spellings.split(' ').next()? {
                "°" => (Number::Pi(size), None),
                "°C" => (size.into(), Some(fraction("273.15").into())),
                "°F" => (size.into(), Some(fraction("459.67").into())),
                _ => (size.into(), None),
            };
            Some(Self { name: name.to_owned(), dimension, size, offset })
        })
    }
}

/// A word may be plural and, if `any_case`, in any case. A symbol may be neither: `Bps` is not `bps`.
fn is_spelling_of(listed: &str, written: &str, any_case: bool) -> bool {
    if listed.chars().count() < 3 {
        return listed == written;
    }
    let any_case = any_case && !matches!(listed, "bps" | "cal" | "Cal");
    let is_same = |written: &str| written == listed || (any_case && written.eq_ignore_ascii_case(listed));
    is_same(written) || written.strip_suffix(['s', 'S']).is_some_and(is_same)
}

fn fraction(text: &str) -> BigRational {
    let places = text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    text.replace('.', "").parse::<BigRational>().expect("the table holds numbers") / BigInt::from(10).pow(places as u32)
}
