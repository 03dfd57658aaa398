//! What the model saw: each request of a run as it was sent.
//!
//! Nearly all of a request repeats the one before it. So its messages and tools are stored apart, each once under its
//! digest, and the request lists the digests.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use serde_json::{Value, value::RawValue};
use sha2::{Digest, Sha256};

use super::leases::Claim;
use crate::{
    domain::{RecordedCall, RequestOutcome, RunId},
    store::{
        Store,
        db::{Page, Result, Session, each, from_json, row, sql, to_json},
    },
};

/// The fields that hold a schema for the reply.
const FORMAT_FIELDS: [&str; 2] = ["response_format", "format"];
/// Of the other fields, only these and numbers and flags are kept. An operator's `extras` may hold a key.
const PLAIN_FIELDS: [&str; 5] = ["model", "tool_choice", "stop", "options", "reasoning_effort"];
/// A page of calls ends once their requests have reached this size.
const PAGE_BYTES: usize = 4 << 20;

/// The digests of the tool declarations that this process knows to be stored.
pub(in crate::store) type StoredTools = Arc<Mutex<HashSet<String>>>;

/// Requests that are ready to be stored, with the blocks that may be new, by digest.
#[derive(Clone, Default)]
pub struct ModelCalls {
    calls: Vec<String>,
    blocks: Vec<(String, Arc<str>)>,
    pub(super) tools: BTreeMap<String, Arc<str>>,
}

/// Collects the requests of one run between its commits.
pub struct CallRecorder {
    unwritten: ModelCalls,
    known_blocks: HashSet<String>,
    stored_tools: StoredTools,
}

#[derive(Serialize)]
struct StoredCall<'a> {
    task: &'a str,
    request: BTreeMap<&'a str, StoredField<'a>>,
    #[serde(flatten)]
    outcome: &'a RequestOutcome,
}

#[derive(Serialize)]
#[serde(untagged)]
enum StoredField<'a> {
    Plain(&'a RawValue),
    Block(String),
    Blocks(Vec<String>),
}

impl CallRecorder {
    pub fn record(&mut self, task: &str, body: &[u8], outcome: &RequestOutcome) {
        let fields: BTreeMap<&str, &RawValue> = serde_json::from_slice(body).unwrap_or_default();
        let request = fields.into_iter().filter_map(|(name, value)| Some((name, self.field(name, value)?))).collect();
        self.unwritten.calls.push(to_json(&StoredCall { task, request, outcome }));
    }

    /// Moves what has been recorded to the next commit's `calls`.
    pub fn move_to(&mut self, calls: &mut ModelCalls) {
        calls.calls.append(&mut self.unwritten.calls);
        calls.blocks.append(&mut self.unwritten.blocks);
        calls.tools.append(&mut self.unwritten.tools);
    }

    fn field<'a>(&mut self, name: &str, value: &'a RawValue) -> Option<StoredField<'a>> {
        let items = || serde_json::from_str::<Vec<&RawValue>>(value.get()).into_iter().flatten().map(RawValue::get);
        Some(match name {
            "messages" => StoredField::Blocks(items().map(|message| self.block(message)).collect()),
            "tools" => StoredField::Blocks(items().map(|tool| self.tool(tool)).collect()),
            _ if FORMAT_FIELDS.contains(&name) => StoredField::Block(self.block(value.get())),
            _ if PLAIN_FIELDS.contains(&name) || !value.get().starts_with(['"', '{', '[']) => StoredField::Plain(value),
            _ => return None,
        })
    }

    fn block(&mut self, json: &str) -> String {
        let digest = digest(json);
        if self.known_blocks.insert(digest.clone()) {
            self.unwritten.blocks.push((digest.clone(), without_pictures(json)));
        }
        digest
    }

    fn tool(&mut self, json: &str) -> String {
        let digest = digest(json);
        if !self.stored_tools.lock().expect("never poisoned").contains(&digest) {
            self.unwritten.tools.insert(digest.clone(), json.into());
        }
        digest
    }
}

fn digest(json: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(json)[..16])
}

/// A picture's bytes belong in the file table alone, where they count against a limit and can be erased.
fn without_pictures(json: &str) -> Arc<str> {
    let has_picture = json.contains(r#""image_url":{"#) || json.contains(r#""images":["#);
    let Some(Ok(mut message)) = has_picture.then(|| from_json::<Value>(json)) else { return json.into() };
    for (list, pointer) in [("content", "/image_url/url"), ("images", "")] {
        let items = message.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        items.filter_map(|item| item.pointer_mut(pointer)).for_each(|picture| *picture = "[a picture]".into());
    }
    message.to_string().into()
}

impl ModelCalls {
    /// For the `model_calls` column of the events that they are committed with.
    pub(super) fn column(&self) -> Option<String> {
        (!self.calls.is_empty()).then(|| format!("[{}]", self.calls.join(",")))
    }
}

/// Safe to repeat, like the appends that they are part of.
pub(super) async fn insert_blocks(tx: &mut Session, recorded: &[(&Claim, &ModelCalls)]) -> Result<()> {
    let blocks = recorded.iter().flat_map(|(claim, calls)| {
        calls.blocks.iter().map(|(digest, body)| row![claim.conversation, &**digest, &**body])
    });
    let blocks: Vec<_> = blocks.collect();
    each("INSERT INTO prompt_blocks (conversation, digest, body) {rows} ON CONFLICT DO NOTHING", blocks)
        .run(tx)
        .await?;
    // In order, or two processes that add the same tools could each wait for the other.
    let tools: BTreeMap<_, _> = recorded.iter().flat_map(|(_, calls)| &calls.tools).collect();
    let tools: Vec<_> = tools.into_iter().map(|(digest, body)| row![&**digest, &**body]).collect();
    each("INSERT INTO tool_declarations (digest, body) {rows} ON CONFLICT DO NOTHING", tools).run(tx).await
}

impl Store {
    pub fn call_recorder(&self) -> CallRecorder {
        let (unwritten, known_blocks) = Default::default();
        CallRecorder { unwritten, known_blocks, stored_tools: self.writer.stored_tools.clone() }
    }

    /// In the order in which they ended, from number `first` on. A page has fewer than `limit` if they are large.
    pub async fn model_calls(&self, run: RunId, first: usize, limit: usize) -> Result<Page<RecordedCall, usize>> {
        let db = &mut self.read().await?;
        let select = sql("SELECT model_calls FROM events WHERE run = $1 AND model_calls IS NOT NULL ORDER BY seq");
        let lists = select.bind(run).column::<String>(db).await?;
        let lists: Vec<Vec<RecordedCall>> = lists.iter().map(|list| from_json(list)).collect::<Result<_>>()?;
        let (mut items, mut bytes, mut bodies) = (Vec::new(), 0, HashMap::new());
        for (number, mut call) in lists.into_iter().flatten().enumerate().skip(first) {
            if items.len() == limit || bytes >= PAGE_BYTES {
                return Ok(Page { items, next: Some(number) });
            }
            let places: Vec<_> = call.request.iter_mut().flat_map(|(name, value)| digests_in(name, value)).collect();
            for place in places {
                let digest = place.as_str().unwrap_or_default();
                if !bodies.contains_key(digest) {
                    bodies.insert(digest.to_owned(), block(db, run, digest).await?);
                }
                bytes += bodies[digest].len();
                *place = from_json(&bodies[digest])?;
            }
            items.push(call);
        }
        Ok(Page { items, next: None })
    }
}

fn digests_in<'a>(field: &str, value: &'a mut Value) -> &'a mut [Value] {
    match value {
        value if FORMAT_FIELDS.contains(&field) => std::slice::from_mut(value),
        Value::Array(digests) if matches!(field, "messages" | "tools") => digests,
        _ => &mut [],
    }
}

/// Null if the conversation has just been erased.
async fn block(db: &mut Session, run: RunId, digest: &str) -> Result<String> {
    let find = sql("SELECT body FROM prompt_blocks WHERE conversation = (SELECT conversation FROM runs WHERE id = $1) AND digest = $2
                    UNION ALL SELECT body FROM tool_declarations WHERE digest = $2");
    Ok(find.bind(run).bind(digest).column(db).await?.pop().unwrap_or_else(|| "null".into()))
}
