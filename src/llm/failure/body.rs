//! Reads an error's body and headers, in whichever envelope the provider uses.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

/// A longer hint is cut to this, since limits are also lifted by paying.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct ErrorBody {
    /// The error's codes and types, in lower case. Unlike its message, they never quote the request.
    pub codes: String,
    pub wait: Option<Duration>,
    sentences: Vec<String>,
    /// The strings under keys that are not known.
    other_texts: Vec<String>,
}

impl ErrorBody {
    pub fn read(text: &str) -> Self {
        let mut body = Self::default();
        body.take_text(text);
        body
    }

    pub fn message(&self) -> String {
        let has_prose = |texts: &[String]| texts.iter().any(|text| text.contains(' '));
        let mut parts = self.sentences.clone();
        if !has_prose(&parts) {
            parts.extend_from_slice(&self.other_texts);
        }
        if self.sentences.is_empty() && !self.codes.is_empty() && !has_prose(&parts) {
            parts.push(self.codes.clone());
        }
        parts.join(": ")
    }

    /// Gateways put their upstream's JSON inside a string, and proxies answer with a page.
    fn take_text(&mut self, text: &str) {
        if let Ok(value) = serde_json::from_str(text) {
            return self.take("message", &value);
        }
        let title = text.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
        let sentence = title.map_or(text, |(title, _)| title).trim();
        if !sentence.is_empty() && !self.sentences.iter().any(|known| known.contains(sentence)) {
            self.sentences.push(sentence.to_owned());
        }
    }

    fn take(&mut self, key: &str, value: &Value) {
        match (key, value) {
            // These repeat the request, the model's output or an earlier error.
            ("input" | "body" | "request" | "failed_generation" | "previous_errors", _) => {}
            (_, Value::Object(fields)) => fields.iter().for_each(|(key, value)| self.take(key, value)),
            (_, Value::Array(items)) => items.iter().for_each(|item| self.take(key, item)),
            ("message" | "error" | "errors" | "detail" | "msg" | "raw" | "param" | "loc", Value::String(text)) => {
                self.take_text(text)
            }
            (
                "code" | "type" | "status" | "error_type" | "reason" | "quotaId" | "limit_source",
                Value::String(code),
            ) => self.codes += &format!("{} ", code.to_ascii_lowercase()),
            // Gemini's, such as "27s".
            ("retryDelay", Value::String(delay)) => self.wait = number_after(delay, "").and_then(seconds),
            // OpenRouter's, in milliseconds since 1970.
            ("X-RateLimit-Reset", Value::String(millis)) => {
                let time = millis.parse().ok().map(Duration::from_millis);
                self.wait = time.and_then(|time| until(SystemTime::UNIX_EPOCH.checked_add(time)?));
            }
            (_, Value::String(text)) if !text.is_empty() => self.other_texts.push(text.clone()),
            _ => {}
        }
    }
}

pub fn header_wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| header(name)?.parse::<f64>().ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok().and_then(until);
    let millis = number("retry-after-ms").and_then(|millis| seconds(millis / 1000.0));
    millis.or_else(|| number("retry-after").and_then(seconds)).or_else(date)
}

fn seconds(seconds: f64) -> Option<Duration> {
    (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64())))
}

fn until(time: SystemTime) -> Option<Duration> {
    Some(time.duration_since(SystemTime::now()).ok()?.min(LONGEST_WAIT))
}

/// The number that follows the first `lead` in `text`.
pub fn number_after(text: &str, lead: &str) -> Option<f64> {
    let rest = text.split_once(lead)?.1.trim_start_matches(['`', '(', ':', ' ']);
    let number = rest.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').next()?;
    number.replace(',', "").trim_end_matches('.').parse().ok()
}
