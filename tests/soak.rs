//! Three replicas under load while they are killed and frozen, and Postgres is restarted.
//!
//! A test program of its own, because restarting Postgres would disturb every other test.
//! `ERRAND_SOAK_RUNS` sets its length.

#[path = "service/support/mod.rs"]
pub mod support;

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    time::Duration,
};

use axum::http::Method;
use futures_util::{StreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use support::{client::run_path, shop::Shop, *};
use tokio::time::sleep;

const LEASE: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 16;
const RUNS_PER_CONVERSATION: usize = 4;

#[tokio::test]
async fn every_accepted_run_ends_exactly_once() {
    let runs: usize = std::env::var("ERRAND_SOAK_RUNS").map_or(200, |runs| runs.parse().unwrap());
    let shop = Shop::open().await;
    let model = Provider::answering(|asked| {
        let (text, sum) = (asked.last_user(), json!({"expression": "6*7"}));
        let script = match asked.tool_results().as_slice() {
            [] => calls_all([("refund", json!({"order": text})), ("calculator", sum)]),
            _ => says(&format!("Done with {text}")),
        };
        script.paced(Duration::from_millis(60))
    })
    .await;
    let setup = Setup::new(&model).await.config(&shop.tool("")).env("ERRAND_LEASE_SECS", LEASE.as_secs());
    let mut replicas = [setup.start().await, setup.start().await, setup.start().await];
    let clients = RefCell::new(replicas.iter().map(|replica| Client::clone(replica)).collect::<Vec<_>>());
    let (accepted, kills) = (Cell::new(0), Cell::new(0));

    let load = stream::iter(0..runs).map(async |n| {
        let run = submit(&clients, n).await;
        accepted.set(accepted.get() + 1);
        sleep(Duration::from_millis(600)).await;
        run
    });
    let faults = async {
        let mut random = StdRng::seed_from_u64(7);
        for round in 0.. {
            sleep(Duration::from_millis(random.random_range(300..1500))).await;
            let victim = random.random_range(0..replicas.len());
            match round {
                1 => freeze(&replicas[victim]).await,
                3 if setup.database.is_postgres() => restart_postgres().await,
                4.. if accepted.get() == runs => return,
                _ => {
                    replicas[victim].kill().await;
                    replicas[victim] = setup.start().await;
                    clients.borrow_mut()[victim] = Client::clone(&replicas[victim]);
                    kills.set(kills.get() + 1);
                }
            }
        }
    };
    let (started, ()) = tokio::join!(load.buffered(AT_ONCE).collect::<Vec<_>>(), faults);

    let app = &replicas[0];
    let (mut interrupted, mut logged, mut conversations) = (0, 0, HashMap::<_, HashSet<_>>::new());
    for (n, run) in started.iter().enumerate() {
        let run = app.events(run).await.finish().await;
        assert_eq!(run["answer"], format!("Done with order {n}"), "{run}");
        let in_doubt = run["tool_calls"][0]["status"] == "interrupted";
        assert!(shop.refunds_by(&run) == 1 || (in_doubt && shop.refunds_by(&run) == 0), "{run}");
        assert_eq!(app.get(&run_path(&run)).await.body["status"], "completed");
        logged += run["usage"]["model_calls"].as_u64().unwrap() as usize;
        interrupted += usize::from(in_doubt);
        conversations
            .entry(run["conversation_id"].as_str().unwrap().to_owned())
            .or_default()
            .insert(format!("order {n}"));
    }
    for (conversation, mut expected) in conversations {
        for turn in app.messages(&conversation).await.chunks(2) {
            assert!(expected.remove(&turn[0].1) && turn[1].1 == format!("Done with {}", turn[0].1), "{turn:?}");
        }
        assert_eq!(expected, HashSet::new(), "lost from {conversation}");
    }
    let count = async |rows: &str| setup.database.number(&format!("SELECT count(*) FROM {rows}")).await as usize;
    assert_eq!((count("runs").await, count("events WHERE body LIKE '%\"run_finished\"%'").await), (runs, runs));
    let (kills, refunds, model_calls) = (kills.get(), shop.seen().len(), model.seen().len());

    // A request that was in flight at a kill is in neither the ledger nor a log, and its run makes it again.
    let ledger = app.get("/api/admin/usage?group_by=owner").await.expect(200)["items"][0].take();
    let counted = ledger["model_calls"].as_u64().unwrap() as usize;
    assert!((logged..=model_calls).contains(&counted) && model_calls - counted <= kills * AT_ONCE, "{ledger}");
    assert!(ledger["runs"].as_u64().unwrap() as usize >= runs, "{ledger}");
    println!("the ledger has {counted} model calls in {} runs, and the runs' logs have {logged}", ledger["runs"]);
    println!("{runs} runs, {kills} kills, {refunds} refunds, {interrupted} interrupted, {model_calls} model calls");
}

/// Tries one replica after another with the same key, as a client behind a load balancer would.
async fn submit(clients: &RefCell<Vec<Client>>, n: usize) -> Value {
    let fields =
        json!({"user_input": format!("order {n}"), "conversation_id": format!("c{}", n / RUNS_PER_CONVERSATION)});
    let mut attempt = n;
    eventually("a replica accepts the run", async || {
        attempt += 1;
        let request = clients.borrow()[attempt % 3].request(Method::POST, "/api/runs");
        let response = request.header("idempotency-key", n).json(&fields).timeout(LEASE).send().await.ok()?;
        assert!(matches!(response.status().as_u16(), 202 | 503), "{}", response.status());
        response.error_for_status().ok()?.json().await.ok()
    })
    .await
}

async fn freeze(replica: &Errand) {
    replica.signal(libc::SIGSTOP);
    sleep(LEASE * 2).await;
    replica.signal(libc::SIGCONT);
}

async fn restart_postgres() {
    let restart = std::env::var("ERRAND_TEST_POSTGRES_RESTART").expect("run this through scripts/with-postgres");
    assert!(tokio::process::Command::new("bash").args(["-c", &restart]).status().await.unwrap().success());
}
