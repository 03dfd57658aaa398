//! Keeping a collection in step with its folder and with the API.

use std::fs;

use super::*;
use crate::support::embeddings::*;

#[tokio::test]
async fn a_restart_does_only_what_has_changed() {
    let model = searcher().await;
    let embeddings = Embeddings::start().await;
    let mut errand = help_centre(&model).await.embedding(&embeddings).file("help/old.md", "Faxes.").start().await;
    errand.until_indexed().await;
    errand.document(Method::PUT, "extra.md", "Vouchers.").await.expect(202);
    errand.until_indexed().await;
    errand.kill().await;
    let before = embeddings.texts().len();

    fs::remove_file(errand.setup.folder().join("help/old.md")).unwrap();
    let errand = errand.setup.clone().file("help/returns.md", RETURNS.replace("five", "nine")).start().await;
    assert_eq!(errand.until_indexed().await["documents"], 3);
    assert_eq!(embeddings.texts()[before..], ["Returns > Refund\n## Refund\n\nA refund takes nine days."]);
    let found = errand.passages("five nine faxes vouchers").await.to_string();
    assert_eq!(["nine", "Vouchers", "five", "Faxes"].map(|word| found.contains(word)), [true, true, false, false]);
}

#[tokio::test]
async fn documents_are_put_replaced_and_removed_through_the_api_on_any_replica() {
    let model = searcher().await;
    let setup = Setup::new(&model).await.config("[knowledge.help]").env("ERRAND_MAX_FILE_MIB", 1);
    let (errand, replica) = (setup.start().await, setup.start().await);
    for (text, other) in [("Open on Mondays.", "tuesday"), ("Open on Tuesdays.", "monday")] {
        errand.document(Method::PUT, "shops/Gen%C3%A8ve.md", text).await.expect(202);
        replica.until_indexed().await;
        assert_eq!(replica.sources(text).await, json!(["shops/Genève.md"]));
        assert_eq!(replica.sources(other).await, json!([]));
    }
    let listed = errand.get("/api/admin/knowledge/help/documents").await.expect(200);
    assert_eq!(listed["items"], json!([{"source": "shops/Genève.md", "pending": false, "error": null}]));

    replica.document(Method::DELETE, "shops%2FGen%C3%A8ve.md", "").await.expect(204);
    assert_eq!((errand.sources("open").await, &errand.collection().await["documents"]), (json!([]), &json!(0)));
    assert_eq!(setup.database.number("SELECT count(*) FROM document_terms").await, 0);
    errand.document(Method::DELETE, "none.md", "").await.problem(404, "document_not_found");
    errand.document(Method::PUT, "a%0Ab.md", "x").await.problem(422, "invalid_field");
    assert_eq!(errand.document(Method::PUT, "big.md", vec![b'x'; (1 << 20) + 1]).await.status, 413);
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_listed_with_its_cause_and_the_rest_are_read() {
    let model = searcher().await;
    let setup = help_centre(&model).await.env("ERRAND_MAX_FILE_MIB", 1).file("secret.txt", "Hunter2");
    let setup = setup.file("help/broken.pdf", "%PDF-1.7 and no more").file("help/huge.txt", vec![b'x'; 2 << 20]);
    let setup = setup.file("help/.env", "Hunter2");
    std::os::unix::fs::symlink("../secret.txt", setup.folder().join("help/link.txt")).unwrap();
    std::os::unix::fs::symlink("returns.md", setup.folder().join("help/alias.md")).unwrap();
    let errand = setup.start().await;

    let Value::Object(listed) = errand.until_indexed().await else { panic!() };
    assert_eq!(column(&listed["failed"], "source"), json!(["broken.pdf", "huge.txt", "link.txt"]));
    let causes = column(&listed["failed"], "error").to_string();
    assert!(causes.contains("ERRAND_MAX_FILE_MIB") && causes.contains("out of the folder"), "{causes}");
    assert_eq!((&listed["documents"], errand.sources("hunter2").await), (&json!(3), json!([])));
}

#[tokio::test]
async fn a_passage_of_a_pdf_carries_its_page() {
    let model = searcher().await;
    let pdf = fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/documents/policy.pdf")).unwrap();
    let errand = help_centre(&model).await.file("help/report.pdf", pdf).start().await;
    // Its second page is a scan.
    let listed = errand.until_indexed().await;
    assert_eq!((&listed["documents"], column(&listed["failed"], "source")), (&json!(3), json!(["report.pdf"])));
    let run = errand.call("chapter 3").await;
    assert_eq!(run["sources"][0], json!({"collection": "help", "source": "report.pdf", "page": 3}));
    assert!(run["tool_calls"][0]["output"].as_str().unwrap().starts_with("[Source: report.pdf, page 3]"));
}

#[tokio::test]
async fn replicas_with_different_folders_settle_on_the_last_to_start_and_a_missing_folder_erases_nothing() {
    let model = searcher().await;
    let setup = help_centre(&model).await.file("other/new.md", "Lockers.");
    let with_folder = |path: &str| {
        let config = format!("{path}.toml");
        setup.clone().file(&config, CONFIG.replace("'help'", &format!("'{path}'"))).env("ERRAND_CONFIG", config)
    };
    let first = setup.start().await;
    first.until_indexed().await;
    assert_eq!(with_folder("unmounted").start().await.until_indexed().await["documents"], 2);

    let second = with_folder("other").start().await;
    second.until_indexed().await;
    let changes = "SELECT passages + removals FROM collections";
    let settled = setup.database.number(changes).await;
    // The first replica goes on working, and does not bring its own files back.
    assert_eq!(first.call("lockers refund").await["sources"][0]["source"], "new.md");
    assert_eq!((&first.until_indexed().await["documents"], setup.database.number(changes).await), (&json!(1), settled));
}

#[tokio::test]
async fn indexing_holds_up_no_run_and_is_finished_by_another_process_after_a_crash() {
    let (model, embeddings, gate) = (searcher().await, Embeddings::start().await, Gate::default());
    embeddings.set(Mood::Held(gate.clone()));
    let setup = Setup::new(&model).await.config("[knowledge.help]").embedding(&embeddings).env("ERRAND_LEASE_SECS", 1);
    let errand = setup.start().await;
    errand.document(Method::PUT, "returns.md", RETURNS).await.expect(202);
    gate.until_holding(1).await;
    assert_eq!(errand.call("refund").await["sources"][0]["source"], "returns.md");
    assert_eq!(errand.collection().await["pending"], 1);

    embeddings.set(Mood::Working);
    let errand = errand.crash_and_restart().await;
    errand.until_indexed().await;
    assert_eq!(errand.sources("my money").await, json!(["returns.md"]));
}

#[tokio::test]
async fn a_document_without_text_has_failed_and_an_empty_body_replaces_nothing() {
    let model = searcher().await;
    let setup = help_centre(&model).await.file("help/a.pdf", "").file("help/b.md", " \n");
    let errand =
        setup.file("help/c.html", "<title>App</title><div id=app></div><script>start()</script>").start().await;
    errand.document(Method::PUT, "returns.md", "").await.problem(422, "invalid_field");

    let listed = errand.until_indexed().await;
    assert_eq!(column(&listed["failed"], "source"), json!(["a.pdf", "b.md", "c.html"]));
    assert_eq!(column(&listed["failed"], "error"), json!(vec!["It has no text."; 3]));
    assert_eq!((&listed["documents"], errand.sources("refund").await), (&json!(2), json!(["returns.md"])));
}

#[tokio::test]
async fn a_page_that_is_sent_as_plain_text_is_read_by_its_extension_and_its_charset() {
    let model = searcher().await;
    let errand = Setup::new(&model).await.config("[knowledge.help]").start().await;
    let put = errand.request(Method::PUT, "/api/admin/knowledge/help/documents/page.html");
    let put = put.header("content-type", "text/plain; charset=iso-8859-1");
    Reply::of(put.body(&b"<p class=note>The caf\xe9 is open.</p>"[..])).await.expect(202);
    errand.until_indexed().await;
    assert_eq!(errand.passages("cafe").await[0]["text"], "The café is open.");
}
