//! The slash commands.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use console::style;

use super::{
    Chat, OWNER, PROMPT, new_id,
    view::{fit, one_line, prose},
};
use crate::{
    app::Conversation,
    cli::{files, terminal::printable},
    domain::{Notes, Role},
};

pub(super) const COMMANDS: [(&str, &str); 7] = [
    ("/attach", "Send the file at a path with the next message"),
    ("/clear", "Start a new conversation"),
    ("/history", "Show this conversation"),
    ("/memory", "Show its summary, facts and open tasks"),
    ("/tools", "List the agent's tools"),
    ("/help", "Show this list"),
    ("/exit", "Leave"),
];

/// The command that `line` gives, if any. A message may well begin with a path.
pub(super) fn name(line: &str) -> Option<&str> {
    let first = line.split_whitespace().next()?;
    let is_lone_word = first == line && first.strip_prefix('/')?.chars().all(char::is_alphabetic);
    (is_lone_word || COMMANDS.iter().any(|(name, _)| *name == first)).then_some(first)
}

impl Chat<'_> {
    pub(super) async fn command(&mut self, name: &str, argument: &str) -> anyhow::Result<()> {
        let lines = match (name, self.stored().await?) {
            ("/attach", _) => return self.attach(argument).await,
            ("/clear", _) => {
                (self.conversation_id, self.attached) = (new_id(), Vec::new());
                return Ok(self.screen.note(["Started a new conversation.".into()])?);
            }
            ("/history", Some(all)) => return self.show_messages(&all, all.message_count).await,
            ("/memory", Some(conversation)) => self.memory(&self.conversations.memory(&conversation).await?.notes),
            ("/history" | "/memory", None) => vec!["Nothing has been said yet.".into()],
            ("/tools", _) => self.tools(),
            ("/help", _) => help(),
            _ => bail!("there is no command {}; /help lists them", one_line(name)),
        };
        Ok(self.screen.print(lines)?)
    }

    async fn attach(&mut self, typed: &str) -> anyhow::Result<()> {
        ensure!(!typed.is_empty(), "name a file, as in /attach sales.csv");
        let file = files::attach(self.files, &path(typed)).await?;
        self.screen.note([format!("Attached {}. It goes with your next message.", file.name)])?;
        self.attached.push(file);
        Ok(())
    }

    pub(super) async fn show_messages(&mut self, conversation: &Conversation, count: i64) -> anyhow::Result<()> {
        for message in self.last_messages(conversation, count).await? {
            let asked = |line| style(format!("{PROMPT}{line}")).bold().to_string();
            let text = message.content.text();
            match message.role {
                Role::User => {
                    let files =
                        message.content.files().map(|file| style(format!("  + {}", one_line(&file.name))).dim());
                    self.screen.print(printable(text).lines().map(asked).chain(files.map(|line| line.to_string())))?
                }
                Role::Assistant => self.screen.print([prose(&self.screen, text), vec![String::new()]].concat())?,
            }
        }
        Ok(())
    }

    fn memory(&self, notes: &Notes) -> Vec<String> {
        if *notes == Notes::default() {
            return vec!["There is no summary yet. One is written once the conversation has grown long.".into()];
        }
        let list = |items: &[String]| items.iter().map(|item| format!("- {item}\n")).collect::<String>();
        let sections = [
            ("Summary", notes.summary.clone()),
            ("Facts", list(&notes.facts)),
            ("Open tasks", list(&notes.open_tasks)),
        ];
        let sections = sections.iter().filter(|(_, text)| !text.is_empty());
        let text: String = sections.map(|(title, text)| format!("# {title}\n{}\n\n", text.trim())).collect();
        prose(&self.screen, &text)
    }

    fn tools(&self) -> Vec<String> {
        let tools = self.engine.snapshot().tools_of(&self.agent, OWNER);
        let Some(width) = tools.iter().map(|tool| tool.spec.name.len()).max() else {
            return vec!["This agent has no tools.".into()];
        };
        let lines = tools.iter().map(|tool| {
            let (name, asks) = (one_line(&tool.spec.name), if tool.about.approval { "(asks first) " } else { "" });
            format!("{:width$}  {asks}{}", style(name).bold(), style(one_line(&tool.spec.description)).dim())
        });
        lines.map(|line| fit(&self.screen, &line)).collect()
    }
}

/// A path as it is typed, or as a terminal writes that of a file which is dropped on it: in quotes, or with escapes.
fn path(typed: &str) -> PathBuf {
    let literal = PathBuf::from(typed);
    match shlex::split(typed).filter(|_| !literal.exists()).as_deref() {
        Some([word]) => match (word.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => word.into(),
        },
        _ => literal,
    }
}

fn help() -> Vec<String> {
    let keys =
        [("Ctrl-C", "Stop the answer"), ("Alt-Enter", "Begin a new line"), ("Ctrl-R", "Search earlier messages")];
    COMMANDS.iter().chain(&keys).map(|(name, effect)| format!("{:10} {effect}", style(name).bold())).collect()
}
