//! What becomes of replies that are compressed, in another charset, or not text.

use std::io::Write;

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};

use super::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

/// Calls a tool once for each of the replies, which are a content type, an encoding and a body.
async fn receive<const N: usize>(replies: [(&'static str, &'static str, Vec<u8>); N]) -> (ToolHarness, Vec<Called>) {
    let shop = Mock::start(move |seen: Seen| {
        let index: usize = seen.uri.path().trim_start_matches("/orders/").parse().unwrap();
        let (content_type, encoding, body) = replies[index].clone();
        std::future::ready(([("content-type", content_type), ("content-encoding", encoding)], body))
    })
    .await;
    let (harness, mut called) = (ToolHarness::start(|setup| with_tools(setup, &shop.url)).await, Vec::new());
    for index in 0..N {
        called.push(harness.call("order", json!({"id": index.to_string()})).await);
    }
    (harness, called)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn text_is_decompressed_and_read_in_its_declared_charset() {
    let mut deflate = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflate.write_all("Köln".as_bytes()).unwrap();
    let (_, called) = receive([
        ("application/json", "gzip", gzip("Köln".as_bytes())),
        ("text/plain", "deflate", deflate.finish().unwrap()),
        // Frames of one stored block.
        ("text/plain", "br", b"\x0b\x02\x80K\xc3\xb6ln\x03".into()),
        ("text/plain", "zstd", b"\x28\xb5\x2f\xfd\x20\x05\x29\0\0K\xc3\xb6ln".into()),
        ("Text/CSV; odd; Charset=\"ISO-8859-1\"", "gzip", gzip(b"K\xf6ln")),
        ("text/plain;charset=utf-16le", "identity", b"K\0\xf6\0l\0n\0".into()),
        ("application/x-yaml", "identity", "Köln".into()),
        ("application/octet-stream", "identity", "\u{feff}Köln".into()),
    ])
    .await;
    assert_eq!(called.iter().map(|it| it.expect("ok")).collect::<Vec<_>>(), ["Köln"; 8]);
}

#[tokio::test]
async fn bytes_that_are_not_text_become_an_artifact_unless_they_are_too_many() {
    let (harness, called) = receive([
        ("image/png", "identity", PNG.into()),
        ("application/pdf", "identity", "%PDF-1.7".into()),
        ("text/plain", "identity", PNG.into()),
        ("application/octet-stream", "identity", b"\xc0\xc1".into()),
        ("image/png", "gzip", gzip(&vec![0; 17 << 20])),
        ("application/json", "gzip", Vec::new()),
    ])
    .await;
    let described = ["image/png, 16", "application/pdf, 8", "text/plain, 16", "application/octet-stream, 2"];
    for (called, what) in called.iter().zip(described) {
        let note = format!("[Files made, which the user has been given: {:?}]", called.file_names[0]);
        assert_eq!(called.expect("ok"), format!("[{what} bytes]\n{note}"));
    }
    assert_eq!(called[4].expect("ok"), "[image/png, more than 16777216 bytes: not text, so it can't be shown]");
    called[5].expect("ok");
    assert_eq!(called.iter().map(|it| it.artifacts.len()).collect::<Vec<_>>(), [1, 1, 1, 1, 0, 0]);
    let picture = harness.app.request(axum::http::Method::GET, &called[0].artifacts[0]).send().await.unwrap();
    assert_eq!(picture.bytes().await.unwrap(), PNG);
}

#[tokio::test]
async fn a_body_that_was_not_decoded_is_not_shown() {
    let (_, called) = receive([("text/plain", "compress", "x1".into()), ("text/plain", "UTF-8", "x1".into())]).await;
    called[0].says("ok", "unknown Content-Encoding, 2 bytes: not text");
    assert_eq!(called[1].expect("ok"), "x1");
}

#[tokio::test]
async fn a_tool_asks_for_compression_and_a_provider_s_stream_does_not() {
    let (shop, model) = (shop().await, Mock::saying("").await);
    ToolHarness::start(|setup| with_tools(setup, &shop.url)).await.call("order", json!({"id": "1"})).await;
    assert!(shop.seen()[0].header("accept-encoding").unwrap().contains("gzip"));

    let harness = ToolHarness::start(|setup| setup.provider("OPENAI", &model)).await;
    harness.app.start("Hello").await;
    model.until_seen(1).await;
    assert_eq!(model.seen()[0].header("accept-encoding"), Some("identity"));
}
