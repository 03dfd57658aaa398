use super::*;

/// Like the real geocoder at its least helpful, it finds nothing for a name with a comma.
pub fn open_meteo(seen: &Seen) -> Response {
    let place = |name, region, country, code, population| {
        json!({"name": name, "admin1": region, "country": country, "country_code": code, "population": population,
               "latitude": 22.5, "longitude": 88.25})
    };
    let results = match (seen.uri.path(), &*parameter(seen, "name")) {
        ("/v1/forecast", _) => return reply(200, forecast()),
        (_, "Kolkata") => json!([place("Kolkata", "West Bengal", "India", "IN", 4_600_000)]),
        (_, "Paris") => json!([
            place("Paris", "Texas", "United States", "US", 25_000),
            place("Paris", "Île-de-France", "France", "FR", 2_100_000)
        ]),
        (_, "Busy") => return reply(429, json!({"error": true, "reason": "Daily API request limit exceeded"})),
        _ => return reply(200, json!({"generationtime_ms": 0.3})),
    };
    reply(200, json!({"results": results}))
}

fn forecast() -> Value {
    json!({
        "current": {"time": "2027-01-02T14:15", "temperature_2m": 24.5, "apparent_temperature": 26.0,
                    "relative_humidity_2m": 81, "weather_code": 63, "wind_speed_10m": null},
        "daily": {"time": ["2027-01-02", "2027-01-03"], "weather_code": [63, 0], "temperature_2m_max": [25.1, 27.0],
                  "temperature_2m_min": [16.0, 15.2], "precipitation_probability_max": [90, null]},
    })
}

#[tokio::test]
async fn the_report_names_its_place_and_leaves_out_missing_figures() {
    let mock = serving(open_meteo).await;
    let harness = ToolHarness::start(|setup| services_at(setup, &mock.url)).await;
    let report = harness.call("weather", json!({"city": "Kolkata", "days": 2})).await;

    let expected = json!({
        "place": "Kolkata, West Bengal, India", "local_time": "2027-01-02T14:15", "temperature_c": 24.5,
        "feels_like_c": 26.0, "conditions": "moderate rain", "humidity_percent": 81,
        "forecast": [
            {"date": "2027-01-02", "conditions": "moderate rain", "min_c": 16.0, "max_c": 25.1,
             "precipitation_chance_percent": 90},
            {"date": "2027-01-03", "conditions": "clear", "min_c": 15.2, "max_c": 27.0},
        ],
        "source": "Open-Meteo.com",
    });
    assert_eq!(report.expect("ok"), expected.to_string());
    let asked = ["latitude", "longitude", "timezone", "forecast_days"].map(|name| parameter(&mock.seen()[1], name));
    assert_eq!(asked, ["22.5", "88.25", "auto", "2"]);
}

#[tokio::test]
async fn a_region_chooses_among_namesakes_or_finds_nothing() {
    let mock = serving(open_meteo).await;
    let harness = ToolHarness::start(|setup| services_at(setup, &mock.url)).await;
    for (city, status, words) in [
        ("Paris", "ok", "Paris, Île-de-France, France"),
        ("Paris, texas", "ok", "Paris, Texas, United States"),
        ("Paris, Texas, U.S.A.", "ok", "Paris, Texas, United States"),
        ("Paris, Japan", "ok", "No place was found"),
        ("Nowhere", "ok", "No place was found"),
        ("Busy", "error", "Daily API request limit exceeded"),
    ] {
        harness.call("weather", json!({"city": city})).await.says(status, words);
    }
}
