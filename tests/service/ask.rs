//! `errand ask`, and settings that stop a command.

use crate::support::*;

#[tokio::test]
async fn only_the_answer_goes_to_standard_output_and_it_cannot_steer_the_terminal() {
    let model = Provider::scripted([calls("calculator", json!({"expression": "6*7"})), says("\x1b[2J42")]).await;
    let ran = Setup::new(&model).await.run(&["ask", "6 times 7"], "").await;
    assert_eq!((ran.ok, &*ran.stdout, &*ran.stderr), (true, "[2J42\n", ""));
}

#[tokio::test]
async fn it_shares_a_database_and_a_conversation_with_a_running_service() {
    let model = Provider::answering(|asked| says(&asked.contents("user").join("+"))).await;
    let app = Errand::with(&model).await;
    app.call(json!({"user_input": "served", "conversation_id": "c"})).await;

    let ran = app.setup.run(&["ask", "-", "--json", "--conversation", "c"], "piped").await;
    let run: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(app.until(&run, "completed").await["answer"], "served+piped");
}

#[tokio::test]
async fn it_drives_only_its_own_run_and_cancels_that_when_interrupted() {
    let never = Gate::default();
    let model = Provider::scripted([says("").then_waits(&never), says("").then_waits(&never)]).await;
    let mut app = Setup::new(&model).await.env("ERRAND_SHUTDOWN_SECS", 0).start().await;
    app.start("Left behind").await;
    never.until_holding(1).await;
    app.signal(libc::SIGTERM);
    app.exited().await;
    never.until_holding(0).await;

    let mut ask = app.setup.command(&["ask", "Mine"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    never.until_holding(1).await;
    // SAFETY: `kill` takes no pointers, and the id is of a child that has not been reaped.
    unsafe { libc::kill(ask.id().unwrap() as i32, libc::SIGINT) };
    assert!(!ask.wait().await.unwrap().success());

    assert_eq!(model.asked().iter().map(Asked::last_user).collect::<Vec<_>>(), ["Left behind", "Mine"]);
    assert_eq!(app.setup.database.number("SELECT count(*) FROM runs WHERE status = 'cancelled'").await, 1);
}

#[tokio::test]
async fn a_failed_run_is_an_error_on_standard_error() {
    let model = Provider::answering(|_| Script::error(401, "no")).await;
    let ran = Setup::new(&model).await.run(&["ask", "Hi"], "").await;
    assert!(!ran.ok && ran.stdout.is_empty() && ran.stderr.contains("openai"), "{ran:?}");
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_by_name() {
    let bad = [
        ("AGENT_MODE", "quick"),
        ("AGENT_MAX_STEP", "0"),
        ("AGENT_TIMEOUT_SECS", "soon"),
        ("ERRAND_LEASE_SECS", "-1"),
        ("ERRAND_PORT", "70000"),
        ("DATABASE_URL", "mysql://user:hunter2@127.0.0.1/errand"),
        ("DATABASE_URL", "sqlite::memory:"),
    ];
    let setup = Setup::bare().await;
    for (name, value) in bad {
        let ran = setup.clone().env(name, value).run(&["serve"], "").await;
        assert!(!ran.ok && ran.stderr.contains(name) && !ran.stderr.contains("hunter2"), "{ran:?}");
    }
}
