//! Errand: a self-hosted agent service.

pub mod agent;
pub mod config;
pub mod domain;
pub mod engine;
pub mod llm;
pub mod memory;
pub mod store;
pub mod tools;
