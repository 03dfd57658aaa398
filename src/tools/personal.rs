//! The tools of an agent with `memory = "user"`: `remember`, `forget`, and a `recall` that reaches other conversations.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{About, Output, PersonalUse, Registry, Tool, ToolContext, ToolError, builtin::Recall};
use crate::{
    config::{Config, ConfigError},
    memory::{
        personal::{FactError, Facts},
        recall::RECALL_TOOL,
    },
    store::{NewFact, Store},
};

pub(super) const NAMES: [&str; 2] = ["remember", "forget"];

pub(super) fn add_all(config: &Config, store: &Store, registry: &Registry) -> Result<(), ConfigError> {
    if !config.has_user_memory() {
        return Ok(());
    }
    let facts = Facts::new(config, store.clone())?;
    if config.tools.enables(RECALL_TOOL) {
        registry.add(Recall { store: store.clone(), is_personal: true })?;
    }
    registry.add(Remember(facts.clone()))?;
    registry.add(Forget(facts))
}

fn about(name: &str, description: &str) -> About {
    About { idempotent: true, personal: Some(PersonalUse::Changes), ..About::with_effects(name, description) }
}

struct Remember(Facts);

#[derive(Deserialize, JsonSchema)]
struct RememberArgs {
    /// One short sentence.
    fact: String,
    /// The memory_id of a fact that this corrects.
    replaces: Option<String>,
}

impl Tool for Remember {
    type Args = RememberArgs;

    fn about(&self) -> About {
        about(NAMES[0], "Keep a lasting fact that the user told you about themselves, for later conversations.")
    }

    async fn call(&self, cx: &ToolContext<'_>, args: RememberArgs) -> Result<Output, ToolError> {
        let replaces = args.replaces.as_deref().map(bare_id).filter(|id| !id.is_empty());
        let new = NewFact { text: &args.fact, conversation: Some(cx.conversation), replaces };
        let (fact, has_replaced) = self.0.remember(cx.owner, new).await?;
        let note = if replaces.is_some() && !has_replaced { " No fact has the id in `replaces`." } else { "" };
        Ok(format!("Remembered, with the memory_id {}.{note}", fact.memory_id).into())
    }
}

struct Forget(Facts);

#[derive(Deserialize, JsonSchema)]
struct ForgetArgs {
    memory_id: String,
}

impl Tool for Forget {
    type Args = ForgetArgs;

    fn about(&self) -> About {
        about(NAMES[1], "Erase a fact that you remember about the user.")
    }

    async fn call(&self, cx: &ToolContext<'_>, args: ForgetArgs) -> Result<Output, ToolError> {
        self.0.forget(cx.owner, bare_id(&args.memory_id)).await?;
        Ok("Forgotten.".to_owned().into())
    }
}

/// The prompt shows an id in brackets, which a model may copy.
fn bare_id(id: &str) -> &str {
    id.trim_matches(['[', ']', ' '])
}

impl From<FactError> for ToolError {
    fn from(error: FactError) -> Self {
        match error {
            FactError::Store(error) => error.into(),
            refusal => Self::Rejected(refusal.to_string()),
        }
    }
}
