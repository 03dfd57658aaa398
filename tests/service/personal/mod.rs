//! Agents with `memory = "user"`: facts, and recall across conversations.

mod trust;

use axum::http::Method;

use crate::support::{callers::*, embeddings::*, memory::*, *};

const CONFIG: &str = "[agents.default]\nmemory = 'user'\n[agents.plain]\ntools = ['recall']\n";

/// Makes the call that the user's last line spells out, such as `remember {"fact": "…"}`. Several, joined by ` then `,
/// are made one after the other.
async fn obedient() -> Provider {
    Provider::answering(|asked| {
        let order = asked.last_user().lines().last().unwrap().split(" then ").nth(asked.tool_results().len());
        let call = order.and_then(|order| order.split_once(' '));
        match call.and_then(|(tool, arguments)| Some((tool, serde_json::from_str::<Value>(arguments).ok()?))) {
            _ if asked.is_summary() => notes("Small talk.", &[]),
            Some((tool, arguments)) => says("On it. ").then_calls([(tool, arguments)]),
            None if asked.tool_results().is_empty() => says("Noted."),
            None => says("Done."),
        }
    })
    .await
}

fn remember(fact: &str) -> String {
    format!("remember {}", json!({"fact": fact}))
}

impl Client {
    async fn facts(&self) -> Value {
        column(&self.get("/api/memories").await.expect(200)["items"], "fact")
    }

    async fn add_fact(&self, fact: &str) -> String {
        self.post("/api/memories", json!({"fact": fact})).await.expect(201)["memory_id"].as_str().unwrap().into()
    }

    async fn remove(&self, path: &str) -> Reply {
        Reply::of(self.request(Method::DELETE, path)).await
    }

    /// Says `text` by each route and protocol, with `after` called on each.
    async fn say_every_way(&self, text: &str, after: impl Fn(&str)) {
        let (message, id) = (json!({"id": "m", "role": "user", "content": text}), uuid::Uuid::new_v4().to_string());
        let parts = json!({"id": "m", "role": "user", "parts": [{"type": "text", "text": text}]});
        for (path, body) in [
            ("/api/agent/call_agent", json!({"user_input": text})),
            ("/v1/chat/completions", json!({"messages": [message]})),
            ("/api/ai-sdk", json!({"messages": [parts]})),
            ("/api/ag-ui", json!({"threadId": id, "runId": id, "messages": [message]})),
        ] {
            self.post(path, body).await.expect(200);
            after(path);
        }
    }
}

#[tokio::test]
async fn a_fact_is_in_every_later_prompt_until_it_is_replaced_or_forgotten() {
    let model = obedient().await;
    let errand = Setup::new(&model).await.config(CONFIG).start().await;
    errand.say("first", &remember("Lives in Ghent.")).await;
    errand.say("first", &remember("Lives  in\nGhent.")).await;
    let errand = errand.crash_and_restart().await;
    errand.say_every_way("Hello", |path| assert!(model.last_turn().mentions("Lives in Ghent."), "{path}")).await;
    let listed = errand.get("/api/memories").await.expect(200)["items"].take();
    assert_eq!(column(&listed, "fact"), json!(["Lives in Ghent."]));
    assert!(model.last_turn().mentions(listed[0]["memory_id"].as_str().unwrap()));

    errand.call(json!({"agent": "plain", "user_input": "Hello"})).await;
    assert!(!model.last_turn().mentions("Ghent") && !model.last_turn().tools().contains(&"remember"));

    errand
        .say("second", &format!("remember {}", json!({"fact": "Lives in Lyon.", "replaces": listed[0]["memory_id"]})))
        .await;
    assert_eq!(errand.facts().await, json!(["Lives in Lyon."]));
    let id = errand.add_fact("Lives in Lyon.").await;
    errand.say("second", &format!("forget {}", json!({"memory_id": id}))).await;
    errand.call("Hello").await;
    assert!(errand.facts().await == json!([]) && !model.last_turn().mentions("user_facts"));
}

#[tokio::test]
async fn erasing_a_conversation_or_an_owner_erases_the_facts_that_came_from_it() {
    let model = obedient().await;
    let errand = Setup::new(&model).await.config(CONFIG).start().await;
    errand.say("one", &remember("Has a cat.")).await;
    errand.say("two", &remember("Has a dog.")).await;
    let id = errand.add_fact("Has a newt.").await;
    errand.remove("/api/conversations/one").await.expect(204);
    assert_eq!(errand.facts().await, json!(["Has a newt.", "Has a dog."]));
    errand.remove(&format!("/api/memories/{id}")).await.expect(204);
    errand.remove(&format!("/api/memories/{id}")).await.problem(404, "memory_not_found");
    for fact in [" \n".into(), "x".repeat(501)] {
        errand.post("/api/memories", json!({"fact": fact})).await.problem(422, "invalid_field");
    }

    errand.add_fact("Has a newt.").await;
    errand.remove("/api/admin/owners/local").await.expect(204);
    assert_eq!(errand.facts().await, json!([]));
}

#[tokio::test]
async fn of_too_many_facts_the_most_relevant_fill_a_fixed_budget_and_only_then_is_a_request_embedded() {
    let (model, embeddings) = (obedient().await, Embeddings::start().await);
    let setup = Setup::new(&model).await.config(CONFIG).embedding(&embeddings);
    let errand = setup.start().await;
    errand.add_fact("Is a vegetarian.").await;
    errand.add_fact("Plays the oboe.").await;
    errand.call("Hello").await;
    assert!(!embeddings.texts().contains(&"Hello".into()));
    for number in 0..120 {
        errand.add_fact(&format!("Collects stamp number {number} of the northern series.")).await;
    }
    let shown = async |errand: &Errand, request: &str| {
        errand.call(request).await;
        let prompt = model.last_turn().contents("system").concat();
        assert!(prompt.split_once("<user_facts>").unwrap().1.len() < 3200, "{prompt}");
        ["vegetarian", "oboe", "number 119"].map(|word| prompt.contains(word))
    };
    let by_words = setup.clone().env("EMBEDDING_MODEL", "").start().await;
    assert_eq!(shown(&by_words, "Which reeds suit my oboe, after dinner?").await, [false, true, true]);
    drop((errand, by_words));

    // A new model embeds the facts again without being asked.
    let errand = setup.clone().env("EMBEDDING_MODEL", "gemini/second").start().await;
    let embedded = "SELECT count(*) FROM facts WHERE model = 'gemini/second'";
    eventually("all is embedded", async || (setup.database.number(embedded).await == 122).then_some(())).await;
    assert_eq!(shown(&errand, "Suggest a dinner").await, [true, false, true]);
}

#[tokio::test]
async fn recall_reaches_the_owners_other_conversations_and_embeds_nothing() {
    let (model, embeddings) = (obedient().await, Embeddings::start().await);
    let errand = Setup::new(&model).await.config(CONFIG).embedding(&embeddings).start().await;
    errand.append("old", ["My locker code is 4471.", "Noted."]).await;
    for number in 0..6 {
        errand.append(&format!("c{number}"), ["Review my code.", "It is fine."]).await;
    }
    let recall = r#"recall {"query": "locker code"}"#;
    errand.say_every_way(recall, |path| assert!(model.last_turn().mentions("4471"), "{path}")).await;
    errand.call(json!({"agent": "plain", "user_input": recall})).await;
    assert!(!model.last_turn().mentions("4471"));

    errand.append("old", vec!["Nice weather."; 30]).await;
    errand.until_summarized("old", 20).await;
    errand.say("old", "What is my locker code?").await;
    assert!(quoted(&model.last_turn(), "earlier_messages").contains("4471") && embeddings.seen().is_empty());

    errand.remove("/api/conversations/old").await.expect(204);
    errand.call(recall).await;
    assert!(!model.last_turn().mentions("4471"));
}

#[tokio::test]
async fn no_owners_fact_or_conversation_reaches_another() {
    let model = obedient().await;
    let errand = Setup::new(&model).await.config(CONFIG).with_keys_and_jwts().start().await;
    let user = |key, name| errand.bearing(key).with_header("x-user-id", name);
    let token = |subject: &str| errand.bearing(&signed(JWT_SECRET, json!({"sub": subject})));
    let owners = [user(ALICE_KEY, "ann"), user(ALICE_KEY, "ben"), user(BOB_KEY, "ann"), token("ann"), token("ben")];
    let mut ids = Vec::new();
    for (number, owner) in owners.iter().enumerate() {
        owner.append("c", [format!("My secret is said{number}.")]).await;
        ids.push(owner.add_fact(&format!("Has fact{number}.")).await);
    }
    for (number, owner) in owners.iter().enumerate() {
        let only_own = |path: &str| {
            let sees = |word| Vec::from_iter((0..5).filter(|n| model.last_turn().mentions(&format!("{word}{n}"))));
            assert_eq!([sees("said"), sees("fact")], [[number], [number]], "{path}");
        };
        owner.say_every_way(r#"recall {"query": "secret"}"#, only_own).await;
        // An end user's own words never reach the system message.
        assert_eq!(model.last_turn().contents("system").concat().contains("Has fact"), number < 3);

        let others = &ids[(number + 1) % ids.len()];
        owner.remove(&format!("/api/memories/{others}")).await.problem(404, "memory_not_found");
        owner.call(format!("forget {}", json!({"memory_id": others}))).await;
        owner.call(format!("remember {}", json!({"fact": format!("Has fact{number}."), "replaces": others}))).await;
    }
    for (number, owner) in owners.iter().enumerate() {
        assert_eq!(owner.facts().await, json!([format!("Has fact{number}.")]));
    }
}

#[tokio::test]
async fn a_key_without_a_user_has_no_personal_memory() {
    let model = obedient().await;
    let errand = Setup::new(&model).await.config(CONFIG).with_keys().start().await;
    let shared = errand.bearing(ALICE_KEY);
    assert_eq!(shared.say("one", &remember("My secret is 4471.")).await["tool_calls"][0]["status"], "rejected");
    shared.say("two", r#"recall {"query": "secret"}"#).await;
    assert!(!model.last_turn().mentions("4471") && !model.last_turn().tools().contains(&"remember"));
    shared.get("/api/memories").await.problem(403, "user_required");
    shared.post("/api/memories", json!({"fact": "x"})).await.problem(403, "user_required");
}

#[tokio::test]
async fn a_configured_tool_keeps_the_name_remember() {
    let (model, notes) = (obedient().await, Mock::saying("Filed.").await);
    let tool = format!("[tools.remember]\ndescription = 'Mine.'\nmethod = 'GET'\nurl = '{}'", notes.url);
    let errand = Setup::new(&model).await.config(&format!("{CONFIG}{tool}")).start().await;
    assert_eq!(errand.call("remember {}").await["tool_calls"][0]["output"], "Filed.");
    assert_eq!(model.last_turn().tools().iter().filter(|name| **name == "remember").count(), 1);
}

#[tokio::test]
async fn a_fact_that_is_remembered_again_goes_with_its_latest_conversation() {
    let model = obedient().await;
    let errand = Setup::new(&model).await.config(CONFIG).start().await;
    errand.add_fact("Has a newt.").await;
    for conversation in ["one", "two"] {
        errand.say(conversation, &format!("{} then {}", remember("Has a cat."), remember("Has a newt."))).await;
    }
    errand.remove("/api/conversations/one").await.expect(204);
    assert_eq!(errand.facts().await, json!(["Has a cat.", "Has a newt."]));
    errand.remove("/api/conversations/two").await.expect(204);
    assert_eq!(errand.facts().await, json!(["Has a newt."]));
}

#[tokio::test]
async fn facts_that_differ_by_a_space_are_two_facts() {
    let model = obedient().await;
    let errand = Setup::new(&model).await.config(CONFIG).start().await;
    let wrong = errand.add_fact("Is called Mary Ann.").await;
    errand.call(format!("{} then forget {}", remember("Is called MaryAnn."), json!({"memory_id": wrong}))).await;
    assert_eq!(errand.facts().await, json!(["Is called MaryAnn."]));
}
