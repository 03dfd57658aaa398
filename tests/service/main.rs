//! Tests of the built binary, through its routes and commands.

// Public, so that each topic may use only part of it.
pub mod support;

mod ag_ui;
mod agents;
mod ai_sdk;
mod approvals;
mod ask;
mod auth;
mod calculator;
mod chat;
mod config;
mod console;
mod conversations;
mod crashes;
mod docs;
mod eval;
mod files;
mod formats;
mod guided;
mod http_tools;
mod import;
mod limits;
mod mcp;
mod memory;
mod next;
mod openai;
mod operations;
mod parse;
mod pipeline;
mod providers;
mod python;
mod random_replies;
mod recall;
mod recovery;
mod requests;
mod run_limits;
mod signals;
mod streams;
mod supervision;
mod suspension;
mod turns;
mod unfinished;
mod upgrade;
mod values;
mod web_tools;
mod workspace;
