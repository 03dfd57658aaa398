//! The user and the assistant speak in turns, whatever happened before.

use ::errand::{
    domain::{FileRef, Part},
    llm::{Message, Model, Prompt},
};

use super::{always, hello, library_chain};
use crate::support::*;

#[tokio::test]
async fn a_conversation_goes_on_after_a_tool_turn_a_failed_turn_and_an_empty_reply() {
    let add = || calls("calculator", json!({"expression": "1 + 1"}));
    let replies = [add(), says("Two."), Script::error(400, "No"), add(), says(""), says("Two again.")];
    let model = Provider::scripted(replies).await;
    let errand = Errand::with(&model).await;

    for (input, status) in [("Add", 200), ("Fail", 502), ("Add again", 200)] {
        errand.post("/api/agent/call_agent", json!({"user_input": input, "conversation_id": "c"})).await.expect(status);
    }

    assert_eq!((model.refusals(), model.seen().len()), (vec![], 6));
    assert_eq!(model.asked()[3].last_user(), "Add again");
}

#[tokio::test]
async fn any_history_is_sent_in_turns_and_loses_no_text() {
    let model = always(says("Fine.")).await;
    let chain = library_chain(&model);
    let messages = [
        Message::User("u".into()),
        Message::Assistant("a".into()),
        Message::User(" ".into()),
        Message::Assistant("".into()),
    ];

    for choice in 0..4usize.pow(3) {
        let history: Vec<_> = [choice % 4, choice / 4 % 4, choice / 16].map(|at| messages[at].clone()).into();
        let prompt =
            Prompt { history: history.clone().into(), recalled: (choice % 3 == 0).then(|| "r".into()), ..hello() };
        chain.complete(&prompt, &()).await.unwrap();

        let asked = model.asked().pop().unwrap();
        for (role, text, message) in [("user", "u", &messages[0]), ("assistant", "a", &messages[1])] {
            let sent = asked.contents(role).into_iter().filter(|sent| *sent == text).count();
            assert_eq!(sent, history.iter().filter(|it| *it == message).count());
        }
    }
    assert_eq!(model.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_file_is_named_in_one_line() {
    let model = always(says("Fine.")).await;
    let file = FileRef { file_id: uuid::Uuid::nil(), name: "cat\n.csv".into(), media_type: "text/csv".into() };
    let question: ::errand::domain::Content = [Part::Text("Look".into()), Part::File(file)].into_iter().collect();

    library_chain(&model).complete(&Prompt::new("Be brief.", question, hello().deadline), &()).await.unwrap();

    assert_eq!(model.asked()[0].last_user(), "Look\n[Attached: cat .csv (text/csv)]");
}

#[tokio::test]
async fn a_template_with_only_two_roles_gets_the_rest_as_text() {
    let model = Provider::answering(|asked| match asked.last_user() {
        _ if !asked.contents("system").is_empty() => Script::error(400, "System role not supported"),
        _ if !asked.tool_results().is_empty() => Script::error(500, "Conversation roles must alternate user/assistant"),
        "Observation: 42" => says("Final Answer: It is 42."),
        _ => calls("calculator", json!({"expression": "6 * 7"})),
    })
    .await;

    assert_eq!(Errand::with(&model).await.call("Multiply").await["answer"], "It is 42.");
    assert_eq!(model.refusals(), [""; 0]);
}
