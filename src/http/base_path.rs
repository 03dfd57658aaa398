//! Serving under a path prefix: `ERRAND_BASE_PATH`.

use std::fmt;

use axum::{
    http::Uri,
    response::{IntoResponse, Redirect, Response},
};

use crate::config::{ConfigError, Env};

/// Empty, or with a slash at its start and none at its end.
pub(super) struct BasePath(String);

impl BasePath {
    pub fn from_env(env: &Env) -> Result<Self, ConfigError> {
        let segments = env.get("ERRAND_BASE_PATH").unwrap_or_default().split('/').filter(|it| !it.is_empty());
        let path: String = segments.flat_map(|segment| ["/", segment]).collect();
        if !path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c)) {
            return Err(ConfigError::setting("ERRAND_BASE_PATH", "must be a path such as /errand"));
        }
        Ok(Self(path))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the prefix off `uri`. A proxy may have done so already, and a probe need not know of it.
    /// The prefix alone gets a redirect instead, since the console's links are relative to its closing slash.
    pub fn strip(&self, uri: &mut Uri) -> Option<Response> {
        let rest = uri.path_and_query().filter(|_| !self.is_root())?.as_str().strip_prefix(&self.0)?;
        match rest.chars().next() {
            Some('/') => *uri = rest.parse().ok()?,
            Some('?') | None => return Some(Redirect::temporary(&format!("{self}/{rest}")).into_response()),
            Some(_) => {}
        }
        None
    }
}

impl fmt::Display for BasePath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
