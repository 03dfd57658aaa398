//! A tool's input in the text protocol, where the bare value of its one parameter will also do.

use super::{
    arguments::{Members, assignments, from_value, has_parameter, is_assignment, lone, structured},
    fence,
    json::{self, ParseError, string},
    shape::Shape,
};

pub fn read(raw: &str, shape: &Shape) -> Result<Members, ParseError> {
    let raw = without_lead_in(raw.trim(), shape);
    let raw = match fence::opened(raw).map(str::trim_start) {
        Some(inside) if json::opens_object(inside) => inside,
        Some(_) => fence::block(raw).ok_or(ParseError::CutOff)?.body,
        None => between(raw, '`', '`').or(between(raw, '"', '"').filter(|it| it.starts_with("{\""))).unwrap_or(raw),
    };
    let unremarked = without_remark(raw);
    if json::opens_object(raw.trim_start_matches(['[', ' ', '\n'])) {
        // An object in the prose that follows is not more input.
        let rest = json::value(raw).map_or("", |(_, rest)| rest);
        let is_prose = rest.trim_start().starts_with(|c: char| c.is_alphabetic() || c == '`');
        return structured(if is_prose { &raw[..raw.len() - rest.len()] } else { raw }, shape);
    } else if is_assignment(raw, shape) {
        // Code may begin by assigning to a variable that has the parameter's name.
        match assignments(unremarked, shape) {
            Err(ParseError::Malformed) if raw.contains('\n') => {}
            read => return read,
        }
    } else if !shape.has_properties() || matches!(raw, "" | "null" | "None") {
        return Ok(Members::new());
    } else if raw.starts_with(string::opens)
        && let (string, "") = string::read(unremarked)?
    {
        return from_value(string.into(), shape);
    }
    lone(unremarked.replace("\r\n", "\n").into(), shape)
}

pub fn between(text: &str, open: char, close: char) -> Option<&str> {
    text.trim().strip_prefix(open)?.strip_suffix(close)
}

/// Drops words such as `Here it is:` before an object or a fenced block.
fn without_lead_in<'t>(raw: &'t str, shape: &Shape) -> &'t str {
    let Some((words, rest)) = raw.split_once(':') else { return raw };
    let rest = rest.trim_start();
    let is_arguments =
        || json::value(rest).is_ok_and(|(it, _)| it.as_object().is_some_and(|it| has_parameter(it, shape)));
    let is_lead_in = words.contains(' ') && words.chars().all(|c| c.is_alphabetic() || " ,'".contains(c));
    if is_lead_in && (rest.starts_with("```") || is_arguments()) { rest } else { raw }
}

/// Drops a last line that is a sentence, after input that is plainly none: a quoted string, or figures.
fn without_remark(raw: &str) -> &str {
    let Some((input, last)) = raw.rsplit_once('\n') else { return raw };
    let input = input.trim_end();
    let is_sentence = last.starts_with(char::is_uppercase) && last.contains(' ') && last.ends_with(['.', '!']);
    if is_sentence && (input.ends_with(['"', '\'']) || !input.contains(char::is_alphabetic)) { input } else { raw }
}
