//! Carries messages to and from a language server's process.
//!
//! `lsp-server` frames what we write. Its reader is not used, because it allocates whatever length
//! a header announces, and gives up at a stray line such as a start-up banner.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{self, Receiver, Sender};

use lsp_server::Message;
use serde_json::{Map, Value};

const HEADER_LINE_BYTES_MAX: u64 = 1024;
const MESSAGE_BYTES_MAX: u64 = 32 << 20;

/// Gives each direction a thread of its own, so that a stuck server blocks nothing. The receiver
/// disconnects when the server's output ends or is no JSON.
pub fn connect(mut input: File, output: File) -> (Sender<Message>, Receiver<Message>) {
    let (outbox, to_send) = mpsc::channel::<Message>();
    let (received, inbox) = mpsc::channel();
    std::thread::spawn(move || {
        for message in to_send {
            if message.write(&mut input).is_err() {
                break;
            }
        }
    });
    std::thread::spawn(move || {
        let mut reader = BufReader::new(output);
        while let Some(body) = read_body(&mut reader) {
            if let Some(message) = parse(body)
                && received.send(message).is_err()
            {
                break;
            }
        }
    });
    (outbox, inbox)
}

/// Reads the JSON after the next `Content-Length` header. Lines before the header are skipped.
fn read_body(reader: &mut impl BufRead) -> Option<Value> {
    let mut length: u64 = 0;
    loop {
        let mut line = String::new();
        let read = reader
            .by_ref()
            .take(HEADER_LINE_BYTES_MAX)
            .read_line(&mut line)
            .ok()?;
        if read == 0 {
            return None;
        }
        match line.trim().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse().ok()?;
            }
            None if length > 0 => break,
            _ => {}
        }
    }
    serde_json::from_reader(reader.by_ref().take(length.min(MESSAGE_BYTES_MAX))).ok()
}

/// `None` for JSON that is no message, such as a response without an id.
fn parse(mut body: Value) -> Option<Message> {
    let fields = body.as_object_mut()?;
    if !fields.contains_key("method") {
        repair_response(fields);
    }
    serde_json::from_value(body).ok()
}

/// A response must have either a result or an error. Some servers send both, or neither, or an
/// error that lacks a field.
fn repair_response(fields: &mut Map<String, Value>) {
    if let Some(Value::Object(error)) = fields.get_mut("error") {
        error.entry("code").or_insert(0.into());
        error.entry("message").or_insert("".into());
        fields.shift_remove("result");
    } else {
        fields.shift_remove("error");
        fields.entry("result").or_insert(Value::Null);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_banner_bare_newlines_and_a_missing_result_are_tolerated() {
        let mut output = "Starting up\ncontent-length:8\n\n{\"id\":1}".as_bytes();
        let message = parse(read_body(&mut output).unwrap());
        let Some(Message::Response(response)) = message else {
            panic!("{message:?}");
        };
        assert_eq!(response.response_result.unwrap(), Value::Null);
    }

    #[test]
    fn an_absurd_length_allocates_nothing() {
        let mut output = "Content-Length: 999999999999999\r\n\r\n{".as_bytes();
        assert_eq!(read_body(&mut output), None);
    }
}
