//! Makes an HTTP tool from its `[tools.NAME]` table, or says which key is wrong.

use reqwest::{
    Method,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{CALLER, HttpTool, IDEMPOTENCY_KEY, USER_ID, template::UrlTemplate};
use crate::{
    config::{ConfigError, ConfigFile, ToolSection},
    llm::parse::PLAN_TOOL,
    net::HttpClient,
    schema,
    tools::{About, BUILT_IN, Registry},
};

const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
/// Many back ends look things up by POST. One whose name has such a word does not.
const WRITING_WORDS: &str = "add approve archive assign block book cancel change clear close create delete disable edit \
                             enable erase lock mark move pay put refund remove rename reset revoke save send set store \
                             unlock update upsert write";
/// Shorter words of a header, such as "Bearer", are not taken for secrets.
const MIN_SECRET_BYTES: usize = 8;

pub fn add_all(file: &ConfigFile, client: &HttpClient, registry: &Registry) -> Result<(), ConfigError> {
    for (name, section) in &file.tools {
        let Some(url) = &section.url else { continue };
        let table = ToolTable { file, name, section };
        table.check_name(registry)?;
        registry.add(table.tool(url, client)?).map_err(|error| table.mistake(&["parameters"], error))?;
    }
    Ok(())
}

fn names_write(name: &str) -> bool {
    let spaced: String = name.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c])).collect();
    spaced.to_lowercase().split(['_', '-']).any(|word| WRITING_WORDS.split(' ').any(|writing| writing == word))
}

struct ToolTable<'a> {
    file: &'a ConfigFile,
    name: &'a str,
    section: &'a ToolSection,
}

impl ToolTable<'_> {
    fn mistake(&self, key: &[&str], problem: impl std::fmt::Display) -> ConfigError {
        self.file.mistake(&[&["tools", self.name], key].concat(), problem)
    }

    fn check_name(&self, registry: &Registry) -> Result<(), ConfigError> {
        let name = self.name;
        if !(1..=64).contains(&name.len()) || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c)) {
            return Err(self.mistake(&[], "providers take only names of up to 64 letters, digits, `_` and `-`"));
        }
        if name == PLAN_TOOL || BUILT_IN.contains(&name) || registry.has(name) {
            return Err(self.mistake(&[], "another tool has this name: choose a new one"));
        }
        Ok(())
    }

    fn tool(&self, url: &str, client: &HttpClient) -> Result<HttpTool, ConfigError> {
        let method = self.section.method.as_deref().unwrap_or("POST").to_uppercase();
        let method = METHODS.into_iter().find(|known| *known == *method);
        let method = method.ok_or_else(|| self.mistake(&["method"], "expected GET, POST, PUT, PATCH or DELETE"))?;
        let template = UrlTemplate::parse(url).map_err(|problem| self.mistake(&["url"], problem))?;
        let description = self.section.description.clone().unwrap_or_else(|| self.name.replace(['_', '-'], " "));
        let about = About {
            returns: self.returns()?,
            read_only: method == Method::GET,
            may_be_lookup: method == Method::POST && self.section.read_only.is_none() && !names_write(self.name),
            idempotent: method == Method::GET,
            strings_are_data: true,
            ..About::with_effects(self.name, description)
        };
        let (parameters, headers, secrets) = (self.parameters(&template)?, self.headers()?, self.secrets(url));
        Ok(HttpTool { about, parameters, method, template, headers, secrets, client: client.clone() })
    }

    /// The schema, with the URL's arguments required.
    fn parameters(&self, template: &UrlTemplate) -> Result<Value, ConfigError> {
        let mut schema = self.section.parameters.clone().unwrap_or_default();
        if !schema.is_empty() && !["type", "properties"].iter().any(|key| schema.contains_key(*key)) {
            let example = r#"{ type = "object", properties = { id = { type = "string" } } }"#;
            return Err(self.mistake(&["parameters"], format_args!("expected a JSON Schema, such as {example}")));
        }
        if schema.entry("type").or_insert("object".into()) != "object" {
            return Err(self.mistake(&["parameters", "type"], "expected \"object\": arguments have names"));
        }
        let properties = schema.entry("properties").or_insert(Map::new().into()).clone();
        if template.names().any(|name| properties.get(name).is_none()) {
            return Err(self.mistake(&["url"], "each {argument} must be one of `parameters.properties`"));
        }
        if let Value::Array(required) = schema.entry("required").or_insert(json!([])) {
            let is_misspelt = |name: &&str| properties != json!({}) && properties.get(name).is_none();
            if let Some(name) = required.iter().filter_map(Value::as_str).find(is_misspelt) {
                return Err(self.mistake(&["parameters", "required"], format_args!("{name:?} is not in `properties`")));
            }
            for name in template.names() {
                if !required.contains(&name.into()) {
                    required.push(name.into());
                }
            }
        }
        schema.retain(|key, value| key != "required" || *value != json!([]));
        Ok(schema.into())
    }

    fn returns(&self) -> Result<Vec<String>, ConfigError> {
        let fields = match &self.section.returns {
            None => return Ok(Vec::new()),
            Some(described @ Value::Object(_)) => schema::fields(described),
            Some(listed) => Vec::deserialize(listed).unwrap_or_default(),
        };
        let problem = r#"expected a list of fields, such as ["status", "address.city"], or a JSON Schema"#;
        if fields.is_empty() { Err(self.mistake(&["returns"], problem)) } else { Ok(fields) }
    }

    fn headers(&self) -> Result<HeaderMap, ConfigError> {
        let read = |(name, value): (&String, &String)| {
            let header = HeaderName::try_from(name).map_err(|_| self.mistake(&["headers"], "a name is not valid"))?;
            if [IDEMPOTENCY_KEY, USER_ID, CALLER, header::CONTENT_LENGTH].contains(&header) {
                return Err(self.mistake(&["headers", name], "Errand sets this header itself"));
            }
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| self.mistake(&["headers", name], "a header cannot hold a line break or a control code"))?;
            value.set_sensitive(true);
            Ok((header, value))
        };
        self.section.headers.iter().flatten().map(read).collect()
    }

    fn secrets(&self, url: &str) -> Vec<String> {
        let headers = self.section.headers.iter().flatten().map(|(name, value)| (name.to_lowercase(), value));
        let headers = headers.filter(|(name, _)| !matches!(&**name, "accept" | "content-type"));
        let query = url.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
        let words = headers.flat_map(|(_, value)| value.split_whitespace());
        let words = words.chain(query.filter_map(|pair| Some(pair.split_once('=')?.1)));
        words.filter(|word| word.len() >= MIN_SECRET_BYTES).map(str::to_owned).collect()
    }
}
