//! Summaries, and what a run is told of its conversation's past.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use ::errand::{
    Config, Engine, Scope,
    domain::{ChatMessage, Owner, Role, RunRequest},
    tools::Registry,
};

use crate::support::{memory::*, *};

#[tokio::test]
async fn past_the_threshold_all_but_the_window_is_summarized_and_counted() {
    let model = Provider::summarizing(|_| notes("They planned a trip.", &["The budget is 900 euros"])).await;
    let errand = Errand::with(&model).await;
    for text in numbered(10) {
        errand.say("c", &text).await;
    }
    let blank = json!({"summary": "", "facts": [], "open_tasks": [], "last_summarized_index": null});
    assert_eq!(errand.memory("c").await, blank);

    errand.say("c", "<10>").await;
    assert_eq!(
        errand.until_summarized("c", 0).await,
        json!({"summary": "They planned a trip.", "facts": ["The budget is 900 euros"],
               "open_tasks": ["Book the ferry"], "last_summarized_index": 11})
    );
    let [summary] = &model.summaries()[..] else { panic!("one summary") };
    assert!(summary.mentions("<5>") && !summary.mentions("<6>"));
    assert_eq!(
        errand.get("/api/conversations/c").await.expect(200)["usage"],
        json!({"model_calls": 12, "input_tokens": 1200, "output_tokens": 120, "cached_tokens": 0, "cost_usd": null})
    );

    errand.post("/api/llm/ask", json!({"conversation_id": "c", "user_input": "Next?"})).await.expect(200);
    let asked = model.last_turn();
    assert!(
        ["They planned a trip.", "900 euros", "Book the ferry"]
            .iter()
            .all(|it| asked.contents("system")[0].contains(it))
    );
    assert_eq!(asked.contents("user"), ["<6>", "<7>", "<8>", "<9>", "<10>", "Next?"]);
}

/// The write-back must neither lose what came meanwhile nor claim to cover it.
#[tokio::test]
async fn a_slow_summary_holds_up_no_reply_and_is_made_by_one_replica() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Provider::summarizing(move |_| notes("So far.", &[]).after(&held)).await;
    let setup = Setup::new(&model).await;
    let replicas = [setup.start().await, setup.start().await];
    replicas[0].append("c", numbered(22)).await;
    gate.until_holding(1).await;
    for turn in 0..4 {
        replicas[turn % 2].say("c", &format!("Meanwhile {turn}")).await;
    }
    assert!(model.last_turn().mentions("<0>"), "what is not yet summarized is still shown");
    assert_eq!(model.summaries().len(), 1);

    gate.open();
    assert_eq!(replicas[1].until_summarized("c", 0).await["last_summarized_index"], 11);
    assert_eq!(replicas[1].messages("c").await.len(), 30);
}

#[tokio::test]
async fn a_failed_empty_or_cut_off_summary_changes_nothing_and_is_tried_again() {
    let stage = Arc::new(AtomicUsize::new(0));
    let now = stage.clone();
    let model = Provider::summarizing(move |_| match now.load(SeqCst) {
        0 => notes("The first.", &["Ana is vegan"]),
        1 => Script::error(400, "no"),
        2 => notes(" ", &[]),
        3 => notes("Cut short.", &[]).finishing("length"),
        4 => says(r#"{"summary": "Broken", "facts": ["a"#),
        5 => says("I would rather not."),
        _ => notes("The second.", &[]),
    })
    .await;
    let errand = Errand::with(&model).await;
    errand.append("c", numbered(22)).await;
    let first = errand.until_summarized("c", 11).await;
    for failure in 1..=5 {
        stage.store(failure, SeqCst);
        errand.append("c", numbered(12)).await;
        let noted = async || (errand.log().matches("a job failed").count() >= failure).then_some(());
        eventually("the summary has failed", noted).await;
        assert_eq!(errand.memory("c").await, first);
    }

    stage.store(6, SeqCst);
    errand.say("c", "Again").await;
    let second = errand.until_summarized("c", 12).await;
    assert_eq!((&second["summary"], &second["facts"]), (&json!("The second."), &json!(["Ana is vegan"])));
    let asked = model.summaries().pop().unwrap();
    assert!(asked.mentions("The first.") && asked.mentions("Ana is vegan"), "the notes are carried forward");
}

#[tokio::test]
async fn every_word_is_shown_to_the_summarizer_in_pieces_that_fit_and_its_notes_are_bounded() {
    let facts: Vec<_> = (0..500).map(|number| format!("Fact number {number}")).collect();
    let reply = json!({"summary": "long ".repeat(5000), "facts": facts, "open_tasks": []}).to_string();
    let model = Provider::summarizing(move |_| says("").delta(json!({"content": reply}))).await;
    let errand = Setup::new(&model).await.env("OPENAI_CONTEXT_TOKENS", 4096).start().await;
    let huge: String = numbered(3000).collect();
    errand.append("c", [huge.clone()].into_iter().chain(std::iter::repeat_n("é".repeat(400), 30))).await;

    let memory = errand.until_summarized("c", 20).await;
    assert!(memory.to_string().len() < 3000, "{memory}");
    let pieces = model.summaries();
    let lines = || pieces.iter().flat_map(|asked| asked.last_user().lines()).filter_map(|line| line.split_once(": "));
    let shown: String = lines().map(|(_, text)| text).filter(|text| !text.starts_with('é')).collect();
    assert_eq!(shown, huge);
    assert_eq!(lines().filter(|(_, text)| text.starts_with('é')).count(), 20);
}

#[tokio::test]
async fn a_long_fact_is_kept_whole_or_cut_between_words_with_a_mark() {
    let fact = format!("{}the amount is 1250000", "Under the lease of the north hall, ".repeat(10));
    let amounts = "1,250,000 ".repeat(2000);
    let reply = json!({"summary": amounts, "facts": [fact, amounts, "Ana is vegan"], "open_tasks": [amounts]});
    let model = Provider::summarizing(move |_| says("").delta(json!({"content": reply.to_string()}))).await;
    let errand = Errand::with(&model).await;
    errand.append("c", numbered(22)).await;
    let memory = errand.until_summarized("c", 11).await;
    assert_eq!((&memory["facts"][0], &memory["facts"][2]), (&json!(fact), &json!("Ana is vegan")));

    errand.say("c", "How much?").await;
    assert!(model.last_turn().mentions(&fact));
    for cut in [&memory["summary"], &memory["facts"][1], &memory["open_tasks"][0]] {
        let cut = cut.as_str().unwrap();
        assert!(cut.ends_with(" 1,250,000 … [cut]") && model.last_turn().mentions(cut), "{cut}");
    }
}

#[tokio::test]
async fn a_summary_that_died_with_its_process_is_made_by_the_next() {
    let (gate, first) = (Gate::default(), AtomicBool::new(true));
    let held = gate.clone();
    let model = Provider::summarizing(move |_| match first.swap(false, SeqCst) {
        true => notes("Never sent.", &[]).after(&held),
        false => notes("Made again.", &[]),
    })
    .await;
    let errand = Setup::new(&model).await.env("ERRAND_LEASE_SECS", 2).start().await;
    errand.append("c", numbered(22)).await;
    gate.until_holding(1).await;
    let errand = errand.crash_and_restart().await;
    assert_eq!(errand.until_summarized("c", 0).await["summary"], "Made again.");
}

#[tokio::test]
async fn a_command_does_not_hang_on_a_summary_and_leaves_it_to_the_next() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Provider::summarizing(move |_| notes("So far.", &[]).after(&held)).await;
    let setup = Setup::new(&model).await.env("CONVERSATION_MEMORY_THRESHOLD", 1).env("CONTEXT_WINDOW_SIZE", 1);
    assert_eq!(setup.run(&["ask", "One", "--conversation", "c"], "").await.stdout, "Noted.\n");
    assert_eq!(model.summaries().len(), 1);
    assert_eq!(setup.database.number("SELECT attempts FROM jobs").await, 0, "an orderly stop is no crash");
    gate.open();
    assert_eq!(setup.start().await.until_summarized("c", 0).await["last_summarized_index"], 0);
}

#[tokio::test]
async fn the_prompt_stays_bounded_when_summaries_keep_failing_or_a_message_is_huge() {
    let model = Provider::summarizing(|_| Script::error(400, "no")).await;
    let errand = Errand::with(&model).await;
    errand.append("many", numbered(5000)).await;
    errand.say("many", "Hello").await;
    let asked = model.last_turn();
    assert!(asked.mentions("<4999>") && asked.mentions("<4600>") && asked.messages().len() < 510);

    let half = "Nothing of note happened that day. ".repeat(15_000);
    errand.append("huge", ["I am Ilse".to_owned(), format!("{half}The safe opens with 7741. {half}")]).await;
    errand.say("huge", "What opens the safe?").await;
    let asked = model.last_turn();
    assert!(asked.mentions("I am Ilse") && asked.mentions("The safe opens with 7741"));
    assert!(asked.0.to_string().len() < 100_000);
}

/// Providers refuse a result whose call was trimmed away, so no window may leave one.
#[tokio::test]
async fn no_cut_in_the_history_parts_a_tool_result_from_its_call() {
    let model = Provider::answering(|asked| match asked.messages().last().unwrap()["role"].as_str() {
        _ if asked.is_summary() => notes("Sums.", &[]),
        Some("tool") => says(&"Done. ".repeat(100)),
        _ => calls_all([("calculator", json!({"expression": "6*7"})), ("clock", json!({}))]),
    })
    .await;
    let setup = Setup::new(&model).await.env("OPENAI_CONTEXT_TOKENS", 2048);
    for window in 0..5 {
        let settings =
            setup.clone().env("CONTEXT_WINDOW_SIZE", window).env("CONVERSATION_MEMORY_THRESHOLD", window + 3);
        let errand = settings.start().await;
        for turn in 0..6 {
            errand.say(&format!("c{window}"), &"Work it out. ".repeat(1 + 9 * turn)).await;
        }
    }
    for asked in model.asked() {
        let mut open = Vec::new();
        for message in asked.messages() {
            match message["role"].as_str() {
                Some("tool") => assert_eq!(open.remove(0), &message["tool_call_id"]),
                _ => assert!(open.is_empty(), "a call has no result: {asked:?}"),
            }
            open.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]));
        }
        assert!(open.is_empty());
    }
}

#[tokio::test]
async fn a_follow_up_sees_what_tools_returned_but_old_output_does_not_pile_up() {
    let count = AtomicUsize::new(0);
    let shop = Mock::start(move |_| {
        std::future::ready(format!("Tracking ZX-{}. {}", count.fetch_add(1, SeqCst), "filler ".repeat(2000)))
    })
    .await;
    let model = Provider::answering(|asked| match (asked.last_user(), asked.tool_results().is_empty()) {
        (_, true) if asked.last_user().starts_with("Look") => calls("order", json!({})),
        ("Look and fail", false) => Script::error(400, "no"),
        _ => says("Done."),
    })
    .await;
    let tool = format!("[tools.order]\ndescription = 'The order.'\nmethod = 'GET'\nurl = '{}'", shop.url);
    let errand = Setup::new(&model).await.config(&tool).start().await;
    for _ in 0..7 {
        errand.say("c", "Look it up").await;
    }
    errand
        .post("/api/agent/call_agent", json!({"conversation_id": "c", "user_input": "Look and fail"}))
        .await
        .expect(502);

    errand.say("c", "And the number?").await;
    let asked = model.last_turn();
    assert!(asked.mentions("ZX-7") && asked.mentions("ZX-6"));
    assert!(asked.0.to_string().len() < 16_000, "eight results are 112 kB");
    assert_eq!(asked.last_user(), "And the number?");
}

#[tokio::test]
async fn a_cancelled_answer_is_shown_as_unfinished() {
    let gate = Gate::default();
    let model = Provider::scripted([says("First, ").then_waits(&gate), says("Second.")]).await;
    let errand = Errand::with(&model).await;
    let mut events = errand.stream(json!({"conversation_id": "c", "user_input": "List them"})).await;
    events.until_text("First,").await;
    errand.post(&format!("{}/cancel", client::run_path(&events.seen[0])), json!({})).await.expect(200);
    errand.say("c", "Go on").await;
    let asked = model.last_turn();
    let [answer] = asked.contents("assistant")[..] else { panic!("one answer") };
    assert!(answer.starts_with("First,") && answer.ends_with("[stopped by the user]"), "{answer}");
}

#[tokio::test]
async fn a_request_with_its_own_history_is_told_nothing_else_and_starts_no_summary() {
    let model = Provider::answering(|asked| match asked.tool_results().is_empty() {
        true => calls("recall", json!({"query": "locker"})),
        false => says("Done."),
    })
    .await;
    let past = json!(dialogue(["My locker is 4417".to_owned()].into_iter().chain(numbered(30)))).to_string();
    let setup =
        Setup::bare().await.file("in/c/conversation.json", past).file("in/c/memory.json", r#"{"summary": "4417"}"#);
    assert!(setup.run(&["import", "in"], "").await.ok);
    let url = format!("{}/v1", model.url);
    let env = [("DATABASE_URL", &*setup.database.url), ("OPENAI_API_KEY", "key"), ("OPENAI_API_BASE_URL", &*url)];
    let env = env.into_iter().chain([("OPENAI_MODEL", "scripted"), ("ERRAND_TOOLS", "recall")]).collect();
    let engine = Engine::open(&Config::from_env(env).unwrap(), Registry::default(), Scope::OwnRuns).await.unwrap();

    let history = Some(vec![ChatMessage { role: Role::User, content: "Hello".into() }]);
    let request = RunRequest { conversation_id: Some("c".into()), history, ..RunRequest::new("Which locker?") };
    engine.start(&Owner::Local, request).await.unwrap().until_stopped().await.unwrap();
    engine.shutdown().await;

    let asked = model.last_turn();
    assert_eq!(asked.contents("user"), ["Hello", "Which locker?"]);
    assert!(!asked.mentions("4417") && !asked.tools().contains(&"recall"));
    assert!(model.summaries().is_empty());
}
