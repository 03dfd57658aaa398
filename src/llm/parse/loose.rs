//! JSON as models write it: Python literals, bare keys, trailing commas, comments, other quotes.
//!
//! Whatever is not closed is an error here, which is why no repair crate is used: they complete it.

use serde_json::{Map, Number, Value};

use super::{quoted, shape::Shape};

const MAX_DEPTH: usize = 128;

/// Why input cannot be used, in words for the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("The call was cut off before its end, so it did not run. Send it again, whole, and shorter if you can.")]
    CutOff,
    #[error("The arguments could not be read, so the call did not run. Send them as one valid JSON object.")]
    Malformed,
    #[error("The call held several different objects, so it did not run. Make one call for each.")]
    Several,
}

/// The value at the start of `text`, and what follows it. A number keeps its spelling where `shape` wants a string.
pub fn value<'t>(text: &'t str, shape: Shape) -> Result<(Value, &'t str), Flaw> {
    let mut parser = Parser { rest: text };
    Ok((parser.value(shape, 0)?, parser.rest))
}

/// The value that is all of `text`.
pub fn whole(text: &str, shape: Shape) -> Option<Value> {
    value(text, shape).ok().filter(|(_, rest)| rest.trim().is_empty()).map(|(value, _)| value)
}

/// The key at the start of `text`, and what follows its `:` or `=`.
pub fn key(text: &str) -> Result<(String, &str), Flaw> {
    let mut parser = Parser { rest: text };
    Ok((parser.key()?, parser.rest))
}

/// Whether `text` opens an object, as opposed to prose such as `{name}`.
pub fn opens_object(text: &str) -> bool {
    let Some(inside) = text.strip_prefix('{') else { return false };
    let mut parser = Parser { rest: inside.strip_prefix('{').unwrap_or(inside) };
    match parser.peek() {
        Ok(next) if next == '}' || next == '\\' || quoted::opens(next) => true,
        _ => parser.key() != Err(Flaw::Malformed),
    }
}

/// The objects and lists among prose, each beginning where `opens` says so.
pub fn embedded(mut text: &str, shape: Shape, opens: impl Fn(&str) -> bool) -> Result<Vec<Value>, Flaw> {
    let mut found = Vec::new();
    while let Some(start) = text.match_indices(['{', '[']).map(|(at, _)| &text[at..]).find(|rest| opens(rest)) {
        let (value, rest) = value(start, shape)?;
        // More members after the closing bracket mean that a stray quote or bracket ended the value early.
        if rest.trim_start_matches([',', ' ']).starts_with('"') {
            return Err(Flaw::Malformed);
        }
        found.push(value);
        text = rest;
    }
    found.dedup();
    Ok(found)
}

struct Parser<'t> {
    rest: &'t str,
}

impl<'t> Parser<'t> {
    /// The next character that is not space or part of a comment.
    fn peek(&mut self) -> Result<char, Flaw> {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.as_bytes() {
                [b'/', b'/', ..] | [b'#', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                _ => return self.rest.chars().next().ok_or(Flaw::CutOff),
            };
            self.rest = self.rest.split_once(end).ok_or(Flaw::CutOff)?.1;
        }
    }

    fn eat(&mut self, wanted: char) -> Result<bool, Flaw> {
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

    fn string(&mut self) -> Result<String, Flaw> {
        let (text, rest) = quoted::read(self.rest)?;
        self.rest = rest;
        Ok(text)
    }

    fn key(&mut self) -> Result<String, Flaw> {
        let key = match quoted::opens(self.peek()?) {
            true => self.string()?,
            false => Some(self.word()).filter(|word| !word.is_empty()).ok_or(Flaw::Malformed)?.to_owned(),
        };
        if self.eat(':')? || self.eat('=')? || self.eat('：')? { Ok(key) } else { Err(Flaw::Malformed) }
    }

    fn value(&mut self, shape: Shape, depth: usize) -> Result<Value, Flaw> {
        if depth > MAX_DEPTH {
            return Err(Flaw::Malformed);
        }
        if self.eat('{')? {
            if self.rest.starts_with('{') { self.double_braced(shape, depth) } else { self.object(shape, depth) }
        } else if self.eat('[')? {
            self.list(']', shape, depth)
        } else if self.eat('(')? {
            self.list(')', shape, depth)
        } else if quoted::opens(self.peek()?) {
            self.string().map(Value::String)
        } else if let [b'r', quote @ (b'"' | b'\''), ..] = self.rest.as_bytes() {
            let (raw, rest) = self.rest[2..].split_once(char::from(*quote)).ok_or(Flaw::CutOff)?;
            self.rest = rest;
            Ok(raw.into())
        } else {
            self.literal(shape)
        }
    }

    /// A plan's `{{step.1}}` without its quotes, or an object with a prompt template's doubled braces.
    fn double_braced(&mut self, shape: Shape, depth: usize) -> Result<Value, Flaw> {
        let value = if self.rest.starts_with("{step.") {
            self.eat('{')?;
            let reference = self.word();
            self.expect('}')?;
            ["{{", reference, "}}"].concat().into()
        } else {
            self.value(shape, depth + 1)?
        };
        self.expect('}').map(|()| value)
    }

    fn expect(&mut self, wanted: char) -> Result<(), Flaw> {
        if self.eat(wanted)? { Ok(()) } else { Err(Flaw::Malformed) }
    }

    fn separated(&mut self, close: char, mut one: impl FnMut(&mut Self) -> Result<(), Flaw>) -> Result<(), Flaw> {
        while !self.eat(close)? {
            one(self)?;
            let line_ends = self.rest.trim_start_matches(' ').starts_with(['\r', '\n']);
            if !self.eat(',')? && !line_ends {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn object(&mut self, shape: Shape, depth: usize) -> Result<Value, Flaw> {
        let mut members = Map::new();
        self.separated('}', |parser| {
            let key = parser.key()?;
            let value = parser.value(shape.member(&key), depth + 1)?;
            members.insert(key, value);
            Ok(())
        })?;
        Ok(members.into())
    }

    fn list(&mut self, close: char, shape: Shape, depth: usize) -> Result<Value, Flaw> {
        let mut items = Vec::new();
        self.separated(close, |parser| parser.value(shape.item(), depth + 1).map(|item| items.push(item)))?;
        Ok(items.into())
    }

    fn literal(&mut self, shape: Shape) -> Result<Value, Flaw> {
        let word = self.word();
        let numeric = word.contains(|c: char| c.is_ascii_digit()) && word.parse::<f64>().is_ok();
        match word {
            "true" | "True" => Ok(true.into()),
            "false" | "False" => Ok(false.into()),
            "null" | "None" | "undefined" => Ok(Value::Null),
            _ if numeric && shape.wants_text() => Ok(word.into()),
            _ => {
                let flaw = if self.rest.is_empty() { Flaw::CutOff } else { Flaw::Malformed };
                word.parse::<Number>().map(Value::Number).map_err(|_| flaw)
            }
        }
    }
}
