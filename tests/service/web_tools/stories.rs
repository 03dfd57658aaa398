//! Whole requests in the default `plan` mode.

use super::{wolfram::GIF, *};

fn every_service(seen: &Seen) -> Response {
    match seen.uri.path() {
        "/html/" => search::engines(seen),
        "/v1/search" | "/v1/forecast" => weather::open_meteo(seen),
        "/v2/query" | "/plot.gif" => wolfram::wolfram(seen),
        _ => crypto::exchanges(seen),
    }
}

struct Story {
    run: Value,
    asked: Vec<Asked>,
    services: Mock,
    app: Errand,
}

async fn story<const N: usize>(user_input: &str, replies: [Script; N]) -> Story {
    let (services, model) = (serving(every_service).await, Provider::scripted(replies).await);
    let app = services_at(Setup::new(&model).await, &services.url).env("WOLFRAM_APP_ID", "id").start().await;
    let run = app.call(user_input).await;
    assert_eq!((&run["stop_reason"], &run["usage"]["model_calls"]), (&json!("answered"), &json!(N)), "{run}");
    Story { run, asked: model.asked(), services, app }
}

fn step(id: i64, tool: &str, arguments: Value) -> Value {
    json!({"id": id, "description": format!("Use {tool}"), "tool": tool, "arguments": arguments})
}

#[tokio::test]
async fn where_to_go_in_kolkata_depends_on_the_weather() {
    let choose = json!({"id": 2, "description": "Find a place that suits the weather", "depends_on": [1]});
    let Story { run, asked, services, .. } = story(
        "What is the best place to visit in Kolkata, given today's weather?",
        [
            plans(json!([step(1, "weather", json!({"city": "Kolkata"})), choose])),
            calls("web_search", json!({"query": "Kolkata indoor sights"})),
            says("The Indian Museum is indoors."),
            reviews("pass", ""),
            says("It is raining, so visit the Indian Museum."),
        ],
    )
    .await;

    assert_eq!(column(&run["plans"][0]["steps"], "status"), json!(["completed", "completed"]));
    assert_eq!(paths(&services), ["/v1/search", "/v1/forecast", "/html/"]);
    assert!(asked[1].mentions("moderate rain") && asked[2].mentions("/from-duck"));
    assert!(asked[4].mentions("Kolkata, West Bengal, India") && asked[4].mentions("Indian Museum"));
}

#[tokio::test]
async fn a_price_asked_in_german_is_used_by_the_next_step_and_translated() {
    let steps = json!([
        step(1, "crypto_price", json!({"symbol": "Bitcoin"})),
        step(2, "calculator", json!({"expression": "{{step.1.price}} * 2"})),
    ]);
    let Story { run, asked, .. } = story(
        "Was kosten zwei Bitcoin?",
        [
            plans(steps),
            calls("translate", json!({"text": "Two bitcoin cost 194001 USDT.", "target_language": "German"})),
            says("Zwei Bitcoin kosten 194001 USDT.\n"),
            says("Zwei Bitcoin kosten 194001 USDT."),
        ],
    )
    .await;

    assert_eq!(run["tool_calls"][1]["output"], "194001");
    assert_eq!(run["tool_calls"][2]["output"], "Zwei Bitcoin kosten 194001 USDT.");
    assert!(asked[2].tools().is_empty() && asked[2].contents("system")[0].contains("into German"));
    assert_eq!(asked[2].contents("user"), ["Two bitcoin cost 194001 USDT."]);
}

#[tokio::test]
async fn wolfram_solves_a_quadratic() {
    let query = "solve x² − 5x + 6 = 0";
    let Story { run, services, .. } = story(query, [calls("wolfram", json!({"query": query})), says("2 and 3.")]).await;

    assert_eq!(run["tool_calls"][0]["output"], format!("Input: {query}\nResult: x = 2; x = 3\nSum of roots: 5"));
    assert_eq!(paths(&services), ["/v2/query"]);
    assert_eq!(["appid", "output"].map(|name| parameter(&services.seen()[0], name)), ["id", "json"]);
}

#[tokio::test]
async fn the_energy_of_a_falling_mass_is_calculated() {
    let energy = step(1, "calculator", json!({"expression": "5 * 9.81 * 10"}));
    let Story { asked, .. } =
        story("The energy of 5 kg falling 10 m?", [plans(json!([energy])), says("490.5 J.")]).await;
    assert!(asked[1].tool_results()[0].contains("490.5"));
}

#[tokio::test]
async fn a_query_that_wolfram_does_not_understand_is_rephrased() {
    let Story { run, asked, .. } = story(
        "How many people live in France?",
        [
            plans(json!([step(1, "wolfram", json!({"query": "folks over in France"}))])),
            calls("wolfram", json!({"query": "population France"})),
            says("68 million."),
            reviews("pass", ""),
            says("About 68 million."),
        ],
    )
    .await;

    assert!(asked[1].mentions("Did you mean: population France?"));
    assert_eq!(column(&run["tool_calls"], "status"), json!(["error", "ok"]));
    assert_eq!(run["plans"][0]["steps"][0]["attempts"], 2);
}

#[tokio::test]
async fn a_plot_can_be_downloaded() {
    let Story { run, app, .. } =
        story("Plot it", [calls("wolfram", json!({"query": "plot x^2"})), says("Here.")]).await;

    let artifacts = &run["tool_calls"][0]["artifacts"];
    assert_eq!(column(artifacts, "media_type"), json!(["image/gif"]));
    let path = format!("{}/artifacts/{}", client::run_path(&run), artifacts[0]["artifact_id"].as_str().unwrap());
    let picture = app.get(&path).await;
    assert_eq!(picture.headers["content-type"], "image/gif");
    assert_eq!(picture.expect(200).as_str().unwrap().as_bytes(), GIF);
}

#[tokio::test]
async fn a_search_with_the_network_down_still_ends_in_an_answer() {
    let down = DeadEnd::default();
    let model = Provider::answering(|asked| match asked.schema_name() {
        Some(_) => reviews("pass", ""),
        None if asked.mentions("Web search is unavailable") => says("I could not search."),
        None => calls("web_search", json!({"query": "news"})),
    })
    .await;
    let app = services_at(Setup::new(&model).await, &down.url).env("TAVILY_API_KEY", "key").start().await;
    let run = app.call("What is the news?").await;

    assert_eq!((&run["status"], &run["answer"]), (&json!("completed"), &json!("I could not search.")));
    assert_eq!(column(&run["tool_calls"], "status"), json!(["error"]));
}
