//! What an agent can do. Each tool only does its job: validation, approval, time limits and the output cap are
//! the action executor's.

mod builtin;
mod http;
mod knowledge;
pub mod mcp;
mod media;
mod outbound;
mod overrides;
mod personal;
pub mod python;
mod registry;
mod tool;
mod toolbox;

pub use builtin::{Calculator, Clock};
pub use registry::{Registered, Registry};
pub use tool::*;
pub use toolbox::Toolbox;

pub use crate::config::BUILT_IN;
