//! Splits an expression into tokens, and settles what each comma and `%` means.

use num_bigint::BigInt;
use num_rational::BigRational;

use super::{Outcome, functions, number::Number};

#[derive(Debug, Clone, PartialEq)]
pub enum Token<'a> {
    Number(Number),
    Word(&'a str),
    /// One of `+ - * / // mod ^ ! % ( ) , √`, however it was written.
    Sign(&'static str),
}

/// Longer spellings come first.
#[rustfmt::skip]
const SIGNS: &[(&str, &str)] = &[
    ("**", "^"), ("//", "//"), ("^", "^"), ("+", "+"), ("-", "-"), ("−", "-"), ("–", "-"), ("*", "*"), ("×", "*"),
    ("·", "*"), ("⋅", "*"), ("/", "/"), ("÷", "/"), ("!", "!"), ("(", "("), ("[", "("), (")", ")"), ("]", ")"),
    (",", ","), ("√", "√"),
];
const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹";
const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

pub fn tokens(expression: &str) -> Outcome<Vec<Token<'_>>> {
    if CURRENCIES.iter().filter(|sign| expression.contains(**sign)).count() > 1 {
        return Err("the calculator knows no exchange rates: use one currency".into());
    }
    let rest = expression.trim_end_matches(|c: char| c.is_whitespace() || matches!(c, '=' | '?'));
    let mut lexer = Lexer { rest, tokens: Vec::new(), in_list: Vec::new(), spaced_commas: rest.contains(", ") };
    while lexer.step()? {}
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    rest: &'a str,
    tokens: Vec<Token<'a>>,
    /// For each open bracket, whether commas separate arguments there.
    in_list: Vec<bool>,
    spaced_commas: bool,
}

impl<'a> Lexer<'a> {
    fn step(&mut self) -> Outcome<bool> {
        let spaced = !self.take_while(char::is_whitespace).is_empty();
        let Some(first) = self.rest.chars().next() else { return Ok(false) };
        let token = if first.is_ascii_digit() || first == '.' {
            Token::Number(self.number()?)
        } else if first.is_alphabetic() || first == '°' {
            self.word()
        } else if self.skip("%") {
            self.percent_or_modulo(spaced)?
        } else if first == '⁻' || SUPERSCRIPTS.contains(first) {
            self.tokens.push(Token::Sign("^"));
            Token::Number(self.superscript()?)
        } else if !self.take_while(|c| CURRENCIES.contains(&c)).is_empty() {
            return Ok(true);
        } else if let Some((_, sign)) = SIGNS.iter().find(|(spelling, _)| self.skip(spelling)) {
            self.track_brackets(sign, first);
            Token::Sign(sign)
        } else {
            return Err(format!("{first:?} is not understood: send one arithmetic expression, without variables"));
        };
        self.tokens.push(token);
        Ok(true)
    }

    fn track_brackets(&mut self, sign: &str, written: char) {
        if sign == "(" {
            let list = matches!(self.tokens.last(), Some(Token::Word(name)) if functions::takes_several(name));
            self.in_list.push(list || written == '[');
        } else if sign == ")" {
            self.in_list.pop();
        }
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

    fn percent_or_modulo(&self, spaced: bool) -> Outcome<Token<'a>> {
        let next = self.rest.trim_start();
        let is_modulo = match next.strip_prefix(['-', '−']) {
            Some(operand) if operand.starts_with(' ') => false,
            Some(_) if spaced => true,
            Some(_) => return Err("`a%-b` is ambiguous: write `a mod -b` or `a% - b`".into()),
            None if ["of ", "x ", "to "].iter().any(|word| next.starts_with(word)) => false,
            None => next.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '(' | '.' | '√')),
        };
        Ok(Token::Sign(if is_modulo { "mod" } else { "%" }))
    }

    fn superscript(&mut self) -> Outcome<Number> {
        let sign = if self.skip("⁻") { "-" } else { "" };
        let raised = self.take_while(|c| SUPERSCRIPTS.contains(c));
        let digits = raised.chars().filter_map(|c| SUPERSCRIPTS.chars().position(|digit| digit == c));
        integer(&digits.fold(sign.to_owned(), |text, digit| text + &digit.to_string()), 10).map(Number::from)
    }

    fn number(&mut self) -> Outcome<Number> {
        for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
            if self.skip(prefix) {
                return integer(self.take_while(|c| c.is_ascii_alphanumeric() || c == '_'), radix).map(Number::from);
            }
        }
        let whole = self.whole_part()?;
        let decimals = if self.skip(".") { self.take_while(|c| c.is_ascii_digit()) } else { "" };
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
    fn whole_part(&mut self) -> Outcome<String> {
        let mut digits = self.take_while(|c| c.is_ascii_digit() || c == '_').to_owned();
        if digits.len() > 3 || digits.is_empty() || digits.starts_with('0') {
            return Ok(digits);
        }
        while let Some(after) = self.rest.strip_prefix(',')
            && after.bytes().take_while(u8::is_ascii_digit).count() == 3
        {
            if self.in_list.last() == Some(&true) {
                if self.spaced_commas || after.starts_with('0') {
                    return Err("a comma here is ambiguous: leave thousands separators out of arguments".into());
                }
                break;
            }
            digits += &after[..3];
            self.rest = &after[3..];
        }
        Ok(digits)
    }

    fn exponent(&mut self) -> Option<&'a str> {
        let signed = self.rest.strip_prefix(['e', 'E'])?;
        let digits = signed.strip_prefix(['+', '-', '−']).unwrap_or(signed);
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

fn integer(digits: &str, radix: u32) -> Outcome<BigInt> {
    BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(|| "a number is malformed".into())
}
