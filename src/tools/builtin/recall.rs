//! The `recall` tool: searches the earlier messages and tool results of the run's own conversation.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    memory::recall,
    store::Store,
    tools::{About, Output, Tool, ToolContext, ToolError},
};

const NO_MATCH: &str = "No earlier message has these words. Try others that the user may have used.";

pub struct Recall(pub Store);

#[derive(Deserialize, JsonSchema)]
pub struct RecallArgs {
    /// Words to look for.
    query: String,
}

impl Tool for Recall {
    type Args = RecallArgs;

    fn about(&self) -> About {
        About {
            strings_are_data: true,
            reads_history: true,
            ..About::read_only(recall::RECALL_TOOL, "Search old messages and tool results that are no longer shown.")
        }
    }

    async fn call(&self, cx: &ToolContext<'_>, args: RecallArgs) -> Result<Output, ToolError> {
        let found = recall::look_up(&self.0, cx.conversation, &args.query).await.map_err(|error| {
            tracing::warn!(%error, "recall failed");
            ToolError::Failed("The messages cannot be read at the moment.".into())
        })?;
        Ok(found.unwrap_or_else(|| NO_MATCH.into()).into())
    }
}
