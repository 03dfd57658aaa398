use super::*;

#[tokio::test]
async fn an_offset_has_the_sign_that_people_mean() {
    let harness = ToolHarness::start(|setup| setup).await;
    let zones = [
        ("UTC+8", "+08:00"),
        ("GMT-05:30", "-05:30"),
        ("+08:00", "+08:00"),
        ("utc −3", "-03:00"),
        ("-0330", "-03:30"),
        ("UTC+5.75", "+05:45"),
        ("GMT+0", "+00:00"),
        ("Z", "+00:00"),
        // An IANA name, whose sign is the other way round.
        ("Etc/GMT+8", "-08:00"),
    ];
    for (zone, offset) in zones {
        harness.call("clock", json!({"timezone": zone})).await.says("ok", &format!(r#"{offset}","date""#));
    }
    for zone in ["UTC+15", "UTC+5:75", "UTC+5.2", "UTC++5", "8", "+é1"] {
        harness.call("clock", json!({"timezone": zone})).await.says("rejected", "not a time zone");
    }
}
