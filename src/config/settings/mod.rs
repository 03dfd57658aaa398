//! Each setting's name, range and default.

mod agents;
mod engine;
mod http;
mod network;
mod providers;
mod tools;

pub use agents::*;
pub use engine::*;
pub use http::*;
pub use network::*;
pub use providers::*;
pub use tools::*;
