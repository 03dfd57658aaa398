//! One provider's settings: the environment, then `errand.toml`, then the vendor's defaults.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};
use url::Url;

use super::vendors::{COMPATIBLE, VENDORS, Vendor, WireFormat};
use crate::config::{ConfigError, ConfigFile, Env, Price, ProviderSection};

const CONTEXT_TOKENS: RangeInclusive<usize> = 256..=100_000_000;
const OUTPUT_TOKENS: RangeInclusive<usize> = 1..=100_000_000;
const TIMEOUT_SECS: RangeInclusive<f64> = 0.001..=86_400.0;

/// Request fields that Errand writes itself, so `extras` may not.
const RESERVED: &str = "model messages tools tool_choice stream stream_options stop max_tokens max_completion_tokens \
    response_format format truncate shift options.num_ctx options.num_predict";

#[derive(Clone)]
pub struct ProviderEntry {
    pub name: Arc<str>,
    pub model: Arc<str>,
    pub vendor: &'static Vendor,
    /// It may hold a secret, so it is never shown.
    pub base_url: Url,
    pub api_key: Option<SecretString>,
    pub first_token_timeout: Duration,
    pub idle_timeout: Duration,
    /// With the environment's overrides.
    pub(super) section: ProviderSection,
}

impl ProviderEntry {
    /// `model` takes the place of the provider's own.
    pub(super) fn read(env: &Env, file: &ConfigFile, name: &str, model: Option<&str>) -> Result<Self, ConfigError> {
        let var = |suffix| variable(name, suffix);
        let in_file = |key: &str, problem: &str| file.mistake(&["providers", name, key], problem);
        let mut section = file.providers.get(name).cloned().unwrap_or_default();
        check_section(file, name, &section)?;

        let built_in = Vendor::named(section.dialect.as_deref().unwrap_or(name));
        if built_in.is_none() && section.dialect.is_some() {
            let names = VENDORS.each_ref().map(|vendor| vendor.name).join(", ");
            return Err(in_file("dialect", &format!("not one of {names}")));
        }
        let vendor = built_in.or(Vendor::named(COMPATIBLE.name)).unwrap_or(&COMPATIBLE);

        section.model = env.get(&var("MODEL")).map(str::to_owned).or(section.model);
        let model = model.or(section.model.as_deref()).or(built_in.map(|vendor| vendor.model));
        let model = model.ok_or_else(|| in_file("model", "missing"))?.into();
        let base_url = match env.get(&var("API_BASE_URL")) {
            Some(text) => base_url(text, vendor).map_err(|why| ConfigError::setting(&var("API_BASE_URL"), why))?,
            None => {
                let text = section.base_url.as_deref().or(built_in.map(|vendor| vendor.base_url)).ok_or("missing");
                text.and_then(|text| base_url(text, vendor)).map_err(|why| in_file("base_url", why))?
            }
        };
        let api_key = env.get(&var("API_KEY")).map(str::to_owned).or(section.api_key.take()).map(Into::into);

        section.tool_protocol = env.choice(&var("TOOL_PROTOCOL"))?.or(section.tool_protocol);
        section.context_tokens = env.number(&var("CONTEXT_TOKENS"), CONTEXT_TOKENS)?.or(section.context_tokens);
        section.max_output_tokens = env.number(&var("MAX_OUTPUT_TOKENS"), OUTPUT_TOKENS)?.or(section.max_output_tokens);
        // A provider's own timeout is the more specific setting, so here the file wins.
        let timeout = |own: Option<f64>, shared: &str| {
            Ok::<_, ConfigError>(own.map(Duration::from_secs_f64).or(env.seconds(shared)?).unwrap_or(vendor.timeout))
        };
        Ok(Self {
            name: name.into(),
            model,
            vendor,
            base_url,
            api_key,
            first_token_timeout: timeout(section.first_token_timeout_secs, "LLM_FIRST_TOKEN_TIMEOUT_SECS")?,
            idle_timeout: timeout(section.idle_timeout_secs, "LLM_IDLE_TIMEOUT_SECS")?,
            section,
        })
    }

    /// The name of one of this provider's settings, such as `GROQ_API_KEY`.
    pub fn variable(&self, suffix: &str) -> String {
        variable(&self.name, suffix)
    }

    pub fn url(&self, path: &str) -> Url {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{path}", self.base_url.path().trim_end_matches('/')));
        url
    }

    /// Whether this is the vendor's own server.
    pub fn is_official(&self) -> bool {
        self.vendor.is_hosted_at(self.base_url.as_str())
    }

    /// The model, unless it is only the vendor's default.
    pub fn chosen_model(&self) -> Option<&str> {
        self.section.model.as_deref()
    }

    pub fn has_table_for(&self, model: &str) -> bool {
        self.section.models.contains_key(model)
    }

    /// The key, and the parts of the base URL that may hold one.
    pub fn secrets(&self) -> impl Iterator<Item = SecretString> {
        let url = &self.base_url;
        let path = Some(url.path()).filter(|path| !self.vendor.base_url.ends_with(path));
        let parts = [self.api_key.as_ref().map(ExposeSecret::expose_secret), url.password(), path];
        parts.into_iter().flatten().map(Into::into).chain(url.query_pairs().map(|(_, value)| (*value).into()))
    }
}

pub(super) fn variable(provider: &str, suffix: &str) -> String {
    format!("{}_{suffix}", provider.to_ascii_uppercase().replace('-', "_"))
}

fn base_url(text: &str, vendor: &Vendor) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("not a URL that starts with http:// or https://")?;
    // People often paste a longer address than the base.
    let suffixes: &[&str] = match vendor.wire {
        WireFormat::OpenAi => &["/chat/completions"],
        WireFormat::Ollama => &["/v1", "/api", "/api/chat"],
    };
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(suffixes.iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(&path));
    Ok(url)
}

fn check_section(file: &ConfigFile, name: &str, section: &ProviderSection) -> Result<(), ConfigError> {
    let table = ["providers", name];
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c)) {
        return Err(file.mistake(&table, "a name is made of lower-case letters, digits, - and _"));
    }
    file.check_range(&["providers", name, "first_token_timeout_secs"], section.first_token_timeout_secs, TIMEOUT_SECS)?;
    file.check_range(&["providers", name, "idle_timeout_secs"], section.idle_timeout_secs, TIMEOUT_SECS)?;
    let check =
        |table: &[&str], context_tokens, max_output_tokens, price: Option<Price>, extras: &Map<String, Value>| {
            for usd in price.into_iter().flat_map(|price| [Some(price.input), Some(price.output), price.cached]) {
                file.check_range(&[table, &["price"]].concat(), usd, 0.0..=1e6)?;
            }
            file.check_range(&[table, &["context_tokens"]].concat(), context_tokens, CONTEXT_TOKENS)?;
            file.check_range(&[table, &["max_output_tokens"]].concat(), max_output_tokens, OUTPUT_TOKENS)?;
            let is_set = |field: &&str| match field.split_once('.') {
                Some((outer, inner)) => extras.get(outer).is_some_and(|outer| outer.get(inner).is_some()),
                None => extras.contains_key(*field),
            };
            match RESERVED.split(' ').find(is_set) {
                Some(field) => Err(file.mistake(&[table, &["extras", field]].concat(), "Errand sets this itself")),
                None => Ok(()),
            }
        };
    check(&table, section.context_tokens, section.max_output_tokens, section.price, &section.extras)?;
    section.models.iter().try_for_each(|(model, own)| {
        check(&["providers", name, "models", model], own.context_tokens, own.max_output_tokens, own.price, &own.extras)
    })
}
