//! `errand.toml`, `.env` and the choice of tools.

use crate::support::{tools::*, *};

const EXAMPLE: &str = include_str!("../../errand.example.toml");

/// What `errand serve` prints as it refuses to start.
async fn refusal(setup: Setup) -> String {
    let ran = setup.run(&["serve"], "").await;
    assert!(!ran.ok && !ran.stderr.contains("hunter2"), "{ran:?}");
    ran.stderr
}

async fn listed(app: &Errand, what: &str) -> Value {
    app.get(&format!("/api/{what}")).await.expect(200)["items"].take()
}

#[tokio::test]
async fn a_mistake_stops_start_up_with_its_line_and_key_and_without_its_value() {
    let (setup, nowhere) = (Setup::bare().await.env("SECRET", "hunter2"), DeadEnd::default());
    let setup = setup.env("URL", &nowhere.url).env("TWO_LINES", "hunter2\nmore");
    // The mistake is on the last line of each.
    for (toml, expected) in [
        ("[agents.a]\nmode = 'hunter2'", "agents.a.mode: expected `plan` or `react`"),
        ("[agents.a]\nmax_step = 3", "agents.a.max_step: unknown key"),
        ("[agents.a]\nmax_steps = 51", "agents.a.max_steps: expected a number from 1 to 50"),
        ("[agents.a]\nmax_steps = '${SECRET}'", "agents.a.max_steps: expected a whole number"),
        ("[agents.a]\ntimeout_secs = 0", "agents.a.timeout_secs: expected a number from 1"),
        ("[agents.a]\ntools = 'clock'", "agents.a.tools: expected a list"),
        ("[agents.a]\ntools = ['clock', 'clok']", "agents.a.tools: no tool is named \"clok\""),
        ("[agents.a]\nrequire_tool = true", "agents.a.require_tool: the agent lists no `tools`"),
        ("[agents.a]\ninstructions = \"hunter2", "agents.a.instructions: "),
        ("[agents.a]\ninstructions = “hunter2”", "agents.a.instructions: "),
        ("[agents.a]\nmode = 'plan'\nmode = 'plan'", "duplicate key"),
        ("[agents.a]\nhunter2", "key with no value"),
        ("[agent.a]", "agent: unknown key"),
        ("tools.calculater.approval = true", "tools.calculater: no tool is named \"calculater\""),
        ("tools.t.method = 'GET'", "tools.t.url: missing"),
        ("tools.clock.url = '${URL}'", "tools.clock: another tool has this name"),
        ("tools.'a b'.url = '${URL}'", "tools.a b: providers take only names"),
        ("[tools.t]\nurl = 'shop/?key=${SECRET}'", "tools.t.url: expected a URL"),
        ("[tools.t]\nurl = '${URL}/{id}'", "tools.t.url: each {argument} must be"),
        ("[tools.t]\nurl = '${UNSET}'", "tools.t.url: UNSET is not set"),
        ("[tools.t]\nurl = '${URL}'\nmethod = 'hunter2'", "tools.t.method: expected GET"),
        ("[tools.t]\nurl = '${URL}'\nheaders = 'Bearer hunter2'", "tools.t.headers: expected a table"),
        ("[tools.t]\nurl = '${URL}'\nheaders.Key = '${TWO_LINES}'", "tools.t.headers.Key: a header cannot"),
        ("[tools.t]\nurl = '${URL}'\nheaders.X-User-Id = 'a'", "tools.t.headers.X-User-Id: Errand sets"),
        ("[tools.t]\nurl = '${URL}'\ntimeout_secs = nan", "tools.t.timeout_secs: expected a number"),
        ("[tools.t]\nurl = '${URL}'\nparameters.type = 'string'", "tools.t.parameters.type: expected \"object\""),
        ("[tools.t]\nurl = '${URL}'\nparameters.id = 'string'", "tools.t.parameters: expected a JSON Schema"),
        ("[tools.t]\nurl = '${URL}'\nparameters.properties.a.type = 'text'", "tools.t.parameters: "),
        (
            "[tools.t]\nurl = '${URL}'\nparameters = { required = ['b'], properties.a = {} }",
            "tools.t.parameters.required",
        ),
    ] {
        let said = refusal(setup.clone().config(&format!("# ${{COMMENT}}\n{toml}\n"))).await;
        let place = format!("errand.toml, line {}: ", toml.lines().count() + 1);
        assert!(said.contains(&place) && said.contains(expected), "{toml}\n{said}");
    }
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_by_name() {
    let setup = Setup::bare().await.env("ERRAND_TOOLS", "weather,fetch_url");
    for (name, value) in [
        ("ERRAND_TOOLS", "calculator,wether"),
        ("ERRAND_CONFIG", "missing.toml"),
        ("OPEN_METEO_BASE_URL", "hunter2"),
        ("ERRAND_FETCH_ALLOW", "*"),
    ] {
        assert!(refusal(setup.clone().env(name, value)).await.contains(&format!("{name}: ")), "{name}");
    }
    assert!(refusal(setup.clone().file(".env", "A=1\nhunter2\n")).await.contains(".env, line 2: "));
    assert!(refusal(setup.file(".env", b"A=1\nB=K\xf6ln\n")).await.contains(".env, line 2: not UTF-8"));
}

#[tokio::test]
async fn files_saved_on_windows_read_like_clean_ones_and_a_setting_stays_one_string() {
    let dotenv = "\u{feff}# Mine\r\nexport MOTTO = 'pa$$#\"]\r\n[agents.intruder]' # two lines\r\n";
    let toml = "\u{feff}[agents.a]\r\nmode = 'React'\r\ndescription = \"\"\"\r\nKöln\r\n${MOTTO} $${KEPT}\"\"\"\r\n";
    let utf8 = |text: &str| text.as_bytes().to_vec();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for encode in [utf8, utf16] {
        let app = Setup::bare().await.file(".env", encode(dotenv)).file("errand.toml", encode(toml)).start().await;
        let agents = listed(&app, "agents").await;
        assert_eq!(column(&agents, "name"), json!(["default", "a"]));
        assert_eq!(agents[1]["description"], "Köln\npa$$#\"]\n[agents.intruder] ${KEPT}");
        assert_eq!(agents[1]["mode"], "react");
    }
}

#[tokio::test]
async fn the_example_file_loads_also_with_its_http_tool_switched_on() {
    let (before, tool) = EXAMPLE.split_once("# [tools.refund]").unwrap();
    let tool = tool.split_once("\n\n").unwrap().0.replace("\n# ", "\n");
    let shop = DeadEnd::default();
    let with_tool = format!("{before}[tools.refund]{}", tool.replace("https://shop.example.com", &shop.url));

    for (toml, tools) in [(EXAMPLE, json!(listed_tools_and(&[]))), (&with_tool, json!(listed_tools_and(&["refund"])))] {
        let app = Setup::bare().await.env("SHOP_TOKEN", "token").config(toml).start().await;
        let agents = listed(&app, "agents").await;
        assert_eq!(column(&agents, "name"), json!(["default", "researcher", "tutor"]));
        assert_eq!(agents[0]["tools"], tools);
    }
}

#[tokio::test]
async fn only_tools_that_are_enabled_and_can_work_are_offered() {
    for (enabled, app_id, expected) in [
        (" wolfram, clock,", "", json!(["clock"])),
        ("wolfram,clock", "id", json!(["clock", "wolfram"])),
        ("none", "id", json!([])),
    ] {
        let app = Setup::bare().await.env("ERRAND_TOOLS", enabled).env("WOLFRAM_APP_ID", app_id).start().await;
        assert_eq!(column(&listed(&app, "tools").await, "name"), expected);
    }
}

#[tokio::test]
async fn a_table_can_put_a_built_in_tool_behind_approval() {
    let harness = ToolHarness::start(|setup| setup.config("[tools.clock]\napproval = true")).await;
    harness.will([calls("clock", json!({}))]);
    let run = harness.app.post("/api/agent/call_agent", json!({"user_input": "Time?"})).await.expect(202);
    assert_eq!(column(&run["tool_calls"], "status"), json!(["awaiting_approval"]));
}
