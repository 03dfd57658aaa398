//! The two files that hold a conversation.

use std::{
    fs::{self, File, OpenOptions},
    io::{BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    domain::{Notes, Usage, headline},
    store::{Coverage, Entry, StoredMemory},
};

pub(super) const CONVERSATION: &str = "conversation.json";
pub(super) const MEMORY: &str = "memory.json";

const MAX_CONVERSATION_MIB: u64 = 1024;
const MAX_MEMORY_MIB: u64 = 1;
const MAX_MESSAGE_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct ConversationFile {
    /// The conversation's id, where no folder can have that name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact_id: Option<String>,
    /// Under a key of its own, since other programs' files use these names in their own ways.
    #[serde(default)]
    pub errand: Totals,
    pub messages: Vec<Entry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Totals {
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub usage: Usage,
}

#[derive(Serialize, Deserialize)]
struct MemoryFile {
    summary: Option<String>,
    facts: Option<Vec<String>>,
    open_tasks: Option<Vec<String>>,
    last_summarized_index: Option<i64>,
    /// How much of the next message is covered too.
    #[serde(skip_serializing_if = "Option::is_none")]
    further_bytes: Option<usize>,
}

pub(super) fn read_conversation(path: &Path) -> anyhow::Result<ConversationFile> {
    let mut json = match read_json(path, MAX_CONVERSATION_MIB)? {
        list @ Value::Array(_) => Value::from_iter([("messages", list)]),
        object if object["messages"].is_array() => object,
        _ => bail!("expected a list of {{role, content}}, or an object with such a `messages` list"),
    };
    for message in json["messages"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        if let Some(Value::String(role)) = message.get_mut("role") {
            *role = role.trim().to_lowercase();
        }
        // Other programs write times in ways that cannot be told apart. The message is worth having without one.
        if let Some(time) = message.get_mut("created_at").filter(|time| Timestamp::deserialize(&**time).is_err()) {
            *time = json!(null);
        }
    }
    let file: ConversationFile = typed(json)?;
    if let Some(at) = file.messages.iter().position(|message| message.content.text().len() > MAX_MESSAGE_BYTES) {
        bail!("messages[{at}].content is longer than {MAX_MESSAGE_BYTES} bytes; split it");
    }
    Ok(file)
}

/// The memory of a conversation that has this many `messages`. A blank one covers nothing, whatever its index says.
pub(super) fn read_memory(path: &Path, messages: usize) -> anyhow::Result<Option<StoredMemory>> {
    if !path.try_exists()? {
        return Ok(None);
    }
    let json = read_json(path, MAX_MEMORY_MIB)?;
    ensure!(json.is_object(), "expected an object with summary, facts, open_tasks and last_summarized_index");
    let file: MemoryFile = typed(json)?;
    let notes = Notes {
        summary: file.summary.unwrap_or_default(),
        facts: file.facts.unwrap_or_default(),
        open_tasks: file.open_tasks.unwrap_or_default(),
    };
    if notes.is_empty() {
        return Ok(None);
    }
    let last = file.last_summarized_index.unwrap_or(-1);
    ensure!(
        (-1..messages as i64).contains(&last),
        "last_summarized_index is {last}, but {CONVERSATION} has {messages} messages, numbered from 0"
    );
    Ok(Some(StoredMemory { notes, covers: Coverage { messages: last + 1, bytes: file.further_bytes.unwrap_or(0) } }))
}

pub(super) fn write_memory(path: &Path, StoredMemory { notes, covers }: StoredMemory) -> anyhow::Result<()> {
    let file = MemoryFile {
        summary: Some(notes.summary),
        facts: Some(notes.facts),
        open_tasks: Some(notes.open_tasks),
        last_summarized_index: covers.last_index(),
        further_bytes: Some(covers.bytes).filter(|bytes| *bytes > 0),
    };
    write_json(path, &file)
}

fn read_json(path: &Path, max_mib: u64) -> anyhow::Result<Value> {
    let about = fs::metadata(path)?;
    ensure!(about.is_file(), "not a file");
    ensure!(about.len() <= max_mib << 20, "larger than {max_mib} MiB");
    let bytes = fs::read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "not UTF-8 text: save the file as UTF-8");
    ensure!(!text.trim().is_empty(), "the file is empty");
    serde_json::from_str(&text).context("not valid JSON")
}

fn typed<T: DeserializeOwned>(json: Value) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| anyhow::anyhow!(headline(&error.to_string(), 300)))
}

/// Replaces the file in one step, so that an export which is cut short does not spoil an earlier one.
pub(super) fn write_json(path: &Path, value: &impl Serialize) -> anyhow::Result<()> {
    let draft = path.with_extension("partial");
    let file: File = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let mut file = BufWriter::new(file);
    serde_json::to_writer_pretty(&mut file, value)?;
    writeln!(file)?;
    file.flush()?;
    Ok(fs::rename(draft, path)?)
}
