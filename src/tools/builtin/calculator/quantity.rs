//! Arithmetic on numbers that may have units.

use num_traits::ToPrimitive;

use super::{
    CalcResult,
    number::Number,
    units::{ANGLE, Dimension, HINTS, NONE, Unit},
};

const MAX_UNIT_POWER: u32 = 24;

#[derive(Debug, Clone)]
pub struct Quantity {
    pub number: Number,
    /// Each with its power. No two have the same dimension.
    units: Vec<(Unit, i32)>,
}

impl From<Number> for Quantity {
    fn from(number: Number) -> Self {
        Self { number, units: Vec::new() }
    }
}

impl From<Unit> for Quantity {
    fn from(unit: Unit) -> Self {
        Self { number: 1.into(), units: vec![(unit, 1)] }
    }
}

impl Quantity {
    pub fn has_units(&self) -> bool {
        !self.units.is_empty()
    }

    pub fn plain(&self) -> CalcResult<&Number> {
        if self.has_units() { Err(format!("a plain number is needed, not {}", self.label())) } else { Ok(&self.number) }
    }

    pub fn radians(&self) -> CalcResult<Number> {
        if self.dimension() == ANGLE { self.number.times(&self.size()?) } else { self.plain().cloned() }
    }

    /// Another number of the same units.
    pub fn with(&self, number: Number) -> Self {
        Self { number, units: self.units.clone() }
    }

    pub fn negated(&self) -> Self {
        self.with(self.number.negated())
    }

    pub fn plus(&self, other: &Self) -> CalcResult<Self> {
        self.refuse_offsets(other)?;
        Ok(self.with(self.number.plus(&other.converted(self)?.number)?))
    }

    pub fn modulo(&self, other: &Self) -> CalcResult<Self> {
        self.refuse_offsets(other)?;
        Ok(self.with(self.number.modulo(&other.converted(self)?.number)?))
    }

    pub fn times(&self, other: &Self) -> CalcResult<Self> {
        self.with(self.number.times(&other.number)?).joined(other, 1)
    }

    pub fn over(&self, other: &Self) -> CalcResult<Self> {
        self.with(self.number.over(&other.number)?).joined(other, -1)
    }

    pub fn power(&self, exponent: &Number) -> CalcResult<Self> {
        self.refuse_offsets(self)?;
        let raise = |(unit, power): &(Unit, i32)| {
            let power = exponent.times(&i64::from(*power).into())?.integer().and_then(ToPrimitive::to_i32);
            let power = power.filter(|power| (1..=MAX_UNIT_POWER).contains(&power.unsigned_abs()));
            Ok((unit.clone(), power.ok_or_else(|| format!("{} can't be raised to that power", self.label()))?))
        };
        Ok(Self {
            number: self.number.power(exponent)?,
            units: self.units.iter().map(raise).collect::<CalcResult<_>>()?,
        })
    }

    /// The same amount in the units of `target`.
    pub fn converted(&self, target: &Self) -> CalcResult<Self> {
        if self.units == target.units {
            return Ok(self.clone());
        }
        if self.dimension() != target.dimension() {
            let differs = |(base, _): &&(usize, &str)| self.dimension()[*base] != target.dimension()[*base];
            let hint = HINTS.iter().find(differs).map_or("", |(_, hint)| hint);
            return Err(format!("{} can't be converted to {}{hint}", self.label(), target.label()));
        }
        let absolute = self.offset().map_or(Ok(self.number.clone()), |offset| self.number.plus(offset))?;
        let scaled = absolute.times(&self.size()?)?.over(&target.size()?)?;
        Ok(target.with(target.offset().map_or(Ok(scaled.clone()), |offset| scaled.minus(offset))?))
    }

    /// As `converted`, but a plain number counts as radians where an angle is asked for.
    pub fn shown_in(&self, target: &Self) -> CalcResult<Self> {
        if !self.has_units() && target.dimension() == ANGLE {
            return Ok(target.with(self.number.over(&target.size()?)?));
        }
        self.converted(target)
    }

    /// Turns `kg*m^2/s^2` into `J` and `mph*h` into `m`, but leaves `km/h` and `kW*h`.
    pub fn simplified(self) -> CalcResult<Self> {
        let dimension = self.dimension();
        let is_base = dimension.iter().map(|power| power.abs()).sum::<i32>() == 1;
        match Unit::standard(dimension) {
            Some(unit) if self.units.len() > 1 && (is_base || self.size()?.is(1)) => self.converted(&unit.into()),
            _ => Ok(self),
        }
    }

    pub fn label(&self) -> String {
        let written = |(unit, power): &(Unit, i32)| match power.abs() {
            1 => unit.name.clone(),
            power => format!("{}^{power}", unit.name),
        };
        let above = self.units.iter().filter(|(_, power)| *power > 0).map(written).collect::<Vec<_>>().join("*");
        let below = self.units.iter().filter(|(_, power)| *power < 0).map(|unit| format!("/{}", written(unit)));
        if self.has_units() { above + &below.collect::<String>() } else { "a plain number".into() }
    }

    /// Takes on the units of `other`, raised to `sign`.
    fn joined(mut self, other: &Self, sign: i32) -> CalcResult<Self> {
        self.refuse_offsets(other)?;
        for (unit, power) in &other.units {
            let power = power * sign;
            match self.units.iter_mut().find(|(own, _)| own.dimension == unit.dimension) {
                Some((own, own_power)) => {
                    self.number = self.number.times(&unit.size.over(&own.size)?.power(&i64::from(power).into())?)?;
                    *own_power += power;
                }
                None => self.units.push((unit.clone(), power)),
            }
        }
        self.units.retain(|(_, power)| *power != 0);
        if self.has_units() && self.dimension() == NONE {
            return Ok(self.number.times(&self.size()?)?.into());
        }
        Ok(self)
    }

    fn dimension(&self) -> Dimension {
        std::array::from_fn(|base| self.units.iter().map(|(unit, power)| unit.dimension[base] * power).sum())
    }

    fn size(&self) -> CalcResult<Number> {
        let grow = |size: Number, (unit, power): &(Unit, i32)| size.times(&unit.size.power(&i64::from(*power).into())?);
        self.units.iter().try_fold(1.into(), grow)
    }

    fn offset(&self) -> Option<&Number> {
        self.units.first()?.0.offset.as_ref()
    }

    /// `20 °C + 5 °C` may mean a temperature or a difference, and the two convert differently.
    fn refuse_offsets(&self, other: &Self) -> CalcResult<()> {
        match self.offset().or(other.offset()) {
            Some(_) => Err("°C and °F can only be converted: calculate in K, or without units".into()),
            None => Ok(()),
        }
    }
}
