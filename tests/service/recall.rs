//! Finding old messages: unasked, through the tool, and through the search route.

mod tool_results;

use crate::support::{memory::*, *};

async fn quiet() -> (Provider, Errand) {
    let model = Provider::summarizing(|_| notes("Small talk.", &[])).await;
    let errand = Errand::with(&model).await;
    (model, errand)
}

#[tokio::test]
async fn a_detail_from_the_first_turn_reaches_the_model_at_turn_200() {
    let (model, errand) = quiet().await;
    errand.say("c", "The bike lock opens with 4417, by the way.").await;
    for turn in 2..200 {
        errand.say("c", &format!("What do you think of song number {turn}? It opens slowly.")).await;
    }
    errand.until_summarized("c", 370).await;
    errand.say("c", "What opens my bike's lock?").await;
    let asked = model.last_turn();
    assert!(asked.mentions("4417"));
    assert_eq!(asked.last_user(), "What opens my bike's lock?");
    assert!(asked.0.to_string().len() < 10_000, "{}", asked.0);
}

#[tokio::test]
async fn words_that_are_common_apart_are_found_where_they_meet() {
    let (model, errand) = quiet().await;
    let chatter =
        (0..1200).map(|n| if n % 2 == 0 { format!("A locker, no. {n}") } else { format!("Some code, no. {n}") });
    let chatter = chatter.flat_map(|text| [text, "Yes.".into(), "Quite.".into()]);
    errand.append("c", ["My locker code is 4417".to_owned()].into_iter().chain(chatter)).await;
    errand.say("c", "What is my locker code?").await;
    assert!(model.last_turn().mentions("4417"));
}

#[tokio::test]
async fn a_run_leaves_a_long_backlog_of_indexing_to_a_job() {
    let (model, errand) = quiet().await;
    let filler = "Nothing much happened. ".repeat(30_000);
    errand.append("c", [&*filler, &filler, &filler, &format!("{filler} The safe opens with 4417. {filler}")]).await;
    errand.say("c", "What opens the safe?").await;
    assert!(!model.last_turn().mentions("4417"), "the run did not wait for the last message to be indexed");
    let jobs = async || (errand.setup.database.number("SELECT count(*) FROM jobs").await == 0).then_some(());
    eventually("the job ends", jobs).await;
    errand.say("c", "What opens the safe?").await;
    assert!(model.last_turn().mentions("4417"));
}

#[tokio::test]
async fn the_tool_searches_its_own_conversation_alone() {
    let model = Provider::answering(|asked| match asked.tool_results().is_empty() {
        true => calls("recall", json!({"query": "wifi password"})),
        false => says("Done."),
    })
    .await;
    let errand = Setup::new(&model).await.env("ERRAND_TOOLS", "recall").start().await;
    errand.append("home", ["What is the wifi password?", "plum-tree-9"]).await;
    errand.append("work", ["Nothing here"]).await;
    let output =
        async |id| errand.say(id, "The wifi password?").await["tool_calls"][0]["output"].as_str().unwrap().to_owned();
    assert!(output("home").await.ends_with("assistant: plum-tree-9"));
    assert!(output("work").await.starts_with("No earlier message"));
    assert!(!model.last_turn().mentions("plum-tree-9"));
}

#[tokio::test]
async fn search_gives_the_best_hits_with_their_neighbours_and_sees_every_message() {
    let (_model, errand) = quiet().await;
    errand.append("c", ["a", "the red kayak", "b", "c", "d", "e", "f", "a red door", "g"]).await;
    assert_eq!(errand.search("c", "kayaks", 50).await, json!([0, 1, 2]));
    assert_eq!(errand.search("c", "red kayak", 1).await, json!([1]));
    assert_eq!(errand.search("c", "red kayak", 3).await, json!([0, 1, 2]));
    assert_eq!(errand.search("c", "red kayak", 50).await, json!([0, 1, 2, 6, 7, 8]));
    assert_eq!(errand.search("c", "canoe", 50).await, json!([]));
    errand.say("c", "I sold the canoe").await;
    assert_eq!(errand.search("c", "canoe", 50).await, json!([8, 9, 10]));

    errand.append("other", ["a canoe", "a kayak"]).await;
    assert_eq!(errand.search("other", "red door", 50).await, json!([]));
    errand.get("/api/conversations/c/search").await.problem(422, "invalid_field");
    errand.get("/api/conversations/c/search?q=a&limit=501").await.problem(422, "invalid_field");
    errand.get("/api/conversations/none/search?q=a").await.problem(404, "conversation_not_found");
}

#[tokio::test]
async fn search_reads_any_script_and_no_syntax() {
    let (_model, errand) = quiet().await;
    let texts = [
        "Le café de Besançon",
        "我的猫叫小白，住在北京。",
        "来週は東京タワーに行きます",
        "Привет из Ёлкино",
        "plain kayak",
    ];
    errand.append("c", texts).await;
    for (query, index) in
        [("CAFE besancon", 0), ("cafe\u{301}", 0), ("猫", 1), ("我的猫叫什么名字？", 1), ("タワー", 2), ("елкино", 3)]
    {
        assert_eq!(errand.search("c", query, 1).await, json!([index]), "{query}");
    }
    for query in
        ["\"kayak", "kayak*", "NOT kayak", "terms:kayak", "(kayak & !x:*", "kayak'); --", "NEAR(kayak", "-kayak\0"]
    {
        assert_eq!(errand.search("c", query, 1).await, json!([4]), "{query}");
    }
    for query in ["", "*", "\"\"", "%", "kay*", "AND OR"] {
        assert_eq!(errand.search("c", query, 5).await, json!([]), "{query}");
    }
}

#[tokio::test]
async fn searches_that_index_at_the_same_time_agree() {
    let model = Provider::scripted([]).await;
    let setup = Setup::new(&model).await.env("CONVERSATION_MEMORY_THRESHOLD", 100_000);
    let replicas = [setup.start().await, setup.start().await];
    replicas[0].append("c", numbered(4500)).await;
    let searches = (0..6).map(|number| replicas[number % 2].search("c", "4321", 9));
    assert_eq!(futures_util::future::join_all(searches).await, vec![json!([4320, 4321, 4322]); 6]);
    assert_eq!(setup.database.number("SELECT count(*) FROM passages").await, 4500);
}

#[tokio::test]
async fn a_name_or_a_number_is_found_in_its_other_spellings() {
    let (_model, errand) = quiet().await;
    let pairs = [
        ("أحمد", "احمد"),
        ("مصطفى", "مصطفي"),
        ("اسلام", "إسلام"),
        ("فَاطِمَة", "فاطمه"),
        ("کریم", "كريم"),
        ("٤٢٧", "427"),
        ("958", "९५८"),
        ("München", "Muenchen"),
        ("Koeln", "Köln"),
        ("Zürich", "zurich"),
        ("Århus", "Aarhus"),
    ];
    errand.append("c", pairs.map(|(text, _)| text)).await;
    for (index, (_, query)) in pairs.iter().enumerate() {
        assert_eq!(errand.search("c", query, 1).await, json!([index]), "{query}");
    }
    assert_eq!(errand.search("c", "428", 1).await, json!([]));
}

#[tokio::test]
async fn searches_agree_on_a_message_that_takes_several_transactions_to_index() {
    let setup = Setup::new(&Provider::scripted([]).await).await;
    let replicas = [setup.start().await, setup.start().await];
    // Each line is one passage.
    let lines: String = (0..800).map(|number| format!("w{number} {}\n", "-".repeat(600))).collect();
    replicas[0].append("c", ["First".to_owned(), lines, "Last".into()]).await;
    let searches = (0..4).map(|number| replicas[number % 2].search("c", "w777", 1));
    assert_eq!(futures_util::future::join_all(searches).await, vec![json!([1]); 4]);
    assert_eq!(setup.database.number("SELECT count(*) FROM passages").await, 802);
}
