//! What `[tools.NAME]` in `errand.toml` changes about a tool, whichever kind it is.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{BUILT_IN, Registered};
use crate::config::{ConfigFile, ToolSection};

#[derive(Default)]
pub(super) struct Overrides {
    sections: BTreeMap<String, ToolSection>,
    /// The tools that were there before any MCP server was asked for its own.
    local: Vec<Arc<str>>,
}

impl Overrides {
    pub fn new(file: &ConfigFile, local: &[Registered]) -> Self {
        Self { sections: file.tools.clone(), local: local.iter().map(|tool| tool.spec.name.clone()).collect() }
    }

    /// An `approval = true` that matches no tool may be a misspelling, which start-up cannot tell while an MCP server
    /// is down. Until it matches, it holds for every tool that it could have been meant for.
    pub fn apply(&self, tools: &[Registered]) -> Vec<Arc<Registered>> {
        let is_known = |name: &str| BUILT_IN.contains(&name) || tools.iter().any(|tool| tool.about.name == name);
        let stray_approval = self.sections.iter().any(|(name, set)| set.approval == Some(true) && !is_known(name));
        let adjust = |mut tool: Registered| {
            let about = &mut tool.about;
            about.approval |= stray_approval && !self.local.contains(&tool.spec.name);
            if let Some(section) = self.sections.get(&about.name) {
                about.approval = section.approval.unwrap_or(about.approval);
                about.idempotent = section.idempotent.unwrap_or(about.idempotent);
                about.timeout = section.timeout_secs.map(Duration::from_secs_f64).or(about.timeout);
            }
            Arc::new(tool)
        };
        tools.iter().cloned().map(adjust).collect()
    }
}
