//! The task file. It is checked to its end before any task runs.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

pub struct EvalTask {
    pub id: String,
    pub question: String,
    /// Numbers or phrases, as they were written.
    pub expect: Vec<String>,
}

/// Raw values keep every digit of a long number.
#[derive(Deserialize)]
struct Written<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    question: String,
    expect: &'a RawValue,
}

pub fn read(path: &Path) -> anyhow::Result<Vec<EvalTask>> {
    let bytes = std::fs::read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "not UTF-8 text: save the file as UTF-8");
    let written: Result<Vec<Written>, _> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text),
        false => serde_json::Deserializer::from_str(&text).into_iter().collect(),
    };
    let written = written.context("each line must be one JSON object with `id`, `question` and `expect`")?;
    ensure!(!written.is_empty(), "there are no tasks in it");
    written.into_iter().zip(1..).map(|(task, at)| check(task, at).context(format!("task {at}"))).collect()
}

fn check(Written { id, question, expect }: Written, position: usize) -> anyhow::Result<EvalTask> {
    ensure!(!question.trim().is_empty(), "`question` is blank");
    let items = serde_json::from_str::<Vec<&RawValue>>(expect.get()).unwrap_or_else(|_| vec![expect]);
    ensure!(!items.is_empty(), "`expect` is empty, so any answer would pass");
    Ok(EvalTask {
        id: id.map_or(Ok(position.to_string()), scalar).context("`id`")?,
        question,
        expect: items.into_iter().map(scalar).collect::<Result<_, _>>().context("`expect`")?,
    })
}

fn scalar(raw: &RawValue) -> anyhow::Result<String> {
    Ok(match serde_json::from_str(raw.get())? {
        serde_json::Value::String(text) if !text.trim().is_empty() => text.trim().to_owned(),
        serde_json::Value::Number(_) if raw.get().contains(['e', 'E']) => raw.get().parse::<f64>()?.to_string(),
        serde_json::Value::Number(_) => raw.get().to_owned(),
        other => bail!("{other} is neither a number nor a phrase"),
    })
}
