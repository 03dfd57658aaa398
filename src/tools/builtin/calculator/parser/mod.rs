//! Reads tokens by Python's precedence, and evaluates as it goes.
//!
//! ```text
//! whole   = sum [("to" | "in" | "as") units] | date ("+" | "-") sum
//! sum     = (product | date "-" date) {("+" | "-") product}
//! product = term {("*" | "/" | "//" | "mod" | "of" | "x" | nothing) term}
//! term    = signed [scale word] [units]
//! signed  = ("+" | "-" | "√") signed | atom ["!"] ["%"] ["^" signed]
//! atom    = number | constant | function "(" sum {"," sum} ")" | "(" sum ")"
//! ```

mod units;

use std::time::{Duration, Instant};

use jiff::civil::Date;

use super::{
    CalcResult, MAX_DEPTH, dates, functions,
    lexer::Token::{self, Sign, Word},
    number::Number,
    quantity::Quantity,
    scales,
    units::Unit,
};

const MAX_TIME: Duration = Duration::from_secs(2);

pub enum Answer {
    Quantity(Quantity),
    Date(Date),
    /// The days between two dates.
    Days(Number),
}

pub fn evaluate(tokens: &[Token]) -> CalcResult<Answer> {
    let mut parser = Evaluator { all: tokens, rest: tokens, depth: 0, deadline: Instant::now() + MAX_TIME };
    let answer = match tokens {
        [Token::Date(to), Sign("-"), Token::Date(from)] => return Ok(Answer::Days(dates::days_between(*from, *to))),
        [Token::Date(date), Sign("+" | "-"), next, ..] if !matches!(next, Token::Date(_)) => {
            parser.advance();
            Answer::Date(dates::shifted(*date, &parser.sum()?)?)
        }
        _ => Answer::Quantity(parser.whole()?),
    };
    if parser.rest.is_empty() { Ok(answer) } else { Err(parser.unexpected()) }
}

struct Evaluator<'a> {
    all: &'a [Token<'a>],
    rest: &'a [Token<'a>],
    depth: usize,
    deadline: Instant,
}

impl<'a> Evaluator<'a> {
    fn whole(&mut self) -> CalcResult<Quantity> {
        let value = self.sum()?;
        if self.at_conversion() {
            self.advance();
            return value.shown_in(&self.units()?.ok_or_else(|| self.unexpected())?);
        }
        if value.has_units() { value.simplified() } else { Ok(value) }
    }

    /// A plain count, so that `(a - b) / 7` is not labelled as days, unless the expression has units to go with.
    fn days_between(&mut self) -> Option<Quantity> {
        let [Token::Date(to), Sign("-"), Token::Date(from), ..] = self.rest else { return None };
        let count = dates::days_between(*from, *to);
        (0..3).for_each(|_| self.advance());
        let has_units = self.all.windows(2).any(|pair| match pair {
            [Sign(")"), Word("days")] | [_, Word("min")] => false,
            [_, Word(name)] => Unit::named(name).is_some(),
            _ => false,
        });
        Some(if has_units { dates::days(count) } else { count.into() })
    }

    fn sum(&mut self) -> CalcResult<Quantity> {
        let (mut total, mut all_percentages) = match self.days_between() {
            Some(days) => (days, false),
            None => self.product()?,
        };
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
    fn product(&mut self) -> CalcResult<(Quantity, bool)> {
        let mut value = self.term()?;
        let mut is_percentage = matches!(self.read(), [.., Sign("%")] | [.., Sign("("), _, Sign("%"), Sign(")")]);
        let (mut after_division, mut after_units) = (false, value.has_units());
        loop {
            let operator = match self.rest {
                [Word("of"), ..] if after_division && self.read().last() == Some(&Sign("%")) => {
                    return Err("`a / b% of c` is ambiguous: write `a / (b% of c)`".into());
                }
                [Word("of"), ..]
                    if !after_division
                        && matches!(self.read().last(), Some(Token::Number(it)) if it.integer().is_some()) =>
                {
                    return Err("`a of b` is ambiguous: write `a / b`, `a * b` or `a% of b`".into());
                }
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
            if operator == "/" && !after_units && next.has_units() && self.read().last() != Some(&Sign(")")) {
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

    fn term(&mut self) -> CalcResult<Quantity> {
        let mut value = self.signed()?;
        if let [Word(word), ..] = self.rest
            && let Some(power) = scales::of_word(word)
        {
            self.advance();
            value = value.with(value.number.times_ten_to(power)?);
        }
        if self.at_conversion() {
            return Ok(value);
        }
        let Some(units) = self.units()? else { return Ok(value) };
        Ok(units.with(value.plain()?.times(&units.number)?))
    }

    /// Every recursion passes through here, so this is where depth and time are limited.
    fn signed(&mut self) -> CalcResult<Quantity> {
        if self.depth == MAX_DEPTH {
            return Err(super::too_deep());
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

    fn power(&mut self) -> CalcResult<Quantity> {
        let mut value = self.atom()?;
        if self.skip(&Sign("!")) {
            value = functions::call("factorial", &[value])?;
        }
        if self.skip(&Sign("%")) {
            value = value.plain()?.over(&100.into())?.into();
        }
        if self.skip(&Sign("^")) { value.power(self.signed()?.plain()?) } else { Ok(value) }
    }

    fn atom(&mut self) -> CalcResult<Quantity> {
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
    fn bracketed(&mut self, several: bool) -> CalcResult<Vec<Quantity>> {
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

    /// The tokens before `rest`.
    fn read(&self) -> &'a [Token<'a>] {
        &self.all[..self.all.len() - self.rest.len()]
    }

    fn advance(&mut self) {
        self.rest.split_off_first();
    }

    fn skip(&mut self, token: &Token) -> bool {
        self.rest.first() == Some(token) && self.rest.split_off_first().is_some()
    }

    fn unexpected(&self) -> String {
        let is_of_date = |token: &Token| match token {
            Word(word) => dates::is_date_word(word) && Unit::named(word).is_none(),
            other => matches!(other, Token::Date(_)),
        };
        if self.all.iter().any(is_of_date) {
            return dates::HELP.into();
        }
        match self.rest.first() {
            None => "the expression ends too early".into(),
            Some(Token::Number(_) | Token::Date(_)) => "an operator is missing before a number".into(),
            Some(Sign(",")) => "a comma is out of place: write decimals with a point, and one expression a call".into(),
            Some(Sign(sign)) => format!("`{sign}` is out of place"),
            Some(Word(word)) => format!(
                "`{word}` is not understood here: there are no variables, a function needs brackets, and a unit \
                 follows a number"
            ),
        }
    }
}
