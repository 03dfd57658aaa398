#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::processes::{descendants, until_gone};

async fn start(adjust: impl FnOnce(Setup) -> Setup) -> ToolHarness {
    ToolHarness::start(|setup| {
        let temporary = setup.folder().join("tmp");
        adjust(setup.file("tmp/other", "").env("TMPDIR", temporary.display()))
    })
    .await
}

/// The files in all the workers' folders.
fn copies(setup: &Setup) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    inside(setup.folder().join("tmp")).flat_map(inside).flat_map(inside).collect()
}

async fn until_no_copies(setup: &Setup) {
    eventually("no copy is left on disk", async || copies(setup).is_empty().then_some(())).await;
}

#[tokio::test]
async fn code_reads_the_files_by_name_and_what_it_writes_stays() {
    let harness = start(|setup| setup).await;
    let code = "total = sum(map(int, open('größe 1.csv')))\nleft_open = open('total.txt', 'w')\nleft_open.write(str(total))\ntotal";
    let first = harness.python(&[("größe 1.csv", b"1\n2\n"), ("empty", b"")], code).await;
    assert_eq!(first.expect("ok"), "3\n[Files made, which the user has been given: \"total.txt\"]");
    assert_eq!(download(&harness.app, &first.artifacts[0]).await, b"3");

    let second = harness.python(&[], "open('total.txt', 'a').write('0'); open('größe 1.csv').read(); None").await;
    assert_eq!(second.file_names, ["total.txt"]);
    let third = harness.python(&[], "import os\n{name: open(name).read() for name in sorted(os.listdir())}").await;
    assert_eq!(third.expect("ok"), r"{'empty': '', 'größe 1.csv': '1\n2\n', 'total.txt': '30'}");
    assert_eq!(download(&harness.app, &first.artifacts[0]).await, b"3");

    assert_eq!(harness.call("python", json!({"code": "import os\nos.listdir()"})).await.expect("ok"), "[]");
    until_no_copies(&harness.app.setup).await;
}

#[tokio::test]
async fn a_file_is_fetched_only_when_it_is_opened_in_whatever_way() {
    let harness = start(|setup| setup).await;
    let large = b"0123456789".repeat(100_000);
    let files: Files = &[("a.bin", &large), ("b.bin", &large), ("c.bin", &large)];
    let untouched = harness.python(files, "import os\nfile = os.stat('a.bin')\nfile.st_size, file.st_blocks").await;
    assert_eq!(untouched.expect("ok"), "(1000000, 0)");

    let code = "import ctypes, os, shutil
os.rename('b.bin', 'moved.bin')
shutil.copy('c.bin', 'copied.bin')
os.pread(ctypes.CDLL(None).open(b'a.bin', 0), 4, 999_996)";
    let called = harness.python(&[], code).await;
    called.says("ok", "b'6789'\n[Code cannot take a file out of the conversation, so [\"b.bin\"] will be back.]");
    assert_eq!(called.file_names, ["copied.bin", "moved.bin"]);
    for path in &called.artifacts {
        assert!(download(&harness.app, path).await == large);
    }

    let write =
        "import sqlite3\ndb = sqlite3.connect('a.db')\ndb.executescript('create table t(x); insert into t values (7)')";
    assert_eq!(harness.python(&[], write).await.file_names, ["a.db"]);
    let read = "import sqlite3\nsqlite3.connect('a.db').execute('select x from t').fetchall()";
    assert_eq!(harness.python(&[], read).await.expect("ok"), "[(7,)]");
}

#[tokio::test]
async fn code_makes_only_regular_files_and_only_in_its_own_folder() {
    let harness = start(|setup| setup.file("canary", "tweet")).await;
    let canary = harness.app.setup.folder().join("canary");
    for attempt in [
        "os.symlink(canary, 'link')",
        "os.link(canary, 'link')",
        "os.mkfifo('pipe')",
        "os.mkdir('folder')",
        "os.rename(canary, 'taken')",
        "open('mine', 'w'); os.rename('mine', canary)",
        "open('../outside', 'w')",
        "os.open('..', os.O_TMPFILE | os.O_WRONLY)",
        "os.listdir('..')",
        "open('mine', 'w'); os.utime('mine', (0, 0))",
    ] {
        let called = harness.python(&[], &format!("import os\ncanary = {canary:?}\n{attempt}")).await;
        assert!(called.expect("error").contains("PermissionError") && called.artifacts.is_empty(), "{attempt}");
    }
    assert_eq!(std::fs::read_to_string(canary).unwrap(), "tweet");
}

#[tokio::test]
async fn a_call_that_fails_or_passes_a_limit_keeps_none_of_its_files() {
    let harness = start(|setup| setup.env("ERRAND_PYTHON_DISK_MIB", 4).env("ERRAND_MAX_FILE_MIB", 1)).await;
    for (code, cause) in [
        ("1 / 0", "ZeroDivisionError"),
        ("open('b', 'wb').write(bytes(5 << 20))", "4 MiB"),
        ("for name in 'bcdef': open(name, 'wb').truncate(1 << 20)", "wrote more than 4 MiB"),
        ("while True: file = open('b', 'wb'); os.remove('b'); file.write(bytes(99_999))", "wrote more than 4 MiB"),
        ("for name in range(200): open(str(name), 'w')", "more than 100 files"),
        ("open('b', 'wb').write(bytes(2 << 20))", "ERRAND_MAX_FILE_MIB"),
    ] {
        let called = harness.python(&[], &format!("import os\nopen('a', 'w').write('x')\n{code}")).await;
        called.fails_with(cause);
        assert_eq!(harness.python(&[], "import os\nos.listdir()").await.expect("ok"), "[]");
    }
}

/// Returns while a call that has written `half` is still running.
async fn start_unfinished_call(harness: &ToolHarness, code: &str) -> Value {
    harness.will([calls(
        "python",
        json!({"code": format!("import os, time\nfound = os.listdir()\nopen('half', 'w')\n{code}")}),
    )]);
    let run = harness.app.start(json!({"user_input": "Go", "conversation_id": "c", "mode": "react"})).await;
    let is_written = |path: &PathBuf| path.ends_with(Path::new("half"));
    eventually("the file is written", async || copies(&harness.app.setup).iter().any(is_written).then_some(())).await;
    run
}

#[tokio::test]
async fn after_a_crash_the_call_is_repeated_from_the_same_files_and_no_copy_is_left() {
    let mut harness = start(|setup| setup.env("ERRAND_LEASE_SECS", 1)).await;
    let setup = harness.app.setup.clone();
    harness.python(&[("a.txt", b"a")], "1").await;
    let go_on = setup.folder().join("go-on");
    let run =
        start_unfinished_call(&harness, &format!("while not os.path.exists({go_on:?}): time.sleep(0.01)\nfound")).await;
    harness.app.kill().await;
    until_no_copies(&setup).await;

    let restarted = setup.file("go-on", "").start().await;
    let called = Called::of(&restarted.until(&run, "completed").await, 0);
    called.says("ok", "['a.txt']");
    assert_eq!(called.file_names, ["half"]);
}

#[tokio::test]
async fn erasing_the_conversation_or_the_next_start_removes_the_copies_of_a_running_call() {
    let mut harness = start(|setup| setup).await;
    let setup = harness.app.setup.clone();
    start_unfinished_call(&harness, "time.sleep(99)").await;
    harness.app.request(axum::http::Method::DELETE, "/api/conversations/c").send().await.unwrap();
    until_no_copies(&setup).await;

    let run = start_unfinished_call(&harness, "time.sleep(99)").await;
    harness.app.signal(libc::SIGSTOP);
    let processes = descendants(harness.app.pid());
    kill_process(Pid::from_raw(processes[0]).unwrap(), Signal::KILL).unwrap();
    harness.app.kill().await;
    until_gone(&processes).await;
    let left = copies(&setup);
    assert_eq!(left.len(), 1, "{run}");
    let _restarted = setup.start().await;
    assert!(!left[0].exists());
}

#[tokio::test]
async fn without_landlock_or_a_temporary_folder_it_says_what_is_missing() {
    for (name, value, cause) in
        [("ERRAND_PYTHON_SANDBOX", "sealed", "files need Landlock"), ("TMPDIR", "missing", "TMPDIR")]
    {
        let harness = start(|setup| setup.env(name, value)).await;
        harness.python(&[("a.txt", b"a")], "open('a.txt')").await.fails_with("it can't open attached files");
        assert!(harness.model.asked()[0].0["tools"].to_string().contains("No files, network"));
        assert!(harness.app.log().contains(cause));
        assert!(harness.app.setup.run(&["doctor"], "").await.stdout.contains(cause));
    }
}

#[tokio::test]
async fn python_brings_read_file_unless_that_is_turned_off() {
    for (enabled, offered) in [("python,read_file", &["python", "read_file"][..]), ("python", &["python"][..])] {
        let harness =
            start(|setup| setup.env("ERRAND_TOOLS", enabled).config("[agents.default]\ntools = ['python']")).await;
        harness.app.send_files("Hello", &[]).await.expect(200);
        assert_eq!(harness.model.asked()[0].tools(), ["python"]);
        harness.app.send_files("Look", &[("a.pdf", &document("policy.pdf"))]).await.expect(200);
        assert_eq!(harness.model.asked()[1].tools(), offered);
    }
}
