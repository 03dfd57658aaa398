//! Named settings from the environment and `.env`.

use std::{collections::HashMap, fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::{ConfigError, Result, dotenv, text};

/// Never copied into the process's own environment, so child processes do not inherit `.env`.
#[derive(Default, Clone)]
pub struct Env {
    values: HashMap<String, String>,
    /// What was put on top of the process's settings. None if a program gave the values itself.
    flags: Option<Vec<(&'static str, String)>>,
}

impl Env {
    pub fn load() -> Result<Self> {
        Self::load_with(Vec::new())
    }

    pub fn load_with(flags: Vec<(&'static str, String)>) -> Result<Self> {
        let process =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut env = dotenv::parse(&text::read(".env")?.unwrap_or_default(), &process.collect())?;
        flags.iter().for_each(|(name, value)| env.set(*name, value));
        Ok(Self { flags: Some(flags), ..env })
    }

    /// With `.env` as it is now, if that is where the values came from.
    pub(in crate::config) fn reload(&self) -> Result<Self> {
        self.flags.clone().map_or_else(|| Ok(self.clone()), Self::load_with)
    }

    /// Overrides a setting, as a flag does. An empty value counts as unset.
    pub fn set(&mut self, name: impl Into<String>, value: impl AsRef<str>) {
        let value = value.as_ref().trim();
        if !value.is_empty() {
            self.values.insert(name.into(), value.to_owned());
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// A list with commas.
    pub fn list(&self, name: &str) -> Option<Vec<&str>> {
        Some(self.get(name)?.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(|text| text.parse().map_err(|error| ConfigError::setting(name, error))).transpose()
    }

    /// One of an enum's variants, in any case.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = |text: &str| T::deserialize(text.to_lowercase().into_deserializer());
        self.get(name).map(read).transpose().map_err(|error: value::Error| ConfigError::setting(name, error))
    }

    pub fn number<T: FromStr + PartialOrd + Display>(&self, name: &str, range: RangeInclusive<T>) -> Result<Option<T>> {
        let Some(text) = self.get(name) else { return Ok(None) };
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.map(Some).ok_or_else(|| ConfigError::setting(name, format!("{}, not {text:?}", expected(&range))))
    }

    pub fn seconds(&self, name: &str) -> Result<Option<Duration>> {
        Ok(self.number(name, 0.001..=31_536_000.0)?.map(Duration::from_secs_f64))
    }
}

impl<N: Into<String>, V: AsRef<str>> FromIterator<(N, V)> for Env {
    /// Later pairs override earlier ones.
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut env = Self::default();
        pairs.into_iter().for_each(|(name, value)| env.set(name, value));
        env
    }
}

/// What is said of a numeric setting that is not within its range.
pub fn expected(range: &RangeInclusive<impl Display>) -> String {
    format!("expected a number from {} to {}", range.start(), range.end())
}
