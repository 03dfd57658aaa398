//! The `clock` tool: the date and time, here or in another time zone.

use jiff::{
    Timestamp,
    tz::{Offset, TimeZone},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::tools::{About, Output, Tool, ToolContext, ToolError};

pub struct Clock;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClockArgs {
    /// Such as Asia/Kolkata.
    timezone: Option<String>,
}

impl Tool for Clock {
    type Args = ClockArgs;

    fn about(&self) -> About {
        About::read_only("clock", "The current date and time.")
    }

    async fn call(&self, cx: &ToolContext<'_>, args: ClockArgs) -> Result<Output, ToolError> {
        reading(Timestamp::now(), cx.timezone, args.timezone.as_deref().unwrap_or_default()).map(Output::from)
    }
}

fn reading(now: Timestamp, local: &TimeZone, zone: &str) -> Result<String, ToolError> {
    let zone = match zone.trim() {
        "" | "local" => local.clone(),
        name => offset(name).map(TimeZone::fixed).or(TimeZone::get(&name.replace(' ', "_")).ok()).ok_or_else(|| {
            ToolError::Rejected(format!("{name:?} is not a time zone: use a name such as Europe/Berlin, or UTC+05:30"))
        })?,
    };
    let now = now.to_zoned_datetime(zone);
    let part = |format: &str| now.strftime(format).to_string();
    let (datetime, date, weekday) = (part("%Y-%m-%dT%H:%M:%S%:z"), part("%Y-%m-%d"), part("%A"));
    Ok(json!({ "datetime": datetime, "date": date, "weekday": weekday, "timezone": part("%:Q") }).to_string())
}

/// Reads `UTC+8`, `GMT-05:30`, `+0545` and `UTC+5.5`. Plus is east of Greenwich, as people mean it; POSIX has it west.
fn offset(zone: &str) -> Option<Offset> {
    let zone = zone.to_uppercase().replace([' ', '(', ')'], "").replace(['−', '–'], "-").replace('±', "+");
    if zone == "Z" {
        return Some(Offset::UTC);
    }
    let signed = ["UTC", "GMT", "UT"].iter().find_map(|prefix| zone.strip_prefix(prefix)).unwrap_or(&zone);
    let (sign, digits) = signed.strip_prefix('+').map(|it| (1, it)).or(signed.strip_prefix('-').map(|it| (-1, it)))?;
    let (hours, minutes) = match (digits.split_once(':'), digits.split_once(['.', ','])) {
        (Some(parts), _) => parts,
        (_, Some((hours, "0" | "00"))) => (hours, "00"),
        (_, Some((hours, "5" | "50" | "30"))) => (hours, "30"),
        (_, Some((hours, "75" | "45"))) => (hours, "45"),
        _ if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        _ => (digits, "00"),
    };
    let number = |text: &str| text.parse::<u8>().ok().filter(|_| !text.starts_with('+')).map(i32::from);
    let minutes = number(hours)? * 60 + number(minutes).filter(|it| *it < 60 && minutes.len() == 2)?;
    Offset::from_seconds(sign * minutes * 60).ok().filter(|_| minutes <= 14 * 60)
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config as ProptestConfig, RngSeed};

    use super::*;

    #[test]
    fn a_zone_can_be_a_day_ahead() {
        let now = "2027-01-02T20:00:00Z".parse().unwrap();
        assert_eq!(
            reading(now, &TimeZone::UTC, "asia/kolkata").unwrap(),
            r#"{"datetime":"2027-01-03T01:30:00+05:30","date":"2027-01-03","weekday":"Sunday","timezone":"Asia/Kolkata"}"#
        );
        assert!(matches!(reading(now, &TimeZone::UTC, "Mars/Olympus"), Err(ToolError::Rejected(_))));
    }

    proptest::proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_offset_keeps_its_sign(zone in "(UTC|gmt|) ?[+-]", hours in 0..14, minutes in 0..60, colon in ":?") {
            let seconds = (hours * 60 + minutes) * if zone.ends_with('-') { -60 } else { 60 };
            assert_eq!(offset(&format!("{zone}{hours}{colon}{minutes:02}")).map(Offset::seconds), Some(seconds));
        }
    }
}
