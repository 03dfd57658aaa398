//! Calling one tool through a whole run, and watching the processes that tools start.

use super::{Client, Provider, Value, calls, column, eventually, json, says};

/// Makes the call that the user's message spells out, then answers.
pub async fn obedient_model() -> Provider {
    Provider::answering(|asked| match serde_json::from_str::<(String, Value)>(asked.last_user()) {
        Ok((tool, arguments)) if asked.tool_results().is_empty() => calls(&tool, arguments),
        _ => says("Done."),
    })
    .await
}

/// A request that [`obedient_model`] turns into that call.
pub fn order(tool: &str, arguments: Value) -> Value {
    json!({"user_input": json!([tool, arguments]).to_string(), "mode": "react"})
}

#[derive(Debug)]
pub struct Called {
    pub status: String,
    pub output: String,
    /// The path of each picture.
    pub artifacts: Vec<String>,
}

impl Called {
    /// The output, after checking the status.
    #[track_caller]
    pub fn expect(&self, status: &str) -> &str {
        assert_eq!(self.status, status, "{}", self.output);
        &self.output
    }

    #[track_caller]
    pub fn fails_with(&self, text: &str) {
        assert!(self.expect("error").contains(text), "no {text:?} in {}", self.output);
    }
}

impl Client {
    pub async fn use_tool(&self, tool: &str, arguments: Value) -> Called {
        let run = self.call(order(tool, arguments)).await;
        let (call, text) = (&run["tool_calls"][0], |value: &Value| value.as_str().unwrap().to_owned());
        let path = |it: &Value| format!("/api/runs/{}/artifacts/{}", text(&run["run_id"]), text(&it["artifact_id"]));
        let artifacts = call["artifacts"].as_array().unwrap().iter().map(path).collect();
        Called { status: text(&call["status"]), output: text(&call["output"]), artifacts }
    }

    pub async fn python(&self, code: &str) -> Called {
        self.use_tool("python", json!({"code": code})).await
    }

    pub async fn tool_names(&self) -> Vec<String> {
        serde_json::from_value(column(&self.get("/api/tools?limit=500").await.expect(200)["items"], "name")).unwrap()
    }
}

/// The state and the parent of a process.
fn status(pid: i32) -> Option<(char, i32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

pub fn is_running(pid: i32) -> bool {
    status(pid).is_some_and(|(state, _)| state != 'Z')
}

/// Children first, each followed by its own descendants.
pub fn descendants(ancestor: i32) -> Vec<i32> {
    let all = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let children = all.filter(|pid| status(*pid).is_some_and(|(_, parent)| parent == ancestor));
    children.flat_map(|child| std::iter::once(child).chain(descendants(child))).collect()
}

pub async fn until_gone(pids: &[i32]) {
    eventually(&format!("{pids:?} have ended"), async || (!pids.iter().copied().any(is_running)).then_some(())).await;
}
