//! Collections of documents: searching them, and answering from them.

mod indexing;
mod meaning;

use axum::http::Method;

use crate::support::{callers::*, *};

const CONFIG: &str = "[knowledge.help]\ndescription = 'The help centre.'\npath = 'help'\n";
const RETURNS: &str = "# Returns\n\nSend it back within 30 days.\n\n## Refund\n\nA refund takes five days.\n";
const SHIPPING: &str = "# Shipping\n\nA parcel leaves Ghent on weekdays.\n";

/// Searches for what the user says, and then answers.
async fn searcher() -> Provider {
    Provider::answering(|asked| match asked.tool_results().is_empty() {
        true => calls("search_help", json!({"query": asked.last_user()})),
        false => says("Five days (returns.md)."),
    })
    .await
}

async fn help_centre(model: &Provider) -> Setup {
    Setup::new(model).await.config(CONFIG).file("help/returns.md", RETURNS).file("help/orders/shipping.md", SHIPPING)
}

impl Client {
    async fn collection(&self) -> Value {
        self.get("/api/knowledge").await.expect(200)["items"][0].take()
    }

    async fn until_indexed(&self) -> Value {
        eventually("nothing is pending", async || Some(self.collection().await).filter(|it| it["pending"] == 0)).await
    }

    async fn passages(&self, query: &str) -> Value {
        let request = self.request(Method::GET, "/api/knowledge/help/search").query(&[("q", query), ("limit", "5")]);
        Reply::of(request).await.expect(200)["items"].take()
    }

    async fn sources(&self, query: &str) -> Value {
        column(&self.passages(query).await, "source")
    }

    async fn document(&self, method: Method, source: &str, body: impl Into<reqwest::Body>) -> Reply {
        Reply::of(self.request(method, &format!("/api/admin/knowledge/help/documents/{source}")).body(body)).await
    }
}

#[tokio::test]
async fn an_agent_answers_from_a_folder_by_words_and_the_run_lists_its_sources() {
    let model = searcher().await;
    let errand = help_centre(&model).await.start().await;
    let listed = json!({"name": "help", "description": "The help centre.", "documents": 2, "pending": 0, "failed": []});
    assert_eq!(errand.until_indexed().await, listed);

    let refund = json!({"source": "returns.md", "page": null, "heading": "Returns > Refund", "text": "## Refund\n\nA refund takes five days."});
    assert_eq!(errand.passages("How long do refunds take?").await, json!([refund]));
    assert_eq!(errand.sources("\"ghent* OR (").await, json!(["orders/shipping.md"]));
    assert_eq!(errand.sources("zebra").await, json!([]));

    let run = errand.call("refund days").await;
    assert_eq!(run["sources"], json!([{"collection": "help", "source": "returns.md", "page": null}]));
    assert!(model.asked()[1].tool_results()[0].starts_with("[Source: returns.md] Returns > Refund\n"));
    assert_eq!(errand.until(&run, "completed").await["sources"], run["sources"]);
    assert_eq!(errand.call("zebra").await["sources"], json!([]));
}

#[tokio::test]
async fn a_command_reads_the_folder_before_it_answers() {
    let model = searcher().await;
    let setup = help_centre(&model).await.file("etc/errand.toml", CONFIG.replace("'help'", "'../help'"));
    assert!(setup.env("ERRAND_CONFIG", "etc/errand.toml").run(&["ask", "refund"], "").await.ok);
    assert!(model.asked()[1].mentions("A refund takes five days."));
}

#[tokio::test]
async fn passages_follow_headings_and_keep_a_tables_column_names() {
    let model = searcher().await;
    let rows: String = (0..200).map(|n| format!("item{n},{n}.50\n")).collect();
    let guide = "---\nlayout: page\n---\nSetup\n=====\n\n## Linux\n\n```sh\n# not a heading\nmake kumquat\n```\n";
    let utf16: Vec<_> = "\u{feff}# Café\r\n\r\nOpen daily.\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let setup = help_centre(&model).await.file("help/guide.md", guide).file("help/hours.txt", utf16);
    let setup = setup.file("help/prices.csv", format!("name,price\n{rows}"));
    let errand =
        setup.file("help/faq.html", "<title>FAQ</title><h2>Gift cards</h2><p>They never expire.</p>").start().await;
    errand.until_indexed().await;

    assert_eq!(errand.passages("kumquat").await[0]["heading"], "Setup > Linux");
    assert_eq!(errand.passages("expiring").await[0]["heading"], "FAQ > Gift cards");
    assert_eq!(errand.passages("cafe").await[0]["text"], "# Café\n\nOpen daily.");
    let text = errand.passages("item199").await[0]["text"].take();
    assert!(text.as_str().is_some_and(|text| text.starts_with("name,price\nitem1") && text.len() < 1100), "{text}");
}

#[tokio::test]
async fn the_best_passage_is_found_among_more_matches_than_are_read() {
    let model = searcher().await;
    let filler: String =
        (0..1100).map(|n| format!("# Note {n}\n\n{}\n\n", ["harbour crane", "harbour pilot"][n % 2])).collect();
    let setup = help_centre(&model).await.file("help/a.md", filler);
    let errand = setup.file("help/z.md", "# Note\n\nThe harbour crane has a pilot.").start().await;
    errand.until_indexed().await;
    assert_eq!(errand.sources("harbour crane pilot note").await[0], "z.md");
}

#[tokio::test]
async fn a_collection_is_open_only_to_callers_whose_agents_have_its_tool() {
    let model = searcher().await;
    let agents = "[knowledge.staff]\n[agents.support]\ntools = ['help']\ncallers = ['alice']";
    let setup = help_centre(&model).await.config(&format!("{CONFIG}{agents}")).env("ERRAND_ADMINS", "alice");
    let errand = setup.clone().with_keys().start().await;
    let (alice, bob) = (errand.bearing(ALICE_KEY), errand.bearing(BOB_KEY));
    let names = async |caller: &Client| column(&caller.get("/api/knowledge").await.expect(200)["items"], "name");
    assert_eq!((names(&alice).await, names(&bob).await), (json!(["help", "staff"]), json!(["staff"])));
    bob.get("/api/knowledge/help/search?q=refund").await.problem(404, "collection_not_found");
    bob.document(Method::PUT, "x.md", "x").await.problem(403, "admin_required");
    alice.until_indexed().await;
    assert_eq!(bob.get("/api/knowledge/staff/search?q=refund").await.expect(200)["items"], json!([]));

    // Once anybody with a token can call, the default agent has only the collections that it lists.
    let public = setup.with_keys_and_jwts().start().await;
    assert_eq!(names(&public.as_end_user()).await, json!([]));
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_named() {
    let model = searcher().await;
    let setup = help_centre(&model).await;
    for model in ["all-minilm", "nobody/model", "gemini/model", "openai/"] {
        setup.clone().env("EMBEDDING_MODEL", model).refused_for("EMBEDDING_MODEL").await;
    }
    setup.clone().config("[knowledge.help]\npath = 'hlep'").refused_for("line 2: knowledge.help.path").await;
    setup.clone().config("[knowledge.'my help']").refused_for("line 1: knowledge.my help").await;
    setup.config("[agents.a]\nmemory = 'forever'").refused_for("line 2: agents.a.memory").await;
}

#[tokio::test]
async fn a_collection_shares_its_names_with_nothing_that_an_agent_can_list() {
    let model = searcher().await;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/service/support/mcp_server.py");
    let server = |name: &str, tool: &str| {
        format!("[mcp.{name}]\ncommand = 'python3'\nargs = ['{script}', 'old', '{tool}']\nwait_secs = 30")
    };
    let tool = |name: &str| format!("[tools.{name}]\ndescription = 'Mine.'\nurl = '{}'", model.url);
    let setup = Setup::new(&model).await;
    for (collection, other, holder) in [
        ("python", String::new(), "a tool has"),
        ("read_file", String::new(), "a tool has"),
        ("help", tool("help"), "a tool has"),
        ("help", tool("search_help"), "a tool has"),
        ("help", server("help", "echo"), "an MCP server has"),
        ("help", server("search_help", "echo"), "an MCP server has"),
        ("help", server("notes", "help"), "a tool of the MCP server notes has"),
        ("help", server("notes", "search_help"), "a tool of the MCP server notes has"),
        ("help", "[knowledge.search_help]".into(), "another collection has"),
    ] {
        let setup = setup.clone().config(&format!("[knowledge.{collection}]\n{other}"));
        let message = setup.refused_for(&format!("line 1: knowledge.{collection}")).await;
        assert!(message.contains(holder), "{message}");
    }
    // This table only sets the collection's own tool up.
    let errand = setup.config("[knowledge.help]\n[tools.search_help]\ntimeout_secs = 5").start().await;
    assert_eq!(errand.collection().await["name"], "help");
}

#[tokio::test]
async fn a_new_document_that_is_named_for_a_word_is_found_among_many_that_repeat_it() {
    let model = searcher().await;
    for older in [60, 600] {
        let errand = Setup::new(&model).await.config("[knowledge.help]").start().await;
        let notes: String =
            (0..older).map(|n| format!("# Note {n}\n\nA refund is a refund is a refund.\n\n")).collect();
        errand.document(Method::PUT, "notes.md", notes).await.expect(202);
        errand.document(Method::PUT, "refund.md", "# Refund\n\nIt takes five days.").await.expect(202);
        errand.until_indexed().await;
        assert_eq!(errand.sources("refund").await[0], "refund.md", "after {older}");
    }
}

#[tokio::test]
async fn a_table_is_cut_only_between_rows_and_each_part_has_its_header() {
    let model = searcher().await;
    let errand = Setup::new(&model).await.config("[knowledge.help]").start().await;
    for (source, before, header, row) in [
        ("a.md", "## Prices\n", "| name | note |\n", "| item# | Red. Big. Sold by Dr. No. Cheap |\n"),
        ("a.md", "Our prices:\n\n", "name | note\n", "item# | Red. Big. Sold by Dr. No. Cheap\n"),
        ("a.csv", "sep=;\n", "name;note\n", "item#;Red. Big. Sold by Dr. No. Cheap\n"),
        ("a.csv", "\n,\n", "name,note\n", "item#,Red. Big. Sold by Dr. No. Cheap\n\n"),
        ("a.csv", "", "name,note\n", "item#,\"Red. Big.\nSold by Dr. No.\nCheap\"\n"),
        ("a.tsv", "", "name\tnote\n", "item#\tA 5\" nail. Sold by Dr. No. Cheap\n"),
    ] {
        let rows: Vec<_> = (0..90).map(|n| row.replace('#', &n.to_string())).collect();
        let dashes = if source == "a.md" { "|---|---|\n" } else { "" };
        errand.document(Method::PUT, source, [before, header, dashes, &rows.concat()].concat()).await.expect(202);
        errand.until_indexed().await;
        let parts = errand.setup.database.column::<String>("SELECT text FROM document_passages ORDER BY id").await;
        assert!(parts.len() > 2 && parts[1..].iter().all(|part| part.starts_with(header)), "{parts:#?}");
        assert!(rows.iter().all(|row| parts.iter().any(|part| part.contains(row.trim()))), "{parts:#?}");
        errand.document(Method::DELETE, source, "").await.expect(204);
    }
}
