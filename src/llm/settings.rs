//! Reads the providers' settings: the environment, then `errand.toml`, then the vendor's defaults.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use reqwest::header::HeaderValue;
use serde_json::{Map, Value};
use url::Url;

use super::{
    dialect::{Dialect, Target},
    vendor::{COMPATIBLE, VENDORS, Vendor},
    wire::Wire,
};
use crate::config::{Config, ConfigError, ModelSection, ProviderSection, ToolProtocol};

const DEFAULT_OUTPUT_TOKENS: usize = 8192;
const CONTEXT_TOKENS: RangeInclusive<usize> = 256..=100_000_000;
const OUTPUT_TOKENS: RangeInclusive<usize> = 1..=100_000_000;
const TIMEOUT_SECS: RangeInclusive<f64> = 0.001..=86_400.0;

/// Request fields that Errand writes itself.
const RESERVED: &[&str] = &[
    "model",
    "messages",
    "tools",
    "tool_choice",
    "stream",
    "stream_options",
    "stop",
    "max_tokens",
    "max_completion_tokens",
    "response_format",
    "format",
    "truncate",
    "shift",
    "options.num_ctx",
    "options.num_predict",
];

pub struct Settings {
    pub name: Arc<str>,
    pub model: Arc<str>,
    pub vendor: &'static Vendor,
    /// It may hold a secret, so it is never shown.
    pub base_url: Url,
    pub authorization: Option<HeaderValue>,
    pub first_token_timeout: Duration,
    pub idle_timeout: Duration,
    /// Whether this is the vendor's own server.
    at_home: bool,
    /// With the environment's overrides.
    pub section: ProviderSection,
}

impl Settings {
    /// The providers of the chain, in order. There is at least one.
    pub fn chain(config: &Config) -> Result<Vec<Self>, ConfigError> {
        let built_in = VENDORS.iter().map(|vendor| vendor.name);
        let added = config.file.providers.keys().map(String::as_str).filter(|name| Vendor::named(name).is_none());
        let known: Vec<&str> = built_in.chain(added).collect();

        let mut names = Vec::new();
        for listed in config.env.list("LLM_PROVIDERS").unwrap_or_default() {
            let refuse = |problem: String| ConfigError::setting("LLM_PROVIDERS", format!("{listed:?} {problem}"));
            let name = known.iter().find(|name| name.eq_ignore_ascii_case(listed));
            let name = *name.ok_or_else(|| refuse(format!("is not one of {}", known.join(", "))))?;
            if name != "ollama" && !is_configured(config, name) {
                return Err(refuse(format!("needs {}", variable(name, "API_KEY"))));
            }
            if !names.contains(&name) {
                names.push(name);
            }
        }
        if names.is_empty() {
            names.extend(known.into_iter().filter(|name| is_configured(config, name)));
        }
        if names.is_empty() {
            names.push("ollama");
        }
        names.into_iter().map(|name| Self::read(config, name)).collect()
    }

    fn read(config: &Config, name: &str) -> Result<Self, ConfigError> {
        let env = &config.env;
        let var = |suffix| variable(name, suffix);
        let in_file = |key: &str, problem: &str| ConfigError::setting(&format!("providers.{name}.{key}"), problem);
        let mut section = config.file.providers.get(name).cloned().unwrap_or_default();
        check_section(name, &section)?;

        let built_in = Vendor::named(section.dialect.as_deref().unwrap_or(name));
        if built_in.is_none() && section.dialect.is_some() {
            let names = VENDORS.each_ref().map(|vendor| vendor.name).join(", ");
            return Err(in_file("dialect", &format!("not one of {names}")));
        }
        let vendor = built_in.or(Vendor::named(COMPATIBLE.name)).unwrap_or(&COMPATIBLE);

        section.model = env.get(&var("MODEL")).map(str::to_owned).or(section.model);
        let model = section.model.as_deref().or(built_in.map(|vendor| vendor.model));
        let model: Arc<str> = model.ok_or_else(|| in_file("model", "missing"))?.into();
        let base_url = match (env.get(&var("API_BASE_URL")), &section.base_url) {
            (Some(text), _) => base_url(text, vendor).map_err(|why| ConfigError::setting(&var("API_BASE_URL"), why)),
            (None, Some(text)) => base_url(text, vendor).map_err(|why| in_file("base_url", why)),
            (None, None) if built_in.is_none() => Err(in_file("base_url", "missing")),
            (None, None) => base_url(vendor.base_url, vendor).map_err(|why| in_file("base_url", why)),
        }?;
        let key = section.api_key.take();
        let authorization = env.get(&var("API_KEY")).or(key.as_deref()).map(bearer).transpose();
        let authorization = authorization.map_err(|why| ConfigError::setting(&var("API_KEY"), why))?;

        section.tool_protocol = env.choice(&var("TOOL_PROTOCOL"))?.or(section.tool_protocol);
        section.context_tokens = env.number(&var("CONTEXT_TOKENS"), CONTEXT_TOKENS)?.or(section.context_tokens);
        section.max_output_tokens = env.number(&var("MAX_OUTPUT_TOKENS"), OUTPUT_TOKENS)?.or(section.max_output_tokens);
        // A provider's own timeout is the more specific setting, so here the file wins.
        let timeout = |own: Option<f64>, shared: &str| {
            Ok::<_, ConfigError>(own.map(Duration::from_secs_f64).or(env.seconds(shared)?).unwrap_or(vendor.patience))
        };
        Ok(Self {
            name: name.into(),
            model,
            vendor,
            at_home: is_home(base_url.as_str(), vendor),
            base_url,
            authorization,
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

    /// How `model` is to be asked at this provider.
    pub fn target(&self, model: Arc<str>) -> Target {
        let vendor = self.vendor.serving(&model, self.at_home);
        let (shared, unset) = (&self.section, ModelSection::default());
        let own = shared.models.get(&*model).unwrap_or(&unset);

        let mut extras = Map::new();
        for (_, fields) in vendor.extras.iter().filter(|(start, _)| model.starts_with(start)) {
            merge(&mut extras, &serde_json::from_str(fields).expect("a vendor's extras are a JSON object"));
        }
        merge(&mut extras, &shared.extras);
        merge(&mut extras, &own.extras);

        let window = own.context_tokens.or(shared.context_tokens);
        let dialect = Dialect {
            text_protocol: match own.tool_protocol.or(shared.tool_protocol) {
                Some(protocol) => protocol == ToolProtocol::Text,
                None => vendor.text_models.iter().any(|start| model.starts_with(start)),
            },
            window: window.unwrap_or(vendor.context_tokens),
            window_is_certain: window.is_some() || vendor.wire == Wire::Ollama,
            max_output: own.max_output_tokens.or(shared.max_output_tokens).unwrap_or(DEFAULT_OUTPUT_TOKENS),
            new_cap_name: vendor.new_cap_name,
            stop: vendor.takes_stop,
            tool_choice: vendor.takes_tool_choice,
            stream_options: true,
            reasoning_effort: extras.contains_key("reasoning_effort"),
        };
        Target::new(self.name.clone(), model, vendor, extras, dialect)
    }
}

fn variable(provider: &str, suffix: &str) -> String {
    format!("{}_{suffix}", provider.to_ascii_uppercase().replace('-', "_"))
}

fn is_home(base_url: &str, vendor: &Vendor) -> bool {
    base_url.trim_end_matches('/') == vendor.base_url
}

/// A hosted provider is of no use without a key, so a `.env` that only restates its defaults does not enable it.
fn is_configured(config: &Config, name: &str) -> bool {
    let Some(vendor) = Vendor::named(name) else { return true };
    let section = config.file.providers.get(name);
    let get = |suffix| config.env.get(&variable(name, suffix));
    let key = get("API_KEY").or(section.and_then(|section| section.api_key.as_deref()));
    let base_url = get("API_BASE_URL").or(section.and_then(|section| section.base_url.as_deref()));
    key.is_some()
        || match vendor.wire {
            Wire::OpenAi => base_url.is_some_and(|url| !is_home(url, vendor)),
            Wire::Ollama => base_url.or(get("MODEL")).is_some() || section.is_some(),
        }
}

fn base_url(text: &str, vendor: &Vendor) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("not a URL that starts with http:// or https://")?;
    let path = url.path().trim_end_matches('/').to_owned();
    let surplus = vendor.wire.base_url_endings().iter().find_map(|ending| path.strip_suffix(ending));
    url.set_path(surplus.unwrap_or(&path));
    Ok(url)
}

fn bearer(key: &str) -> Result<HeaderValue, &'static str> {
    let header = HeaderValue::try_from(format!("Bearer {key}")).ok().filter(|_| key.is_ascii());
    let mut header = header.ok_or("holds a character that no key has; copy it again")?;
    header.set_sensitive(true);
    Ok(header)
}

fn check_section(name: &str, section: &ProviderSection) -> Result<(), ConfigError> {
    let table = format!("providers.{name}");
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c)) {
        return Err(ConfigError::setting(&table, "a name is made of lower-case letters, digits, - and _"));
    }
    check_range(&table, "first_token_timeout_secs", section.first_token_timeout_secs, TIMEOUT_SECS)?;
    check_range(&table, "idle_timeout_secs", section.idle_timeout_secs, TIMEOUT_SECS)?;
    let check = |table: &str, context_tokens, max_output_tokens, extras: &Map<String, Value>| {
        check_range(table, "context_tokens", context_tokens, CONTEXT_TOKENS)?;
        check_range(table, "max_output_tokens", max_output_tokens, OUTPUT_TOKENS)?;
        let is_set = |field: &str| match field.split_once('.') {
            Some((outer, inner)) => extras.get(outer).is_some_and(|outer| outer.get(inner).is_some()),
            None => extras.contains_key(field),
        };
        match RESERVED.iter().find(|field| is_set(field)) {
            Some(field) => Err(ConfigError::setting(&format!("{table}.extras.{field}"), "Errand sets this itself")),
            None => Ok(()),
        }
    };
    check(&table, section.context_tokens, section.max_output_tokens, &section.extras)?;
    section.models.iter().try_for_each(|(model, own)| {
        check(&format!("{table}.models.{model:?}"), own.context_tokens, own.max_output_tokens, &own.extras)
    })
}

fn check_range<T>(table: &str, key: &str, value: Option<T>, range: RangeInclusive<T>) -> Result<(), ConfigError>
where
    T: PartialOrd + std::fmt::Display,
{
    let Some(value) = value.filter(|value| !range.contains(value)) else { return Ok(()) };
    let problem = format!("{value} is not a number from {} to {}", range.start(), range.end());
    Err(ConfigError::setting(&format!("{table}.{key}"), problem))
}

/// Overrides fields, keeping the other members of an object that both have.
fn merge(fields: &mut Map<String, Value>, overrides: &Map<String, Value>) {
    for (name, value) in overrides {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(value)) => merge(inner, value),
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}
