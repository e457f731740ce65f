//! The terminal. Finished lines go to its own scrollback; only the rows below them are redrawn.

use std::fmt::Write as _;
use std::io::Write;

use console::measure_text_width;
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};

/// The terminal holds its picture, and hides the cursor, until the update ends.
const BEGIN_UPDATE: &str = "\x1b[?2026h\x1b[?25l";
const END_UPDATE: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const CLEAR_LINE: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const ONE_RIGHT: &str = "\x1b[1C";
/// A paste arrives as one event, and not as keys.
const PASTE_ON: &str = "\x1b[?2004h";
const PASTE_OFF: &str = "\x1b[?2004l";

/// The live rows, each narrower than the terminal.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<String>,
    /// Row and column.
    pub cursor: (usize, usize),
}

/// The terminal is in raw mode for as long as this lives.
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
    match crossterm::terminal::size() {
        Ok((columns, rows)) if columns > 0 && rows > 0 => (columns.into(), rows.into()),
        _ => (80, 24),
    }
}

/// Leaves the terminal as a shell expects it.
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
        // Taking the terminal back from nothing sets it up.
        screen.lend(|| {})?;
        Ok(screen)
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
        emit(CLEAR_SCREEN);
        self.shown = Frame::default();
    }

    /// Adds `finished` to the scrollback, and puts `frame` in the place of the one that is shown.
    pub fn draw(&mut self, finished: &[String], frame: Frame) {
        if finished.is_empty() && frame == self.shown {
            return;
        }
        let mut out = format!("{BEGIN_UPDATE}\r{}", up(self.rows_above_cursor()));
        if !finished.is_empty() {
            // From the second column on: some terminals save a screen that is cleared from its top.
            _ = write!(out, "{CLEAR_LINE}{ONE_RIGHT}{CLEAR_BELOW}\r");
            out.push_str(&finished.join("\n").replace('\n', "\r\n"));
            out.push_str("\r\n");
        }
        out.push_str(&frame.rows.join(&format!("{CLEAR_LINE}\r\n")));
        _ = write!(out, "{CLEAR_BELOW}\r");
        let (row, column) = frame.cursor;
        out.push_str(&up(frame.rows.len().saturating_sub(row + 1)));
        _ = write!(out, "\x1b[{}G{SHOW_CURSOR}{END_UPDATE}", column + 1);
        emit(&out);
        self.shown = frame;
    }

    /// How far the cursor is below the top of the shown frame. After a resize, the terminal has
    /// wrapped our rows anew, so one of them may take several.
    fn rows_above_cursor(&self) -> usize {
        let (columns, _) = size();
        let (row, column) = self.shown.cursor;
        let mut above = column / columns;
        for text in self.shown.rows.iter().take(row) {
            above += measure_text_width(text).max(1).div_ceil(columns);
        }
        above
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
