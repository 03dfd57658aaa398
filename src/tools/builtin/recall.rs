//! The `recall` tool: searches the earlier messages and tool results of the run's conversation, or of all its owner's.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    memory::{personal::look_up_everywhere, recall},
    store::Store,
    tools::{About, Output, PersonalUse, Tool, ToolContext, ToolError},
};

const NO_MATCH: &str = "No earlier message has these words. Try others that the user may have used.";

pub struct Recall {
    pub store: Store,
    pub is_personal: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct RecallArgs {
    /// Words to look for.
    query: String,
}

impl Tool for Recall {
    type Args = RecallArgs;

    fn about(&self) -> About {
        let description = match self.is_personal {
            true => "Search old messages and tool results, in this conversation and in the user's others.",
            false => "Search old messages and tool results that are no longer shown.",
        };
        About {
            strings_are_data: true,
            reads_history: !self.is_personal,
            personal: self.is_personal.then_some(PersonalUse::Reads),
            ..About::read_only(recall::RECALL_TOOL, description)
        }
    }

    async fn call(&self, cx: &ToolContext<'_>, args: RecallArgs) -> Result<Output, ToolError> {
        let found = match self.is_personal {
            true => look_up_everywhere(&self.store, cx.owner, cx.conversation, &args.query).await?,
            false => recall::look_up(&self.store, cx.conversation, &args.query).await?,
        };
        Ok(found.unwrap_or_else(|| NO_MATCH.into()).into())
    }
}
