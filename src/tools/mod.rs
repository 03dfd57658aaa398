//! What an agent can do. Each tool only does its job: validation, approval, time limits and the output cap are
//! the action executor's.

mod builtin;
mod calculator;
mod clock;
mod crypto;
mod endpoint;
mod fetch;
mod html;
pub mod mcp;
mod outbound;
mod overrides;
pub mod python;
mod recall;
mod registry;
mod search;
mod tool;
mod translate;
mod weather;
mod wolfram;

pub use builtin::{BUILT_IN, Toolbox};
pub use calculator::Calculator;
pub use clock::Clock;
pub use registry::{Registered, Registry};
pub use tool::*;
