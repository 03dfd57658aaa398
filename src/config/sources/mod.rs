//! The syntax of the environment, `.env` and TOML. What a setting means is left to `settings`.

mod dotenv;
mod env;
pub(super) mod text;
mod toml;

pub(super) use self::toml::Source;
pub use env::Env;
pub(super) use env::expected;

use super::{ConfigError, Result};
