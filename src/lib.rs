//! Errand: a self-hosted agent service.
//!
//! A run is an append-only list of events. The modules are listed from the outside in, and each depends only
//! on those after it: `cli`, `http`, `engine`, `agent`, `tools`, `memory`, `llm`, `store`, `config`, `domain`.

pub mod config;
pub mod domain;
pub mod llm;
pub mod tools;
