"""A stand-in for Open-Meteo with fixed temperatures. It prints its URL, and answers any other request with 503."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TEMPERATURES = {"Oslo": 37, "Paris": 31, "Tokyo": 43, "Lima": 29}


def search(query: dict[str, str]) -> object:
    """A place's latitude is its temperature, so the forecast needs no table of its own."""
    name = query["name"].split(",")[0].strip().title()
    if name not in TEMPERATURES:
        return {}
    return {"results": [{"name": name, "latitude": TEMPERATURES[name], "longitude": 0}]}


def forecast(query: dict[str, str]) -> object:
    temperature = float(query["latitude"])
    days = range(1, int(query["forecast_days"]) + 1)
    return {
        "current": {
            "time": "2027-01-01T12:00",
            "temperature_2m": temperature,
            "apparent_temperature": temperature + 1.4,
            "weather_code": 1,
            "relative_humidity_2m": 55,
            "wind_speed_10m": 9.7,
        },
        "daily": {
            "time": [f"2027-01-{day:02}" for day in days],
            "weather_code": [2 for _ in days],
            "temperature_2m_min": [temperature - 7.5 - day for day in days],
            "temperature_2m_max": [temperature + 2.5 + day for day in days],
            "precipitation_probability_max": [5 * day for day in days],
        },
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        route = {"/v1/search": search, "/v1/forecast": forecast}.get(url.path)
        body = json.dumps(route(dict(parse_qsl(url.query))) if route else {}).encode()
        self.send_response(200 if route else 503)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_CONNECT = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
