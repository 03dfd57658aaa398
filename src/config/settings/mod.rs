//! Each setting's name, range and default.

mod agents;
mod engine;
mod files;
mod http;
mod logging;
mod network;
mod providers;
mod spending;
mod start;
mod tools;

pub use agents::*;
pub use engine::*;
pub use files::*;
pub use http::*;
pub use logging::*;
pub use network::*;
pub use providers::*;
pub use spending::*;
pub use start::*;
pub use tools::*;
