//! Splits a response's body into chunks of JSON, wherever the network cut it, and gives them to an adapter.
//!
//! The body may be server-sent events, JSON Lines or one JSON value.

use std::mem;

use serde_json::Value;

use super::{
    Adapter,
    reply::{ReplyBuilder, StreamPhase},
};
use crate::{domain::json::replace_lone_surrogates, llm::failure::RequestError};

pub struct Decoder<'a> {
    pub reply: ReplyBuilder<'a>,
    /// False if the body is one JSON value.
    pub is_streamed: bool,
    adapter: &'static dyn Adapter,
    /// The start of a line whose end has not arrived, or all of a body that is not streamed.
    pending: Vec<u8>,
    /// The lines so far of an event whose JSON takes several.
    event: Vec<u8>,
}

impl<'a> Decoder<'a> {
    pub fn new(adapter: &'static dyn Adapter, reply: ReplyBuilder<'a>) -> Self {
        Self { reply, is_streamed: true, adapter, pending: Vec::new(), event: Vec::new() }
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<(), RequestError> {
        while self.is_streamed
            && let Some(end) = memchr::memchr(b'\n', bytes)
        {
            if self.pending.is_empty() {
                self.line(&bytes[..end])?;
            } else {
                let line = [&mem::take(&mut self.pending), &bytes[..end]].concat();
                self.line(&line)?;
            }
            bytes = &bytes[end + 1..];
        }
        self.pending.extend_from_slice(bytes);
        Ok(())
    }

    /// Reads what is left when the body has ended.
    pub fn flush(&mut self) -> Result<(), RequestError> {
        let rest = mem::take(&mut self.pending);
        if self.is_streamed {
            return self.line(&rest);
        }
        // Gemini wraps its errors in a list.
        if rest.trim_ascii_start().starts_with(b"[")
            && let Ok(list) = serde_json::from_slice::<Value>(&rest)
        {
            return Err(RequestError::in_reply(list[0]["error"].clone()));
        }
        self.read(&rest).map_err(malformed)??;
        if !self.reply.promises_more {
            self.reply.close();
        }
        Ok(())
    }

    fn line(&mut self, line: &[u8]) -> Result<(), RequestError> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let data = match line.strip_prefix(b"data:") {
            _ if self.reply.phase == StreamPhase::Closed => return Ok(()),
            Some(data) => data.trim_ascii_start(),
            None if line.starts_with(b"{") => line,
            None if line.is_empty() => return self.end_event(),
            None => return Ok(()),
        };
        if data == b"[DONE]" {
            self.end_event()?;
            self.reply.close();
        } else if !self.event.is_empty() {
            self.event.extend_from_slice(data);
        } else if data.starts_with(b"{") {
            match self.read(data) {
                Err(error) if error.is_eof() => self.event.extend_from_slice(data),
                read => read.map_err(malformed)??,
            }
        }
        Ok(())
    }

    fn read(&mut self, json: &[u8]) -> serde_json::Result<Result<(), RequestError>> {
        let Self { adapter, reply, .. } = self;
        adapter.read(json, reply).or_else(|_| adapter.read(&replace_lone_surrogates(json), reply))
    }

    fn end_event(&mut self) -> Result<(), RequestError> {
        match mem::take(&mut self.event) {
            data if data.is_empty() => Ok(()),
            data => self.read(&data).map_err(malformed)?,
        }
    }
}

/// The error's own text is left out, since it may quote the reply.
fn malformed(error: serde_json::Error) -> RequestError {
    let what = if error.is_data() { "a chunk has a field of the wrong type" } else { "the reply is not JSON" };
    RequestError::bad_reply(what)
}
