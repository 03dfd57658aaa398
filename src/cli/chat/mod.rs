//! `errand chat`: a conversation in the terminal, or line by line from a pipe.

mod commands;
mod input;
mod markdown;
mod screen;
mod turn;
mod view;

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, bail};
use console::style;
use input::{Input, Line};
use screen::Screen;
use uuid::Uuid;

use super::{files::DEFAULT_FOLDER, own_app, signals::Stop, terminal::Modes};
use crate::{
    app::{App, Conversation, Conversations, Files, StoredMessage},
    config::AgentSettings,
    domain::{FileRef, Owner, Role, is_conversation_id},
    engine::Engine,
};

const OWNER: &Owner = &Owner::Local;
const PROMPT: &str = "> ";
/// How much of a resumed conversation is shown at once.
const RECAP_MESSAGES: i64 = 4;

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// Continue this conversation, or start one with this id
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Continue the most recent conversation
    #[arg(short, long = "continue", conflicts_with = "conversation")]
    continue_last: bool,
    /// A named agent from errand.toml
    #[arg(long)]
    agent: Option<String>,
    /// Where to save the files that tools make [default: errand-files]
    #[arg(long, value_name = "DIR")]
    save_to: Option<PathBuf>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut stop = Stop::for_chat()?;
    let app = own_app(&mut stop).await?;
    // A signal may end the chat while the line editor has the terminal in raw mode.
    let modes = Modes::save();
    let outcome = stop.or(async { Chat::open(&app, args).await?.converse().await }).await;
    drop(modes);
    app.engine.shutdown().await;
    outcome.unwrap_or(Ok(ExitCode::FAILURE))
}

struct Chat<'a> {
    engine: &'a Engine,
    conversations: &'a Conversations,
    files: &'a Files,
    /// For the next message.
    attached: Vec<FileRef>,
    save_to: PathBuf,
    agent: Arc<AgentSettings>,
    conversation_id: Arc<str>,
    input: Input,
    screen: Screen,
}

impl<'a> Chat<'a> {
    async fn open(App { engine, conversations, files, .. }: &'a App, args: Args) -> anyhow::Result<Self> {
        let snapshot = engine.snapshot();
        let Some(agent) = snapshot.agent(OWNER, args.agent.as_deref()).cloned() else {
            let names: Vec<_> = snapshot.agents_of(OWNER).map(|agent| &*agent.name).collect();
            bail!("--agent must be one of: {}", names.join(", "));
        };
        let recent = conversations.list(OWNER, None, 10).await?.items;
        let conversation_id = match args.conversation {
            Some(id) if is_conversation_id(&id) => id.into(),
            Some(_) => bail!("--conversation must be 1 to 128 printable characters"),
            None if args.continue_last => {
                recent.first().context("there is no conversation to continue yet")?.conversation_id.as_str().into()
            }
            None => new_id(),
        };
        let mut chat = Self {
            engine,
            conversations,
            files,
            attached: Vec::new(),
            save_to: args.save_to.unwrap_or(DEFAULT_FOLDER.into()),
            agent,
            conversation_id,
            input: Input::new()?,
            screen: Screen::new(),
        };
        if chat.input.is_interactive() {
            // The editor's history comes from the database, so an erased conversation leaves no copy in a file.
            let current = chat.stored().await?;
            for conversation in recent.iter().rev().chain(&current) {
                let messages = chat.last_messages(conversation, 20).await?;
                let asked = messages.iter().filter(|it| it.role == Role::User);
                asked.for_each(|it| chat.input.remember(it.content.text()));
            }
            chat.greet(current).await?;
        }
        Ok(chat)
    }

    async fn greet(&mut self, resumed: Option<Conversation>) -> anyhow::Result<()> {
        let models: Vec<_> =
            self.engine.snapshot().chain.health().iter().map(|it| format!("{}/{}", it.name, it.model)).collect();
        let title = format!("{} {}", style("Errand").bold(), style(models.join(" → ")).dim());
        let hint = style("/help lists the commands. Ctrl-C stops an answer, Ctrl-D leaves.").dim();
        self.screen.print([title, hint.to_string(), String::new()])?;
        match resumed {
            Some(conversation) => self.show_messages(&conversation, RECAP_MESSAGES).await,
            None => Ok(()),
        }
    }

    /// From a pipe, the exit code says whether every message was answered.
    async fn converse(mut self) -> anyhow::Result<ExitCode> {
        let mut all_answered = true;
        while !self.screen.is_closed() {
            let line = match self.input.message().await? {
                Line::Text(line) => line,
                Line::Interrupted if self.input.is_interactive() => {
                    self.screen.note([style("Ctrl-D or /exit leaves.").dim().to_string()])?;
                    continue;
                }
                Line::Interrupted | Line::End => break,
            };
            let done = match commands::name(&line) {
                _ if line.is_empty() => continue,
                Some("/exit" | "/quit") => break,
                Some(command) => self.command(command, line[command.len()..].trim()).await,
                None => self.turn(&line).await,
            };
            if let Err(error) = done {
                all_answered = false;
                self.screen.note([view::error(&error)])?;
            }
            self.screen.gap()?;
        }
        if !self.input.is_interactive() {
            return Ok(if all_answered { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        if self.stored().await?.is_some() {
            let hint = format!("To continue: errand chat --conversation {}", quoted(&self.conversation_id));
            self.screen.note([style(hint).dim().to_string()])?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// A conversation is stored with its first message.
    async fn stored(&self) -> anyhow::Result<Option<Conversation>> {
        Ok(self.conversations.find(OWNER, &self.conversation_id).await?)
    }

    async fn last_messages(&self, conversation: &Conversation, count: i64) -> anyhow::Result<Vec<StoredMessage>> {
        let end = conversation.message_count;
        Ok(self.conversations.messages(conversation, end - count..end).await?)
    }
}

fn new_id() -> Arc<str> {
    Uuid::now_v7().to_string().into()
}

/// As one word for a shell.
fn quoted(id: &str) -> String {
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_plain { id.into() } else { format!("'{}'", id.replace('\'', r"'\''")) }
}
