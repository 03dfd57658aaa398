//! Outbound HTTP. Providers, tools, MCP servers and the JWT issuer are all reached through [`HttpClient`].

mod client;

pub use client::HttpClient;
