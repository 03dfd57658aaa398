//! The manual's `curl` examples work as they are written.

use std::{fs, path::Path};

use crate::support::{
    shop::{Shop, refunds},
    *,
};

const KEY: &str = "a-key-that-is-long-enough";

fn curl_lines(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().replace("\\\n", " ");
    text.lines().filter(|line| line.starts_with("curl ")).map(str::to_owned).collect()
}

#[tokio::test]
async fn every_curl_example_succeeds() {
    let shop = Shop::open().await;
    let model = Provider::answering(|asked| match (asked.last_user(), asked.tool_results().len()) {
        ("Refund it", 0) => refunds("A"),
        _ => says("An answer."),
    })
    .await;
    let setup = Setup::new(&model)
        .await
        .config(&(shop.tool("approval = true") + "\n[knowledge.help]"))
        .file("sales.csv", "month,sales\n");
    let (local, keyed) =
        (setup.start().await, setup.clone().env("ERRAND_API_KEYS", format!("app:{KEY}")).start().await);
    let attached = json!({"role": "user", "content": [{"type": "file", "url": "data:,1"}]});
    local.post("/v1/chat/completions", json!({"messages": [attached]})).await.expect(200);
    let file = local.get("/api/files").await.body["items"][0]["file_id"].take();

    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages =
        fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([root.join("README.md")]);
    let examples: Vec<_> =
        pages.filter(|page| page.extension().is_some_and(|it| it == "md")).flat_map(|page| curl_lines(&page)).collect();
    assert!(examples.len() > 10, "{examples:?}");
    for example in examples {
        let parked = local.post("/api/agent/call_agent", json!({"user_input": "Refund it"})).await.expect(202);
        // A stream ends only with its run.
        if example.contains("/events") {
            local.post(&format!("{}/cancel", client::run_path(&parked)), json!({})).await.expect(200);
        }
        let host = if example.contains("$KEY") { &keyed.url } else { &local.url }.trim_start_matches("http://");
        let command = example.replace("localhost:8000", host).replace("localhost:8080", host);
        assert!(command.contains(host), "{example} does not call the service");
        let output = tokio::process::Command::new("bash")
            .args(["-c", &command.replacen("curl ", "curl --silent --fail-with-body --noproxy '*' ", 1)])
            .envs([("KEY", KEY), ("RUN", parked["run_id"].as_str().unwrap())])
            .env("CALL", parked["tool_calls"][0]["call_id"].as_str().unwrap())
            .env("FILE", file.as_str().unwrap())
            .current_dir(setup.folder())
            .output();
        let output = output.await.expect("bash and curl are installed");
        assert!(output.status.success(), "{example}\n{}", String::from_utf8_lossy(&output.stdout));
    }
}
