//! Answers that leave a job unfinished are sent back by rule, and good ones cost nothing more.

use crate::support::{protocols::Frames, shop::Orders, tools::ToolHarness, *};

async fn start() -> (ToolHarness, Orders) {
    let orders = Orders::start().await;
    (ToolHarness::start(|setup| orders.join(setup)).await, orders)
}

fn reads(order: &str) -> Script {
    calls("get_order", json!({"order_id": order}))
}

fn cancels(order: &str) -> Script {
    calls("cancel_order", json!({"order_id": order}))
}

/// The answer of a run in which the model gives `replies`, and the number of its model calls.
async fn outcome(harness: &ToolHarness, replies: impl IntoIterator<Item = Script>) -> (String, u64) {
    harness.will(replies);
    let run = harness.app.call("Please cancel my order.").await;
    (run["answer"].as_str().unwrap().to_owned(), run["usage"]["model_calls"].as_u64().unwrap())
}

fn last_told(harness: &ToolHarness) -> String {
    harness.model.asked().last().unwrap().last_user().to_owned()
}

#[tokio::test]
async fn giving_up_at_the_first_failure_is_sent_back_once() {
    let (harness, _orders) = start().await;
    // The first fails with a 404, and the second with an error in a 200.
    for wrong in ["A-9", "A-3"] {
        let replies = [reads(wrong), says("Sorry."), reads("A-1"), says("It is open.")];
        assert_eq!(outcome(&harness, replies).await, ("It is open.".into(), 4));
        assert!(last_told(&harness).starts_with("Your last call failed"));
    }
    let insisting = [reads("A-9"), says("No such order."), says("There is no such order.")];
    assert_eq!(outcome(&harness, insisting).await, ("There is no such order.".into(), 3));
    assert_eq!(outcome(&harness, [reads("A-9"), reads("A-8"), says("None.")]).await, ("None.".into(), 3));
}

#[tokio::test]
async fn a_failed_write_is_not_urged_on_the_model_again() {
    let (harness, orders) = start().await;
    assert_eq!(outcome(&harness, [cancels("A-9"), says("That failed.")]).await, ("That failed.".into(), 2));
    assert_eq!(orders.paths(), ["/cancel/A-9"]);
}

#[tokio::test]
async fn an_answer_that_reports_a_failure_stands_if_no_better_one_comes() {
    let (harness, _orders) = start().await;
    let replies = [reads("A-9"), says("No such order."), Script::error(400, "no")];
    assert_eq!(outcome(&harness, replies).await.0, "No such order.");
}

#[tokio::test]
async fn an_answer_that_only_announces_a_call_is_sent_back() {
    let (harness, _orders) = start().await;
    for announcement in [
        "Let me check that for you.",
        "Let me check if it has shipped.",
        "Sure! I’ll now look up the order. One moment, please.",
        "To find out, I need to use the `get_order` function:",
        "It is open, so I will go ahead and cancel it.",
    ] {
        assert_eq!(outcome(&harness, [says(announcement)]).await, ("Done.".into(), 2), "{announcement}");
        assert!(last_told(&harness).contains("Make the call now"));
    }
}

#[tokio::test]
async fn a_claim_of_an_effect_that_no_call_had_is_sent_back() {
    let (harness, orders) = start().await;
    for claim in [
        "I have cancelled it.",
        "Order A-1 has been successfully canceled.",
        "It was open, so I canceled it.",
        "I have cancelled it, let me know if you need more.",
    ] {
        assert_eq!(outcome(&harness, [reads("A-1"), says(claim)]).await, ("Done.".into(), 3), "{claim}");
        assert!(last_told(&harness).contains("cancel_order has not been called. Make the call now"));
    }
    let mended = [says("I cancelled it."), cancels("A-1"), says("I have cancelled it.")];
    assert_eq!(outcome(&harness, mended).await, ("I have cancelled it.".into(), 3));
    assert_eq!(orders.paths().last().unwrap(), "/cancel/A-1");

    // Neither a write that failed nor an effect that no tool has can be made good by a call.
    for replies in [vec![cancels("A-9"), says("I cancelled it.")], vec![says("I've sent you an email.")]] {
        assert_eq!(outcome(&harness, replies).await.0, "Done.");
        assert!(last_told(&harness).ends_with("no call has done that. Say only what is true."));
    }
}

#[tokio::test]
async fn a_claim_leads_to_no_write_that_was_not_asked_for() {
    let (harness, _orders) = start().await;
    harness.will([reads("A-1"), says("I have cancelled it.")]);
    harness.app.call("Did you cancel A-1?").await;
    assert!(last_told(&harness).ends_with("no call has done that. Say only what is true."));
}

#[tokio::test]
async fn a_good_answer_passes_untouched() {
    let (harness, _orders) = start().await;
    for answer in [
        "Hello! How can I help?",
        "Let me know if I should check anything else.",
        "Shall I cancel it?",
        "I will cancel it as soon as you confirm.",
        "It has shipped, so I will not use cancel_order.",
        "I'll be happy to help with the calculator.",
        "I'll get back to you.",
        "I paid.",
        "Tell me the order's id, and I will look it up.",
        "If you confirm, I will cancel the order.",
        "I have not cancelled it, and it has not been cancelled by anyone else.",
        "No order has been cancelled.",
        "Let me check: 3 times 4 is 12.",
        "In German, say \"I will check the order.\"",
        "I'll use a loop:\n```\n# Now I will check each item.\nfor item in items: print(item)\n```",
        "I have created a poem for you.",
        "The Apollo programme was cancelled in 1972.",
        "Ich habe die Bestellung nicht storniert.",
    ] {
        assert_eq!(outcome(&harness, [says(answer)]).await, (answer.into(), 1));
    }
    let reported = "Order A-2 has been canceled.";
    assert_eq!(outcome(&harness, [reads("A-2"), says(reported)]).await, (reported.into(), 2));

    harness.will([cancels("A-1"), says("I cancelled it."), says("Yes, it has been cancelled.")]);
    for question in ["Cancel A-1.", "Is it done?"] {
        let run = harness.app.call(json!({"user_input": question, "conversation_id": "c"})).await;
        assert!(run["answer"].as_str().unwrap().contains("cancelled"), "{run}");
    }
}

#[tokio::test]
async fn without_reflection_every_answer_stands() {
    let (harness, _orders) = start().await;
    harness.will([says("Let me check.")]);
    assert_eq!(harness.app.call(json!({"user_input": "Go", "reflection": "off"})).await["answer"], "Let me check.");
}

#[tokio::test]
async fn a_client_that_cannot_take_text_back_gets_the_rest_of_the_job() {
    let (harness, _orders) = start().await;
    let request = json!({"model": "default", "stream": true, "messages": [{"role": "user", "content": "Go"}]});
    for (replies, expected) in [
        (vec![says("Let me check."), reads("A-1"), says("Open.")], "Let me check.\n\nOpen."),
        (vec![reads("A-9"), says("Sorry."), reads("A-1"), says("Open.")], "Open."),
        (vec![reads("A-9"), says("Sorry."), Script::error(400, "no")], "Sorry."),
    ] {
        harness.will(replies);
        let frames = Frames::post(&harness.app, "/v1/chat/completions", request.clone()).await.finish().await;
        assert_eq!(frames.joined("/choices/0/delta/content"), expected);
        assert_eq!(frames.joined("/error/message"), "");
    }
}

#[tokio::test]
async fn the_model_is_told_what_tools_return_and_where_a_value_belongs() {
    let (harness, _orders) = start().await;
    outcome(&harness, [calls("get_order", json!({"email": "ada@example.com"})), reads("ada")]).await;
    let asked = harness.model.asked().pop().unwrap();
    let [rejected, failed] = asked.tool_results()[..] else { panic!("two calls were made") };
    assert!(rejected.contains("It takes {order_id: string}. `email` is an argument of find_customer."), "{rejected}");
    assert!(failed.ends_with("[That may be no order_id. Call find_customer to get one.]"), "{failed}");

    let tools = asked.0["tools"].to_string();
    assert!(tools.contains("Returns: status, items.0.sku.") && tools.contains("A plan has no conditions"), "{tools}");
}
