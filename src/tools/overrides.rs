//! What `[tools.NAME]` in `errand.toml` changes about a tool, whichever kind it is.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{BUILT_IN, Registered};
use crate::config::ToolSection;

/// What `read_file` is called when a configured tool has its name, as that of a file system's MCP server does.
const READ_FILE_ALIAS: &str = "read_attached_file";

/// An `approval` that matches no tool may be a misspelling, which start-up cannot tell while an MCP server
/// is down. Until it matches, it holds for each tool that it may have meant: any MCP tool, or one of a like name.
pub fn apply(sections: &BTreeMap<String, ToolSection>, tools: &[Registered]) -> Vec<Arc<Registered>> {
    let is_known = |name: &str| BUILT_IN.contains(&name) || tools.iter().any(|tool| tool.about.name == name);
    let strays = sections.iter().filter(|(name, _)| !is_known(name));
    let strays: Vec<_> = strays.filter_map(|(name, set)| Some((name.to_lowercase(), set.approval?.0?))).collect();
    let adjust = |mut tool: Registered| {
        let about = &mut tool.about;
        if about.needs_files && tools.iter().any(|other| other.holds(&about.name)) {
            about.name = READ_FILE_ALIAS.into();
        }
        let is_like = |stray: &str| strsim::osa_distance(stray, &about.name.to_lowercase()) <= 2;
        let meant = strays.iter().filter(|(stray, _)| about.source.is_some() || is_like(stray));
        let inherited = meant.map(|(_, approver)| *approver).chain(about.approval.then_some(about.approver)).max();
        let approver = sections.get(&about.name).and_then(|section| section.approval).map_or(inherited, |own| own.0);
        (about.approval, about.approver) = (approver.is_some(), approver.unwrap_or_default());
        if let Some(section) = sections.get(&about.name) {
            about.read_only = section.read_only.unwrap_or(about.read_only);
            about.idempotent = section.idempotent.or(section.read_only).unwrap_or(about.idempotent);
            about.timeout = section.timeout_secs.map(Duration::from_secs_f64).or(about.timeout);
        }
        tool.spec = about.spec(tool.spec.parameters.clone()).into();
        Arc::new(tool)
    };
    tools.iter().cloned().map(adjust).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value};

    use crate::{
        config::{ConfigFile, Env},
        tools::{About, Output, Registry, Tool, ToolContext, ToolError},
    };

    /// One whose name starts with "erase" stands for an MCP server's.
    struct Named(&'static str);

    impl Tool for Named {
        type Args = Map<String, Value>;

        fn about(&self) -> About {
            let source = self.0.starts_with("erase").then(|| "notes".into());
            About { source, ..About::read_only(self.0, "Says its name.") }
        }

        async fn call(&self, _: &ToolContext<'_>, _: Self::Args) -> Result<Output, ToolError> {
            Ok(self.0.to_owned().into())
        }
    }

    fn configured(toml: &str) -> Registry {
        let registry = Registry::default();
        registry.add(Named("library")).unwrap();
        registry.configure(&ConfigFile::parse("errand.toml", toml, &Env::default()).unwrap());
        registry
    }

    #[test]
    fn settings_reach_a_tool_that_was_there_first() {
        let about =
            &configured("[tools.library]\napproval = true\nidempotent = false\ntimeout_secs = 0.5").all()[0].about;
        assert_eq!((about.approval, about.idempotent, about.timeout.unwrap().as_millis()), (true, false, 500));
    }

    #[test]
    fn an_approval_holds_for_every_mcp_tool_until_it_finds_its_own() {
        let registry = configured("[tools.erase]\napproval = true");
        let approvals = || registry.all().iter().map(|tool| tool.about.approval).collect::<Vec<_>>();
        registry.add(Named("erase_all")).unwrap();
        assert_eq!(approvals(), [false, true]);
        registry.add(Named("erase")).unwrap();
        assert_eq!(approvals(), [false, false, true]);
    }

    #[test]
    fn a_misspelt_approval_holds_for_the_tool_that_it_resembles() {
        assert!(configured("[tools.Libary]\napproval = true").all()[0].about.approval);
    }
}
