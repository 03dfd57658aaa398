//! `errand start-settings`: tells `scripts/start` what it has to set up, as lines of `name=value`.

use std::process::ExitCode;

use super::{print_line, serve};
use crate::{
    config::{Config, StartSettings},
    llm::Chain,
};

pub(super) fn run(args: serve::Args) -> anyhow::Result<ExitCode> {
    let env = args.env()?;
    let (start, config) = (StartSettings::read(&env)?, Config::from_env(env)?);
    let (chain, http) = (Chain::from_config(&config)?, &config.http);
    let host = match &*http.host {
        "0.0.0.0" | "::" => "localhost".into(),
        host if host.contains(':') => format!("[{host}]"),
        host => host.to_owned(),
    };
    let needs_key = !http.api_keys.is_empty() || http.jwt.is_on();
    let mut lines = vec![
        format!("url=http://{host}:{}", http.port),
        format!("needs_key={needs_key}"),
        format!("needs_python={}", !start.has_python),
    ];
    if let Some((url, model)) = chain.local_model() {
        lines.push("needs_local_model=true".into());
        lines.extend(start.has_ollama_url.then(|| format!("ollama_url={url}")));
        lines.extend(model.map(|model| format!("ollama_model={model}")));
        let embedding = config.providers.embedding.as_ref().filter(|it| &*it.name == "ollama");
        lines.push(format!("needs_embedding_model={}", embedding.is_some() || !start.has_embedding_model));
        lines.extend(embedding.map(|it| format!("embedding_model={}", it.model)));
    }
    print_line(&lines.join("\n"))
}
