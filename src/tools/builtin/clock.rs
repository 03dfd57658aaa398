//! The `clock` tool: the date and time, here or in a named time zone.

use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::tools::{About, Output, Tool, ToolContext, ToolError};

pub struct Clock;

#[derive(Deserialize, JsonSchema)]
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
        name => TimeZone::get(&name.replace(' ', "_")).map_err(|_| {
            ToolError::Rejected(format!("{name:?} is not a time zone: use an IANA name such as Europe/Berlin, or UTC"))
        })?,
    };
    let now = now.to_zoned_datetime(zone);
    let part = |format: &str| now.strftime(format).to_string();
    let (datetime, date, weekday) = (part("%Y-%m-%dT%H:%M:%S%:z"), part("%Y-%m-%d"), part("%A"));
    Ok(json!({ "datetime": datetime, "date": date, "weekday": weekday, "timezone": part("%:Q") }).to_string())
}

#[cfg(test)]
mod tests {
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
}
