//! Serving under a path prefix: `ERRAND_BASE_PATH`.

use axum::{
    http::Uri,
    response::{IntoResponse, Redirect, Response},
};

/// Takes `prefix` off `uri`, if it is there: a proxy may have done so already, and a probe need not know of it.
/// The prefix alone gets a redirect instead, since the console's links are relative to its closing slash.
pub(super) fn strip(prefix: &str, uri: &mut Uri) -> Option<Response> {
    let rest = uri.path_and_query().filter(|_| !prefix.is_empty())?.as_str().strip_prefix(prefix)?;
    match rest.chars().next() {
        Some('/') => *uri = rest.parse().ok()?,
        Some('?') | None => return Some(Redirect::temporary(&format!("{prefix}/{rest}")).into_response()),
        Some(_) => {}
    }
    None
}
