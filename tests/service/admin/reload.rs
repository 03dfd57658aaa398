//! New settings without a restart.

use std::cell::Cell;

use futures_util::future::join_all;

use super::*;
use crate::support::{
    processes::{descendants, is_running},
    shop::{Shop, refunds},
};

fn instructed(word: &str) -> String {
    format!("[agents.default]\ninstructions = 'Say {word}.'\n")
}

/// Says the word of its instructions.
async fn obedient() -> Provider {
    Provider::answering(|asked| says(if asked.mentions("Say new.") { "new" } else { "old" })).await
}

async fn reload(admin: &Client) -> Reply {
    admin.post("/api/admin/reload", json!({})).await
}

#[tokio::test]
async fn agents_providers_and_keys_change_on_every_replica() {
    let (model, other) = (obedient().await, obedient().await);
    let setup = staffed(&model).await.env("ERRAND_API_KEYS", "").env("ERRAND_LEASE_SECS", 2);
    let setup = setup.file(".env", format!("ERRAND_API_KEYS={}", keys())).config(&instructed("old"));
    let (first, second) = (setup.start().await, setup.start().await);
    assert_eq!(second.as_ann().call("Hi").await["answer"], "old");

    let provider = format!("[providers.lab]\nbase_url = '{}/v1'\nmodel = 'm'", other.url);
    let env =
        format!("ERRAND_API_KEYS=bob:{BOB_KEY},staff:{STAFF_KEY}\nLLM_PROVIDERS=lab\nERRAND_MAX_RUNS=9\nERRAND_PORT=1");
    setup.config(&(instructed("new") + &provider)).file(".env", env);
    assert_eq!(reload(&first.as_staff()).await.expect(200), json!({"needs_restart": ["ERRAND_MAX_RUNS"]}));
    first.as_ann().get("/api/runs").await.problem(401, "invalid_credentials");
    eventually("the other replica follows", async || {
        (second.as_ann().get("/api/runs").await.status == 401).then_some(())
    })
    .await;
    for replica in [&first, &second] {
        let run = replica.bearing(BOB_KEY).call("Hi").await;
        assert_eq!((&run["answer"], &run["provider"]), (&json!("new"), &json!("lab")));
        assert_eq!(replica.log().matches("reloaded the settings").count(), 1);
    }
}

#[tokio::test]
async fn a_mistake_is_named_and_changes_nothing() {
    let model = obedient().await;
    let setup =
        Setup::new(&model).await.env("ERRAND_ADMINS", "staff").file(".env", format!("ERRAND_API_KEYS={}", keys()));
    let app = setup.start().await;

    setup
        .clone()
        .file(".env", format!("ERRAND_API_KEYS=staff:{STAFF_KEY}"))
        .config(&(instructed("new") + "tools = ['nope']"));
    let detail = reload(&app.as_staff()).await.problem(422, "invalid_settings");
    assert!(detail.starts_with("errand.toml, line 3: agents.default.tools"), "{detail}");
    setup.clone().file(".env", "").config(&instructed("new"));
    app.signal(libc::SIGHUP);
    eventually("it fails", async || (app.log().matches("the old settings stay").count() == 2).then_some(())).await;
    app.get("/api/runs").await.problem(401, "missing_credentials");
    assert_eq!(app.as_ann().call("Hi").await["answer"], "old");

    setup.file(".env", format!("ERRAND_API_KEYS={}", keys()));
    app.signal(libc::SIGHUP);
    eventually("it is reloaded", async || app.log().contains("reloaded the settings").then_some(())).await;
    assert_eq!(app.as_ann().call("Hi").await["answer"], "new");
}

#[tokio::test]
async fn a_running_run_keeps_a_tool_that_is_removed() {
    let (shop, model) = (Shop::stalling().await, Provider::scripted([refunds("A"), refunds("B"), says("Both.")]).await);
    let app = Setup::new(&model).await.config(&shop.tool("")).start().await;
    let run = app.start("Refund both").await;
    shop.gate.until_holding(1).await;
    app.setup.clone().config("");
    reload(&app).await.expect(200);
    assert!(!app.get("/api/tools").await.body.to_string().contains("refund"));
    shop.gate.open();
    assert_eq!(column(&app.until(&run, "completed").await["tool_calls"], "status"), json!(["ok", "ok"]));
}

#[tokio::test]
async fn reloads_under_load_fail_no_request_and_leave_no_process_behind() {
    let model = Provider::answering(|asked| match asked.tool_results()[..] {
        [] => calls("echo", json!({"text": "Hi"})),
        _ => says("Done."),
    })
    .await;
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/service/support/mcp_server.py");
    let config = format!("[mcp.notes]\ncommand = 'python3'\nargs = ['{server}', 'old', 'echo']\nwait_secs = 0");
    let app = staffed(&model).await.env("ERRAND_RATE_LIMIT", 0).config(&config).start().await;
    let has_tool = async || app.as_ann().get("/api/tools").await.body.to_string().contains("echo").then_some(());
    eventually("the server has started", has_tool).await;
    let (at_start, reloads, runs) = (descendants(app.pid()), Cell::new(0), Cell::new(0));

    let load = async |caller: Client| {
        while reloads.get() < 5 {
            let run = caller.stream("Go").await.finish().await;
            assert_eq!((&run["answer"], &run["tool_calls"][0]["status"]), (&json!("Done."), &json!("ok")), "{run}");
            runs.set(runs.get() + 1);
        }
    };
    let reloading = async {
        while reloads.get() < 5 {
            let enough = runs.get() + 4;
            eventually("more runs have ended", async || (runs.get() >= enough).then_some(())).await;
            reload(&app.as_staff()).await.expect(200);
            reloads.set(reloads.get() + 1);
        }
    };
    tokio::join!(join_all([app.as_ann(), app.as_ann(), app.as_end_user(), app.as_end_user()].map(load)), reloading);
    let are_gone = async || {
        let pids = std::fs::read_to_string(app.setup.folder().join("pids")).unwrap();
        let servers: Vec<i32> = pids.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        assert_eq!(servers.len(), 2 * 6, "each start of the server makes two processes");
        (!servers[..2 * 5].iter().chain(&at_start).any(|pid| is_running(*pid))).then_some(())
    };
    eventually("the old tools' processes have ended", are_gone).await;
}

#[tokio::test]
async fn a_file_that_has_gone_is_a_mistake() {
    let model = Provider::answering(|_| says("Hello.")).await;
    let errand = Setup::new(&model).await.config("[tools.clock]\napproval = true").start().await;
    std::fs::remove_file(errand.setup.folder().join("errand.toml")).unwrap();
    let detail = errand.post("/api/admin/reload", json!({})).await.problem(422, "invalid_settings");
    assert!(detail.contains("errand.toml is gone"), "{detail}");
}
