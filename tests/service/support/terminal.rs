//! The chat on a pseudo-terminal, with just enough of an emulator to see what a person would.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::FromRawFd,
    process::ExitStatus,
    ptr::null_mut,
    sync::{Arc, Mutex},
};

use tokio::process::Child;

use super::{PATIENCE, Setup, eventually};

pub struct Terminal {
    child: Child,
    keyboard: File,
    output: Arc<Mutex<Vec<u8>>>,
    height: usize,
    prompts_used: usize,
    /// Keeps the working folder and the database.
    _setup: Setup,
}

impl Terminal {
    pub fn start(setup: &Setup, rows: u16, columns: u16) -> Self {
        let (mut ours, mut theirs) = (0, 0);
        let mut size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the pointers are to locals or null, and the two new descriptors have no other owner.
        let (keyboard, tty) = unsafe {
            assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), &raw mut size), 0);
            (File::from_raw_fd(ours), File::from_raw_fd(theirs))
        };
        // Clones are closed on exec, so that other tests' processes do not hold the terminal open.
        let (keyboard, tty) = (keyboard.try_clone().unwrap(), || tty.try_clone().unwrap());
        let mut command = setup.command(&["chat"]);
        command.env("TERM", "xterm").stdin(tty()).stdout(tty()).stderr(tty());
        // SAFETY: both calls are async-signal-safe. They make it the child's own terminal, so that Ctrl-C signals it.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY as _, 0);
                Ok(())
            })
        };
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let (mut screen, shown) = (keyboard.try_clone().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self {
            child: command.spawn().unwrap(),
            keyboard,
            output,
            height: rows.into(),
            prompts_used: 0,
            _setup: setup.clone(),
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for a new prompt, and enters `line`.
    pub async fn ask(&mut self, line: &str) {
        self.prompts_used += 1;
        let prompts = || self.text().lines().filter(|line| line.starts_with("> ")).count();
        eventually("there is a prompt", async || (prompts() == self.prompts_used).then_some(())).await;
        self.press(&format!("{line}\r"));
    }

    pub async fn until(&self, text: &str) {
        eventually(&format!("the terminal shows {text}"), async || self.text().contains(text).then_some(())).await;
    }

    pub async fn exited(&mut self) -> ExitStatus {
        tokio::time::timeout(PATIENCE, self.child.wait()).await.expect("the chat exits").unwrap()
    }

    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    pub fn has_styles(&self) -> bool {
        self.raw().split("\x1b[").skip(1).any(|sequence| command(sequence).1 == Some('m'))
    }

    /// The scrollback and the screen. Lines are not wrapped.
    pub fn text(&self) -> String {
        let (mut lines, mut row, mut column, mut top) = (vec![Vec::new()], 0_usize, 0, 0);
        for piece in format!("m{}", self.raw()).split("\x1b[") {
            let (count, letter, text) = command(piece);
            match letter {
                Some('A') => row = row.saturating_sub(count).max(top),
                Some('C') => column += count,
                Some('J') => (lines.truncate(row + 1), lines[row].truncate(column)).0,
                Some('K') => lines[row].truncate(column),
                _ => {}
            }
            for c in text.chars() {
                match c {
                    '\r' => column = 0,
                    '\n' => row += 1,
                    _ => {
                        let length = lines[row].len().max(column + 1);
                        lines[row].resize(length, ' ');
                        lines[row][column] = c;
                        column += 1;
                    }
                }
                lines.resize(lines.len().max(row + 1), Vec::new());
                top = top.max((row + 1).saturating_sub(self.height));
            }
        }
        lines.iter().map(String::from_iter).collect::<Vec<_>>().join("\n")
    }
}

/// What follows `ESC [`: its number, its letter, and the text after it.
fn command(sequence: &str) -> (usize, Option<char>, &str) {
    let (number, rest) = sequence.split_at(sequence.find(char::is_alphabetic).unwrap_or(sequence.len()));
    let mut rest = rest.chars();
    (number.parse().unwrap_or(1), rest.next(), rest.as_str())
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the terminal\n{}", self.text());
        }
    }
}
