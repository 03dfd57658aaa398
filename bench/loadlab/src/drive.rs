use crate::{FIRST_TOKEN, LAST_TOKEN, Result, procs};
use futures::{StreamExt, future, stream};
use reqwest::{Client, Method, Url};
use serde_json::json;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

#[derive(clap::Args)]
pub struct Args {
    /// `{id}` here and in the body becomes a unique id per request.
    #[arg(long)]
    url: String,
    #[arg(long, default_value = "POST")]
    method: Method,
    /// A file that holds the body.
    #[arg(long, value_parser = |path: &str| std::fs::read_to_string(path))]
    body_template: String,
    #[arg(long, default_value = "application/json")]
    content_type: String,
    #[arg(long, default_value_t = 1)]
    concurrency: usize,
    #[arg(long)]
    requests: usize,
    /// Require an event stream, and report the time to the first answer token.
    #[arg(long)]
    sse: bool,
    /// The server process, for CPU and memory figures.
    #[arg(long)]
    pid: i32,
    /// Text a reply must contain to count as ok.
    #[arg(long, default_value = LAST_TOKEN)]
    expect: String,
    /// Start no new request after this many seconds.
    #[arg(long, default_value_t = 60.0)]
    max_seconds: f64,
    /// Spread the first requests evenly over this many seconds.
    #[arg(long, default_value_t = 0.0)]
    ramp_seconds: f64,
    /// Seconds after which one request counts as failed.
    #[arg(long, default_value_t = 60)]
    timeout: u64,
}

struct Sample {
    total_ms: f64,
    first_token_ms: Option<f64>,
}

pub async fn run(args: Args) -> Result<()> {
    if Url::parse(&args.url)?.host_str() != Some("127.0.0.1") {
        return Err("loadlab only drives 127.0.0.1".into());
    }
    let client = Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(args.timeout))
        .build()?;
    let nonce = SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros();
    let (cpu_before, start) = (procs::cpu_ms(args.pid), Instant::now());
    let outcomes: Vec<_> = stream::iter(0..args.requests)
        .take_while(|_| future::ready(start.elapsed().as_secs_f64() < args.max_seconds))
        .map(async |n| {
            if n < args.concurrency && args.ramp_seconds > 0.0 {
                let share = n as f64 / args.concurrency as f64;
                tokio::time::sleep(Duration::from_secs_f64(args.ramp_seconds * share)).await;
            }
            request(&client, &args, format!("{nonce:x}-{n}")).await
        })
        .buffer_unordered(args.concurrency)
        .collect()
        .await;
    let (seconds, cpu_ms) = (start.elapsed().as_secs_f64(), procs::cpu_ms(args.pid) - cpu_before);

    let (mut total, mut first, mut errors) = (vec![], vec![], BTreeMap::<String, usize>::new());
    for outcome in &outcomes {
        match outcome {
            Ok(sample) => {
                total.push(sample.total_ms);
                first.extend(sample.first_token_ms);
            }
            Err(why) => *errors.entry(why.clone()).or_default() += 1,
        }
    }
    let summary = json!({
        "ok": total.len(), "failed": outcomes.len() - total.len(), "errors": errors,
        "seconds": round(seconds), "req_per_s": round(total.len() as f64 / seconds),
        "p50_ms": percentile(&mut total, 0.5), "p99_ms": percentile(&mut total, 0.99),
        "ttft_p50_ms": percentile(&mut first, 0.5), "ttft_p99_ms": percentile(&mut first, 0.99),
        "cpu_ms_per_req": round(cpu_ms / outcomes.len() as f64),
        "peak_rss_mib": round(procs::peak_rss_mib(args.pid)),
    });
    println!("{summary}");
    Ok(())
}

async fn request(client: &Client, args: &Args, id: String) -> std::result::Result<Sample, String> {
    let describe = |e: reqwest::Error| if e.is_timeout() { "timeout".into() } else { e.without_url().to_string() };
    let start = Instant::now();
    let elapsed_ms = || start.elapsed().as_secs_f64() * 1e3;
    let mut reply = client
        .request(args.method.clone(), args.url.replace("{id}", &id))
        .header("content-type", &args.content_type)
        .body(args.body_template.replace("{id}", &id))
        .send()
        .await
        .map_err(describe)?;
    if !reply.status().is_success() {
        return Err(format!("status {}", reply.status()));
    }
    if args.sse && !reply.headers().get("content-type").is_some_and(|t| t.as_bytes().starts_with(b"text/event-stream"))
    {
        return Err("not an event stream".into());
    }
    let (mut body, mut first_token_ms) = (String::new(), None);
    while let Some(chunk) = reply.chunk().await.map_err(describe)? {
        body.push_str(&String::from_utf8_lossy(&chunk));
        if args.sse && first_token_ms.is_none() && body.contains(FIRST_TOKEN) {
            first_token_ms = Some(elapsed_ms());
        }
    }
    let total_ms = elapsed_ms();
    if !body.contains(&args.expect) {
        return Err("expected text missing".into());
    }
    Ok(Sample { total_ms, first_token_ms })
}

/// Nearest-rank percentile.
fn percentile(values: &mut [f64], p: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * p).ceil() as usize).checked_sub(1)?).copied().map(round)
}

fn round(x: f64) -> f64 {
    (x * 1e3).round() / 1e3
}
