//! Tools as a model sees them, and what became of each call.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::domain::{Content, DocumentSource, FileRef, Owner, RunId, Usage, is_default};

pub type Arguments = Arc<Map<String, Value>>;

/// What a model is told about a tool.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ToolSpec {
    pub name: Arc<str>,
    pub description: String,
    /// A JSON Schema for an object.
    pub parameters: Value,
    /// Whether a call may change something.
    #[serde(skip)]
    pub has_effects: bool,
    /// Whether it only looks something up, as far as can be told. Some that may have effects count too.
    #[serde(skip)]
    pub is_lookup: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    /// Unique within the run.
    pub call_id: Arc<str>,
    /// The step that made the call; null in `react` mode.
    pub step_id: Option<i64>,
    pub tool: Arc<str>,
    /// What the tool was given, after repair and type coercion.
    #[schema(value_type = Object)]
    pub arguments: Arguments,
    pub status: CallStatus,
    /// The text that the model saw.
    pub output: Option<Arc<str>>,
    pub artifacts: Vec<ArtifactRef>,
    /// An earlier call like this one may already have taken effect, which is why this one needs an approval.
    #[serde(default)]
    #[schema(required)]
    pub may_have_happened: bool,
    /// Who has to decide it, if it has needed an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<Approver>,
    /// The owner or the admin who did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
}

/// Who decides a call that needs an approval. An admin may also decide for an owner.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approver {
    #[default]
    Owner,
    Admin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CallStatus {
    Pending,
    AwaitingApproval,
    /// It waits for a result from outside the run.
    Suspended,
    Ok,
    /// It ran and failed.
    Error,
    /// An unknown tool or bad arguments: it never ran.
    Rejected,
    Denied,
    /// It was stopped, and may or may not have taken effect.
    Interrupted,
}

/// How a call ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub status: CallStatus,
    pub output: Content,
    /// The exact number behind `output`, such as `1/3`, where `output` is not itself that number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<String>,
    /// URLs that the tool found, which later calls may fetch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Arc<str>>,
    /// Pictures of the conversation that the run's later prompts show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pictures: Vec<FileRef>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<DocumentSource>,
    /// Of the model calls that the tool made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
}

impl CallResult {
    pub fn new(status: CallStatus, output: impl Into<Content>) -> Self {
        Self {
            status,
            output: output.into(),
            number: None,
            links: Vec::new(),
            pictures: Vec::new(),
            sources: Vec::new(),
            usage: Usage::default(),
        }
    }
}

/// A file that a tool made. It is named after its type.
#[derive(Debug, Clone, PartialEq)]
pub struct Artifact {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

/// A file that a call made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArtifactRef {
    pub artifact_id: Uuid,
    /// The same id, for the routes under `/api/files` and the run field `files`.
    pub file_id: Uuid,
    pub name: Arc<str>,
    pub media_type: Arc<str>,
    /// Opens the file without further credentials. Only the HTTP service gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl From<&FileRef> for ArtifactRef {
    fn from(file: &FileRef) -> Self {
        let FileRef { file_id, name, media_type } = file.clone();
        Self { artifact_id: file_id, file_id, name, media_type, url: None }
    }
}

/// What a suspended call waits for. Until it is resolved, it holds no task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Approval {
        #[serde(default, skip_serializing_if = "is_default")]
        may_have_happened: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        approver: Approver,
    },
    /// The program that started the run sends the result.
    Client,
    /// The answer of a run that names this call as its parent is the result.
    Child,
}

/// What ends a [`Wait`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Decision(Decision),
    Result(Arc<CallResult>),
}

impl Resolution {
    pub fn ends(&self, wait: Wait) -> bool {
        matches!(self, Self::Decision(_)) == matches!(wait, Wait::Approval { .. })
    }
}

/// Who resolved a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Caller(Owner),
    ChildRun(RunId),
    /// Errand itself, when a new message came instead.
    Service,
}

impl Actor {
    /// A caller's name, as owners are written.
    pub fn name(&self) -> Option<String> {
        if let Self::Caller(caller) = self { Some(caller.to_string()) } else { None }
    }
}

/// The answer to a call that needs approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub approve: bool,
    /// Passed on to the model with a denial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
