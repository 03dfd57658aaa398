//! The converter, through `fetch_url`.

use super::{
    fetch::{allowing, open},
    *,
};

fn site(seen: &Seen) -> Response {
    let start = |name| document(name)[..1_500].to_vec();
    match &seen.uri.path()[1..] {
        "download" => document("policy.pdf"),
        "cut.pdf" => start("policy.pdf")[..300].to_vec(),
        "cut.xlsx" => start("sales.xlsx"),
        "archive.zip" => [&b"PK\x03\x04"[..], &[0xff; 40]].concat(),
        "huge.pdf" => [document("policy.pdf"), vec![b'\n'; 17 << 20]].concat(),
        name => document(name),
    }
    .into_response()
}

fn link(mock: &Mock, name: &str) -> String {
    format!("{}/{name}", mock.url)
}

async fn reader() -> impl AsyncFn(&str) -> Called {
    let mock = serving(site).await;
    let harness = ToolHarness::start(|setup| allowing(setup, &mock)).await;
    async move |name| open(&harness, link(&mock, name)).await
}

#[tokio::test]
async fn documents_give_their_pages_headings_and_tables() {
    let read = reader().await;
    let pdf = read("download").await;
    pdf.says("ok", "may be missing: 2.]\n\n[Page 1]\n# Shipping, chapter 1\n\nParcels leave our warehouse");
    pdf.says("ok", "[Page 3]\n# Shipping, chapter 3");
    read("searchable.pdf").await.says("ok", "[Page 1]\nShipping, chapter 1\nParcels leave our warehouse");
    read("policy.docx").await.says("ok", "# Shipping\n\nParcels leave our warehouse");
    let workbook = read("sales.xlsx").await;
    for text in ["## Sales", "| region | sold_on | net_amount |", "| Köln | 2027-01-04 | 120.5 |", "in euros"] {
        workbook.says("ok", text);
    }
    let rows = "| Köln | 2027-01-06 | 29.5 |\n| a\\|0 |  | 25:00:00 |\n";
    read("large.xlsx").await.says("ok", &format!("| Lyon | 2027-01-05 | 80 |\n{rows}"));
}

#[tokio::test]
async fn a_document_that_cannot_be_read_is_named_for_what_it_is() {
    let read = reader().await;
    for (name, cause) in [
        ("scanned.pdf", "This PDF is scanned"),
        ("encrypted.pdf", "is encrypted"),
        ("encrypted.xlsx", "is encrypted"),
        ("cut.pdf", "is corrupt"),
        ("cut.xlsx", "is corrupt"),
        ("bomb.docx", "zip bomb"),
        ("huge.pdf", "too large to read"),
        ("archive.zip", "Only text and documents can be read"),
    ] {
        read(name).await.fails_with(cause);
    }
    read("policy.pdf").await.says("ok", "Returns are free");
}
