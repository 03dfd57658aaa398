//! `translate`: one call, without tools, through the model chain.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::tools::{About, Output, Tool, ToolContext, ToolError};
use crate::{
    domain::{Finish, headline},
    llm::Prompt,
};

pub(super) struct Translate;

#[derive(Deserialize, JsonSchema)]
pub(super) struct TranslateArgs {
    text: String,
    target_language: String,
}

impl Tool for Translate {
    type Args = TranslateArgs;

    fn about(&self) -> About {
        About::read_only("translate", "Translate text.")
    }

    async fn call(
        &self,
        cx: &ToolContext<'_>,
        TranslateArgs { text, target_language }: TranslateArgs,
    ) -> Result<Output, ToolError> {
        let language = headline(&target_language, 60);
        if language.is_empty() || text.trim().is_empty() {
            return Err(ToolError::Rejected("`text` and `target_language` must not be empty.".into()));
        }
        let instructions = format!(include_str!("translate.md"), language = language);
        let prompt = Prompt { prefer: cx.prefer.cloned(), ..Prompt::new(instructions, text, cx.deadline) };
        let reply = cx.model.complete(&prompt, &()).await;
        let reply = reply.map_err(|error| ToolError::Failed(format!("Translation failed: {}", error.detail)))?;
        let note = match reply.finish {
            Finish::Complete => "",
            Finish::Length => "\n[The translation was cut short. Translate the rest in another call.]",
            Finish::Refusal => "\n[The model declined to translate this.]",
        };
        Ok(Output { usage: reply.usage, ..format!("{}{note}", reply.text.trim()).into() })
    }
}
