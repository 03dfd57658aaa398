//! Tests that need packages from PyPI or npm. `scripts/checks/python` and `scripts/checks/mcp` install them and
//! run these; plain `cargo test` does not.

#[path = "../service/support/mod.rs"]
pub mod support;

mod mcp;
mod python;

fn installed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: use the script in scripts/checks"))
}
