//! The conversation, in a form that no provider owns.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// A person's words.
    User {
        text: String,
        #[serde(default, skip_serializing_if = "is_default")]
        images: Vec<Image>,
    },
    /// Our own words to the model, such as the gate's evidence.
    Notice {
        text: String,
    },
    Assistant(Reply),
    Tool {
        call: String,
        output: String,
        failed: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        images: Vec<Image>,
    },
}

impl Message {
    /// Roughly what it adds to a request.
    pub fn bytes(&self) -> usize {
        const FRAMING: usize = 24;
        // A picture costs tokens by its area, which providers cap; its file size says little.
        const IMAGE: usize = 5000;
        FRAMING
            + match self {
                Self::User { text, images }
                | Self::Tool {
                    output: text,
                    images,
                    ..
                } => text.len() + images.len() * IMAGE,
                Self::Notice { text } => text.len(),
                Self::Assistant(reply) => {
                    reply.text.len()
                        + reply
                            .calls
                            .iter()
                            .map(|call| FRAMING * 2 + call.arguments.len())
                            .sum::<usize>()
                }
            }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    /// `None` unless it is in a format that every provider takes.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        use base64::Engine;
        let format = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "png",
            [0xff, 0xd8, 0xff, ..] => "jpeg",
            [b'G', b'I', b'F', b'8', ..] => "gif",
            [
                b'R',
                b'I',
                b'F',
                b'F',
                _,
                _,
                _,
                _,
                b'W',
                b'E',
                b'B',
                b'P',
                ..,
            ] => "webp",
            _ => return None,
        };
        Some(Self {
            media_type: format!("image/{format}"),
            base64: base64::engine::general_purpose::STANDARD.encode(bytes),
        })
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// One complete model turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: Option<Reasoning>,
}

/// What a provider wants echoed back. Only the wire format that wrote `data` reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    pub model: String,
    pub data: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON as the model wrote it, which may be invalid.
    pub arguments: String,
}

/// Token counts. `input` includes `cached` and `cache_written`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Usage {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_written: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.output = self.output.saturating_add(other.output);
        self.cache_written = self.cache_written.saturating_add(other.cache_written);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSchema {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// The start of every request. It is stored, so that it stays byte-identical across upgrades.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub system: String,
    pub tools: Vec<ToolSchema>,
}

impl Prompt {
    pub fn bytes(&self) -> usize {
        let tool =
            |tool: &ToolSchema| 60 + tool.description.len() + tool.parameters.to_string().len();
        self.system.len() + self.tools.iter().map(tool).sum::<usize>()
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|schema| schema.name == tool)
    }
}

/// How the history is shortened for requests. The journal always keeps the whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compaction {
    pub tier: Tier,
    /// Long tool output before this message is replaced by a pointer to it.
    pub masked_before: usize,
    /// Turns before this message are left out; people's words stay.
    pub dropped_before: usize,
    /// Stands for the turns that are left out.
    pub summary: String,
    /// What has to survive word for word, such as the plan.
    pub kept: String,
    /// Any other tool output or call argument is cut to this size.
    pub output_bytes_max: Option<usize>,
    /// Reasoning before this message is bound to a history that is gone.
    pub reasoning_from: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tier {
    #[default]
    Mask,
    Summary,
    Cut,
}
