//! What every request passes through on the way to its route.

mod access;
mod cors;
mod observe;

pub(super) use access::guard;
pub(super) use cors::cors;
pub(super) use observe::observe;
