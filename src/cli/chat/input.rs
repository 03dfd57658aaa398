//! Where the chat's lines come from: a line editor on a terminal, and plain lines elsewhere.

use std::io::{IsTerminal, stdin, stdout};

use anyhow::Context as _;
use rustyline::{
    Cmd, CompletionType, Config, Context, Editor, Helper, KeyCode, KeyEvent, Modifiers, completion::Completer,
    error::ReadlineError, highlight::Highlighter, hint::Hinter, history::MemHistory, validate::Validator,
};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};

use super::{PROMPT, commands::COMMANDS};
use crate::cli::terminal::{discard_typed_ahead, inert};

pub(super) enum Line {
    Text(String),
    Interrupted,
    End,
}

pub(super) enum Input {
    /// `None` while the editor is lent to the thread that waits for a line.
    Terminal(Option<Box<Editor<SlashCommands, MemHistory>>>),
    Pipe {
        lines: Lines<BufReader<Stdin>>,
        put_back: Option<String>,
    },
}

impl Input {
    pub fn new() -> anyhow::Result<Self> {
        if !stdin().is_terminal() || !stdout().is_terminal() {
            return Ok(Self::Pipe { lines: BufReader::new(tokio::io::stdin()).lines(), put_back: None });
        }
        let config = Config::builder().completion_type(CompletionType::List).max_history_size(500)?.build();
        let mut editor = Editor::with_history(config.clone(), MemHistory::with_config(&config))?;
        editor.set_helper(Some(SlashCommands));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        Ok(Self::Terminal(Some(Box::new(editor))))
    }

    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::Terminal(_))
    }

    pub fn remember(&mut self, line: &str) {
        if let Self::Terminal(Some(editor)) = self {
            editor.add_history_entry(inert(line)).ok();
        }
    }

    pub async fn message(&mut self) -> anyhow::Result<Line> {
        let line = self.read(PROMPT).await?;
        if let Line::Text(text) = &line {
            self.remember(text);
        }
        Ok(line)
    }

    /// What was typed before the question was shown cannot be its answer.
    pub async fn answer(&mut self, question: &'static str) -> anyhow::Result<Line> {
        discard_typed_ahead();
        self.read(question).await
    }

    /// Keeps a piped line that turned out to be the next message. Gives it back on a terminal.
    pub fn put_back(&mut self, line: String) -> Option<String> {
        let Self::Pipe { put_back, .. } = self else { return Some(line) };
        *put_back = Some(line);
        None
    }

    async fn read(&mut self, prompt: &'static str) -> anyhow::Result<Line> {
        let line = match self {
            Self::Terminal(place) => {
                let mut editor = place.take().context("the line editor has stopped")?;
                let (line, editor) = tokio::task::spawn_blocking(move || (editor.readline(prompt), editor)).await?;
                *place = Some(editor);
                match line {
                    Err(ReadlineError::Interrupted) => return Ok(Line::Interrupted),
                    Err(ReadlineError::Eof) => None,
                    line => Some(line?),
                }
            }
            Self::Pipe { put_back, .. } if put_back.is_some() => put_back.take(),
            Self::Pipe { lines, .. } => tokio::select! {
                line = lines.next_line() => line.context("standard input is not UTF-8 text")?,
                _ = tokio::signal::ctrl_c() => return Ok(Line::Interrupted),
            },
        };
        Ok(line.map_or(Line::End, |line| Line::Text(line.trim_start_matches('\u{feff}').trim().to_owned())))
    }
}

pub(super) struct SlashCommands;

impl Completer for SlashCommands {
    type Candidate = &'static str;

    fn complete(&self, line: &str, at: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<&'static str>)> {
        Ok((0, COMMANDS.iter().map(|(name, _)| *name).filter(|name| name.starts_with(&line[..at])).collect()))
    }
}

impl Hinter for SlashCommands {
    type Hint = String;
}
impl Highlighter for SlashCommands {}
impl Validator for SlashCommands {}
impl Helper for SlashCommands {}
