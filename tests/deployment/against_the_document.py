"""Schemathesis finds no server error, and no reply that breaks the OpenAPI document."""

import asyncio
import sys
from pathlib import Path

from harness import KEY, serving

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
# The scripted model's prose satisfies no `output_schema`, for which 502 is the documented reply.
SETTINGS = 'checks.not_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "502"]'


async def main():
    async with serving(ERRAND_API_KEYS=f"test:{KEY}", ERRAND_RATE_LIMIT=0) as (_, service, _):
        Path(service.folder.name, "schemathesis.toml").write_text(SETTINGS)
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
        options = [
            "--checks",
            CHECKS,
            "--header",
            f"Authorization: Bearer {KEY}",
            "--max-examples",
            "25",
            "--seed",
            "1",
        ]
        process = await asyncio.create_subprocess_exec(*command, *options, *sys.argv[1:], cwd=service.folder.name)
        return await process.wait()


sys.exit(asyncio.run(main()))
