//! The `recall` tool: searches the earlier messages of the run's own conversation.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::tools::{About, Output, Tool, ToolContext, ToolError};
use crate::{
    memory::recall,
    store::{Store, StoreError},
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
            ..About::read_only("recall", "Search old messages that are no longer shown.")
        }
    }

    async fn call(&self, cx: &ToolContext<'_>, args: RecallArgs) -> Result<Output, ToolError> {
        let found = self.look_up(cx, &args.query).await.inspect_err(|error| tracing::warn!(%error, "recall failed"));
        found.map(Output::from).map_err(|_| ToolError::Failed("The messages cannot be read at the moment.".into()))
    }
}

impl Recall {
    async fn look_up(&self, cx: &ToolContext<'_>, query: &str) -> Result<String, StoreError> {
        // The last message is the request itself.
        let (_, messages) = self.0.memory(cx.conversation).await?;
        Ok(recall::look_up(&self.0, cx.conversation, messages - 1, query).await?.unwrap_or_else(|| NO_MATCH.into()))
    }
}
