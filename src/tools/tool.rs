//! The trait that every tool implements.

use std::{sync::Arc, time::Duration};

use schemars::{JsonSchema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    domain::{
        Approver, Artifact, ConversationKey, DocumentSource, FileRef, Owner, RunId, ToolSpec, Usage, Wait, fair_share,
        shorten,
    },
    llm::Model,
    store::StoreError,
};

/// The most output that a model is shown from one call. A longer one is kept whole as a file.
pub const MAX_OUTPUT_BYTES: usize = 16_000;

pub trait Tool: Send + Sync + 'static {
    /// Its fields and their doc comments are what the model is told to send.
    type Args: DeserializeOwned + JsonSchema + Send;

    fn about(&self) -> About;

    /// The future is dropped when the run is cancelled or the call's time is up.
    fn call(&self, cx: &ToolContext<'_>, args: Self::Args) -> impl Future<Output = Result<Output, ToolError>> + Send;

    /// Override this where the schema is only known at run time.
    fn parameters(&self) -> Value {
        let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(plain));
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
        let mut schema = settings.into_generator().into_root_schema_for::<Self::Args>();
        schema.remove("description");
        schema.ensure_object().entry("properties").or_insert_with(|| Value::Object(Default::default()));
        schema.to_value()
    }
}

/// Drops what Rust's types add to a schema, which costs tokens and which some providers refuse.
fn plain(schema: &mut schemars::Schema) {
    schema.remove("title");
    schema.remove("format");
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, null] = types.as_slice()
        && null == "null"
    {
        schema.insert("type".into(), only.clone());
    }
}

#[derive(Debug, Clone)]
pub struct About {
    pub name: String,
    pub description: String,
    /// The fields of its result, such as `address.city`, where they are known. A plan can refer to them.
    pub returns: Vec<String>,
    /// Whether a call changes nothing. An idempotent write is not read-only.
    pub read_only: bool,
    /// Whether nothing says that it changes anything, so that it is taken for a lookup if it is idempotent.
    pub may_be_lookup: bool,
    /// Whether running a call twice is as good as running it once. Only such calls are ever repeated.
    pub idempotent: bool,
    /// Whether each call has to be confirmed, and by whom.
    pub approval: bool,
    pub approver: Approver,
    /// Whether string arguments are only ever data, never code, so that another step's text may fill one.
    pub strings_are_data: bool,
    /// Whether it reads the stored conversation, and so is of no use to a request that brings its own history.
    pub reads_history: bool,
    /// Whether it opens the conversation's files, so that the prompt need show only the start of each.
    pub reads_files: bool,
    /// Whether it is offered only in a conversation that has files.
    pub needs_files: bool,
    /// With this, a call is never run: it is suspended until its result comes from a client or a child run.
    pub waits_for: Option<Wait>,
    /// Replaces `ERRAND_TOOL_TIMEOUT_SECS`.
    pub timeout: Option<Duration>,
    /// The MCP server that it comes from. An agent that lists this name has all that server's tools.
    pub source: Option<String>,
    /// Another name by which an agent may list it, such as its collection's.
    pub group: Option<String>,
    /// With this, only a run with personal memory has it.
    pub personal: Option<PersonalUse>,
}

/// What a tool does with personal memory.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PersonalUse {
    /// It takes the place of the agent's tool of the same name.
    Reads,
    /// It needs an approval once the prompt holds outside text.
    Changes,
}

impl About {
    /// A tool that changes nothing.
    pub fn read_only(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { read_only: true, idempotent: true, ..Self::with_effects(name, description) }
    }

    /// An operator who forbids repeats or demands an approval knows of an effect, whatever the tool says of itself.
    pub fn has_effects(&self) -> bool {
        !self.read_only || !self.idempotent || self.approval
    }

    /// What a model is told of the tool.
    pub(super) fn spec(&self, parameters: Value) -> ToolSpec {
        let description = match self.returns.is_empty() {
            true => self.description.clone(),
            false => format!("{}\nReturns: {}.", self.description, self.returns.join(", ")),
        };
        let has_effects = self.has_effects();
        let is_lookup = !has_effects || (self.may_be_lookup && self.idempotent && !self.approval);
        ToolSpec { name: self.name.as_str().into(), description, parameters, has_effects, is_lookup }
    }

    /// A tool whose calls must not be repeated.
    pub fn with_effects(name: impl Into<String>, description: impl Into<String>) -> Self {
        let (name, description) = (name.into(), description.into());
        Self {
            name,
            description,
            returns: Vec::new(),
            read_only: false,
            may_be_lookup: false,
            idempotent: false,
            approval: false,
            approver: Approver::Owner,
            strings_are_data: false,
            reads_history: false,
            reads_files: false,
            needs_files: false,
            waits_for: None,
            timeout: None,
            source: None,
            group: None,
            personal: None,
        }
    }
}

/// The run that a call belongs to. The model can neither see nor set any of it.
pub struct ToolContext<'a> {
    pub owner: &'a Owner,
    pub conversation: ConversationKey,
    pub run_id: RunId,
    pub call_id: &'a str,
    /// What the user wrote: the request and the earlier messages in the prompt.
    pub user_texts: &'a [Arc<str>],
    /// [`Output::links`] of earlier calls, in this run and in the turns in the prompt.
    pub links: &'a [Arc<str>],
    pub model: &'a dyn Model,
    /// The run's `model` field, for [`Prompt::prefer`](crate::llm::Prompt::prefer).
    pub prefer: Option<&'a Arc<str>>,
    /// The run's `timezone` field, or else the service's zone.
    pub timezone: &'a jiff::tz::TimeZone,
    /// False if the conversation has no files, which saves looking for them.
    pub has_files: bool,
    /// When the call will be stopped.
    pub deadline: Instant,
}

impl ToolContext<'_> {
    /// The same for every attempt at this call, in any process.
    pub fn idempotency_key(&self) -> String {
        format!("{}-{}", self.run_id, self.call_id)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Output {
    /// What the model reads. If it is JSON, `{{step.N}}` and `{{step.N.key}}` can refer to its scalars.
    pub text: String,
    /// All of the result, if the tool has shortened `text` itself. It is kept as a file.
    pub whole: Option<String>,
    /// The exact number behind `text`, such as `1/3`, where `text` is not itself that number.
    pub number: Option<String>,
    /// URLs that `fetch_url` may then open. Never ones that came from the call's own arguments.
    pub links: Vec<Arc<str>>,
    /// The documents that `text` quotes.
    pub sources: Vec<DocumentSource>,
    pub artifacts: Vec<Artifact>,
    /// Further artifacts, which the tool has saved in the store itself.
    pub files: Vec<FileRef>,
    /// Pictures of the conversation that the model is to be shown.
    pub pictures: Vec<FileRef>,
    /// Of the model calls that the tool made.
    pub usage: Usage,
}

impl Output {
    /// Two texts on lines of their own. If they are too long together, neither crowds the other out.
    pub(super) fn of_two(first: &str, last: &str) -> Self {
        let whole = [first, last].join(if first.is_empty() || last.is_empty() { "" } else { "\n" });
        if whole.len() <= MAX_OUTPUT_BYTES {
            return whole.into();
        }
        // The rest is room for two notes of a cut.
        let share = fair_share([first.len(), last.len()], MAX_OUTPUT_BYTES - 100);
        let text = [first, last].map(|text| shorten(text, share)).join("\n").trim_matches('\n').to_owned();
        Self { whole: Some(whole), ..text.into() }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// The text goes to the model, so it says what to do next and holds no secret.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ToolError {
    /// The arguments were unusable, and nothing was done.
    #[error("{0}")]
    Rejected(String),
    #[error("{0}")]
    Failed(String),
    /// The request may have arrived, but no clear answer did: a timeout, a lost connection or a 5xx.
    #[error("{0}")]
    OutcomeUnknown(String),
}

impl From<StoreError> for ToolError {
    fn from(error: StoreError) -> Self {
        tracing::warn!(%error, "a tool could not use the database");
        Self::Failed("The database is not available at the moment.".into())
    }
}
