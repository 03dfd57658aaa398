//! Checks what a run depends on, and says how to mend what fails. It calls no model.

use uuid::Uuid;

use crate::{
    config::Config,
    llm::Chain,
    store::Store,
    tools::{Registry, Toolbox},
};

/// Gives `report` each subject as soon as it is checked, with what was found, or what is wrong and how to mend it.
pub async fn examine(config: &Config, mut report: impl FnMut(&str, Result<String, String>)) {
    let (chain, store) = (Chain::from_config(config), open_store(config).await);
    let toolbox = Toolbox::start(config, Registry::default(), store.as_ref().ok()).await;
    report("settings", chain.as_ref().and(toolbox.as_ref()).map(tool_names).map_err(ToString::to_string));
    let mend = |error| format!("{error}; check that the server is up, or that the folder is writable");
    report("database", store.as_ref().map(|_| "reachable and migrated".into()).map_err(mend));
    if let Ok(chain) = chain {
        chain.check_up().await.into_iter().for_each(|checkup| report(&checkup.provider, checkup.finding));
    }
    if let Ok(toolbox) = toolbox {
        report("sandbox", sandbox(&toolbox));
        for (name, health) in toolbox.servers.health() {
            let finding = health.map(|_| "connected".into()).map_err(|why| format!("{why}; check [mcp.{name}]"));
            report(&format!("mcp.{name}"), finding);
        }
        toolbox.shutdown().await;
    }
    if let Ok(store) = store {
        store.close().await;
    }
}

/// Also takes a lease and gives it back, which shows that the database can be written to.
async fn open_store(config: &Config) -> anyhow::Result<Store> {
    let (store, worker) = (Store::open(&config.database).await?, Uuid::now_v7());
    store.renew_lease(worker, config.database.lease).await?;
    store.resign(worker).await?;
    Ok(store)
}

fn tool_names(toolbox: &Toolbox) -> String {
    let names: Vec<_> = toolbox.registry.all().iter().map(|tool| tool.about.name.clone()).collect();
    format!("tools: {}", if names.is_empty() { "none".into() } else { names.join(", ") })
}

fn sandbox(toolbox: &Toolbox) -> Result<String, String> {
    match &toolbox.python {
        Some(Ok(python)) => {
            let lack =
                python.lacks_files().map_or(String::new(), |why| format!("; it can't open or save files: {why}"));
            Ok(format!("Python passed its self-test, in {} mode{lack}", python.sandbox()))
        }
        Some(Err(error)) => Err(format!("{error:#}")),
        None => Ok("not needed, as ERRAND_TOOLS leaves out python".into()),
    }
}
