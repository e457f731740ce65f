//! The terminal. Finished lines go to its own scrollback; only the rows below them are redrawn.

use std::fmt::Write as _;
use std::io::Write;

use console::measure_text_width;
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};

const BEGIN_UPDATE: &str = "\x1b[?2026h\x1b[?25l";
const END_UPDATE: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const CLEAR_LINE: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";
const PASTE_ON: &str = "\x1b[?2004h";
const PASTE_OFF: &str = "\x1b[?2004l";

/// The live rows, each narrower than the terminal.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<String>,
    /// Row and column.
    pub cursor: (usize, usize),
}

#[derive(Default)]
pub struct Screen {
    shown: Frame,
}

fn emit(text: &str) {
    let mut out = std::io::stdout().lock();
    _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
}

/// Columns and rows.
pub fn size() -> (usize, usize) {
    let known = crossterm::terminal::size()
        .ok()
        .filter(|(columns, rows)| *columns > 0 && *rows > 0);
    known.map_or((80, 24), |(columns, rows)| (columns.into(), rows.into()))
}

fn restore() {
    emit(&[PASTE_OFF, SHOW_CURSOR, END_UPDATE].concat());
    _ = disable_raw_mode();
}

impl Screen {
    pub fn open() -> std::io::Result<Self> {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            earlier(panic);
        }));
        let mut screen = Self::default();
        screen.lend(|| {}).map(|()| screen)
    }

    /// Gives the terminal to something else for a while.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> std::io::Result<T> {
        self.draw(&[], Frame::default());
        restore();
        let value = work();
        enable_raw_mode()?;
        emit(PASTE_ON);
        Ok(value)
    }

    pub fn bell(&self) {
        emit("\x07");
    }

    pub fn clear(&mut self) {
        emit("\x1b[H\x1b[2J");
        self.shown = Frame::default();
    }

    pub fn draw(&mut self, finished: &[String], frame: Frame) {
        if finished.is_empty() && frame == self.shown {
            return;
        }
        // After a resize, the terminal has wrapped our rows anew.
        let columns = size().0;
        let (row, column) = self.shown.cursor;
        let above = self
            .shown
            .rows
            .iter()
            .take(row)
            .map(|row| measure_text_width(row).max(1).div_ceil(columns))
            .sum::<usize>()
            + column / columns;
        let mut out = format!("{BEGIN_UPDATE}\r{}", up(above));
        if !finished.is_empty() {
            // From the second column on, as some terminals save a screen that is cleared from its top.
            _ = write!(
                out,
                "{CLEAR_LINE}\x1b[1C{CLEAR_BELOW}\r{}\r\n",
                finished.join("\n").replace('\n', "\r\n")
            );
        }
        _ = write!(
            out,
            "{}{CLEAR_BELOW}\r",
            frame.rows.join(&format!("{CLEAR_LINE}\r\n"))
        );
        out.push_str(&up(frame.rows.len().saturating_sub(frame.cursor.0 + 1)));
        _ = write!(out, "\x1b[{}G{SHOW_CURSOR}{END_UPDATE}", frame.cursor.1 + 1);
        emit(&out);
        self.shown = frame;
    }
}

fn up(rows: usize) -> String {
    if rows == 0 {
        String::new()
    } else {
        format!("\x1b[{rows}A")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.draw(&[], Frame::default());
        restore();
    }
}
