//! SIGHUP, which a closing terminal or a log rotation sends, harms no run.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Child;

use crate::support::{
    shop::{Shop, refunds},
    *,
};

pub fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), signal).unwrap();
}

/// A run that stays in a tool call until the shop's gate opens.
async fn refunding() -> (Shop, Provider, Setup) {
    let (shop, model) = (Shop::stalling().await, Provider::scripted([refunds("7"), says("Refunded.")]).await);
    let setup = Setup::new(&model).await.config(&shop.tool("approval = false")).env("AGENT_MODE", "react");
    (shop, model, setup)
}

#[tokio::test]
async fn the_service_reloads_on_a_hangup_and_goes_on() {
    let (shop, _model, setup) = refunding().await;
    let app = setup.start().await;
    let run = app.start("Refund order 7").await;
    shop.gate.until_holding(1).await;
    app.signal(libc::SIGHUP);
    eventually("it has reloaded", async || app.log().contains("reloaded the settings").then_some(())).await;
    shop.gate.open();

    let run = app.until(&run, "completed").await;
    assert_eq!((&run["answer"], &run["tool_calls"][0]["status"]), (&json!("Refunded."), &json!("ok")));
    app.get("/readyz").await.expect(200);
}

#[tokio::test]
async fn a_command_cancels_its_run_on_a_hangup() {
    for args in [["ask", "Refund order 7"], ["eval", "tasks.jsonl"]] {
        let (shop, _model, setup) = refunding().await;
        let setup = setup.file("tasks.jsonl", r#"{"id": "a", "question": "Refund order 7", "expect": [7]}"#);
        let mut command = setup.command(&args).stderr(Stdio::null()).spawn().unwrap();
        shop.gate.until_holding(1).await;
        send(&command, Signal::HUP);

        assert_eq!(command.wait().await.unwrap().code(), Some(1), "{args:?}");
        assert_eq!(setup.database.column::<String>("SELECT status FROM runs").await, ["cancelled"]);
        assert_eq!(setup.database.number("SELECT count(*) FROM workers").await, 0);
    }
}

#[tokio::test]
async fn a_command_under_nohup_finishes() {
    let (shop, _model, setup) = refunding().await;
    let mut command = setup.command(&["ask", "Refund order 7"]);
    // SAFETY: `signal` is async-signal-safe. This is what `nohup` does before it starts a program.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGHUP, libc::SIG_IGN);
            Ok(())
        })
    };
    let ask = command.stdout(Stdio::piped()).spawn().unwrap();
    shop.gate.until_holding(1).await;
    send(&ask, Signal::HUP);
    shop.gate.open();
    assert_eq!(ask.wait_with_output().await.unwrap().stdout, b"Refunded.\n");
}
