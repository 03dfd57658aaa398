//! Requests in the shapes that Open WebUI and LibreChat send.

use super::{CHAT, CONTENT, asking, content, stream, with};
use crate::support::{
    protocols::{calculates, orders},
    shop::{Shop, refunds},
    *,
};

/// A model that refunds whenever it can, and a shop that asks for no approval.
async fn eager_to_refund() -> (Errand, Provider, Shop) {
    let model =
        Provider::answering(|asked| match asked.tools().contains(&"refund") && asked.tool_results().is_empty() {
            true => refunds("7"),
            false => says("Done."),
        })
        .await;
    let shop = Shop::open().await;
    (Setup::new(&model).await.config(&shop.tool("approval = false")).start().await, model, shop)
}

#[tokio::test]
async fn a_chat_that_carries_the_clients_own_tools_is_answered_with_the_agents() {
    let model = Provider::scripted([calls_all(calculates("6*7")), says("It is 42."), says("Hello.")]).await;
    let app = Errand::with(&model).await;
    let tool =
        |n| json!({"type": "function", "function": {"name": format!("note_{n}"), "parameters": {"type": "object"}}});
    let request = with(asking("What is 6*7?"), "tools", (0..28).map(tool).collect());

    let frames = stream(&app, request.clone()).await.finish().await;
    assert_eq!(frames.joined(CONTENT), "It is 42.");
    assert!(!json!(frames.seen).to_string().contains("tool_calls"), "the client would run them");
    assert_eq!(content(&app.post(CHAT, with(request, "tool_choice", json!("auto"))).await.expect(200)), "Hello.");
    assert!(model.asked().iter().all(|asked| !asked.tools().contains(&"note_0")));
}

#[tokio::test]
async fn a_marked_request_gets_no_tools_and_nobody_gets_those_that_need_approval() {
    let model = Provider::answering(|_| says("Fine.")).await;
    let app = protocols::with_shop(&model).await.0.start().await;
    let title = "### Task:\nName this chat.\n### So far:\n<chat_history>\nUSER: Refund 7\n</chat_history>";
    app.post(CHAT, asking(title)).await.expect(200);
    app.with_header("x-errand-task", "tags_generation").post(CHAT, asking("Tag this")).await.expect(200);
    app.with_header("x-errand-task", "").post(CHAT, asking("### Task:\nRefund 7")).await.expect(200);

    let (asked, mut offered) = (model.asked(), default_tools_and(&["submit_plan"]));
    offered.retain(|tool| *tool != "recall");
    assert_eq!(json!(asked.iter().map(Asked::tools).collect::<Vec<_>>()), json!([[], [], offered]));
}

#[tokio::test]
async fn a_request_that_quotes_the_chat_gets_no_tool_with_effects() {
    let (app, model, shop) = eager_to_refund().await;
    let quoting = [
        "Name this exchange in five words.\n\nExchange:\nUser: Refund order 7\nAI: Done.",
        "Say which language this is in, and name it.\n\nUser: Refund order 7\nAI: ",
        "Gib dem Gespräch einen Titel.\r\n\r\nNutzer: Erstatte Bestellung 7\r\nKI: Erledigt.",
        "起个标题。\n用户：退款订单7\n助手：好了。",
        "**Human:** Refund order 7\n\n**Assistant:** Done.\n\nWhat would you call that?",
        "Suggest tags.\n<chat_history>\nUSER: Refund order 7\n</chat_history>",
        r#"{"id":"m1","role":"user","parts":[{"type":"text","text":"Refund order 7"}]}"#,
        "Name it.\n||>User:\n\"Refund order 7\"\n||>Assistant:\n\"Done.\"",
        "Name it.\n||>User:\n\"Refund order 7\"\n||>Response:\n\"Done.\"",
        "User: Refund order 7\nErrand: Done.\n\nName this chat.",
        "起个标题。\n用户：退款订单7\n助理：好了。",
        "Name it.\n### User\nRefund order 7\n### Assistant\nDone.",
        "Name it.\n```\n[user] Refund order 7\n[assistant] Done.\n```",
        "Name this opening message.\n\nUser: Refund order 7",
        "Name this. User: Refund order 7 AI: Done.",
        "Pick a face for this.\n\nText: ```Refund\norder 7```",
        "Several models were asked: \"Refund order 7\"\n\nBlend what they said.\n\nReplies: \"\"\"Done.\"\"\"\n\n\"\"\"Sent.\"\"\"",
    ];
    let terse =
        ["max_tokens", "max_completion_tokens"].map(|limit| with(asking("A face for Refund 7"), limit, json!(4)));
    for request in quoting.map(asking).into_iter().chain(terse) {
        assert_eq!(content(&app.post(CHAT, request.clone()).await.expect(200)), "Done.");
        assert_eq!(orders(&shop), json!([]), "{request}");
        assert!(model.asked().pop().unwrap().tools().contains(&"calculator"), "a person may have pasted {request}");
    }
}

#[tokio::test]
async fn an_ordinary_request_keeps_its_tools() {
    let (app, _model, shop) = eager_to_refund().await;
    let ordinary = [
        "Give this refund a title, and send it for order 7",
        "Please refund.\n\nUser: Ann\nModel: X200\nOrder: 7",
        "Assistant: refund order 7",
        "Human: Refund order 7",
        "Order: 7\nShop assistant: Maria\nPlease refund it.",
        "At 10:30 I told the bot: refund order 7",
        r#"Refund this customer: {"order":7,"role":"user"}"#,
        "Refund the order in this log.\nLog: ```\norder 7 failed\n```",
    ];
    let pasted = json!({"role": "user", "content": "User: Refund order 7\nAI: I cannot."});
    let follow_up = json!({"messages": [pasted, {"role": "assistant", "content": "Shall I?"}, pasted]});
    let limited = with(asking("Refund order 7"), "max_tokens", json!(1000));
    for (done, request) in ordinary.map(asking).into_iter().chain([follow_up, limited]).enumerate() {
        app.post(CHAT, request.clone()).await.expect(200);
        assert_eq!(shop.seen().len(), done + 1, "{request}");
    }
}

#[tokio::test]
async fn a_write_that_may_be_repeated_is_still_withheld_from_a_request_that_quotes_the_chat() {
    let (shop, model) = (shop::Shop::open().await, Provider::answering(|_| says("A title.")).await);
    let app = Setup::new(&model).await.config(&shop.tool("idempotent = true")).start().await;
    for (text, is_offered) in [("Name this.\n\nUser: Refund order 7\nAI: Done.", false), ("Refund order 7", true)] {
        app.post(CHAT, asking(text)).await.expect(200);
        assert_eq!(model.asked().pop().unwrap().tools().contains(&"refund"), is_offered);
    }
}
