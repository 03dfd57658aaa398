//! Errand: a self-hosted agent service.

pub mod config;
pub mod domain;
pub mod llm;
pub mod store;
pub mod tools;
