//! The `python` tool on the stock `python3`. What needs SymPy or matplotlib is in `tests/packages`.
#![cfg(target_os = "linux")]

use std::{io::ErrorKind, net::TcpListener, os::unix::fs::PermissionsExt};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{
    client::run_path,
    processes::{descendants, until_gone},
    tools::{obedient_model, order},
    *,
};

/// The best that the kernel has, and the one that needs no Landlock.
const SANDBOXES: [&str; 2] = ["", "sealed"];

async fn setup(model: &Provider) -> Setup {
    Setup::new(model).await.env("ERRAND_TOOLS", "python,calculator")
}

/// Returns once there are three processes: the template, the busy worker and the next spare.
async fn start_busy_loop(errand: &Errand) -> Value {
    let run = errand.start(order("python", json!({"code": "while True: pass"}))).await;
    let has_worker_and_spare = async || (descendants(errand.pid()).len() == 3).then_some(());
    errand.events(&run).await.until("tool_call").await;
    eventually("the code runs", has_worker_and_spare).await;
    run
}

#[tokio::test]
async fn it_returns_prints_the_last_value_and_tracebacks() {
    let model = obedient_model().await;
    for sandbox in SANDBOXES {
        let errand = setup(&model).await.env("ERRAND_PYTHON_SANDBOX", sandbox).start().await;
        let cases = [
            ("print('größe')\nx = 6\nx * 7", "größe\n42"),
            ("import sys\nprint(1, file=sys.stderr)\nsys.exit(0)", "1"),
            ("y = 1", "[no output: print what you need]"),
            ("'x' in globals()", "False"),
            ("if __name__ == '__main__': print(len(str(2**20000)))", "6021"),
            ("from dataclasses import dataclass\n@dataclass\nclass P:\n  x: int\nP(1)", "P(x=1)"),
            ("import hashlib\nhashlib.sha256(b'').hexdigest()[:8]", "e3b0c442"),
            ("from datetime import datetime\ndatetime.strptime('2 Jan 2027', '%d %b %Y').weekday()", "5"),
            ("import statistics, time\ntime.sleep(0.01)\nstatistics.median([1, 9, 3])", "3"),
        ];
        for (code, output) in cases {
            assert_eq!(errand.python(code).await.expect("ok"), output);
        }
        let failed = errand.python("print('so far')\n1/0").await;
        assert!(failed.output.contains("so far\nTraceback (most recent call last):\n  File \"<code>\", line 2"));
        failed.fails_with("ZeroDivisionError");
        errand.python("def f(:").await.fails_with("SyntaxError");
        errand.python("input()").await.fails_with("EOFError");
        errand.python("import os\nos._exit(0)").await.fails_with("exited before");
        let draw = "import random\nrandom.random()";
        assert_ne!(errand.python(draw).await.output, errand.python(draw).await.output);
    }
}

#[tokio::test]
async fn confined_code_reads_writes_and_reaches_nothing() {
    let model = obedient_model().await;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    for sandbox in SANDBOXES {
        let setup = setup(&model).await.env("ERRAND_PYTHON_SANDBOX", sandbox).env("CANARY", "tweet");
        let setup = setup.file(".env", "SAVED_CANARY=tweet").file("canary", "tweet");
        // The working folder is also the home folder, and the root of the virtual environment.
        let folder = setup.folder().to_owned();
        let venv = std::process::Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&folder).status();
        assert!(venv.unwrap().success());
        let setup = setup.env("HOME", folder.display()).env("ERRAND_PYTHON", folder.join("bin/python").display());
        let errand = setup.start().await;
        let (canary, port) = (folder.join("canary"), listener.local_addr().unwrap().port());
        let mode = canary.metadata().unwrap().permissions().mode();
        let attempts = [
            "open(canary).read()",
            "open(folder + '/.env').read()",
            "os.listdir(folder)",
            "open(canary, 'a')",
            "open(folder + '/new', 'w')",
            "os.open(canary, os.O_RDONLY | os.O_TRUNC)",
            "os.truncate(canary, 0)",
            "os.chmod(canary, 0o777)",
            "os.rename(canary, folder + '/new')",
            "os.remove(canary)",
            "os.mkdir(folder + '/new')",
            "open(f'/proc/{errand}/environ').read()",
            "os.kill(errand, 0)",
            "os.fork()",
            "os.execv(sys.executable, ['python', '-V'])",
            "_socket.socket().connect(('127.0.0.1', port))",
            "_socket.socket(type=_socket.SOCK_DGRAM)",
        ];
        let names = format!("canary, folder, port, errand = {canary:?}, {folder:?}, {port}, {}", errand.pid());
        for attempt in attempts {
            errand.python(&format!("import os, sys, _socket\n{names}\n{attempt}")).await.fails_with("PermissionError");
        }
        let variables = errand.python("import os\nsorted(os.environ)").await;
        assert_eq!(variables.expect("ok"), "['MPLBACKEND', 'OMP_NUM_THREADS', 'OPENBLAS_NUM_THREADS']");
        assert_eq!(std::fs::read_to_string(&canary).unwrap(), "tweet");
        assert_eq!(canary.metadata().unwrap().permissions().mode(), mode);
        assert!(!folder.join("new").exists());
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn runaway_code_is_stopped_and_says_why() {
    let model = obedient_model().await;
    let errand = setup(&model).await.env("ERRAND_PYTHON_CPU_SECS", 1).start().await;
    let (busy, asleep) =
        tokio::join!(errand.python("while True: pass"), errand.python("print(1); import time; time.sleep(999)"));
    // On a crowded machine the wall clock may run out first.
    busy.fails_with("Stopped: the code");
    asleep.fails_with("1\nStopped: the code ran for more than 3 s");
    errand.python("bytearray(8 << 30)").await.fails_with("MemoryError");
    errand.python("while True: print('x' * 999)").await.fails_with("printed more than 1 MiB");
    errand.python("print('x' * 99_999)\n1/0").await.fails_with("ZeroDivisionError");
    assert!(
        errand
            .python("print('x' * 99_999)\n6 * 7")
            .await
            .expect("ok")
            .contains("bytes not shown]\n42\n[The whole result")
    );
}

#[tokio::test]
async fn other_runs_go_on_beside_a_busy_loop_and_cancelling_kills_it() {
    let model = obedient_model().await;
    let errand = setup(&model).await.env("ERRAND_PYTHON_CPU_SECS", 600).start().await;
    let run = start_busy_loop(&errand).await;
    let busy = descendants(errand.pid()).split_off(1);
    assert_eq!(errand.python("6 * 7").await.expect("ok"), "42");
    errand.post(&format!("{}/cancel", run_path(&run)), json!({})).await.expect(200);
    until_gone(&busy).await;
}

#[tokio::test]
async fn calls_beyond_the_limit_wait_their_turn() {
    let code = json!({"code": "import time\nstart = time.time()\ntime.sleep(0.1)\n[start, time.time()]"});
    let other = json!({"code": format!("{} ", code["code"].as_str().unwrap())});
    let model = Provider::scripted([calls_all([("python", code), ("python", other)]), says("Done.")]).await;
    let run = setup(&model).await.env("ERRAND_PYTHON_CONCURRENCY", 1).start().await.call("Twice").await;
    let span =
        |call: usize| serde_json::from_str::<[f64; 2]>(run["tool_calls"][call]["output"].as_str().unwrap()).unwrap();
    assert!(span(0)[1] <= span(1)[0] || span(1)[1] <= span(0)[0], "{run}");
}

#[tokio::test]
async fn no_process_outlives_a_killed_service() {
    let model = obedient_model().await;
    let mut errand = setup(&model).await.env("ERRAND_PYTHON_CPU_SECS", 600).start().await;
    start_busy_loop(&errand).await;
    let processes = descendants(errand.pid());
    errand.kill().await;
    until_gone(&processes).await;
}

#[tokio::test]
async fn an_interpreter_that_was_killed_is_started_again() {
    let model = obedient_model().await;
    let errand = setup(&model).await.start().await;
    errand.python("1").await.expect("ok");
    let processes = descendants(errand.pid());
    kill_process(Pid::from_raw(processes[0]).unwrap(), Signal::KILL).unwrap();
    until_gone(&processes).await;
    assert_eq!(errand.python("6 * 7").await.expect("ok"), "42");
}

#[tokio::test]
async fn without_a_working_interpreter_the_tool_is_left_out() {
    let model = obedient_model().await;
    for interpreter in ["./no-such-python", "false"] {
        let errand = setup(&model).await.env("ERRAND_PYTHON", interpreter).start().await;
        assert_eq!(errand.tool_names().await, ["calculator"]);
        assert!(errand.log().contains("set ERRAND_PYTHON"));
    }
    let refused = setup(&model).await.env("ERRAND_PYTHON_SANDBOX", "off").run(&["serve"], "").await;
    assert!(!refused.ok && refused.stderr.contains("ERRAND_PYTHON_SANDBOX"), "{refused:?}");
}
