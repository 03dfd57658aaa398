//! Reads the units after a number, and those that a result is converted to.

use super::{CalcResult, Evaluator, Quantity, Sign, Unit, Word};

impl Evaluator<'_> {
    /// Units such as `kg m/s^2`. They bind tighter than any operator, so `100 km / 2 h` is a speed.
    pub(super) fn units(&mut self) -> CalcResult<Option<Quantity>> {
        let Some(mut units) = self.unit(0)? else { return Ok(None) };
        let mut after_division = false;
        while !self.at_conversion() {
            let sign = self.rest.first().filter(|token| matches!(token, Sign("*" | "/")));
            let Some(next) = self.unit(usize::from(sign.is_some()))? else { break };
            if after_division && sign != Some(&Sign("/")) {
                return Err("`a/b c` is ambiguous in units: write `a/b/c` or `a*c/b`".into());
            }
            after_division = sign == Some(&Sign("/"));
            // The `g` of `5 kg * g` is not a gram.
            if !after_division && next.label() != units.label() && next.converted(&units).is_ok() {
                return Err(format!("`{}` needs a number before it: there are no variables", next.label()));
            }
            units = if after_division { units.over(&next)? } else { units.times(&next)? };
        }
        Ok(Some(units))
    }

    /// The unit that comes after `skipped` tokens, with its power. Nothing is consumed if there is none.
    fn unit(&mut self, skipped: usize) -> CalcResult<Option<Quantity>> {
        let (name, length) = match &self.rest[skipped..] {
            [Word(_), Sign("("), ..] => return Ok(None),
            [Word("degrees" | "degree" | "deg" | "°"), Word(scale), ..]
                if Unit::named(scale).is_some_and(|unit| unit.offset.is_some()) =>
            {
                (scale, 2)
            }
            [Word(name), ..] => (name, 1),
            _ => return Ok(None),
        };
        // These are more often a milli with a stray capital than a mega.
        if let Some(stem @ ("L" | "l" | "g" | "m" | "s" | "Ah" | "mol" | "bar")) = name.strip_prefix('M') {
            return Err(format!("`{name}` is ambiguous: write `m{stem}` for milli, or `mega{stem}`"));
        }
        let Some(unit) = Unit::named(name).map(Quantity::from) else { return Ok(None) };
        (0..skipped + length).for_each(|_| self.advance());
        Ok(Some(if self.skip(&Sign("^")) { unit.power(self.signed()?.plain()?)? } else { unit }))
    }

    /// `in` is also the inch, as in `5 in in cm`.
    pub(super) fn at_conversion(&self) -> bool {
        match self.rest {
            [Word("to" | "as"), ..] => true,
            [Word("in"), Word("in"), Word(_), ..] => false,
            [Word("in"), Word(name), ..] => Unit::named(name).is_some(),
            _ => false,
        }
    }
}
