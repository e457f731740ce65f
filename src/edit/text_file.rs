//! A file's text, and the way back to the same bytes.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// A file's text, with the encoding and byte order mark that it is written back in.
#[derive(Clone, Debug)]
pub struct TextFile {
    pub text: String,
    bom: Vec<u8>,
    encoding: &'static Encoding,
}

impl Default for TextFile {
    fn default() -> Self {
        Self {
            text: String::new(),
            bom: Vec::new(),
            encoding: UTF_8,
        }
    }
}

impl TextFile {
    /// `None` for a binary file.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (encoding, bom_len) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (bom, body) = bytes.split_at(bom_len);
        let (encoding, text) =
            match encoding.decode_without_bom_handling_and_without_replacement(body) {
                Some(text) => (encoding, text),
                // Windows-1252 maps every byte to a character and back, so it carries any legacy
                // encoding through an edit unharmed.
                None => (
                    WINDOWS_1252,
                    WINDOWS_1252.decode_without_bom_handling(body).0,
                ),
            };
        if text.contains('\0') {
            return None;
        }
        Some(Self {
            text: text.into_owned(),
            bom: bom.to_vec(),
            encoding,
        })
    }

    /// Whether the file is in some encoding other than UTF-8 and UTF-16.
    pub fn is_legacy(&self) -> bool {
        self.encoding == WINDOWS_1252
    }

    /// `text` in this file's encoding. The error is written for the model.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>, String> {
        let mut bytes = self.bom.clone();
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            // The real encoding is unknown, so only characters that the file has are safe.
            let foreign = |c: &char| self.is_legacy() && !c.is_ascii() && !self.text.contains(*c);
            if let Some(c) = text.chars().find(foreign) {
                return Err(format!(
                    "The file is not UTF-8, so {c:?} cannot be written safely. Use an ASCII escape."
                ));
            }
            bytes.extend_from_slice(&self.encoding.encode(text).0);
        }
        Ok(bytes)
    }
}
