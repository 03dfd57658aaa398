//! Every route of the OpenAPI document, called by each kind of caller on the things of one owner.

use super::*;
use crate::support::shop::Shop;

/// In everything that the owner has stored, and in nothing that the walk sends.
const SECRET: &str = "Zanzibar";

/// What Ann has stored.
struct Things {
    run: String,
    upload: String,
    artifact: String,
    memory: String,
}

impl Things {
    async fn store(ann: &Client) -> Self {
        let fields = json!({"user_input": format!("Refund the trip to {SECRET}"), "conversation_id": "trip"});
        let run = ann.post("/api/agent/call_agent", fields).await.expect(202);
        let form = format!(
            "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{SECRET}.txt\"\r\n\r\n{SECRET}\r\n--b--\r\n"
        );
        let upload = ann.request(Method::POST, "/api/files").header("content-type", "multipart/form-data; boundary=b");
        let upload = Reply::of(upload.body(form)).await.expect(201);
        let memory = ann.post("/api/memories", json!({"fact": format!("I love {SECRET}.")})).await.expect(201);
        let text = |id: &Value| id.as_str().unwrap().to_owned();
        let artifact = text(&run["tool_calls"][1]["artifacts"][0]["artifact_id"]);
        Self {
            run: text(&run["run_id"]),
            upload: text(&upload["file_id"]),
            artifact,
            memory: text(&memory["memory_id"]),
        }
    }

    /// The value of a path's parameter, by the segment before it.
    fn named_after(&self, segment: &str) -> &str {
        match segment {
            "runs" => &self.run,
            "approvals" => "call_1",
            "conversations" | "ai-sdk" => "trip",
            "artifacts" => &self.artifact,
            "files" => &self.upload,
            "{id}" => "name.txt",
            "memories" => &self.memory,
            "knowledge" => "help",
            "documents" => "returns.md",
            "owners" => ANN,
            "models" => "default",
            _ => panic!("the walk has nothing to put after /{segment}: add it here"),
        }
    }
}

struct Operation {
    method: Method,
    template: String,
    is_public: bool,
}

impl Operation {
    /// Reads come first, and then what changes or erases ever more.
    async fn all(app: &Client) -> Vec<Self> {
        let document = app.get("/openapi.json").await.expect(200);
        let mut all = Vec::new();
        for (template, item) in document["paths"].as_object().unwrap() {
            all.extend(item.as_object().unwrap().iter().map(|(method, operation)| Self {
                method: method.to_uppercase().parse().unwrap(),
                template: template.clone(),
                is_public: operation.get("security").is_some(),
            }));
        }
        all.sort_by_key(|it| (it.method != Method::GET, it.method == Method::DELETE, it.template.ends_with("{owner}")));
        all
    }

    fn is_admins(&self) -> bool {
        self.template.starts_with("/api/admin/")
    }

    /// Gives the status, and the body as far as a stream has come when its run has parked.
    async fn call(&self, caller: &Client, things: &Things) -> (u16, String) {
        let segments: Vec<_> = self.template.split('/').collect();
        let filled =
            segments.windows(2).map(|it| if it[1].starts_with('{') { things.named_after(it[0]) } else { it[1] });
        let path: String = filled.flat_map(|segment| ["/", segment]).collect();
        let mut request = caller.request(self.method.clone(), &path);
        if path.ends_with("/search") {
            request = request.query(&[("q", "trip")]);
        } else if self.method == Method::PUT {
            request = request.body("Returns are free.");
        } else if path.contains("/approvals/") {
            request = request.json(&json!({"approve": false}));
        }
        let mut response = request.send().await.unwrap();
        let (status, mut body) = (response.status().as_u16(), String::new());
        while !["run_parked", "[DONE]"].iter().any(|end| body.contains(end))
            && let Some(chunk) = response.chunk().await.unwrap()
        {
            body += &String::from_utf8_lossy(&chunk);
        }
        (status, body)
    }
}

#[tokio::test]
async fn each_caller_gets_only_what_is_theirs() {
    let shop = Shop::open().await;
    let model = Provider::answering(|asked| match asked.tool_results().len() {
        0 => calls_all([("refund", json!({"order": SECRET})), ("receipt", json!({}))]),
        _ => says("No."),
    })
    .await;
    let picture = [b"\x89PNG\r\n\x1a\n", SECRET.as_bytes()].concat();
    let receipts = Mock::start(move |_| std::future::ready(([("content-type", "image/png")], picture.clone()))).await;
    let tools = format!(
        "{}\n[knowledge.help]\ndescription = 'Help.'\n[tools.receipt]\nurl = '{}'",
        shop.tool("approval = true"),
        receipts.url
    );
    let app = staffed(&model).await.config(&tools).start().await;
    let (ann, staff) = (app.as_ann(), app.as_staff());
    let things = Things::store(&ann).await;
    let operations = Operation::all(&app).await;
    assert!(operations.iter().filter(|it| it.is_admins()).count() >= 7 && operations.len() > 30);

    let strangers = [
        ("another user of her key", app.bearing(ALICE_KEY).with_header("x-user-id", "eve")),
        ("a token with her name", app.as_end_user()),
        ("a plain key", app.bearing(ALICE_KEY)),
        ("an admin's key with X-User-Id", staff.with_header("x-user-id", "ann")),
        ("an admin", staff.clone()),
    ];
    let mut hers = 0;
    for operation in &operations {
        let name = format!("{} {}", operation.method, operation.template);
        let (status, body) = operation.call(&app, &things).await;
        assert!(!body.contains(SECRET) && (operation.is_public || status == 401), "{name}: {status} {body}");
        if operation.is_public {
            continue;
        }
        let names_her_thing = operation.template.contains("{id}") && !operation.template.contains("/models/");
        for (who, stranger) in strangers.iter().filter(|(who, _)| !operation.is_admins() || *who != "an admin") {
            let (status, body) = operation.call(stranger, &things).await;
            assert!(!body.contains(SECRET) && !body.contains(&things.run), "{name} by {who}: {body}");
            if operation.is_admins() {
                assert_eq!(status, 403, "{name} by {who}: {body}");
            } else if names_her_thing {
                assert!(matches!(status, 204 | 400 | 403 | 404), "{name} by {who}: {status} {body}");
            }
        }
        if operation.is_admins() {
            assert_eq!(operation.call(&ann, &things).await.0, 403, "{name}");
        } else if operation.method == Method::GET {
            hers += usize::from(operation.call(&ann, &things).await.1.contains(SECRET));
        }
    }
    assert!(hers >= 10, "Ann saw her things on {hers} routes");
    let run = ann.get(&format!("/api/runs/{}", things.run)).await.expect(200);
    assert_eq!(run["status"], "awaiting_approval", "no stranger has changed it");
    assert!(ann.get("/api/memories").await.body.to_string().contains(SECRET));
    ann.get(&format!("/api/files/{}", things.upload)).await.expect(200);

    for operation in operations.iter().filter(|it| it.is_admins()) {
        let (status, body) = operation.call(&staff, &things).await;
        assert!(status < 300, "{} {}: {status} {body}", operation.method, operation.template);
        assert!(!operation.template.contains("/runs") || body.contains(SECRET), "{}: {body}", operation.template);
    }
    assert_nothing_is_left_of_ann(&app.setup).await;
}

/// Looks in every table that there is, so that one which is added later is covered too.
async fn assert_nothing_is_left_of_ann(setup: &Setup) {
    let database = &setup.database;
    assert_eq!(database.number("SELECT count(*) FROM file_pieces").await, 0);
    let list = match database.is_postgres() {
        true => {
            "SELECT table_name || ' ' || column_name FROM information_schema.columns
             WHERE table_schema = 'public' AND data_type = 'text'"
        }
        false => {
            "SELECT t.name || ' ' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
             WHERE t.type = 'table' AND c.type = 'TEXT'"
        }
    };
    for place in database.column::<String>(list).await {
        let (table, column) = place.split_once(' ').unwrap();
        let hers =
            format!(r#""{column}" LIKE '%{SECRET}%' OR "{column}" LIKE '%"alice"%"ann"%' OR "{column}" = '{ANN}'"#);
        assert_eq!(database.number(&format!("SELECT count(*) FROM {table} WHERE {hers}")).await, 0, "{place}");
    }
}
