//! JSON as models write it: Python literals, bare keys, trailing commas, comments, other quotes.
//!
//! Whatever is not closed is an error here, which is why no repair crate is used: they complete it.

mod error;
mod number;
pub mod string;

pub use error::ParseError;
pub use number::{exact, number, spelling};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 128;

/// The value at the start of `text`, and what follows it. Its numbers are as [`number()`] gives them.
pub fn value(text: &str) -> Result<(Value, &str), ParseError> {
    let mut parser = LooseJson { rest: text };
    Ok((parser.value(0)?, parser.rest))
}

/// The value that is all of `text`.
pub fn whole(text: &str) -> Option<Value> {
    value(text).ok().filter(|(_, rest)| rest.trim().is_empty()).map(|(value, _)| value)
}

/// The key at the start of `text`, and what follows its `:` or `=`.
pub fn key(text: &str) -> Result<(String, &str), ParseError> {
    let mut parser = LooseJson { rest: text };
    Ok((parser.key()?, parser.rest))
}

/// Whether `text` opens an object, as opposed to prose such as `{name}`.
pub fn opens_object(text: &str) -> bool {
    let Some(inside) = text.strip_prefix('{') else { return false };
    let mut parser = LooseJson { rest: inside.strip_prefix('{').unwrap_or(inside) };
    match parser.peek() {
        Ok(next) if next == '}' || next == '\\' || string::opens(next) => true,
        _ => parser.key() != Err(ParseError::Malformed),
    }
}

/// The objects and lists among prose, each beginning where `opens` says so.
pub fn embedded(mut text: &str, opens: impl Fn(&str) -> bool) -> Result<Vec<Value>, ParseError> {
    let mut found = Vec::new();
    while let Some(start) = text.match_indices(['{', '[']).map(|(at, _)| &text[at..]).find(|rest| opens(rest)) {
        let (value, rest) = value(start)?;
        // More members after the closing bracket mean that a stray quote or bracket ended the value early.
        if rest.trim_start_matches([',', ' ']).starts_with('"') {
            return Err(ParseError::Malformed);
        }
        found.push(value);
        text = rest;
    }
    found.dedup();
    Ok(found)
}

struct LooseJson<'t> {
    rest: &'t str,
}

impl<'t> LooseJson<'t> {
    /// The next character that is not space or part of a comment.
    fn peek(&mut self) -> Result<char, ParseError> {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.as_bytes() {
                [b'/', b'/', ..] | [b'#', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                _ => return self.rest.chars().next().ok_or(ParseError::CutOff),
            };
            self.rest = self.rest.split_once(end).ok_or(ParseError::CutOff)?.1;
        }
    }

    fn eat(&mut self, wanted: char) -> Result<bool, ParseError> {
        let found = self.peek()? == wanted;
        if found {
            self.rest = &self.rest[wanted.len_utf8()..];
        }
        Ok(found)
    }

    fn word(&mut self) -> &'t str {
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_+-.$".contains(c)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        word
    }

    fn string(&mut self) -> Result<String, ParseError> {
        let (text, rest) = string::read(self.rest)?;
        self.rest = rest;
        Ok(text)
    }

    fn key(&mut self) -> Result<String, ParseError> {
        let key = match string::opens(self.peek()?) {
            true => self.string()?,
            false => Some(self.word()).filter(|word| !word.is_empty()).ok_or(ParseError::Malformed)?.to_owned(),
        };
        let is_separated = self.eat(':')? || self.eat('=')? || self.eat('：')?;
        if is_separated && key != number::RESERVED_KEY { Ok(key) } else { Err(ParseError::Malformed) }
    }

    fn value(&mut self, depth: usize) -> Result<Value, ParseError> {
        if depth > MAX_DEPTH {
            return Err(ParseError::Malformed);
        }
        if self.eat('{')? {
            if self.rest.starts_with('{') { self.double_braced(depth) } else { self.object(depth) }
        } else if self.eat('[')? {
            self.list(']', depth)
        } else if self.eat('(')? {
            self.list(')', depth)
        } else if string::opens(self.peek()?) {
            self.string().map(Value::String)
        } else if let [b'r', quote @ (b'"' | b'\''), ..] = self.rest.as_bytes() {
            let (raw, rest) = self.rest[2..].split_once(char::from(*quote)).ok_or(ParseError::CutOff)?;
            self.rest = rest;
            Ok(raw.into())
        } else {
            self.literal()
        }
    }

    /// A plan's `{{step.1}}` without its quotes, or an object with a prompt template's doubled braces.
    fn double_braced(&mut self, depth: usize) -> Result<Value, ParseError> {
        let value = if self.rest.starts_with("{step.") {
            self.eat('{')?;
            let reference = self.word();
            self.expect('}')?;
            ["{{", reference, "}}"].concat().into()
        } else {
            self.value(depth + 1)?
        };
        self.expect('}').map(|()| value)
    }

    fn expect(&mut self, wanted: char) -> Result<(), ParseError> {
        if self.eat(wanted)? { Ok(()) } else { Err(ParseError::Malformed) }
    }

    fn separated(
        &mut self,
        close: char,
        mut one: impl FnMut(&mut Self) -> Result<(), ParseError>,
    ) -> Result<(), ParseError> {
        while !self.eat(close)? {
            one(self)?;
            let line_ends = self.rest.trim_start_matches(' ').starts_with(['\r', '\n']);
            if !self.eat(',')? && !line_ends {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn object(&mut self, depth: usize) -> Result<Value, ParseError> {
        let mut members = Map::new();
        self.separated('}', |parser| {
            let key = parser.key()?;
            let value = parser.value(depth + 1)?;
            members.insert(key, value);
            Ok(())
        })?;
        Ok(members.into())
    }

    fn list(&mut self, close: char, depth: usize) -> Result<Value, ParseError> {
        let mut items = Vec::new();
        self.separated(close, |parser| parser.value(depth + 1).map(|item| items.push(item)))?;
        Ok(items.into())
    }

    fn literal(&mut self) -> Result<Value, ParseError> {
        match self.word() {
            "true" | "True" => Ok(true.into()),
            "false" | "False" => Ok(false.into()),
            "null" | "None" | "undefined" => Ok(Value::Null),
            word => number(word).ok_or(if self.rest.is_empty() { ParseError::CutOff } else { ParseError::Malformed }),
        }
    }
}
