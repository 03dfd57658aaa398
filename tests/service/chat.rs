//! `errand chat`, from a pipe and on a pseudo-terminal, and shell completions.

use crate::support::{protocols::*, terminal::Terminal, *};

const HOSTILE: &str = "a\x1b]52;c;ZXZpbA==\x07b\x1b[2Jc\u{9b}31md\re&#27;[2Jf\u{202e}g";

#[tokio::test]
async fn from_a_pipe_only_answers_go_to_standard_output() {
    let script = [says("Let me see.").then_calls(calculates("6*7")), says("It is **42**."), says("A file.")];
    let model = Provider::scripted(script).await;
    let ran = Setup::new(&model).await.run(&[], "\u{feff}6 times 7?\r\n\n/etc/hosts is what?\n/exit\nNot sent\n").await;

    assert!(ran.ok, "{ran:?}");
    assert_eq!((&*ran.stdout, &*ran.stderr), ("It is **42**.\nA file.\n", "Let me see.\n✓ calculator(6*7) → 42\n"));
    let asked = model.asked();
    assert_eq!((asked[2].contents("user")[0], asked[2].last_user()), ("6 times 7?", "/etc/hosts is what?"));
}

#[tokio::test]
async fn a_conversation_is_shared_with_a_running_service() {
    let model = Provider::answering(|asked| says(&format!("Heard {}.", asked.last_user()))).await;
    let app = Errand::with(&model).await;
    app.call(json!({"user_input": "one", "conversation_id": "c"})).await;
    let ran = app.setup.run(&["chat", "--conversation", "c"], "two\n/history\n/clear\n/history\nthree\n").await;

    let history = "> one\nHeard one.\n\n> two\nHeard two.\n\n";
    assert_eq!(ran.stdout, format!("Heard two.\n{history}Nothing has been said yet.\nHeard three.\n"));
    assert_eq!(app.messages("c").await.len(), 4);
    assert_eq!(app.setup.run(&["chat", "--continue"], "/history").await.stdout, "> three\nHeard three.\n\n");
}

#[tokio::test]
async fn commands_ask_no_model_and_a_failure_does_not_end_the_chat() {
    let model = Provider::answering(|_| Script::error(401, "no")).await;
    let ran = with_shop(&model).await.0.run(&["chat"], "Hello\n/nonsense\n/memory\n/tools\n/help\n").await;

    assert!(!ran.ok && ran.stderr.contains("OPENAI_API_KEY") && ran.stderr.contains("no command /nonsense"), "{ran:?}");
    for expected in ["There is no summary yet", "refund        (asks first) Refund.", "/exit"] {
        assert!(ran.stdout.contains(expected), "{ran:?}");
    }
    assert_eq!(model.asked().len(), 1);
}

#[tokio::test]
async fn memory_shows_the_summary() {
    let model = Provider::answering(|asked| match asked.schema_name() {
        Some(_) => says(r#"{"summary": "They met.", "facts": ["Ann likes tea"], "open_tasks": []}"#),
        None => says("Noted."),
    })
    .await;
    let setup = Setup::new(&model).await.env("CONVERSATION_MEMORY_THRESHOLD", 3).env("CONTEXT_WINDOW_SIZE", 2);
    let app = setup.start().await;
    for text in ["I am Ann", "I like tea"] {
        app.call(json!({"user_input": text, "conversation_id": "c"})).await;
    }
    let shown = async || Some(setup.run(&["chat", "-c"], "/memory").await.stdout).filter(|it| it.contains("Summary"));
    assert_eq!(eventually("there is a summary", shown).await, "# Summary\nThey met.\n\n# Facts\n- Ann likes tea\n\n");
}

#[tokio::test]
async fn from_a_pipe_only_a_yes_approves() {
    let model = Provider::answering(|asked| match (asked.last_user(), asked.tool_results().len()) {
        (order, 0) => shop::refunds(order),
        _ => says("Done."),
    })
    .await;
    let (setup, shop) = with_shop(&model).await;
    let ran = setup.run(&["chat"], "a\nn\nb\nc\nyes\nd\n").await;
    assert_eq!((ran.stdout, orders(&shop)), ("Done.\n".repeat(4), json!(["c"])));
}

#[tokio::test]
async fn control_sequences_never_reach_the_terminal() {
    let plan = json!([{"id": 1, "description": HOSTILE, "tool": "refund", "arguments": {"order": HOSTILE}}]);
    let model = Provider::scripted([plans(plan), says(&format!("{HOSTILE} The end."))]).await;
    let (setup, _shop) = with_shop(&model).await;
    let mut chat = Terminal::start(&setup, 24, 200);
    chat.ask("Go").await;
    chat.until("Allow?").await;
    assert!(chat.text().contains(r"\u001b[2Jc\u009b31md\re&#27;[2Jf\u202eg"), "{}", chat.text());
    chat.press("y\r");
    chat.until("The end.").await;
    for sequence in ["\x1b]", "\x07", "\x1b[2J", "\u{9b}", "d\re", "\u{202e}"] {
        assert!(!chat.raw().contains(sequence), "{sequence:?}");
    }
}

#[tokio::test]
async fn ctrl_c_cancels_the_run_and_not_the_chat() {
    let model = Provider::scripted([says("Once upon ").then_waits(&Gate::default()), says("Still here.")]).await;
    let mut chat = Terminal::start(&Setup::new(&model).await.env("NO_COLOR", 1), 24, 80);
    chat.ask("A story").await;
    chat.until("Once upon").await;
    chat.press("\x03");
    chat.ask("Hello?").await;
    chat.ask("/exit").await;

    assert!(chat.exited().await.success());
    assert!(chat.text().contains("> A story\nOnce upon\n! Cancelled.\n\n> Hello?\nStill here.\n"), "{}", chat.text());
    assert!(!chat.has_styles());
}

#[tokio::test]
async fn a_plan_is_ticked_off_in_place_and_void_text_is_erased() {
    let (step, answer) = (Gate::default(), Gate::default());
    let plan = json!([
        {"id": 1, "description": "Multiply", "tool": "calculator", "arguments": {"expression": "6*7"}},
        {"id": 2, "description": "Put the product in a good many words", "depends_on": [1]},
    ]);
    let broken = says("A wrong answer of more than one line ").then_waits(&answer).cut_off();
    let first = Provider::scripted([plans(plan), says("Forty-two").after(&step), reviews("pass", ""), broken]).await;
    let second = Provider::scripted([says("It is *forty-two*.")]).await;
    let mut chat = Terminal::start(&Setup::new(&second).await.provider("GROQ", &first), 24, 30);
    chat.ask("Go").await;
    chat.until("● Put the").await;
    step.open();
    chat.until("one line").await;
    answer.open();
    chat.until("It is forty-two.").await;

    let checklist =
        "> Go\nPlan: the goal\n  ✓ Multiply\n    ✓ calculator(6*7) → 42\n  ✓ Put the product in a good…\n! groq";
    assert!(chat.text().contains(checklist) && !chat.text().contains("wrong"), "{}", chat.text());
    assert!(chat.has_styles());
}

#[tokio::test]
async fn an_answer_taller_than_the_screen_is_written_once() {
    let lines: String = (1..=30).map(|n| format!("Line {n}.\n")).collect();
    let model = Provider::scripted([says(&lines).paced(std::time::Duration::from_millis(10))]).await;
    let mut chat = Terminal::start(&Setup::new(&model).await, 6, 80);
    chat.ask("Count").await;
    chat.ask("/exit").await;
    assert!(chat.text().contains(&format!("> Count\n{lines}\n>")), "{}", chat.text());
}

#[tokio::test]
async fn keys_pressed_before_the_question_do_not_approve() {
    let gate = Gate::default();
    let model = Provider::scripted([shop::refunds("a").after(&gate), says("Left alone.")]).await;
    let (setup, shop) = with_shop(&model).await;
    let mut chat = Terminal::start(&setup, 24, 80);
    chat.ask("Go").await;
    gate.until_holding(1).await;
    chat.press("y\r");
    gate.open();
    chat.until("Allow?").await;
    chat.press("too old\r");
    chat.until("Left alone.").await;
    assert!(shop.seen().is_empty() && model.asked()[1].mentions("too old"));
}

#[tokio::test]
async fn completions_name_the_commands() {
    let setup = Setup::bare().await;
    for shell in ["bash", "zsh", "fish"] {
        let ran = setup.run(&["completions", shell], "").await;
        assert!(ran.ok && ran.stdout.contains("serve") && ran.stdout.contains("conversation"), "{shell}");
    }
}

#[tokio::test]
async fn a_log_line_cannot_steer_the_terminal() {
    let model = Provider::scripted([]).await;
    let server = r#"[mcp.loud]
        command = "sh"
        args = ["-c", 'printf "before\033]0;title\007after\n" >&2; sleep 1']
        wait_secs = 0.1"#;
    let setup = Setup::new(&model).await.config(server).env("RUST_LOG", "mcp_server=debug");
    let terminal = Terminal::start(&setup, 24, 80);
    terminal.until("after").await;
    assert!(!terminal.raw().contains("\x1b]") && !terminal.raw().contains('\x07'), "{:?}", terminal.raw());
}
