//! The fallback chain: which providers are in it, and the settings that they share.

mod entry;
mod model;
mod vendors;

use std::time::Duration;

pub use entry::ProviderEntry;
pub use model::ModelSettings;
use vendors::VENDORS;
pub use vendors::{SchemaRules, Vendor, WireFormat, is_openai_model};

use crate::config::{ConfigError, ConfigFile, Env};

pub struct ProviderSettings {
    /// In the order in which they are asked. Never empty.
    pub chain: Vec<ProviderEntry>,
    /// The provider of `EMBEDDING_MODEL`, with that as its model.
    pub embedding: Option<ProviderEntry>,
    pub connect_timeout: Duration,
    /// After this much silence, the next provider is asked as well.
    pub hedge_after: Option<Duration>,
}

impl ProviderSettings {
    pub(in crate::config) fn read(env: &Env, file: &ConfigFile) -> Result<Self, ConfigError> {
        let embedding = embedding(env, file)?;
        let chain =
            names(env, file, embedding.as_ref())?.into_iter().map(|name| ProviderEntry::read(env, file, name, None));
        let hedge_after = env.number("LLM_HEDGE_AFTER_MS", 0..=3_600_000)?.filter(|millis| *millis > 0);
        Ok(Self {
            chain: chain.collect::<Result<_, _>>()?,
            embedding,
            connect_timeout: env.seconds("LLM_CONNECT_TIMEOUT_SECS")?.unwrap_or(Duration::from_secs(5)),
            hedge_after: hedge_after.map(Duration::from_millis),
        })
    }
}

fn embedding(env: &Env, file: &ConfigFile) -> Result<Option<ProviderEntry>, ConfigError> {
    const SETTING: &str = "EMBEDDING_MODEL";
    let Some(text) = env.get(SETTING).filter(|text| !text.eq_ignore_ascii_case("none")) else { return Ok(None) };
    let Some((provider, model)) = text.split_once('/').filter(|(_, model)| !model.is_empty()) else {
        return Err(ConfigError::setting(SETTING, "expected provider/model, such as ollama/all-minilm"));
    };
    ProviderEntry::read(env, file, usable_name(env, file, SETTING, provider)?, Some(model)).map(Some)
}

fn known_names(file: &ConfigFile) -> Vec<&str> {
    let added = file.providers.keys().map(String::as_str).filter(|name| Vendor::named(name).is_none());
    VENDORS.iter().map(|vendor| vendor.name).chain(added).collect()
}

/// The provider that `setting` calls `written`, in any case.
fn usable_name<'a>(env: &Env, file: &'a ConfigFile, setting: &str, written: &str) -> Result<&'a str, ConfigError> {
    let refuse = |problem: String| ConfigError::setting(setting, format!("{written:?} {problem}"));
    let known = known_names(file);
    let name = known.iter().find(|name| name.eq_ignore_ascii_case(written));
    let name = *name.ok_or_else(|| refuse(format!("is not one of {}", known.join(", "))))?;
    if name != "ollama" && !is_configured(env, file, name) {
        return Err(refuse(format!("needs {}", entry::variable(name, "API_KEY"))));
    }
    Ok(name)
}

/// Those of `LLM_PROVIDERS`, else all that are configured, else Ollama.
fn names<'a>(env: &Env, file: &'a ConfigFile, embedding: Option<&ProviderEntry>) -> Result<Vec<&'a str>, ConfigError> {
    let mut names = Vec::new();
    for listed in env.list("LLM_PROVIDERS").unwrap_or_default() {
        let name = usable_name(env, file, "LLM_PROVIDERS", listed)?;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() {
        let added = embedding.filter(|it| Vendor::named(&it.name).is_none());
        let only_embeds = |name: &str| added.is_some_and(|it| *it.name == *name && it.chosen_model().is_none());
        names.extend(known_names(file).into_iter().filter(|name| is_configured(env, file, name) && !only_embeds(name)));
    }
    if names.is_empty() {
        names.push("ollama");
    }
    Ok(names)
}

/// A hosted provider is of no use without a key, so a `.env` that only restates its defaults does not enable it.
fn is_configured(env: &Env, file: &ConfigFile, name: &str) -> bool {
    let Some(vendor) = Vendor::named(name) else { return true };
    let section = file.providers.get(name);
    let get = |suffix| env.get(&entry::variable(name, suffix));
    let key = get("API_KEY").or(section.and_then(|section| section.api_key.as_deref()));
    let base_url = get("API_BASE_URL").or(section.and_then(|section| section.base_url.as_deref()));
    key.is_some()
        || match vendor.wire {
            WireFormat::OpenAi => base_url.is_some_and(|url| !vendor.is_hosted_at(url)),
            WireFormat::Ollama => base_url.or(get("MODEL")).is_some() || section.is_some(),
        }
}
