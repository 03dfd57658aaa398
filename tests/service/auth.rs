//! Who may call, and that owners are kept apart.

mod end_users;

use std::sync::{Arc, Mutex};

use axum::{Json, http::Method};
use jsonwebtoken::{Algorithm, EncodingKey, Header, encode, get_current_timestamp, jwk::Jwk};

use crate::support::{
    callers::{ALICE_KEY, BOB_KEY, JWT_SECRET, claims, signed},
    client::run_path,
    shop::{Shop, refunds},
    *,
};

const PUBLIC: [&str; 3] = ["/healthz", "/openapi.json", "/readyz"];

async fn model() -> Provider {
    Provider::answering(|_| says("Hi.")).await
}

/// Every operation in the service's own document, with the path as it is written there.
async fn operations(app: &Client) -> Vec<(Method, String, Value)> {
    let document = app.get("/openapi.json").await.expect(200);
    let mut all = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            all.push((method.to_uppercase().parse().unwrap(), path.clone(), operation.clone()));
        }
    }
    all
}

/// A request that would succeed for the owner of `run`.
fn request_about(client: &Client, run: &Value, method: &Method, path: &str) -> reqwest::RequestBuilder {
    let body = match path.rsplit('/').next().unwrap() {
        "{call_id}" => json!({"approve": true}),
        _ => json!({"messages": [{"role": "user", "content": "Hi"}]}),
    };
    let path = path
        .replace("/api/runs/{id}", &run_path(run))
        .replace("/files/{id}", &format!("/files/{}", run["run_id"].as_str().unwrap()))
        .replace("{id}", "private")
        .replace("{call_id}", run["tool_calls"][0]["call_id"].as_str().unwrap())
        .replace("{artifact_id}", run["run_id"].as_str().unwrap())
        .replace("/search", "/search?q=refund");
    let request = client.request(method.clone(), &path);
    if method == Method::POST { request.json(&body) } else { request }
}

#[tokio::test]
async fn every_route_needs_credentials_and_hides_another_owners_ids() {
    let (shop, model) = (Shop::open().await, Provider::scripted([refunds("A")]).await);
    let app = Setup::new(&model).await.with_keys().config(&shop.tool("approval = true")).start().await;
    let ann = app.bearing(ALICE_KEY).with_header("x-user-id", "ann");
    let request = json!({"user_input": "Refund it", "conversation_id": "private"});
    let run = ann.post("/api/agent/call_agent", request).await.expect(202);
    let artifact = "INSERT INTO files (id, owner, name, media_type, bytes, created_at)
                    SELECT id, owner, 'a.png', 'image/png', 0, 0 FROM runs;
                    INSERT INTO conversation_files (conversation, turn, file, name, run)
                    SELECT conversation, turn, id, 'a.png', id FROM runs";
    app.setup.database.execute(artifact).await;
    let others = [
        app.bearing(ALICE_KEY),
        app.bearing(ALICE_KEY).with_header("x-user-id", "Ann"),
        app.bearing(BOB_KEY).with_header("x-user-id", "ann"),
    ];

    let mut public = Vec::new();
    for (method, path, operation) in operations(&app).await {
        let ask = async |client: &Client| Reply::of(request_about(client, &run, &method, &path)).await;
        let anonymous = ask(&app).await;
        assert_eq!(anonymous.status != 401, operation["security"] == json!([{}]), "{method} {path} is documented");
        if anonymous.status != 401 {
            public.push(path);
            continue;
        }
        assert_eq!(anonymous.headers["www-authenticate"], "Bearer");
        assert_eq!(ask(&app.bearing(&ALICE_KEY[1..])).await.status, 401, "{method} {path}");
        let is_about_an_id = path.starts_with("/api/") && path.contains("{id}");
        for other in &others {
            if path.starts_with("/api/admin/") {
                assert_eq!(ask(other).await.status, 403, "{method} {path}");
            } else if method == Method::POST && path.ends_with("/messages") {
                // Appending is a first use, which makes a conversation of the caller's own.
                ask(other).await.expect(200);
                assert_eq!(other.messages("private").await.len(), 1);
                Reply::of(other.request(Method::DELETE, "/api/conversations/private")).await.expect(204);
            } else if path == "/api/ai-sdk/{id}/stream" {
                // That protocol's word for a chat with nothing to resume.
                assert_eq!(ask(other).await.status, 204);
            } else if is_about_an_id {
                // A key without a user has no personal memory at all.
                let reply = ask(other).await;
                assert!(reply.status == 404 || reply.body["code"] == "user_required", "{method} {path}");
            } else if method == Method::GET {
                let body = ask(other).await.body.to_string();
                assert!(!body.contains("private") && !body.contains("Refund it"), "{path}: {body}");
            }
        }
        if !path.starts_with("/api/admin/") && is_about_an_id && method == Method::GET {
            assert_eq!(request_about(&ann, &run, &method, &path).send().await.unwrap().status(), 200, "{path}");
        }
    }
    public.sort();
    assert_eq!(public, PUBLIC);
    assert_eq!(ann.get(&run_path(&run)).await.expect(200)["status"], "awaiting_approval");
    assert_eq!(ann.messages("private").await.len(), 1);
    assert_eq!((shop.seen().len(), model.asked().len()), (0, 1));
}

#[tokio::test]
async fn two_owners_may_use_the_same_conversation_id_and_idempotency_key() {
    let model = model().await;
    let app = Setup::new(&model).await.with_keys().start().await;
    for (user, text) in [("ann", "One"), ("ben", "Two")] {
        let client = app.bearing(ALICE_KEY).with_header("x-user-id", user).with_header("idempotency-key", "same");
        client.call(json!({"user_input": text, "conversation_id": "c"})).await;
        assert_eq!(client.messages("c").await, [("user".into(), text.into()), ("assistant".into(), "Hi.".into())]);
    }
    assert!(!model.asked()[1].mentions("One"));

    let alice = app.bearing(ALICE_KEY);
    for user in ["", &"x".repeat(257)] {
        alice.with_header("x-user-id", user).get("/api/runs").await.problem(422, "invalid_field");
    }
    let twice = alice.request(Method::GET, "/api/runs").header("x-user-id", "ann").header("x-user-id", "ben");
    Reply::of(twice).await.problem(422, "invalid_field");
}

#[tokio::test]
async fn the_events_token_opens_one_runs_events_on_any_replica_and_nothing_else() {
    let model = model().await;
    let setup = Setup::new(&model).await.with_keys();
    let (app, replica) = (setup.start().await, setup.start().await);
    let (run, other) = (app.bearing(ALICE_KEY).call("One").await, app.bearing(ALICE_KEY).call("Two").await);
    let url = run["events_url"].as_str().unwrap();
    assert_eq!(Events::open(replica.request(Method::GET, url)).await.finish().await["answer"], "Hi.");

    let token = url.split_once("token=").unwrap().1;
    app.get(&format!("{}/events?token={token}", run_path(&other))).await.problem(401, "invalid_token");
    app.get(&url.replace("token=", "token=1")).await.problem(401, "invalid_token");
    assert_eq!(app.get(&format!("{}?token={token}", run_path(&run))).await.status, 401);
    assert_eq!(app.bearing(token).get(&run_path(&run)).await.status, 401);
}

#[tokio::test]
async fn an_agent_is_only_for_its_callers() {
    let model = model().await;
    let app = Setup::new(&model).await.with_keys().config("[agents.tutor]\ncallers = ['alice']").start().await;
    let request = json!({"user_input": "Hi", "agent": "tutor"});
    app.bearing(ALICE_KEY).call(request.clone()).await;
    let bob = app.bearing(BOB_KEY);
    assert!(!bob.post("/api/runs", request).await.problem(422, "invalid_field").contains("tutor"));
    assert_eq!(column(&bob.get("/api/agents").await.expect(200)["items"], "name"), json!(["default"]));
}

#[tokio::test]
async fn a_jwt_names_its_owner_only_if_every_claim_holds() {
    let model = model().await;
    let app = Setup::new(&model).await.with_keys_and_jwts().start().await;
    let now = get_current_timestamp();
    let run = run_path(&app.bearing(&signed(JWT_SECRET, json!({}))).call("Hi").await);
    app.bearing(&signed(JWT_SECRET, json!({"nbf": now + 10}))).get(&run).await.expect(200);
    for other in [&signed(JWT_SECRET, json!({"sub": "ben"})), ALICE_KEY] {
        app.bearing(other).with_header("x-user-id", "ann").get(&run).await.problem(404, "run_not_found");
    }

    let faults = [
        (json!({"exp": now - 2}), "expired"),
        (json!({"exp": null}), "exp"),
        (json!({"nbf": now + 600}), "not valid yet"),
        (json!({"iss": "https://other.example"}), "iss"),
        (json!({"iss": null}), "iss"),
        (json!({"aud": "other"}), "aud"),
        (json!({"aud": null}), "aud"),
        (json!({"aud": []}), "aud"),
        (json!({"aud": 7}), "aud"),
        (json!({"aud": null, "azp": "other", "client_id": "another"}), "azp"),
        (json!({"aud": "other", "azp": "errand", "client_id": "errand"}), "aud"),
        (json!({"sub": ""}), "sub"),
        (json!({"sub": null}), "sub"),
    ];
    for (change, cause) in faults {
        let detail = app.bearing(&signed(JWT_SECRET, change)).get(&run).await.problem(401, "invalid_credentials");
        assert!(detail.contains(cause), "{cause}: {detail}");
    }
    let forged = signed("another-secret-of-at-least-32-bytes", json!({}));
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", forged.split('.').nth(1).unwrap());
    for token in [&forged, &unsigned, ".."] {
        app.bearing(token).get(&run).await.problem(401, "invalid_credentials");
    }
}

#[tokio::test]
async fn azp_or_client_id_stands_in_for_a_missing_aud() {
    let app = Setup::bare().await.with_keys_and_jwts().start().await;
    for change in [
        json!({"aud": null, "azp": "errand"}),
        json!({"aud": null, "client_id": "errand"}),
        json!({"aud": [], "client_id": "errand"}),
        json!({"aud": "errand", "azp": "other"}),
    ] {
        app.bearing(&signed(JWT_SECRET, change)).get("/api/runs").await.expect(200);
    }
}

/// An Ed25519 key's public half, and a token that it signed.
fn key_pair(id: u8) -> (Jwk, String) {
    let pkcs8 = [b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", &[id; 32][..]].concat();
    let key = EncodingKey::from_ed_der(&pkcs8);
    let mut jwk = Jwk::from_encoding_key(&key, Algorithm::EdDSA).unwrap();
    jwk.common.key_id = Some(id.to_string());
    let header = Header { kid: Some(id.to_string()), ..Header::new(Algorithm::EdDSA) };
    (jwk, encode(&header, &claims(json!({})), &key).unwrap())
}

#[tokio::test]
async fn published_keys_are_cached_and_fetched_again_for_a_new_id_but_not_for_every_one() {
    let [(first, old), (second, new), (_, unknown)] = [1, 2, 3].map(key_pair);
    let published = Arc::new(Mutex::new(json!({"keys": [{"kty": "of the future"}, first]})));
    let served = published.clone();
    let issuer = Mock::start(move |_| std::future::ready(Json(served.lock().unwrap().clone()))).await;
    let app = Setup::bare().await.with_issuer().env("ERRAND_JWKS_URL", &issuer.url).start().await;
    let status = async |token: &str| app.bearing(token).get("/api/runs").await.status;
    assert_eq!(issuer.seen().len(), 0);

    assert_eq!(futures_util::future::join_all([&old; 8].map(|token| status(token))).await, [200; 8]);
    assert_eq!(issuer.seen().len(), 1);
    *published.lock().unwrap() = json!({"keys": [second]});
    assert_eq!([status(&new).await, status(&old).await], [200, 401]);
    for _ in 0..20 {
        assert_eq!(status(&unknown).await, 401);
    }
    assert!(issuer.seen().len() <= 5);
    assert_eq!([status(&new).await, status(&signed(JWT_SECRET, json!({}))).await], [200, 401]);
}

#[tokio::test]
async fn an_issuer_that_is_down_is_not_the_callers_fault() {
    let issuer = Mock::saying("<html>").await;
    let app = Setup::bare().await.with_issuer().env("ERRAND_JWKS_URL", &issuer.url).start().await;
    app.bearing(&key_pair(1).1).get("/api/runs").await.problem(503, "jwks_unavailable");
}

#[tokio::test]
async fn an_unsafe_setting_stops_start_up_without_repeating_a_secret() {
    let bare = Setup::bare().await;
    let bad = [
        ("ERRAND_API_KEYS", "app:hunter2"),
        ("ERRAND_API_KEYS", "hunter2-hunter2-hunter2"),
        ("ERRAND_API_KEYS", "a:hunter2-hunter2-hunter2,b:hunter2-hunter2-hunter2"),
        ("ERRAND_API_KEYS", "a:hunter2-hunter2-hunter2 b:hunter3-hunter3-hunter3"),
        ("ERRAND_API_KEYS", ","),
        ("ERRAND_JWT_SECRET", "hunter2"),
        ("ERRAND_JWT_ISSUER", "https://id.example"),
        ("ERRAND_CORS_ORIGINS", "*"),
        ("ERRAND_CORS_ORIGINS", "app.example.com"),
        ("ERRAND_HOST", "0.0.0.0"),
    ];
    for (name, value) in bad {
        assert!(!bare.clone().env(name, value).refused_for(name).await.contains("hunter"));
    }
    bare.env("ERRAND_JWT_SECRET", JWT_SECRET).env("ERRAND_JWT_ISSUER", "i").refused_for("ERRAND_JWT_AUDIENCE").await;
}

#[tokio::test]
async fn settings_that_are_unsafe_only_for_serving_stop_no_other_command() {
    let model = model().await;
    let setup = Setup::new(&model).await;
    let setup = setup.env("ERRAND_HOST", "0.0.0.0").env("ERRAND_CORS_ORIGINS", "*").env("ERRAND_JWT_ISSUER", "i");
    let ran = setup.run(&["ask", "Hi"], "").await;
    assert_eq!((ran.ok, ran.stdout.trim()), (true, "Hi."), "{ran:?}");
}

#[tokio::test]
async fn keys_are_read_from_a_dotenv_however_it_was_typed() {
    let keys = format!("alice:{ALICE_KEY}, bob : {BOB_KEY}");
    let files = [
        format!("\u{feff}ERRAND_API_KEYS={keys}\r\n"),
        format!("export ERRAND_API_KEYS = \"{keys}\"  # ours"),
        format!("{}\n  ERRAND_API_KEYS='{keys}' \n", include_str!("../../.env.example")),
    ];
    for file in files {
        let app = Setup::bare().await.file(".env", file).start().await;
        assert_eq!(app.get("/api/runs").await.status, 401);
        app.with_header("authorization", &format!("bearer {BOB_KEY}")).get("/api/runs").await.expect(200);
    }
}

#[tokio::test]
async fn only_a_service_with_keys_answers_under_another_name_or_through_a_proxy() {
    let setup = Setup::bare().await;
    let (open, keyed) = (setup.start().await, setup.with_keys().start().await);
    for (name, value, code) in
        [("host", "errand.example", "foreign_host"), ("x-forwarded-for", "::1", "proxied_request")]
    {
        open.with_header(name, value).get("/api/runs").await.problem(403, code);
        keyed.bearing(BOB_KEY).with_header(name, value).get("/api/runs").await.expect(200);
    }
}

#[tokio::test]
async fn a_page_on_another_site_gets_in_only_if_the_site_is_listed() {
    let model = model().await;
    let app = Setup::new(&model).await.with_keys().env("ERRAND_CORS_ORIGINS", "https://App.example:443/").start().await;
    let page = |origin| app.with_header("origin", origin).with_header("sec-fetch-site", "cross-site");
    let wanted = "authorization,idempotency-key,last-event-id,x-stainless-os";
    let preflight = |origin| {
        let request = page(origin).request(Method::OPTIONS, "/api/agent/stream_agent");
        Reply::of(
            request.header("access-control-request-method", "POST").header("access-control-request-headers", wanted),
        )
    };
    let allowed = preflight("https://app.example").await;
    assert_eq!((allowed.status, allowed.headers["access-control-allow-headers"].to_str().unwrap()), (200, wanted));

    let listed = page("https://app.example");
    let run = listed.bearing(ALICE_KEY).call("Hi").await;
    for reply in [listed.get(run["events_url"].as_str().unwrap()).await, listed.get("/api/runs").await] {
        assert_eq!(reply.headers["access-control-allow-origin"], "https://app.example");
    }
    for origin in ["https://app.example.org", "http://app.example", "null"] {
        preflight(origin).await.problem(403, "cross_site");
        app.with_header("origin", origin).bearing(ALICE_KEY).get("/api/runs").await.problem(403, "cross_site");
    }
    app.with_header("sec-fetch-site", "cross-site").get("/api/llm/ask?user_input=Hi").await.problem(403, "cross_site");
    app.with_header("origin", &app.url).bearing(ALICE_KEY).get("/api/runs").await.expect(200);
}
