//! `weather`: conditions now and the forecast, from Open-Meteo, for a place that the result names.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::service::{Service, unavailable};
use crate::{
    config::ToolSettings,
    net::HttpClient,
    tools::{About, Output, Tool, ToolContext, ToolError, outbound::time_share},
};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Open-Meteo's variables, and what the result calls them.
const NOW: &[(&str, &str)] = &[
    ("temperature_2m", "temperature_c"),
    ("apparent_temperature", "feels_like_c"),
    ("weather_code", "conditions"),
    ("relative_humidity_2m", "humidity_percent"),
    ("wind_speed_10m", "wind_kmh"),
];
const DAILY: &[(&str, &str)] = &[
    ("weather_code", "conditions"),
    ("temperature_2m_min", "min_c"),
    ("temperature_2m_max", "max_c"),
    ("precipitation_probability_max", "precipitation_chance_percent"),
];

pub(super) struct Weather {
    places: Service,
    forecasts: Service,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WeatherArgs {
    /// "City" or "City, Country"
    city: String,
    days: Option<u32>,
}

#[derive(Deserialize)]
struct Places {
    #[serde(default)]
    results: Vec<Place>,
}

#[derive(Deserialize)]
struct Place {
    name: String,
    latitude: f64,
    longitude: f64,
    admin1: Option<String>,
    country: Option<String>,
    country_code: Option<String>,
    population: Option<u64>,
}

#[derive(Deserialize)]
struct Forecast {
    current: Map<String, Value>,
    #[serde(default)]
    daily: Value,
}

impl Tool for Weather {
    type Args = WeatherArgs;

    fn about(&self) -> About {
        About::read_only("weather", "Weather now and forecast. JSON: place, temperature_c, conditions, forecast.")
    }

    async fn call(&self, cx: &ToolContext<'_>, WeatherArgs { city, days }: WeatherArgs) -> Result<Output, ToolError> {
        let city = city.trim();
        if !(1..=200).contains(&city.chars().count()) {
            return Err(ToolError::Rejected("`city` must be the name of a place.".into()));
        }
        let failed = |failure| unavailable("The weather service", [failure]);
        let Some(place) = self.locate(city, cx.deadline).await.map_err(failed)? else {
            let advice = "Check the spelling, write the region or country in full in English, or try a town nearby.";
            return Ok(format!("No place was found for {city:?}. {advice}").into());
        };
        let variables = |set: &[(&str, &str)]| set.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(",");
        let query = json!({
            "latitude": place.latitude, "longitude": place.longitude, "current": variables(NOW),
            "daily": variables(DAILY), "timezone": "auto", "forecast_days": days.unwrap_or(3).clamp(1, 16),
        });
        let forecast = get(&self.forecasts, "/v1/forecast", &query, cx.deadline).await.map_err(failed)?;
        Ok(report(&place, forecast).to_string().into())
    }
}

impl Weather {
    pub fn new(settings: &ToolSettings, client: &HttpClient) -> Self {
        let service = |base| Service::new("Open-Meteo", base, client);
        Self { places: service(&settings.geocoding_url), forecasts: service(&settings.forecast_url) }
    }

    /// A region or country that matches nothing finds nothing, rather than a namesake elsewhere.
    async fn locate(&self, city: &str, deadline: Instant) -> Result<Option<Place>, ToolError> {
        let search = async |name: &str, count: u32| {
            let query = json!({ "name": name, "count": count, "language": "en" });
            get::<Places>(&self.places, "/v1/search", &query, deadline).await.map(|places| places.results)
        };
        let mut parts = city.split(',').map(str::trim);
        let name = parts.next().unwrap_or(city);
        let areas: Vec<&str> = parts.filter(|area| !area.is_empty()).collect();
        let is_within = |place: &Place| areas.iter().all(|area| place.lies_in(area));

        let mut places = search(city, 10).await?;
        if places.is_empty() && name != city {
            places = search(name, 100).await?;
            places.retain(is_within);
        } else if places.iter().any(is_within) {
            // Otherwise the service knew the area by an abbreviation, as in "Portland, ME".
            places.retain(is_within);
        }
        Ok(best(places, name))
    }
}

async fn get<T: DeserializeOwned>(from: &Service, path: &str, query: &Value, by: Instant) -> Result<T, ToolError> {
    from.json(&from.get(path, query, time_share(by, 1, TIMEOUT)).await?)
}

impl Place {
    fn lies_in(&self, area: &str) -> bool {
        let area = area.replace('.', "").to_lowercase();
        let area = match area.as_str() {
            "uk" | "britain" | "great britain" => "gb",
            "usa" | "america" | "united states of america" => "us",
            "uae" => "ae",
            area => area,
        };
        [&self.admin1, &self.country, &self.country_code].into_iter().flatten().any(|own| own.to_lowercase() == area)
    }
}

/// The largest place of exactly that name. The service's first choice counts as one if it was found under another of
/// its names, as Mumbai is under "Bombay".
fn best(places: Vec<Place>, name: &str) -> Option<Place> {
    let name = name.to_lowercase();
    let ranked = places.into_iter().enumerate().max_by_key(|(rank, place)| {
        let own = place.name.to_lowercase();
        (own == name || (*rank == 0 && !own.contains(&name)), place.population, std::cmp::Reverse(*rank))
    });
    ranked.map(|(_, place)| place)
}

fn report(place: &Place, Forecast { current, daily }: Forecast) -> Value {
    let mut names: Vec<&str> =
        [&place.name].into_iter().chain(&place.admin1).chain(&place.country).map(|n| &**n).collect();
    names.dedup();
    let dates = daily["time"].as_array().into_iter().flatten().enumerate();
    let forecast = dates.map(|(day, date)| {
        [("date", date.clone())].into_iter().chain(readings(DAILY, |name| daily[name].get(day))).collect::<Value>()
    });
    [("place", names.join(", ").into()), ("local_time", current.get("time").cloned().unwrap_or_default())]
        .into_iter()
        .chain(readings(NOW, |name| current.get(name)))
        .chain([("forecast", forecast.collect()), ("source", "Open-Meteo.com".into())])
        .collect()
}

/// Leaves out what the service has no figure for.
fn readings<'a>(
    variables: &'static [(&str, &str)],
    value_of: impl Fn(&str) -> Option<&'a Value>,
) -> impl Iterator<Item = (&'static str, Value)> {
    variables.iter().filter_map(move |&(name, key)| {
        let value = value_of(name)?;
        let number = value.as_f64()?;
        Some((key, if name == "weather_code" { conditions(number as u32).into() } else { value.clone() }))
    })
}

/// WMO weather interpretation codes.
fn conditions(code: u32) -> &'static str {
    match code {
        0 => "clear",
        1 => "mostly clear",
        2 => "partly cloudy",
        3 => "overcast",
        45 | 48 => "fog",
        51 => "light drizzle",
        53 => "moderate drizzle",
        55 => "dense drizzle",
        56 | 57 => "freezing drizzle",
        61 => "light rain",
        63 => "moderate rain",
        65 => "heavy rain",
        66 | 67 => "freezing rain",
        71 => "light snow",
        73 => "moderate snow",
        75 => "heavy snow",
        77 => "snow grains",
        80 => "light rain showers",
        81 => "moderate rain showers",
        82 => "violent rain showers",
        85 => "light snow showers",
        86 => "heavy snow showers",
        95 => "thunderstorm",
        96 | 99 => "thunderstorm with hail",
        _ => "unknown",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_place_of_the_name_is_chosen() {
        let chosen = |asked, found: &[(&str, u64)]| {
            let place = |(name, people)| json!({ "name": name, "population": people, "latitude": 0, "longitude": 0 });
            let places = serde_json::from_value(found.iter().copied().map(place).collect()).unwrap();
            best(places, asked).and_then(|place| place.population)
        };
        assert_eq!(chosen("york", &[("New York", 900), ("York", 2), ("York", 15), ("Yorkton", 99)]), Some(15));
        assert_eq!(chosen("Bombay", &[("Mumbai", 900), ("Bombay", 1)]), Some(900));
        assert_eq!(chosen("Frankf", &[("Frankfort", 3), ("Frankfurt am Main", 70)]), Some(70));
    }
}
