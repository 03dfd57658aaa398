//! Which provider a call goes to.

mod chain;
mod fallback;

pub use chain::Chain;
