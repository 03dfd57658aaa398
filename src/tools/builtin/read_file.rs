//! `read_file`: the text of one of the conversation's files, a part at a time.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{off_runtime, parts};
use crate::{
    config::READ_FILE,
    domain::{file_name, headline},
    memory::files,
    store::Store,
    tools::{About, Output, Tool, ToolContext, ToolError},
};

/// Of a longer text file, only as much is loaded as the part that is asked for needs.
const LEAST_LOADED_BYTES: usize = 4 << 20;

pub(super) struct ReadFile(pub Store);

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadFileArgs {
    name: String,
    part: Option<usize>,
}

impl Tool for ReadFile {
    type Args = ReadFileArgs;

    fn about(&self) -> About {
        About {
            strings_are_data: true,
            reads_files: true,
            needs_files: true,
            ..About::read_only(READ_FILE, "Read one of the conversation's files: text, PDF, Word, Excel or a picture.")
        }
    }

    async fn call(&self, cx: &ToolContext<'_>, ReadFileArgs { name, part }: ReadFileArgs) -> Result<Output, ToolError> {
        let all = self.0.workspace(cx.run_id).await.map_err(|error| {
            tracing::warn!(%error, "the files could not be listed");
            ToolError::Failed("The files cannot be read at the moment.".into())
        })?;
        let name = file_name(&name);
        let Some(file) = all.iter().find(|file| *file.reference.name == *name) else {
            let names: Vec<_> = all.iter().rev().map(|file| &file.reference.name).collect();
            let names = headline(&format!("{names:?}"), 4_000);
            return Err(ToolError::Rejected(format!("No file is named {name:?}. There are: {names}")));
        };
        if file.reference.is_picture() {
            let text = format!("[{name:?} is a picture. It is attached above, before the request.]");
            return Ok(Output { pictures: vec![file.reference.clone()], ..text.into() });
        }
        // A line end in UTF-16 takes four bytes for one of text.
        let needed = part.unwrap_or(1).saturating_add(1).saturating_mul(4 * parts::PART_BYTES);
        let read = files::read_text(&self.0, file, needed.max(LEAST_LOADED_BYTES)).await;
        let (document, is_whole) = read.map_err(|error| ToolError::Failed(error.to_string()))?;
        off_runtime(move || match parts::part(&document.text(), part, is_whole)? {
            (text, None) if text.trim().is_empty() => Ok("[The file has no text.]".to_owned().into()),
            (text, more) => Ok(format!("{text}{}", more.unwrap_or_default()).into()),
        })
        .await?
    }
}
