//! The chat's output: lines that stay, and below them a live part that is drawn again as it changes.
//!
//! Off a terminal there is no live part, and only answers and the output of commands go to standard output.

use std::io::{self, ErrorKind, Write};

use console::{Term, measure_text_width, strip_ansi_codes};

pub(super) struct Screen {
    terminal: Option<Term>,
    live: Vec<String>,
    /// How many of the live lines have scrolled off the screen.
    scrolled: usize,
    closed: bool,
}

impl Screen {
    pub fn new() -> Self {
        let terminal = Some(Term::stdout()).filter(|terminal| terminal.is_term() && !console::is_dumb());
        Self { terminal, live: Vec::new(), scrolled: 0, closed: false }
    }

    /// Rows and columns, on a terminal.
    pub fn size(&self) -> Option<(usize, usize)> {
        self.terminal.as_ref().map(Term::size).map(|(rows, columns)| (rows.into(), columns.into()))
    }

    /// Whether the reader of standard output has gone.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Makes `lines` the live part. Lines that have scrolled off the screen cannot be redrawn, and stay as they were.
    pub fn show(&mut self, lines: Vec<String>) -> io::Result<()> {
        let keep = self.unchanged(&lines).max(self.scrolled);
        self.redraw(keep, lines.into_iter().skip(keep))
    }

    /// Replaces the live part with permanent `lines`. A line that changed after it scrolled off is written again.
    pub fn print(&mut self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        let lines: Vec<_> = lines.into_iter().collect();
        let unchanged = self.unchanged(&lines);
        let written = self.redraw(unchanged.max(self.scrolled), lines.into_iter().skip(unchanged));
        (self.live, self.scrolled) = (Vec::new(), 0);
        written
    }

    /// As [`print`](Self::print), for what is neither an answer nor a command's output.
    pub fn note(&mut self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        match self.terminal {
            Some(_) => self.print(lines),
            None => lines.into_iter().try_for_each(|line| writeln!(io::stderr(), "{line}")),
        }
    }

    /// An empty line, on a terminal.
    pub fn gap(&mut self) -> io::Result<()> {
        self.print(self.terminal.is_some().then(String::new))
    }

    /// Removes the live part, and returns whether all of it was still on the screen.
    pub fn erase(&mut self) -> io::Result<bool> {
        let whole = self.scrolled == 0;
        self.print([]).map(|()| whole)
    }

    fn unchanged(&self, lines: &[String]) -> usize {
        self.live.iter().zip(lines).take_while(|(old, new)| old == new).count()
    }

    /// One write, so that nothing flickers.
    fn redraw(&mut self, keep: usize, lines: impl Iterator<Item = String>) -> io::Result<()> {
        let (height, width) = self.size().unwrap_or((usize::MAX, usize::MAX));
        let mut output = match self.live.drain(keep..).map(|line| rows(&line, width)).sum::<usize>() {
            0 => String::new(),
            rows => format!("\r\x1b[{rows}A\x1b[J"),
        };
        for line in lines {
            output.extend([&line, "\n"]);
            self.live.push(line);
        }
        let mut taken = 0;
        let within_reach = self.live.iter().rev().take_while(|line| {
            taken += rows(line, width);
            taken < height
        });
        self.scrolled = self.scrolled.max(self.live.len() - within_reach.count());

        let mut stdout = io::stdout().lock();
        match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.closed = true,
            written => written?,
        }
        Ok(())
    }
}

/// How many rows the terminal gives `line`. A wide character that does not fit moves to the next row whole.
fn rows(line: &str, width: usize) -> usize {
    if measure_text_width(line) <= width {
        return 1;
    }
    let (mut rows, mut column) = (1, 0);
    for c in strip_ansi_codes(line).chars() {
        let columns = measure_text_width(c.encode_utf8(&mut [0; 4]));
        (rows, column) = if column + columns > width { (rows + 1, columns) } else { (rows, column + columns) };
    }
    rows
}
