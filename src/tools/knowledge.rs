//! `search_NAME`: the tool of a collection.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{About, Output, Tool, ToolContext, ToolError};
use crate::{domain::DocumentSource, knowledge::Collection, store::StoredPassage};

const PASSAGES: usize = 5;
const NO_MATCH: &str = "No passage matches. Try other words, or say that the documents do not cover it.";
const INCOMPLETE: &str = "Some documents are still being read, and were not searched.";

pub(super) struct SearchCollection(pub Arc<Collection>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchCollectionArgs {
    /// A question, or words to look for.
    query: String,
}

impl Tool for SearchCollection {
    type Args = SearchCollectionArgs;

    fn about(&self) -> About {
        let Collection { name, description, .. } = &*self.0;
        let subject = if description.is_empty() { name } else { description };
        let description = format!("Search these documents, and name the sources that your answer uses: {subject}");
        About { strings_are_data: true, group: Some(name.clone()), ..About::read_only(self.0.tool_name(), description) }
    }

    async fn call(&self, cx: &ToolContext<'_>, args: SearchCollectionArgs) -> Result<Output, ToolError> {
        let (is_being_read, found) =
            tokio::try_join!(self.0.is_being_read(), self.0.search(cx.owner, &args.query, PASSAGES))?;
        let mut paragraphs: Vec<_> = found.iter().map(entry).collect();
        paragraphs.extend(found.is_empty().then(|| NO_MATCH.into()));
        paragraphs.extend(is_being_read.then(|| INCOMPLETE.into()));
        let source = |it: StoredPassage| DocumentSource {
            collection: self.0.name.clone(),
            source: it.source,
            page: it.passage.page,
        };
        Ok(Output { sources: found.into_iter().map(source).collect(), ..paragraphs.join("\n\n").into() })
    }
}

fn entry(StoredPassage { source, passage, .. }: &StoredPassage) -> String {
    let page = passage.page.map(|page| format!(", page {page}")).unwrap_or_default();
    let label = format!("[Source: {source}{page}] {}", passage.heading);
    format!("{}\n{}", label.trim_end(), passage.text)
}
