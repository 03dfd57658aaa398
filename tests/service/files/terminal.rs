//! `errand ask --file`, and `/attach` in the chat.

use super::*;

/// The bytes of each file that the command says it has saved.
fn saved(setup: &Setup, stderr: &str, folder: &str) -> Vec<Vec<u8>> {
    let paths = stderr.lines().filter_map(|line| line.strip_prefix("Saved "));
    paths
        .filter(|path| path.starts_with(folder))
        .map(|path| std::fs::read(setup.folder().join(path)).unwrap())
        .collect()
}

#[tokio::test]
async fn ask_attaches_files_and_saves_those_that_tools_make() {
    let studio = Studio::open().await;
    let setup = studio.setup.clone().file("in/sales.csv", CSV).file("cat.png", png());
    let ran =
        setup.run(&["ask", "Draw", "--file", "in/sales.csv", "--file", "cat.png", "--conversation", "c"], "").await;
    assert_eq!((ran.ok, &*ran.stdout, saved(&setup, &ran.stderr, "errand-files/")), (true, "Done.\n", vec![png()]));
    let files = &setup.start().await.get("/api/conversations/c/messages").await.body["items"][0]["files"];
    assert_eq!(column(files, "name"), json!(["sales.csv", "cat.png"]));

    let ran = setup.run(&["ask", "Draw", "--json", "--save-to", "out/plots"], "").await;
    assert_eq!(saved(&setup, &ran.stderr, "out/plots/"), [png()]);
}

#[tokio::test]
async fn a_file_that_cannot_be_attached_is_named_and_no_model_is_asked() {
    let studio = Studio::open().await;
    let setup = studio.setup.clone().env("ERRAND_MAX_FILE_MIB", 1).file("in/large.bin", noise(2 << 20));
    for (path, cause) in [("missing.csv", "No such file"), ("in", "a folder"), ("in/large.bin", "over 1 MiB")] {
        let ran = setup.run(&["ask", "Hi", "--file", path], "").await;
        assert!(!ran.ok && ran.stderr.contains(&format!("attach {path}")) && ran.stderr.contains(cause), "{ran:?}");
    }
    assert_eq!(studio.model.asked().len(), 0);
}

#[tokio::test]
async fn the_chat_sends_what_is_attached_with_the_next_message() {
    let studio = Studio::open().await;
    let setup = studio.setup.clone().file("my sales.csv", CSV);
    let typed = "/attach my sales.csv\n/attach 'my sales.csv'\n/attach my\\ sales.csv\nDraw\nThanks\n/history\n";
    let ran = setup.run(&["chat", "--conversation", "c"], typed).await;
    assert!(ran.ok && ran.stdout.contains("> Draw\n  + my sales.csv\n"), "{ran:?}");
    assert_eq!(saved(&setup, &ran.stderr, "errand-files/"), [png()]);
    let messages = &setup.start().await.get("/api/conversations/c/messages").await.body["items"];
    assert_eq!(column(&messages[0]["files"], "name"), json!(["my sales.csv", "my sales (2).csv", "my sales (3).csv"]));
    assert_eq!(messages[2]["files"], json!([]));
}
