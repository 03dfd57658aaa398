//! Splits an expression into tokens, and settles what each `%` means.

use jiff::civil::Date;
use num_bigint::BigInt;
use num_rational::BigRational;

use super::{
    CalcResult, MAX_DEPTH,
    commas::Bracket,
    dates,
    number::Number,
    scales::{self, CURRENCIES},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Token<'a> {
    Number(Number),
    Date(Date),
    Word(&'a str),
    /// One of `+ - * / // mod ^ ! % ( ) , √`, however it was written.
    Sign(&'static str),
}

/// Longer spellings come first.
#[rustfmt::skip]
const SIGNS: &[(&str, &str)] = &[
    ("**", "^"), ("//", "//"), ("^", "^"), ("+", "+"), ("-", "-"), ("*", "*"), ("×", "*"),
    ("·", "*"), ("⋅", "*"), ("/", "/"), ("÷", "/"), ("!", "!"), ("(", "("), ("[", "("), (")", ")"), ("]", ")"),
    (",", ","), ("√", "√"),
];
const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹";
const TIME_HELP: &str = "times of day are not understood: write `10:30` as `(10 h + 30 min)`, and a ratio with `/`";

pub fn tokens(expression: &str) -> CalcResult<Vec<Token<'_>>> {
    if CURRENCIES.iter().filter(|sign| expression.contains(**sign)).count() > 1 {
        return Err("the calculator knows no exchange rates: use one currency".into());
    }
    let rest = expression.trim_end_matches(|c: char| c.is_whitespace() || matches!(c, '=' | '?'));
    let mut lexer = Lexer { rest, tokens: Vec::new(), brackets: Vec::new(), has_money: rest.contains(CURRENCIES) };
    while lexer.step()? {}
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    rest: &'a str,
    tokens: Vec<Token<'a>>,
    brackets: Vec<Bracket<'a>>,
    has_money: bool,
}

impl<'a> Lexer<'a> {
    fn step(&mut self) -> CalcResult<bool> {
        let skipped = self.take_while(|c| c.is_whitespace() || CURRENCIES.contains(&c));
        let Some(first) = self.rest.chars().next() else { return Ok(false) };
        let token = if let Some((date, rest)) = dates::split_off(self.rest) {
            self.rest = rest;
            Token::Date(date)
        } else if first.is_ascii_digit() || first == '.' {
            let number = self.number(skipped.contains('€'))?;
            self.refuse_look_alikes(&number, !skipped.is_empty())?;
            Token::Number(self.scaled(number, skipped.contains(CURRENCIES))?)
        } else if first.is_alphabetic() || first == '°' {
            self.word()
        } else if self.skip("%") {
            self.percent_or_modulo(!skipped.is_empty())?
        } else if first == '⁻' || SUPERSCRIPTS.contains(first) {
            self.tokens.push(Token::Sign("^"));
            Token::Number(self.superscript()?)
        } else if let Some((_, sign)) = SIGNS.iter().find(|(spelling, _)| self.skip(spelling)) {
            self.track_brackets(sign)?;
            Token::Sign(sign)
        } else if first == ':' {
            return Err(TIME_HELP.into());
        } else {
            return Err(format!("{first:?} is not understood: send one arithmetic expression, without variables"));
        };
        self.tokens.push(token);
        Ok(true)
    }

    fn track_brackets(&mut self, sign: &str) -> CalcResult<()> {
        match (sign, self.tokens.last(), self.brackets.last_mut()) {
            ("(", Some(Token::Word(name)), _) => self.brackets.push(Bracket::after_word(name, self.rest)),
            ("(", Some(Token::Sign("(")), Some(outer)) => {
                let inner = outer.nested(self.rest);
                self.brackets.push(inner);
            }
            ("(", ..) => self.brackets.push(Bracket::after_word("", self.rest)),
            (",", _, Some(bracket)) => bracket.add_separator(self.rest),
            (")", ..) => self.brackets.pop().map_or(Ok(()), |bracket| bracket.close(self.rest, self.has_money))?,
            _ => {}
        }
        if self.brackets.len() > MAX_DEPTH { Err(super::too_deep()) } else { Ok(()) }
    }

    /// Refuses a number that has just been read if, with what is around it, it more likely is something else.
    fn refuse_look_alikes(&self, number: &Number, spaced: bool) -> CalcResult<()> {
        let next = self.rest.trim_start();
        let word = next.split(|c: char| !c.is_alphabetic()).next().unwrap_or(next);
        // `pm` is also the picometre.
        if ["am", "pm"].iter().any(|half| half.eq_ignore_ascii_case(word)) && is_below(number, 13) {
            return Err(TIME_HELP.into());
        }
        let word = match word {
            "k" => "thousand",
            "bn" => "billion",
            other => other,
        };
        let is_scaled = scales::of_word(word).is_some() || word == "percent" || self.rest.starts_with('%');
        if let [.., Token::Number(above), Token::Sign("/")] = &self.tokens[..]
            && is_scaled
            && is_below(above, 100)
            && number.integer().is_some()
            && (!spaced || (above.minus(number)?.is_negative() && is_below(number, 101)))
        {
            let scale = if word.is_empty() { "%" } else { word };
            return Err(format!("`a/b {scale}` is ambiguous: write `(a/b) {scale}` or `a/(b {scale})`"));
        }
        Ok(())
    }

    fn scaled(&mut self, number: Number, is_price: bool) -> CalcResult<Number> {
        let Some((power, rest)) = scales::split_off(self.rest, is_price, self.has_money)? else { return Ok(number) };
        self.rest = rest;
        number.times_ten_to(power)
    }

    fn word(&mut self) -> Token<'a> {
        let _ = ["math.", "Math.", "np."].iter().any(|module| self.skip(module));
        if self.rest.starts_with(['x', 'X']) && !self.rest[1..].starts_with(char::is_alphabetic) {
            self.rest = &self.rest[1..];
            return Token::Word("x");
        }
        match self.take_while(|c| c.is_alphabetic() || c.is_ascii_digit() || matches!(c, '_' | '°')) {
            "mod" if matches!(self.tokens.last(), Some(Token::Number(_) | Token::Sign(")" | "!"))) => {
                Token::Sign("mod")
            }
            "per" => Token::Sign("/"),
            "percent" => Token::Sign("%"),
            word => Token::Word(word),
        }
    }

    fn percent_or_modulo(&self, spaced: bool) -> CalcResult<Token<'a>> {
        let next = self.rest.trim_start();
        let may_be_share = next.starts_with(['(', '['])
            && matches!(self.tokens.last(), Some(Token::Number(number)) if is_below(number, 101));
        let is_modulo = match next.strip_prefix('-') {
            Some(operand) if operand.starts_with(' ') => false,
            Some(_) if spaced => true,
            Some(_) => return Err("`a%-b` is ambiguous: write `a mod -b` or `a% - b`".into()),
            None if ["of ", "x ", "times ", "to "].iter().any(|word| next.starts_with(word)) => false,
            None if !next.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '(' | '[' | '.' | '√')) => false,
            // A remainder is written `17 % 5`, `17%5` or `(a+b)%(c+d)`.
            None if spaced && next.len() < self.rest.len() && !may_be_share => true,
            None if self.rest.starts_with(|c: char| c.is_ascii_digit()) => true,
            None if self.tokens.last() == Some(&Token::Sign(")")) => true,
            None => return Err("`a% b` is ambiguous: write `a% * b` or `a mod b`".into()),
        };
        Ok(Token::Sign(if is_modulo { "mod" } else { "%" }))
    }

    fn superscript(&mut self) -> CalcResult<Number> {
        let sign = if self.skip("⁻") { "-" } else { "" };
        let raised = self.take_while(|c| SUPERSCRIPTS.contains(c));
        let digits = raised.chars().filter_map(|c| SUPERSCRIPTS.chars().position(|digit| digit == c));
        integer(&digits.fold(sign.to_owned(), |text, digit| text + &digit.to_string()), 10).map(Number::from)
    }

    fn number(&mut self, after_euro_sign: bool) -> CalcResult<Number> {
        for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
            if self.skip(prefix) {
                return integer(self.take_while(|c| c.is_ascii_alphanumeric() || c == '_'), radix).map(Number::from);
            }
        }
        let whole = self.whole_part();
        if whole.len() > 1 && whole.starts_with('0') {
            return Err(self.leading_zero());
        }
        let decimals = if self.skip(".") { self.take_while(|c| c.is_ascii_digit()) } else { "" };
        let is_euros = after_euro_sign || self.rest.trim_start().starts_with('€');
        if is_euros && decimals.len() == 3 && matches!(whole.parse(), Ok(1..=999)) {
            return Err(format!("`€{whole}.{decimals}` is ambiguous: write `{whole}{decimals}`, or leave out the `€`"));
        }
        let digits = integer(&(whole + decimals), 10)?;
        let number = Number::from(match decimals.len() {
            0 => digits.into(),
            places => BigRational::new(digits, BigInt::from(10).pow(places as u32)),
        });
        match self.exponent() {
            Some(exponent) => number.times(&Number::from(10).power(&integer(exponent, 10)?.into())?),
            None => Ok(number),
        }
    }

    /// The digits before the point, joined across thousands separators.
    fn whole_part(&mut self) -> String {
        let mut digits = self.take_while(|c| c.is_ascii_digit() || c == '_').to_owned();
        if digits.len() > 3 || digits.is_empty() || digits.starts_with('0') {
            return digits;
        }
        while let Some(after) = self.rest.strip_prefix(',')
            && after.bytes().take_while(u8::is_ascii_digit).count() == 3
            && self.brackets.last_mut().is_none_or(Bracket::groups_thousands)
        {
            digits += &after[..3];
            self.rest = &after[3..];
        }
        digits
    }

    /// A number such as `04` is a piece of something longer.
    fn leading_zero(&self) -> String {
        match self.tokens.last() {
            Some(Token::Sign(",")) => {
                "a comma here is ambiguous: write numbers without separators, as in 1000.05".into()
            }
            _ if self.rest.starts_with(':') => TIME_HELP.into(),
            _ => format!("a number has no leading zero, and {}", dates::HELP),
        }
    }

    fn exponent(&mut self) -> Option<&'a str> {
        let signed = self.rest.strip_prefix(['e', 'E'])?;
        let digits = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        (after.len() < digits.len()).then(|| {
            self.rest = after;
            &signed[..signed.len() - after.len()]
        })
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}

fn is_below(number: &Number, limit: i64) -> bool {
    number.minus(&limit.into()).is_ok_and(|difference| difference.is_negative())
}

fn integer(digits: &str, radix: u32) -> CalcResult<BigInt> {
    BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(|| "a number is malformed".into())
}
