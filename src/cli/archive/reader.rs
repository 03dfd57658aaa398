//! Reads `conversation.json` a message at a time, and `memory.json`.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufReader},
    path::Path,
};

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{error::Category, value::RawValue};

use super::{
    format::{FILES, FileHeader, MemoryFile, parse, typed},
    messages::{MessageConverter, Placed},
    text_file::{Metered, TextFile},
};
use crate::app::ImportedMessage;

const MAX_CONVERSATION_MIB: u64 = 1024;
const MAX_MEMORY_MIB: u64 = 1;
/// The JSON of one message is held in memory. Escapes can make it six times as long as its text.
const MAX_VALUE_MIB: usize = 32;
const EXPECTED: &str = "expected a list of {role, content}, or an object with such a `messages` list";

/// Gives each message to `receive`, with its place in the file's list. Returns the other fields, and the list's length.
pub(super) fn read_conversation(
    path: &Path,
    receive: &mut dyn FnMut(usize, ImportedMessage) -> anyhow::Result<()>,
) -> anyhow::Result<(FileHeader, usize)> {
    let allowance = &Cell::new(MAX_VALUE_MIB << 20);
    let file = Metered { file: TextFile::open(path, MAX_CONVERSATION_MIB)?, allowance };
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(file));
    let mut visitor = FileVisitor { allowance, receive, header: FileHeader::default(), length: None, failure: None };
    let read = json.deserialize_any(&mut visitor).and_then(|()| json.end());
    match (visitor.failure, read) {
        (Some(failure), _) => Err(failure),
        (None, Ok(())) => Ok((visitor.header, visitor.length.context(EXPECTED)?)),
        (None, Err(error)) => match error.classify() {
            Category::Io => Err(io::Error::from(error).into()),
            Category::Data => bail!(EXPECTED),
            _ if allowance.get() == 0 => {
                bail!("the message or field at line {} takes over {MAX_VALUE_MIB} MiB; split it", error.line())
            }
            _ => Err(error).context("not valid JSON"),
        },
    }
}

pub(super) fn read_memory(path: &Path) -> anyhow::Result<Option<MemoryFile>> {
    if !path.try_exists()? {
        return Ok(None);
    }
    let text = io::read_to_string(TextFile::open(path, MAX_MEMORY_MIB)?)?;
    let json = parse(&text).context("not valid JSON")?;
    ensure!(json.is_object(), "expected an object with summary, facts, open_tasks and last_summarized_index");
    typed("", json).map(Some)
}

struct FileVisitor<'a> {
    allowance: &'a Cell<usize>,
    receive: &'a mut dyn FnMut(usize, ImportedMessage) -> anyhow::Result<()>,
    header: FileHeader,
    length: Option<usize>,
    /// Why reading was stopped. The error that serde passes up can carry only text.
    failure: Option<anyhow::Error>,
}

impl FileVisitor<'_> {
    fn check<T, E: de::Error>(&mut self, result: anyhow::Result<T>) -> Result<T, E> {
        result.map_err(|failure| {
            self.failure = Some(failure);
            E::custom("stopped")
        })
    }

    fn pass_on<E: de::Error>(&mut self, converted: anyhow::Result<Option<Placed>>) -> Result<(), E> {
        let Some((place, message)) = self.check(converted)? else { return Ok(()) };
        let received = (self.receive)(place, message);
        self.check(received)
    }

    fn field<T: de::DeserializeOwned, E: de::Error>(&mut self, name: &str, json: &RawValue) -> Result<T, E> {
        self.check(parse(json.get()).context(name.to_owned()).and_then(|json| typed(name, json)))
    }
}

impl<'de> Visitor<'de> for &mut FileVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (mut converter, mut length) = (MessageConverter::default(), 0);
        while let Some(json) = list.next_element::<Box<RawValue>>()? {
            self.allowance.set(MAX_VALUE_MIB << 20);
            self.pass_on(converter.add(length, json.get()))?;
            length += 1;
        }
        self.length = Some(length);
        self.pass_on(converter.finish())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            match &*key {
                "messages" if self.length.is_some() => self.check(Err(anyhow!("`messages` appears twice")))?,
                "messages" => object.next_value_seed(&mut *self)?,
                "exact_id" => self.header.exact_id = self.field(&key, &object.next_value::<Box<RawValue>>()?)?,
                "errand" => self.header.errand = self.field(&key, &object.next_value::<Box<RawValue>>()?)?,
                FILES => self.header.files = self.field(&key, &object.next_value::<Box<RawValue>>()?)?,
                _ => {
                    // What is skipped is not held in memory.
                    self.allowance.set(usize::MAX);
                    object.next_value::<IgnoredAny>()?;
                }
            }
            self.allowance.set(MAX_VALUE_MIB << 20);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut FileVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, messages: D) -> Result<(), D::Error> {
        messages.deserialize_seq(self)
    }
}
