//! The built-in tools: which are on, the services behind them, and the limits of `python`.

use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;
use url::{Host, Url};

use crate::config::{ConfigError, Env};

/// The tools that come with Errand. Each is present only if it is enabled and can work.
#[rustfmt::skip]
pub const BUILT_IN: &[&str] = &[
    "calculator", "python", "clock", "web_search", "fetch_url", "weather", "crypto_price", "wolfram", "translate",
    "recall",
];

/// Also comes with Errand, but leaves its name to a configured tool that wants it.
pub const READ_FILE: &str = "read_file";

pub struct ToolSettings {
    /// Names from [`BUILT_IN`].
    pub enabled: Vec<String>,
    pub python: PythonSettings,
    /// Hosts that `fetch_url` may open although they are not public. One with no port is allowed on any.
    pub fetch_allow: Vec<(Host, Option<u16>)>,
    pub tavily_key: Option<SecretString>,
    pub tavily_url: Url,
    pub searxng_url: Option<Url>,
    pub duckduckgo_url: Url,
    pub geocoding_url: Url,
    pub forecast_url: Url,
    pub binance_url: Url,
    pub coinbase_url: Url,
    pub wolfram_app_id: Option<SecretString>,
    pub wolfram_url: Url,
}

impl ToolSettings {
    pub(in crate::config) fn read(env: &Env) -> Result<Self, ConfigError> {
        let url = |name: &str, public: &str| {
            let url = Url::parse(env.get(name).unwrap_or(public)).ok();
            url.filter(|url| matches!(url.scheme(), "http" | "https"))
                .ok_or_else(|| ConfigError::setting(name, "expected a URL that starts with http:// or https://"))
        };
        let hosts = env.list("ERRAND_FETCH_ALLOW").into_iter().flatten().map(host_and_port);
        let not_hosts = "expected hosts with commas, such as wiki.internal,10.0.0.5:8080";
        Ok(Self {
            enabled: enabled(env)?,
            python: PythonSettings::read(env)?,
            fetch_allow: Option::from_iter(hosts).ok_or(ConfigError::setting("ERRAND_FETCH_ALLOW", not_hosts))?,
            tavily_key: env.get("TAVILY_API_KEY").map(Into::into),
            tavily_url: url("TAVILY_BASE_URL", "https://api.tavily.com")?,
            searxng_url: env.get("SEARXNG_BASE_URL").map(|set| url("SEARXNG_BASE_URL", set)).transpose()?,
            duckduckgo_url: url("DUCKDUCKGO_BASE_URL", "https://html.duckduckgo.com")?,
            geocoding_url: url("OPEN_METEO_GEOCODING_BASE_URL", "https://geocoding-api.open-meteo.com")?,
            forecast_url: url("OPEN_METEO_BASE_URL", "https://api.open-meteo.com")?,
            binance_url: url("BINANCE_BASE_URL", "https://data-api.binance.vision")?,
            coinbase_url: url("COINBASE_BASE_URL", "https://api.coinbase.com")?,
            wolfram_app_id: env.get("WOLFRAM_APP_ID").map(Into::into),
            wolfram_url: url("WOLFRAM_BASE_URL", "https://api.wolframalpha.com")?,
        })
    }

    pub fn enables(&self, tool: &str) -> bool {
        self.enabled.iter().any(|name| name == tool)
    }
}

fn enabled(env: &Env) -> Result<Vec<String>, ConfigError> {
    let known = [BUILT_IN, &[READ_FILE]].concat();
    let names = env.list("ERRAND_TOOLS").unwrap_or_else(|| known.clone());
    match names.iter().find(|name| !known.contains(name)) {
        None => Ok(names.into_iter().map(Into::into).collect()),
        Some(_) if names == ["none"] => Ok(Vec::new()),
        Some(name) => {
            let problem = format!("{name:?} is not a built-in tool; choose from {}, or none", known.join(", "));
            Err(ConfigError::setting("ERRAND_TOOLS", problem))
        }
    }
}

fn host_and_port(entry: &str) -> Option<(Host, Option<u16>)> {
    let (host, port) = match entry.rsplit_once(':') {
        Some((host, port)) if !entry.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (entry, None),
    };
    Some((Host::parse(host).ok().filter(|_| !host.contains('*'))?, port))
}

#[derive(Clone)]
pub struct PythonSettings {
    pub interpreter: String,
    /// The best that the kernel has, if unset.
    pub sandbox: Option<Sandbox>,
    pub cpu_seconds: u64,
    pub memory_mib: u64,
    /// How much one call may write.
    pub disk_mib: u64,
    pub concurrency: usize,
}

impl PythonSettings {
    fn read(env: &Env) -> Result<Self, ConfigError> {
        Ok(Self {
            interpreter: env.get("ERRAND_PYTHON").unwrap_or("python3").to_owned(),
            sandbox: env.choice("ERRAND_PYTHON_SANDBOX")?,
            cpu_seconds: env.number("ERRAND_PYTHON_CPU_SECS", 1..=3600)?.unwrap_or(5),
            memory_mib: env.number("ERRAND_PYTHON_MEMORY_MIB", 128..=1 << 20)?.unwrap_or(1024),
            disk_mib: env.number("ERRAND_PYTHON_DISK_MIB", 1..=1 << 20)?.unwrap_or(256),
            concurrency: env.number("ERRAND_PYTHON_CONCURRENCY", 1..=256)?.unwrap_or(4),
        })
    }

    /// Code that sleeps uses no CPU, and code that computes may have to share a core.
    pub fn wall_time(&self) -> Duration {
        Duration::from_secs(3 * self.cpu_seconds)
    }
}

/// How code is kept from the host's files. Seccomp and resource limits apply in both.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Sandbox {
    /// It may read Python's own files.
    Landlock,
    /// It may open nothing, and has only the modules that were imported for it.
    Sealed,
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use super::*;

    #[test]
    fn an_allowed_host_is_a_name_or_an_address_with_an_optional_port() {
        assert_eq!(host_and_port("Wiki.Internal"), Some((Host::Domain("wiki.internal".into()), None)));
        assert_eq!(host_and_port("[::1]:80"), Some((Host::Ipv6(Ipv6Addr::LOCALHOST), Some(80))));
        assert_eq!(host_and_port("[::1]"), Some((Host::Ipv6(Ipv6Addr::LOCALHOST), None)));
        for entry in ["*", "*.internal", "http://wiki", "10.0.0.0/8", "wiki:http"] {
            assert_eq!(host_and_port(entry), None, "{entry}");
        }
    }
}
