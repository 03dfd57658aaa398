"""Runs a copy of scripts/start in a folder of its own, so that the checkout's .env plays no part."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).parent
CARGO = """#!/bin/sh
[ "$1" = build ] && exit
while [ "$1" != -- ]; do shift; done
shift
exec "$ERRAND_BIN" "$@"
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Start(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(HERE / "../../scripts", self.root / "scripts")
        (self.root / "bin").mkdir()
        self.program("bin/cargo", CARGO)
        self.program("bin/ollama", f'#!/bin/sh\nexec "{sys.executable}" "{HERE / "ollama.py"}" "$@"\n')
        self.program("scripts/python-env", "#!/bin/sh\nexit 1\n")
        self.port, self.ollama_port = free_port(), free_port()
        self.env = {
            "PATH": f"{self.root}/bin:{os.environ['PATH']}",
            "HOME": str(self.root),
            "ERRAND_BIN": os.environ["ERRAND_BIN"],
            "ERRAND_TOOLS": "calculator",
            "OLLAMA_HOST": f"http://127.0.0.1:{self.ollama_port}",
        }

    def program(self, name, text):
        (self.root / name).write_text(text)
        (self.root / name).chmod(0o755)

    def spawn(self, *command):
        process = subprocess.Popen(
            command, env=self.env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        self.addCleanup(process.communicate, timeout=60)
        self.addCleanup(process.terminate)
        return process

    def start(self):
        """Gives the script's process, and its output up to the curl line or its end."""
        script, output = self.spawn(self.root / "scripts/start", "--port", str(self.port)), ""
        for line in script.stdout:
            output += line
            if "curl -X POST" in line:
                break
        return script, output

    def answer(self, output):
        return json.loads(subprocess.check_output(output.splitlines()[-1] + " -sS --noproxy '*'", shell=True))["answer"]

    def test_with_no_key_it_gets_a_model_prints_a_working_line_and_stops_all_on_ctrl_c(self):
        script, output = self.start()
        self.assertIn("Downloading qwen3:4b-instruct (2.5 GB)", output)
        self.assertIn("Going on without SymPy", output)
        self.assertEqual(self.answer(output), "qwen3:4b-instruct")
        os.killpg(script.pid, signal.SIGINT)
        script.wait(60)
        self.assertFalse(listens(self.port) or listens(self.ollama_port))

    def test_the_local_model_comes_with_an_embedding_model_unless_that_is_turned_off(self):
        for setting, model in [("none", None), ("", "all-minilm"), ("ollama/mine", "mine")]:
            (self.root / ".env").write_text(f"EMBEDDING_MODEL={setting}\n")
            script, _ = self.start()
            url = f"http://127.0.0.1:{self.port}/api/memories"
            subprocess.check_output(["curl", "-fsS", "--noproxy", "*", url, "-d", '{"fact": "Has a cat."}'])
            embedded, give_up = self.root / f"embedded-by-{model}", time.monotonic() + 60
            while model and not embedded.exists() and time.monotonic() < give_up:
                time.sleep(0.05)
            self.assertEqual([embedded.exists(), (self.root / "models/all-minilm").exists()], [bool(model)] * 2)
            script.terminate()
            script.wait(60)

    def test_it_uses_the_ollama_that_is_there_and_leaves_it_running(self):
        for model in ["qwen3", "all-minilm"]:
            self.spawn(self.root / "bin/ollama", "pull", model).wait()
        ollama = self.spawn(self.root / "bin/ollama", "serve")
        while ollama.poll() is None and not listens(self.ollama_port):
            time.sleep(0.05)
        script, output = self.start()
        self.assertNotIn("Downloading", output)
        self.assertEqual(self.answer(output), "qwen3")
        script.terminate()
        script.wait(60)
        self.assertEqual((listens(self.port), listens(self.ollama_port)), (False, True))

    def test_a_key_in_dotenv_means_no_local_model(self):
        for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
            text = f'export GROQ_API_KEY = "abc" # mine\r\nGROQ_API_BASE_URL=http://127.0.0.1:{self.ollama_port}\r\n'
            (self.root / ".env").write_bytes(text.encode(encoding))
            self.port = free_port()
            output = self.start()[1]
            self.assertIn("curl -X POST", output)
            self.assertFalse(listens(self.ollama_port), output)

    def test_a_provider_in_errand_toml_means_no_local_model_however_it_is_written(self):
        provider = f'{{ base_url = "http://127.0.0.1:{self.ollama_port}/v1", model = "m" }}'
        (self.root / "errand.toml").write_text(f"providers.mine = {provider}\n")
        (self.root / ".env").write_text("KEY=0123456789abcdef\nERRAND_API_KEYS=app:${KEY}\n")
        output = self.start()[1]
        self.assertIn("curl -X POST -H 'Authorization: Bearer YOUR_KEY'", output)
        self.assertFalse(listens(self.ollama_port), output)

    def test_a_bad_setting_is_named_before_anything_is_downloaded(self):
        (self.root / ".env").write_text("LLM_PROVIDERS=groq\n")
        script, output = self.start()
        self.assertEqual(script.wait(60), 1)
        self.assertIn("GROQ_API_KEY", output)
        self.assertNotIn("Ollama", output)

    def test_blank_keys_are_no_keys_and_a_model_that_cannot_be_had_is_named(self):
        (self.root / ".env").write_text('GROQ_API_KEY= # here\nGROK_API_KEY=""\nOLLAMA_MODEL=no-such-model\n')
        script, output = self.start()
        self.assertEqual(script.wait(60), 1)
        self.assertIn("could not get no-such-model", output)
        self.assertFalse(listens(self.ollama_port))
