//! `errand import` and `errand export`.

mod formats;
mod large;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::support::{memory::*, *};

const HELLO: &str = r#"[{"role": "user", "content": "Grüß dich"}, {"role": "assistant", "content": "Hallo"}]"#;

fn hello() -> Vec<(String, String)> {
    vec![("user".into(), "Grüß dich".into()), ("assistant".into(), "Hallo".into())]
}

#[tokio::test]
async fn files_are_read_as_people_save_them() {
    let utf16: Vec<_> = format!("\u{feff}{HELLO}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let setup = (Setup::bare().await)
        .file("in/list/conversation.json", HELLO)
        .file("in/list/memory.json", r#"{"summary": "", "facts": null, "last_summarized_index": 0}"#)
        .file("in/object/conversation.json", format!(r#"{{"created_at": 5, "messages": {HELLO}}}"#))
        .file("in/notepad/conversation.json", format!("\u{feff}{}\r\n", HELLO.replace(", {", ",\r\n{")))
        .file("in/powershell/conversation.json", utf16)
        .file("in/typed/conversation.json", HELLO.replace(r#""user""#, r#""User", "created_at": "Monday", "id": 1"#))
        .file("in/.DS_Store", "")
        .file("in/__MACOSX/list/._conversation.json", "");
    let ran = setup.run(&["import", "in"], "").await;
    assert_eq!((ran.ok, &*ran.stdout), (true, "conversations: 5, new messages: 10, failed: 0\n"), "{ran:?}");
    let errand = setup.start().await;
    for id in ["list", "object", "notepad", "powershell", "typed"] {
        assert_eq!(errand.messages(id).await, hello(), "{id}");
    }
    assert_eq!(errand.memory("list").await["last_summarized_index"], Value::Null, "a blank memory covers nothing");
}

#[tokio::test]
async fn a_bad_file_is_named_and_leaves_nothing_while_the_others_are_imported() {
    let bad: [(&str, &[u8], &str); 7] = [
        ("cut/conversation.json", &HELLO.as_bytes()[..60], "not valid JSON"),
        ("empty/conversation.json", b"", "the file is empty"),
        ("latin/conversation.json", b"[{\"role\": \"user\", \"content\": \"Gr\xfc\xdf\"}]", "not UTF-8"),
        ("role/conversation.json", br#"[{"role": "user", "content": "a"}, {"role": "bot"}]"#, "messages[1].role"),
        ("shape/conversation.json", br#"{"history": []}"#, "expected a list"),
        ("ahead/memory.json", br#"{"summary": "a", "last_summarized_index": 2}"#, "last_summarized_index is 2"),
        ("facts/memory.json", br#"{"facts": "a"}"#, "facts: invalid type"),
    ];
    let setup = ["good", "ahead", "facts"]
        .iter()
        .fold(Setup::bare().await, |it, id| it.file(&format!("in/{id}/conversation.json"), HELLO));
    let setup = bad.iter().fold(setup, |setup, (name, bytes, _)| setup.file(&format!("in/{name}"), bytes));
    let setup = setup.file("in/misnamed/conversation.json.txt", HELLO);
    let ran = setup.run(&["import", "in"], "").await;
    assert!(!ran.ok);
    assert!(ran.stderr.contains("in/misnamed/conversation.json: No such file"));
    for (name, _, cause) in bad {
        assert!(ran.stderr.contains(&format!("in/{name}: {cause}")), "{name}: {}", ran.stderr);
    }
    let listed = setup.start().await.get("/api/conversations").await.expect(200);
    assert_eq!(column(&listed["items"], "conversation_id"), json!(["good"]));
}

#[tokio::test]
async fn importing_again_adds_only_what_is_new_and_never_mixes_two_conversations() {
    let setup = Setup::bare().await;
    let import = async |texts: &[&str]| {
        let setup = setup.clone().file("in/c/conversation.json", json!(dialogue(texts.iter().copied())).to_string());
        setup.run(&["import", "in"], "").await
    };
    for (count, added) in [(2, 2), (2, 0), (3, 1), (1, 0)] {
        assert_eq!(
            import(&["a\0", "b", "c"][..count]).await.stdout,
            format!("conversations: 1, new messages: {added}, failed: 0\n")
        );
    }
    assert!(import(&["a\0", "x", "c", "d"]).await.stderr.contains("its message 1 differs"));
    assert_eq!(setup.start().await.messages("c").await.len(), 3);
}

#[tokio::test]
async fn export_then_import_loses_nothing_whatever_the_id() {
    let long = "語".repeat(128);
    let ids = ["Trip", "trip", "../up", "/root", "a/b", "a_b", "..", ".hidden", "日本 語", &long];
    let model = Provider::answering(|asked| match asked.tool_results().is_empty() {
        _ if asked.is_summary() => notes("So far.", &["A fact"]),
        true => calls("calculator", json!({"expression": "6*7"})),
        false => says("Done."),
    })
    .await;
    let source = Errand::with(&model).await;
    source.append("Trip", numbered(22)).await;
    source.until_summarized("Trip", 11).await;
    for id in ids {
        source.say(id, &format!("About {id}")).await;
    }
    assert_eq!(source.setup.run(&["export", "deep/out"], "").await.stdout, "conversations: 10\n");
    let out = source.setup.folder().join("deep/out");
    assert_eq!((out.read_dir().unwrap().count(), out.parent().unwrap().read_dir().unwrap().count()), (10, 1));
    assert!(out.join("Trip/memory.json").exists() && !out.join("trip").exists());

    let copy = Errand::with(&model).await;
    assert!(copy.setup.run(&["import", out.to_str().unwrap()], "").await.ok);
    let everything = async |errand: &Errand| {
        let mut all = errand.get("/api/conversations").await.expect(200)["items"].as_array().unwrap().clone();
        all.sort_by_key(|conversation| conversation["conversation_id"].to_string());
        // No URL can name `..`.
        for id in ids.iter().filter(|id| **id != "..").map(|id| utf8_percent_encode(id, NON_ALPHANUMERIC).to_string()) {
            let messages = errand.get(&format!("/api/conversations/{id}/messages")).await.expect(200);
            all.extend(["role", "content", "created_at", "partial"].map(|key| column(&messages["items"], key)));
            all.push(errand.memory(&id).await);
        }
        all
    };
    assert_eq!(everything(&copy).await, everything(&source).await);
    copy.say("trip", "And then?").await;
    assert!(model.last_turn().mentions("calculator {\"expression\":\"6*7\"}:\n42"));
}

#[tokio::test]
async fn each_owner_has_conversations_of_their_own() {
    let setup = Setup::bare().await.file("in/c/conversation.json", HELLO);
    assert!(setup.run(&["import", "in", "--owner", "key:shop:ana"], "").await.ok);
    for (owner, count) in [("local", 0), ("key:shop", 0), ("jwt:shop#ana", 0), ("key:shop:ana", 1)] {
        assert_eq!(
            setup.run(&["export", "out", "--owner", owner], "").await.stdout,
            format!("conversations: {count}\n")
        );
    }
}

#[tokio::test]
async fn an_export_names_the_owners_that_it_left_out() {
    let setup = Setup::bare().await.file("in/a/conversation.json", HELLO).file("in/b/conversation.json", HELLO);
    let owners = ["jwt:https://id.example/#ana", "key:shop", "key:shop:ana"];
    assert!(setup.run(&["import", "in", "--owner", owners[0]], "").await.ok);
    assert_eq!(setup.run(&["export", "out", "--owner", owners[0]], "").await.stderr, "");
    for owner in &owners[1..] {
        assert!(setup.run(&["import", "in", "--owner", owner], "").await.ok);
    }

    let left_out = async |args: &[&str]| {
        let ran = setup.run(args, "").await;
        let names = ran.stderr.lines().filter_map(|line| line.trim().strip_suffix(" (conversations: 2)"));
        names.map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(left_out(&["export", "out"]).await, owners);
    assert_eq!(left_out(&["export", "out", "--owner", "shop"]).await, [owners[0], owners[2]]);
}
