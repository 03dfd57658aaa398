//! Reads tokens by Python's precedence, and evaluates as it goes.
//!
//! ```text
//! whole   = sum [("to" | "in" | "as") units]
//! sum     = product {("+" | "-") product}
//! product = term {("*" | "/" | "//" | "mod" | "of" | "x" | nothing) term}
//! term    = signed [scale word] [units]
//! signed  = ("+" | "-" | "√") signed | atom ["!"] ["%"] ["^" signed]
//! atom    = number | constant | function "(" sum {"," sum} ")" | "(" sum ")"
//! ```

use std::time::{Duration, Instant};

use super::{
    Outcome, functions,
    lexer::Token::{self, Sign, Word},
    number::Number,
    quantity::Quantity,
    units::Unit,
};

const MAX_DEPTH: usize = 64;
const MAX_TIME: Duration = Duration::from_secs(2);
const SCALE_WORDS: [(&str, i64); 4] =
    [("thousand", 1_000), ("million", 1_000_000), ("billion", 1_000_000_000), ("trillion", 1_000_000_000_000)];

pub fn evaluate(tokens: &[Token]) -> Outcome<Quantity> {
    let mut parser = Parser { rest: tokens, last: None, depth: 0, deadline: Instant::now() + MAX_TIME };
    let value = parser.sum()?;
    let value = if parser.at_conversion() {
        parser.advance();
        value.shown_in(&parser.units()?.ok_or_else(|| parser.unexpected())?)?
    } else if value.has_units() {
        value.simplified()?
    } else {
        value
    };
    if parser.rest.is_empty() { Ok(value) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a [Token<'a>],
    last: Option<&'a Token<'a>>,
    depth: usize,
    deadline: Instant,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Outcome<Quantity> {
        let (mut total, mut all_percentages) = self.product()?;
        while let Some(Sign(sign @ ("+" | "-"))) = self.rest.first() {
            self.advance();
            let (next, is_percentage) = self.product()?;
            // Both readings of `1 + 5%` agree.
            if is_percentage && !all_percentages && (total.has_units() || !total.number.is(1)) {
                return Err(format!("`a {sign} b%` is ambiguous: write `a * (1 {sign} b%)` or `a {sign} b/100`"));
            }
            all_percentages &= is_percentage;
            total = total.plus(&if *sign == "-" { next.negated() } else { next })?;
        }
        Ok(total)
    }

    /// Also says whether it was a lone percentage.
    fn product(&mut self) -> Outcome<(Quantity, bool)> {
        let mut value = self.term()?;
        let mut is_percentage = self.last == Some(&Sign("%"));
        let (mut after_division, mut after_units) = (false, value.has_units());
        loop {
            let operator = match self.rest {
                [Sign(sign @ ("*" | "/" | "//" | "mod")), ..] => *sign,
                [Word("of" | "times"), ..] | [Word("x"), Token::Number(_) | Sign("("), ..] => "*",
                [Sign("(" | "√"), ..] | [Word(_), Sign("("), ..] => "",
                [Word(name), ..] if functions::constant(name).is_some() => "",
                _ => return Ok((value, is_percentage)),
            };
            if !operator.is_empty() {
                self.advance();
            } else if after_division {
                return Err("`a/b(c)` is ambiguous: write `a/(b*c)` or `a/b*c`".into());
            }
            let next = self.term()?;
            if operator == "/" && !after_units && next.has_units() && self.last != Some(&Sign(")")) {
                return Err("`a/b unit` is ambiguous: write `(a/b) unit` or `a/(b unit)`".into());
            }
            value = match operator {
                "/" => value.over(&next)?,
                "//" => value.over(&next)?.plain()?.floor()?.into(),
                "mod" => value.modulo(&next)?,
                _ => value.times(&next)?,
            };
            (is_percentage, after_division, after_units) = (false, !matches!(operator, "*" | ""), next.has_units());
        }
    }

    fn term(&mut self) -> Outcome<Quantity> {
        let mut value = self.signed()?;
        if let Some((_, scale)) = SCALE_WORDS.iter().find(|(word, _)| self.skip(&Word(word))) {
            value = value.times(&Number::from(*scale).into())?;
        }
        if self.at_conversion() {
            return Ok(value);
        }
        match self.units()? {
            Some(units) => Ok(units.with(value.plain()?.times(&units.number)?)),
            None => Ok(value),
        }
    }

    /// Every recursion passes through here, so this is where depth and time are limited.
    fn signed(&mut self) -> Outcome<Quantity> {
        if self.depth == MAX_DEPTH {
            return Err(format!("the expression is nested more than {MAX_DEPTH} deep"));
        }
        if Instant::now() > self.deadline {
            return Err("the expression takes too long: split it up".into());
        }
        self.depth += 1;
        let value = if self.skip(&Sign("-")) {
            self.signed()?.negated()
        } else if self.skip(&Sign("+")) {
            self.signed()?
        } else if self.skip(&Sign("√")) {
            functions::call("sqrt", &[self.signed()?])?
        } else {
            self.power()?
        };
        self.depth -= 1;
        Ok(value)
    }

    fn power(&mut self) -> Outcome<Quantity> {
        let mut value = self.atom()?;
        if self.skip(&Sign("!")) {
            value = functions::call("factorial", &[value])?;
        }
        if self.skip(&Sign("%")) {
            value = value.plain()?.over(&100.into())?.into();
        }
        if self.skip(&Sign("^")) { value.power(self.signed()?.plain()?) } else { Ok(value) }
    }

    fn atom(&mut self) -> Outcome<Quantity> {
        match self.rest {
            [Token::Number(number), ..] => {
                self.advance();
                Ok(number.clone().into())
            }
            [Word(name), ..] if let Some(constant) = functions::constant(name) => {
                self.advance();
                Ok(constant.into())
            }
            [Word(name), Sign("("), ..] => {
                self.advance();
                functions::call(name, &self.bracketed(functions::takes_several(name))?)
            }
            [Sign("("), ..] => Ok(self.bracketed(false)?.remove(0)),
            _ => Err(self.unexpected()),
        }
    }

    /// One value in brackets or, if `several`, a list, which may be in a second pair: `max([1, 2])`.
    fn bracketed(&mut self, several: bool) -> Outcome<Vec<Quantity>> {
        self.advance();
        let doubled = several && self.at_list() && self.skip(&Sign("("));
        let mut values = vec![self.sum()?];
        while several && self.skip(&Sign(",")) {
            values.push(self.sum()?);
        }
        if self.skip(&Sign(")")) && (!doubled || self.skip(&Sign(")"))) { Ok(values) } else { Err(self.unexpected()) }
    }

    /// Whether a bracket opens here that has a comma directly in it.
    fn at_list(&self) -> bool {
        let mut depth = 0;
        let inside = self.rest.iter().map_while(|token| {
            depth += i32::from(*token == Sign("(")) - i32::from(*token == Sign(")"));
            (depth > 0).then_some((depth, token))
        });
        { inside }.any(|(depth, token)| depth == 1 && *token == Sign(","))
    }

    /// Units such as `kg m/s^2`. They bind tighter than any operator, so `100 km / 2 h` is a speed.
    fn units(&mut self) -> Outcome<Option<Quantity>> {
        let Some(mut units) = self.unit(0)? else { return Ok(None) };
        let mut after_division = false;
        while !self.at_conversion() {
            let sign = self.rest.first().filter(|token| matches!(token, Sign("*" | "/")));
            let Some(next) = self.unit(usize::from(sign.is_some()))? else { break };
            if after_division && sign != Some(&Sign("/")) {
                return Err("`a/b c` is ambiguous in units: write `a/b/c` or `a*c/b`".into());
            }
            after_division = sign == Some(&Sign("/"));
            units = if after_division { units.over(&next)? } else { units.times(&next)? };
        }
        Ok(Some(units))
    }

    /// The unit that comes after `skipped` tokens, with its power. Nothing is consumed if there is none.
    fn unit(&mut self, skipped: usize) -> Outcome<Option<Quantity>> {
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
        let Some(unit) = Unit::named(name).map(Quantity::from) else { return Ok(None) };
        (0..skipped + length).for_each(|_| self.advance());
        Ok(Some(if self.skip(&Sign("^")) { unit.power(self.signed()?.plain()?)? } else { unit }))
    }

    /// `in` is also the inch, as in `5 in in cm`.
    fn at_conversion(&self) -> bool {
        match self.rest {
            [Word("to" | "as"), ..] => true,
            [Word("in"), Word("in"), Word(_), ..] => false,
            [Word("in"), Word(name), ..] => Unit::named(name).is_some(),
            _ => false,
        }
    }

    fn advance(&mut self) {
        self.last = self.rest.split_off_first();
    }

    fn skip(&mut self, token: &Token) -> bool {
        let found = self.rest.first() == Some(token);
        if found {
            self.advance();
        }
        found
    }

    fn unexpected(&self) -> String {
        match self.rest.first() {
            None => "the expression ends too early".into(),
            Some(Token::Number(_)) => "an operator is missing before a number".into(),
            Some(Sign(",")) => "a comma is out of place: write decimals with a point, and one expression a call".into(),
            Some(Sign(sign)) => format!("`{sign}` is out of place"),
            Some(Word(word)) => format!(
                "`{word}` is not understood here: there are no variables, a function needs brackets, and a unit \
                 follows a number"
            ),
        }
    }
}
