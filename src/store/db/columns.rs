//! Values as columns hold them.

use super::{Result, StoreError};
use crate::domain::Owner;

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn timestamp(ms: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(ms).unwrap_or_default()
}

/// Reads a time into a field that is marked `#[sqlx(try_from = "Millis")]`.
#[derive(sqlx::Type)]
#[sqlx(transparent)]
pub struct Millis(i64);

impl From<Millis> for jiff::Timestamp {
    fn from(Millis(ms): Millis) -> Self {
        timestamp(ms)
    }
}

pub fn to_json(value: &(impl serde::Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let mut json = serde_json::Deserializer::from_str(text);
    // A value that was just within the limit when it arrived is past it inside an event.
    json.disable_recursion_limit();
    T::deserialize(&mut json).map_err(|error| StoreError::Unreadable(error.to_string()))
}

/// As JSON, so that no name or user id can be mistaken for another tuple.
pub fn owner_key(owner: &Owner) -> String {
    to_json(owner)
}
