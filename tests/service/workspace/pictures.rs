use std::io::Cursor;

use axum::response::IntoResponse;
use base64::{Engine, prelude::BASE64_STANDARD};
use image::{ImageFormat, Rgba, RgbaImage};

use super::*;

fn picture(width: u32, shade: u8, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    // The left half is transparent.
    let pixel = |x, _| Rgba([shade, 0, 0, if x < width / 2 { 0 } else { 255 }]);
    RgbaImage::from_fn(width, 32, pixel).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn png(shade: u8) -> Vec<u8> {
    picture(32, shade, ImageFormat::Png)
}

/// The type and the bytes of each picture in a request of OpenAI's format.
fn sent(asked: &Asked) -> Vec<(String, Vec<u8>)> {
    let parts = asked.messages().iter().flat_map(|message| message["content"].as_array().into_iter().flatten());
    let urls =
        parts.filter_map(|part| part["image_url"]["url"].as_str()?.strip_prefix("data:")?.split_once(";base64,"));
    urls.map(|(kind, data)| (kind.into(), BASE64_STANDARD.decode(data).unwrap())).collect()
}

fn latest(model: &Provider) -> Asked {
    model.asked().pop().unwrap()
}

async fn seeing() -> Provider {
    Provider::answering(|_| says("Seen.")).await
}

async fn blind(status: u16, message: &'static str) -> Provider {
    Provider::answering(
        move |asked| if sent(asked).is_empty() { says("Unseen.") } else { Script::error(status, message) },
    )
    .await
}

async fn chain(first: &Mock, second: &Mock) -> Errand {
    Setup::bare().await.provider("GROQ", first).provider("OPENAI", second).start().await
}

#[tokio::test]
async fn a_picture_is_sent_as_it_is_or_made_to_fit_or_named_as_broken() {
    let model = seeing().await;
    let errand = Errand::with(&model).await;
    let (wide, webp) = (picture(4_000, 0, ImageFormat::Png), picture(32, 0, ImageFormat::WebP));
    errand
        .send_files("", &[("a.png", &png(1)), ("b.png", &wide), ("c.webp", &webp), ("d.png", &png(2)[..60])])
        .await
        .expect(200);

    let asked = latest(&model);
    let [first, wide, webp] = &sent(&asked)[..] else { panic!("{asked:?}") };
    assert_eq!(*first, ("image/png".into(), png(1)));
    for ((kind, bytes), width) in [(wide, 2_000), (webp, 32)] {
        let decoded = image::load_from_memory_with_format(bytes, ImageFormat::Jpeg).unwrap().into_rgb8();
        assert_eq!((&**kind, decoded.width()), ("image/jpeg", width));
        assert!(decoded[(0, 0)][1] > 240 && decoded[(width - 1, 0)][1] < 15);
    }
    assert!(asked.0.to_string().contains("[Attached, not shown: d.png (image/png). This file is corrupt"));
    assert_eq!(model.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_provider_that_cannot_see_is_passed_over_once_and_keeps_its_place() {
    for (status, message) in [
        (400, "messages[1].content must be a string"),
        (404, "No endpoints found that support image input"),
        (400, "Image inputs are not supported by this model"),
        (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
    ] {
        let (first, second) = (blind(status, message).await, seeing().await);
        let errand = chain(&first, &second).await;
        assert_eq!(errand.send_files("What is it?", &[("a.png", &png(1))]).await.expect(200)["answer"], "Seen.");
        assert_eq!(errand.send_files("Its colour?", &[]).await.expect(200)["answer"], "Seen.");
        assert_eq!((first.seen().len(), sent(&latest(&second)).len()), (1, 1), "{message}");
        assert_eq!(errand.get("/api/providers").await.expect(200)["items"][0]["status"], "untried");
        assert_eq!(errand.call("Hello").await["answer"], "Unseen.");
    }
}

#[tokio::test]
async fn if_none_can_see_the_run_says_so_and_later_turns_go_on() {
    for (message, detail) in [("content must be a string", "openai cannot see"), ("Something odd", "openai refused")] {
        let model = blind(400, message).await;
        let errand = Errand::with(&model).await;
        let refused = errand.send_files("What is it?", &[("a.png", &png(1))]).await.expect(502);
        assert!(refused["detail"].as_str().unwrap().contains(detail), "{refused}");

        assert_eq!(errand.send_files("Never mind.", &[]).await.expect(200)["answer"], "Unseen.");
        assert!(latest(&model).mentions("[Attached, not shown: a.png (image/png). This model cannot see it.]"));
    }
}

#[tokio::test]
async fn more_pictures_than_a_provider_takes_go_to_the_next() {
    let (groq, openai) = (seeing().await, seeing().await);
    let errand = chain(&groq, &openai).await;
    errand
        .send_files("Compare", &[("a.png", &png(1)), ("b.png", &png(2)), ("c.png", &png(3)), ("d.png", &png(4))])
        .await
        .expect(200);
    assert_eq!((groq.seen().len(), sent(&latest(&openai)).len()), (0, 4));

    errand.send_files("And this?", &[("e.png", &png(5))]).await.expect(200);
    let shown = sent(&latest(&groq));
    assert_eq!((shown.len(), &shown[2].1), (3, &png(5)));
}

#[tokio::test]
async fn an_old_picture_is_only_named_until_the_model_asks_for_it() {
    let harness = ToolHarness::start(|setup| setup).await;
    harness.app.send_files("Look", &[("a.png", &png(1))]).await.expect(200);
    for _ in 0..3 {
        harness.app.send_files("Go on", &[]).await.expect(200);
    }
    let called = harness.turn(&[], "read_file", json!({"name": "a.png"})).await;
    assert!(called.expect("ok").contains("is a picture") && called.artifacts.is_empty());
    let counts: Vec<_> = harness.model.asked().iter().map(|asked| sent(asked).len()).collect();
    assert_eq!(counts, [1, 1, 1, 1, 0, 1]);
    assert_eq!(harness.model.refusals(), [""; 0]);
}

#[tokio::test]
async fn ollama_is_asked_whether_it_can_see_and_gets_bare_base64() {
    for (profile, sees) in
        [(json!({"capabilities": ["vision"]}), true), (json!({"capabilities": []}), false), (json!({}), false)]
    {
        let ollama = Mock::start(move |seen| {
            let chat = json!({"message": {"content": "Seen."}, "done": true});
            std::future::ready(
                axum::Json(if seen.uri.path() == "/api/show" { profile.clone() } else { chat }).into_response(),
            )
        })
        .await;
        let errand = Setup::bare().await.env("OLLAMA_API_BASE_URL", &ollama.url).start().await;
        errand.send_files("What is it?", &[("a.png", &png(1))]).await.expect(if sees { 200 } else { 502 });

        let chats = ollama.seen().into_iter().filter(|seen| seen.uri.path() == "/api/chat");
        let images: Vec<_> =
            chats.map(|seen| Asked(seen.json()).messages().last().unwrap()["images"].clone()).collect();
        assert_eq!(images, Vec::from_iter(sees.then(|| json!([BASE64_STANDARD.encode(png(1))]))));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_run_converts_one_document_at_a_time_and_no_picture_waits_for_documents() {
    use rustix::process::{Pid, Signal, kill_process};

    let model = seeing().await;
    let errand = Errand::with(&model).await;
    // Stopping a converter makes its document as slow as any can be.
    let signal_converters = |signal: Signal| {
        let command = |pid: &i32| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let all = crate::support::processes::descendants(errand.pid()).into_iter();
        let converters = all.filter(|pid| command(pid).contains("--errand-convert\0Document"));
        converters.filter(|pid| kill_process(Pid::from_raw(*pid).unwrap(), signal).is_ok()).count()
    };
    let slow = format!(r"{{\rtf1 {}}}", r"A line.\par ".repeat(200_000));
    let fields = ["a.rtf", "b.rtf", "c.rtf"].map(|name| ("files", Some(name), slow.as_bytes()));
    for count in [1, 2] {
        post_form(&errand, "/api/runs?user_input=Look&mode=react", &fields).await.expect(202);
        eventually("a converter runs", async || (signal_converters(Signal::STOP) >= count).then_some(())).await;
        eventually("the first run has gone on", async || model.asked().pop()).await;
        assert_eq!(signal_converters(Signal::STOP), count);
    }

    errand.send_files("", &[("a.png", &[png(1), vec![0; 2 << 20]].concat())]).await.expect(200);
    assert!(model.asked().iter().any(|asked| sent(asked).len() == 1));
    assert_eq!(signal_converters(Signal::KILL), 2);
}

#[tokio::test]
async fn a_jpeg_that_was_cut_off_is_sent_as_a_whole_one() {
    let model = seeing().await;
    let errand = Errand::with(&model).await;
    let mut jpeg = Cursor::new(Vec::new());
    let pixel = |x: u32, y: u32| image::Rgb([(x * y) as u8, (x * 7) as u8, (y * 13) as u8]);
    image::RgbImage::from_fn(128, 128, pixel).write_to(&mut jpeg, ImageFormat::Jpeg).unwrap();
    let jpeg = jpeg.into_inner();
    errand.send_files("", &[("a.jpg", &jpeg), ("b.jpg", &jpeg[..jpeg.len() / 2])]).await.expect(200);
    let [(_, whole), (_, mended)] = &sent(&latest(&model))[..] else { panic!("two pictures are sent") };
    assert!(*whole == jpeg && mended.ends_with(b"\xff\xd9"));
}
