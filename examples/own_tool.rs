//! Runs the agent from another program, with a tool of that program's own.
//!
//! `cargo run --example own_tool -- "How many A-17 are in stock?"` takes its settings as `errand` does.

use std::collections::HashMap;

use errand::{
    Config, Engine, Scope,
    domain::{Owner, RunRequest},
    tools::{About, Output, Registry, Tool, ToolContext, ToolError},
};
use schemars::JsonSchema;
use serde::Deserialize;

struct Stock(HashMap<&'static str, u32>);

#[derive(Deserialize, JsonSchema)]
struct StockArgs {
    /// The article number, such as A-17.
    article: String,
}

impl Tool for Stock {
    type Args = StockArgs;

    fn about(&self) -> About {
        About::read_only("stock", "How many of an article are in the warehouse.")
    }

    async fn call(&self, _: &ToolContext<'_>, args: StockArgs) -> Result<Output, ToolError> {
        let count = self.0.get(&*args.article).ok_or_else(|| ToolError::Failed("There is no such article.".into()))?;
        Ok(count.to_string().into())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    errand::convert::init();
    let question = std::env::args().nth(1).unwrap_or_else(|| "How many A-17 are in stock?".into());
    let tools = Registry::default();
    tools.add(Stock(HashMap::from([("A-17", 42), ("B-3", 0)])))?;

    let engine = Engine::open(&Config::load()?, tools, Scope::OwnRuns).await?;
    let run = engine.start(&Owner::Local, RunRequest::new(question)).await?.until_stopped().await?;
    engine.shutdown().await;

    if let Some(error) = run.error {
        anyhow::bail!(error.detail);
    }
    println!("{}", run.answer.unwrap_or_default());
    Ok(())
}
