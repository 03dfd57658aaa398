//! Conversations with a past, and a model that summarizes them.

use super::{Asked, Client, Provider, Script, Value, column, eventually, json, says};

pub fn notes(summary: &str, facts: &[&str]) -> Script {
    says(&json!({"summary": summary, "facts": facts, "open_tasks": ["Book the ferry"]}).to_string())
}

/// Messages from the user and the assistant in turn.
pub fn dialogue(texts: impl IntoIterator<Item: Into<String>>) -> Vec<Value> {
    let roles = ["user", "assistant"].into_iter().cycle();
    roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text.into()})).collect()
}

/// `<0>`, `<1>` and so on, so that none is part of another.
pub fn numbered(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("<{number}>"))
}

/// The text between `<tag>` and `</tag>` in a prompt.
pub fn quoted<'a>(asked: &'a Asked, tag: &str) -> &'a str {
    let (start, end) = (format!("<{tag}>"), format!("</{tag}>"));
    let inside = asked.contents("user").into_iter().find_map(|text| text.split_once(&start)?.1.split_once(&end));
    inside.unwrap_or_else(|| panic!("no {start} in {asked:?}")).0
}

impl Asked {
    pub fn is_summary(&self) -> bool {
        self.schema_name() == Some("memory")
    }
}

impl Provider {
    /// Answers "Noted." to all but requests for a summary.
    pub async fn summarizing(summary: impl Fn(&Asked) -> Script + Send + Sync + 'static) -> Self {
        Self::answering(move |asked| if asked.is_summary() { summary(asked) } else { says("Noted.") }).await
    }

    pub fn summaries(&self) -> Vec<Asked> {
        self.asked().into_iter().filter(Asked::is_summary).collect()
    }

    pub async fn until_summaries(&self, count: usize) {
        eventually(&format!("{count} summaries were asked for"), async || {
            (self.summaries().len() >= count).then_some(())
        })
        .await;
    }

    /// The latest request that was part of a run.
    pub fn last_turn(&self) -> Asked {
        self.seen().iter().rev().map(|seen| Asked(seen.json())).find(|asked| !asked.is_summary()).unwrap()
    }
}

impl Client {
    pub async fn say(&self, conversation: &str, text: &str) -> Value {
        self.call(json!({"conversation_id": conversation, "user_input": text})).await
    }

    pub async fn append(&self, conversation: &str, texts: impl IntoIterator<Item: Into<String>>) -> Value {
        let path = format!("/api/conversations/{conversation}/messages");
        self.post(&path, json!({"messages": dialogue(texts)})).await.expect(200)
    }

    pub async fn memory(&self, conversation: &str) -> Value {
        self.get(&format!("/api/conversations/{conversation}/memory")).await.expect(200)
    }

    pub async fn until_summarized(&self, conversation: &str, index: i64) -> Value {
        let reached = async || {
            Some(self.memory(conversation).await).filter(|it| it["last_summarized_index"].as_i64() >= Some(index))
        };
        eventually(&format!("message {index} is summarized"), reached).await
    }

    /// The indexes of the messages that are found.
    pub async fn search(&self, conversation: &str, query: &str, limit: usize) -> Value {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let found = self.get(&format!("/api/conversations/{conversation}/search?q={query}&limit={limit}")).await;
        column(&found.expect(200)["items"], "index")
    }
}
