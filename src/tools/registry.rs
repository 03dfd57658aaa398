//! The tools that this process has, with their argument types erased.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{About, BUILT_IN, Output, PersonalUse, Tool, ToolContext, ToolError, overrides};
use crate::{
    config::{ConfigError, ConfigFile, ToolSection, ToolSelection},
    domain::ToolSpec,
    schema::{self, Validator},
};

const BUILT_IN_TAKING_CODE: &[&str] = &["calculator", "python", "wolfram"];

/// Clones share one set, so that tools found after start-up reach every later run.
#[derive(Clone, Default)]
pub struct Registry(Arc<RwLock<RegistryState>>);

#[derive(Default)]
struct RegistryState {
    /// As each tool describes itself.
    added: Vec<Registered>,
    overrides: BTreeMap<String, ToolSection>,
    /// `added`, with `overrides` applied.
    offered: Vec<Arc<Registered>>,
}

impl Registry {
    pub fn add(&self, tool: impl Tool) -> Result<(), ConfigError> {
        let tool = Registered::new(tool)?;
        self.change(|tools| {
            if tools.added.iter().any(|other| other.holds(&tool.about.name) && tool.holds(&tool.about.name)) {
                return Err(ConfigError(format!("two tools are named {}: rename one", tool.spec.name)));
            }
            tools.added.push(tool);
            Ok(())
        })
    }

    /// A set of its own with the same tools, to which other settings can add theirs.
    pub fn duplicate(&self) -> Self {
        let duplicate = Self::default();
        duplicate.change(|tools| tools.added = self.0.read().expect("never poisoned").added.clone());
        duplicate
    }

    /// Without those of personal memory, whose names other tools may have too.
    pub fn all(&self) -> Vec<Arc<Registered>> {
        self.offered(|tool| tool.about.personal.is_none())
    }

    fn offered(&self, is_wanted: impl Fn(&Registered) -> bool) -> Vec<Arc<Registered>> {
        self.0.read().expect("never poisoned").offered.iter().filter(|tool| is_wanted(tool)).cloned().collect()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.all().iter().any(|tool| tool.holds(name))
    }

    /// The tools of an agent.
    pub fn select(&self, selection: &ToolSelection, has_personal_memory: bool) -> Vec<Arc<Registered>> {
        let among = |names: &[String], tool: &Registered| names.iter().any(|name| tool.answers_to(name));
        let mut tools = self.all();
        tools.retain(|tool| match selection {
            ToolSelection::Listed(names) => among(names, tool),
            ToolSelection::BuiltInAndAllBut(names) => {
                BUILT_IN.contains(&&*tool.spec.name) || tool.about.needs_files || !among(names, tool)
            }
        });
        for personal in self.offered(|tool| has_personal_memory && tool.about.personal.is_some()) {
            match (personal.about.personal, tools.iter().position(|tool| tool.spec.name == personal.spec.name)) {
                (Some(PersonalUse::Reads), Some(place)) => tools[place] = personal,
                (Some(PersonalUse::Changes), None) => tools.push(personal),
                _ => {}
            }
        }
        tools
    }

    /// Applies `[tools.NAME]` settings to the tools that are here and to those that come later.
    pub(super) fn configure(&self, file: &ConfigFile) {
        self.change(|tools| tools.overrides = file.tools.clone());
    }

    /// Swaps all the tools that come from MCP servers in one step, so that no run sees some of them missing.
    pub(super) fn replace_sourced(&self, sourced: Vec<Registered>) {
        self.change(|tools| {
            tools.added.retain(|tool| tool.about.source.is_none());
            tools.added.extend(sourced);
        });
    }

    fn change<T>(&self, edit: impl FnOnce(&mut RegistryState) -> T) -> T {
        let mut tools = self.0.write().expect("never poisoned");
        let outcome = edit(&mut tools);
        tools.offered = overrides::apply(&tools.overrides, &tools.added);
        outcome
    }
}

#[derive(Clone)]
pub struct Registered {
    pub about: About,
    pub spec: Arc<ToolSpec>,
    validator: Arc<Validator>,
    tool: Arc<dyn Erased>,
}

impl Registered {
    pub(super) fn new(tool: impl Tool) -> Result<Self, ConfigError> {
        let (about, parameters) = (tool.about(), tool.parameters());
        let invalid = |error| ConfigError(format!("tool {}: `parameters` is not a JSON Schema: {error}", about.name));
        // The operator cannot correct an MCP server's schema, and that server checks its own input.
        let (validator, parameters) = match about.source {
            Some(_) => (Validator::lenient(&parameters), schema::standardize(parameters)),
            None => (Validator::new(&parameters).map_err(invalid)?, parameters),
        };
        let spec = about.spec(parameters);
        Ok(Self { about, spec: Arc::new(spec), validator: Arc::new(validator), tool: Arc::new(tool) })
    }

    /// Whether no other tool can have `name`. `read_file` and the tools of personal memory give theirs up.
    pub(super) fn holds(&self, name: &str) -> bool {
        self.about.name == name && !self.about.needs_files && self.about.personal.is_none()
    }

    /// Whether a list of tools that holds `name` means this one: by its own name, its MCP server's or its group's.
    pub fn answers_to(&self, name: &str) -> bool {
        self.about.name == name || [&self.about.source, &self.about.group].iter().any(|it| it.as_deref() == Some(name))
    }

    /// Whether a string argument may be evaluated, so that a number in it should be written as an expression.
    pub fn may_take_code(&self) -> bool {
        let name = &*self.spec.name;
        !self.about.strings_are_data && (BUILT_IN_TAKING_CODE.contains(&name) || !BUILT_IN.contains(&name))
    }

    /// Says what is wrong with `arguments`, in words for the model.
    pub fn check(&self, arguments: &Map<String, Value>) -> Result<(), String> {
        self.validator.check(&Value::Object(arguments.clone()))
    }

    pub async fn call(&self, cx: &ToolContext<'_>, arguments: &Map<String, Value>) -> Result<Output, ToolError> {
        self.tool.call(cx, arguments).await
    }
}

type Called<'a> = BoxFuture<'a, Result<Output, ToolError>>;

trait Erased: Send + Sync {
    fn call<'a>(&'a self, cx: &'a ToolContext<'_>, arguments: &'a Map<String, Value>) -> Called<'a>;
}

impl<T: Tool> Erased for T {
    fn call<'a>(&'a self, cx: &'a ToolContext<'_>, arguments: &'a Map<String, Value>) -> Called<'a> {
        Box::pin(async move {
            let args = T::Args::deserialize(arguments)
                .or_else(|_| T::Args::deserialize(with_integers(arguments.clone().into())))
                .map_err(|error| ToolError::Rejected(error.to_string()))?;
            Tool::call(self, cx, args).await
        })
    }
}

/// `2.0` is an integer to JSON Schema, but not to serde.
fn with_integers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_integers).collect(),
        Value::Object(members) => members.into_iter().map(|(name, value)| (name, with_integers(value))).collect(),
        _ => schema::as_integer(&value).unwrap_or(value),
    }
}
