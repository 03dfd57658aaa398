//! The syntax of `.env`.
//!
//! Its values are mostly keys, so they are taken as typed: `$` is special only in `${NAME}`, `#` only after a
//! space, and `\` only inside double quotes. No message repeats a line.

use super::{
    ConfigError, Env,
    text::{expand, is_name, line_at, mistake},
};

/// Adds the file's settings to those of the process, which win.
pub(super) fn parse(text: &str, process: &Env) -> Result<Env, ConfigError> {
    let mut env = process.clone();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let mistake = |problem| mistake(".env", line_at(text, text.len() - rest.len()), problem);
        let (line, after) = split_line(rest);
        if line.starts_with('#') {
            rest = after.trim_start();
            continue;
        }
        let (name, start) = assignment(line).ok_or_else(|| mistake("expected NAME=value".to_owned()))?;
        let (value, after) = value(&rest[start..], &env).map_err(|problem| mistake(format!("{name}: {problem}")))?;
        if process.get(name).is_none() {
            env.set(name, value);
        }
        rest = after.trim_start();
    }
    Ok(env)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name that `line` sets, and where its value starts.
fn assignment(line: &str) -> Option<(&str, usize)> {
    let equals = line.find('=')?;
    match line[..equals].split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if is_name(name) => Some((name, equals + 1)),
        _ => None,
    }
}

/// The value at the start of `text`, and the lines after it.
fn value<'a>(text: &'a str, env: &Env) -> Result<(String, &'a str), String> {
    let start = text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    let (value, after) = match start.chars().next() {
        Some('\'') => start[1..].split_once('\'').map(|(value, after)| (value.to_owned(), after)).ok_or(UNCLOSED)?,
        Some('"') => {
            let (value, after) = double_quoted(&start[1..]).ok_or(UNCLOSED)?;
            (expand(&value, env)?, after)
        }
        Some('“' | '”' | '„' | '‘' | '’') => return Err("use straight quotes, or none".into()),
        _ => {
            let (line, after) = split_line(text);
            let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
            return Ok((expand(comment.map_or(line, |(at, _)| &line[..at]), env)?, after));
        }
    };
    let (tail, after) = split_line(after);
    match tail.trim_start().chars().next() {
        None | Some('#') => Ok((value, after)),
        Some(_) => Err(UNCLOSED.into()),
    }
}

const UNCLOSED: &str = "a quoted value must end with its quote, and only a comment may follow";

/// Any backslash but those of `\"`, `\\` and `\$` stays, as in a shell, so that Windows paths survive.
fn double_quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' if chars.as_str().starts_with("${") => value.push('$'),
            '\\' if chars.as_str().starts_with(['"', '\\', '$']) => value.extend(chars.next()),
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn key(text: &str) -> Option<String> {
        parse(text, &Env::default()).unwrap().get("KEY").map(str::to_owned)
    }

    #[test]
    fn every_usual_spelling_gives_the_same_value() {
        for text in [
            "KEY=abc",
            "export KEY=abc\n",
            "  KEY = abc  \n\n",
            "KEY=\"abc\"",
            "KEY = 'abc' # mine",
            "# it's a comment\nKEY=abc\t# \"quoted\"",
            "KEY=old\nKEY=abc",
            "EMPTY=\nKEY=abc",
            "PEM=\"one\nKEY=two\"\nKEY=abc",
            "B=b\nKEY=a${B}c",
        ] {
            assert_eq!(key(text).as_deref(), Some("abc"), "{text}");
        }
        assert_eq!(key("KEY= # fill this in"), None);
    }

    #[test]
    fn punctuation_in_a_value_is_kept() {
        for value in ["pa$$word", "a$HOME", "a#b", "#a", "a=b==", "it's", r"C:\new\tools", "two words"] {
            assert_eq!(key(&format!("KEY={value}")).as_deref(), Some(value));
            assert_eq!(key(&format!("KEY=\"{value}\"")).as_deref(), Some(value));
        }
        assert_eq!(key(r#"KEY="a\"b\\ \$c \${D} # e""#).as_deref(), Some(r#"a"b\ $c ${D} # e"#));
    }

    #[test]
    fn the_process_wins() {
        let env = parse("A=file\nKEY=${A}", &Env::from_iter([("A", "process")])).unwrap();
        assert_eq!((env.get("A"), env.get("KEY")), (Some("process"), Some("process")));
    }

    #[test]
    fn a_bad_line_is_named_but_not_repeated() {
        for line in ["hunter2", "KEY: hunter2", "KEY=\"hunter2", "KEY='a'hunter2", "KEY=“hunter2”", "KEY=${hunter2"]
        {
            let error = parse(&format!("A=1\n\n{line}\nB=2"), &Env::default()).err().unwrap().0;
            assert!(error.starts_with(".env, line 3: ") && !error.contains("hunter2"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_value_survives_quoting(value in r#"[a$][a-c$#{}'"\\ =é\n]{0,12}z"#) {
            let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
            prop_assert_eq!(key(&format!("KEY=\"{escaped}\" # note")), Some(value));
        }
    }
}
