//! Finding documents by meaning, and going on by words when the embedding model does not answer.

use super::*;
use crate::support::embeddings::*;

#[tokio::test]
async fn meaning_and_words_each_find_what_the_other_misses() {
    let model = searcher().await;
    let embeddings = Embeddings::start().await;
    let setup = help_centre(&model).await.file("help/odd.md", "An unembeddable delivery.");
    let table = format!("{CONFIG}[providers.local]\ndialect = 'ollama'\nbase_url = '{}'", embeddings.url);
    let errand = setup.config(&table).env("EMBEDDING_MODEL", "local/first").start().await;
    errand.until_indexed().await;

    assert_eq!(errand.sources("When do I get my money?").await, json!(["returns.md"]));
    // The text that the model refuses holds up no other, and is found by its words.
    assert_eq!(errand.sources("delivery").await, json!(["odd.md", "orders/shipping.md"]));
    let providers = errand.get("/api/providers").await.expect(200);
    assert_eq!(providers["items"].as_array().unwrap().len(), 1, "{providers}");
}

#[tokio::test]
async fn a_replica_follows_the_vectors_that_another_adds_and_removes() {
    let model = searcher().await;
    let embeddings = Embeddings::start().await;
    let setup = help_centre(&model).await.embedding(&embeddings);
    let (errand, replica) = (setup.start().await, setup.start().await);
    errand.until_indexed().await;
    assert_eq!(replica.sources("login").await, json!([]));
    let many: String = (0..60).map(|n| format!("# Password {n}\n\nReset it.\n\n")).collect();
    errand.document(Method::PUT, "old.md", many).await.expect(202);
    errand.until_indexed().await;
    assert_eq!(replica.sources("login").await[0], "old.md");

    errand.document(Method::PUT, "new.md", "Your password, and a refund.").await.expect(202);
    errand.document(Method::DELETE, "old.md", "").await.expect(204);
    errand.until_indexed().await;
    assert_eq!(replica.sources("login").await, json!(["new.md"]));
}

#[tokio::test]
async fn a_new_model_embeds_everything_again_in_the_background_and_never_meets_the_old_vectors() {
    let model = searcher().await;
    let (embeddings, gate) = (Embeddings::start().await, Gate::default());
    let mut errand = help_centre(&model).await.embedding(&embeddings).start().await;
    errand.until_indexed().await;
    errand.signal(libc::SIGTERM);
    errand.exited().await;

    embeddings.set(Mood::Held(gate.clone()));
    let errand = errand.setup.clone().env("EMBEDDING_MODEL", "gemini/second").start().await;
    gate.until_holding(1).await;
    embeddings.set(Mood::Working);
    assert_eq!(errand.collection().await["pending"], 2);
    assert_eq!((errand.sources("delivery").await, errand.sources("refund").await), (json!([]), json!(["returns.md"])));
    gate.open();
    errand.until_indexed().await;
    assert_eq!(errand.sources("delivery").await, json!(["orders/shipping.md"]));
    let models = errand.setup.database.column::<String>("SELECT DISTINCT model FROM document_vectors").await;
    assert_eq!(models, ["gemini/second"]);
}

#[tokio::test]
async fn an_outage_or_a_slow_reply_falls_back_to_words() {
    let model = searcher().await;
    let (embeddings, gate) = (Embeddings::start().await, Gate::default());
    let errand = help_centre(&model).await.embedding(&embeddings).start().await;
    errand.until_indexed().await;
    for mood in [Mood::Down, Mood::Held(gate.clone())] {
        embeddings.set(mood);
        assert_eq!(errand.sources("money ghent").await, json!(["orders/shipping.md"]));
    }
    // Only one search waits for a model that is slow.
    let asked = embeddings.seen().len();
    assert_eq!((errand.sources("money").await, embeddings.seen().len()), (json!([]), asked));
    gate.open();
    eventually("meaning is back", async || (errand.sources("money").await == json!(["returns.md"])).then_some(()))
        .await;
}

#[tokio::test]
async fn after_a_reload_the_old_provider_is_sent_no_further_batch() {
    let (model, gate) = (searcher().await, Gate::default());
    let (old, new) = (Embeddings::start().await, Embeddings::start().await);
    old.set(Mood::Held(gate.clone()));
    let config = |server: &Embeddings| format!("{CONFIG}[providers.local]\nbase_url = '{}/v1'", server.url);
    let notes: String = (0..100).map(|n| format!("# Note {n}\n\nNothing.\n\n")).collect();
    let setup = Setup::new(&model).await.config(&config(&old)).file("help/notes.md", notes);
    let errand = setup.file(".env", "EMBEDDING_MODEL=local/first").start().await;
    gate.until_holding(1).await;

    let setup = errand.setup.clone().config(&config(&new)).file(".env", "EMBEDDING_MODEL=local/second");
    errand.post("/api/admin/reload", json!({})).await.expect(200);
    gate.open();
    errand.until_indexed().await;
    assert_eq!((old.seen().len(), new.texts().len()), (1, 100));
    assert_eq!(setup.database.column::<String>("SELECT DISTINCT model FROM document_vectors").await, ["local/second"]);
}
