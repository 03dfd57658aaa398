//! Puts a reply's tool calls together from their fragments.

use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, value::RawValue};

use crate::{domain::json::replace_lone_surrogates, llm::parse::RawCall};

/// A call or a fragment of one, which has the same shape in both formats.
#[derive(Deserialize)]
pub struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON in a string, or a whole object. Raw, so that a long number keeps its digits.
    arguments: Option<Box<RawValue>>,
}

#[derive(Default)]
pub struct Calls(Vec<OpenCall>);

struct OpenCall {
    call: RawCall,
    index: Option<i64>,
    extra_content: Option<Value>,
}

impl Calls {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Providers repeat an index, leave it out or leave the id out, so no one of them says which call a delta is for.
    /// Returns the size of what the delta added.
    pub fn add(&mut self, delta: CallDelta) -> usize {
        let function = delta.function.unwrap_or_default();
        let [id, name] = [&delta.id, &function.name].map(|field| field.as_deref().filter(|text| !text.is_empty()));
        let unquoted = |raw: Box<RawValue>| {
            serde_json::from_slice(&replace_lone_surrogates(raw.get().as_bytes()))
                .unwrap_or_else(|_| raw.get().to_owned())
        };
        let arguments: String = function.arguments.map(unquoted).unwrap_or_default();

        let same_index = |open: &OpenCall| delta.index.is_none() || open.index.is_none() || open.index == delta.index;
        let known = self.0.iter().rposition(|open| same_index(open) && id.is_none_or(|id| open.call.id == id));
        let follows_whole_call = |at: &usize| {
            let before = &self.0[*at].call;
            let another_tool = name.is_some_and(|name| !before.name.is_empty() && name != before.name);
            let starts_anew = name.is_some() && (id.is_none() || arguments.trim_start().starts_with('{'));
            (another_tool && before.arguments.is_empty()) || (starts_anew && is_whole_object(&before.arguments))
        };
        let at = match known.filter(|at| !follows_whole_call(at)) {
            Some(at) => at,
            None if name.is_none() && id.is_none() && arguments.is_empty() && !self.0.is_empty() => self.0.len() - 1,
            None => {
                let call = RawCall { id: id.unwrap_or_default().into(), ..RawCall::default() };
                self.0.push(OpenCall { call, index: delta.index, extra_content: None });
                self.0.len() - 1
            }
        };
        let open = &mut self.0[at];
        if open.call.name.is_empty() {
            open.call.name.push_str(name.unwrap_or_default());
        }
        open.call.arguments.push_str(&arguments);
        open.extra_content = open.extra_content.take().or(delta.extra_content);
        name.map_or(0, str::len) + arguments.len()
    }

    pub fn sign_latest(&mut self, extra_content: Value) {
        if let Some(open) = self.0.last_mut() {
            open.extra_content.get_or_insert(extra_content);
        }
    }

    /// The calls, each with an id of its own, and their `extra_content` by id.
    pub fn finish(self) -> (Vec<RawCall>, Map<String, Value>) {
        let (mut calls, mut signatures) = (Vec::<RawCall>::new(), Map::new());
        for OpenCall { mut call, extra_content, .. } in self.0 {
            if call.id.is_empty() || calls.iter().any(|earlier| earlier.id == call.id) {
                call.id = new_call_id();
            }
            signatures.extend(extra_content.map(|extra_content| (call.id.clone(), extra_content)));
            calls.push(call);
        }
        (calls, signatures)
    }
}

/// Nine letters and digits, which every provider accepts.
pub fn new_call_id() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 9)
}

fn is_whole_object(arguments: &str) -> bool {
    arguments == "null"
        || (arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok())
}
