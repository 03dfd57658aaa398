//! Errand: a self-hosted agent service.
//!
//! A run is an append-only list of events. Each module depends only on those after it in this list: [`cli`],
//! [`http`], [`app`], [`engine`], [`agent`], [`tools`], [`knowledge`], [`memory`], [`llm`], [`store`], [`convert`], [`schema`],
//! [`net`], [`config`], [`domain`].
//!
//! To run the agent from another program, with tools of your own, start at [`Engine::open`] and [`tools::Tool`].

pub mod agent;
pub mod app;
pub mod cli;
pub mod config;
pub mod convert;
pub mod domain;
pub mod engine;
pub mod http;
pub mod knowledge;
pub mod llm;
pub mod memory;
pub mod net;
pub mod schema;
pub mod store;
mod supervise;
pub mod tools;

pub use config::Config;
pub use engine::Engine;
pub use store::Scope;
