//! The conversation, in a form that no provider owns.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

/// One turn of the conversation with the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// A person's words.
    User {
        /// What they wrote.
        text: String,
        /// The pictures that they attached.
        #[serde(default, skip_serializing_if = "is_default")]
        images: Vec<Image>,
    },
    /// Our own words to the model, such as the gate's evidence.
    Notice {
        /// What we tell the model.
        text: String,
        /// What it is about.
        #[serde(default, skip_serializing_if = "is_default")]
        topic: NoticeTopic,
    },
    /// The model's turn.
    Assistant(Reply),
    /// The result of one tool call.
    Tool {
        /// The [`ToolCall::id`] that it answers.
        call: String,
        /// What the model reads.
        output: String,
        /// Whether the call went wrong or was refused.
        failed: bool,
        /// Pictures that the tool returned.
        #[serde(default, skip_serializing_if = "is_default")]
        images: Vec<Image>,
    },
}

/// What a [`Message::Notice`] is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeTopic {
    /// Anything else, such as a hook's words or a change of mode.
    #[default]
    General,
    /// Why the gate did not accept the model's work.
    SentBack,
    /// Why the model's last reply was discarded.
    BadReply,
}

impl Message {
    pub(crate) fn notice(text: String) -> Self {
        let topic = NoticeTopic::General;
        Self::Notice { text, topic }
    }

    /// Roughly how many bytes it adds to a request.
    pub(crate) fn bytes(&self) -> usize {
        const FRAMING: usize = 24;
        // A picture costs tokens by its area, which providers cap; its file size says little.
        const IMAGE: usize = 5000;
        let content = match self {
            Self::User { text, images } => text.len() + images.len() * IMAGE,
            Self::Tool { output, images, .. } => output.len() + images.len() * IMAGE,
            Self::Notice { text, .. } => text.len(),
            Self::Assistant(reply) => {
                let mut bytes = reply.text.len();
                for call in &reply.calls {
                    bytes += FRAMING * 2 + call.arguments.len();
                }
                bytes
            }
        };
        FRAMING + content
    }
}

/// A picture for the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes in standard base64.
    pub base64: String,
}

impl Image {
    /// Takes a file's content. `None` unless it is PNG, JPEG, GIF or WebP, which every provider
    /// takes.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        use base64::Engine;
        let format = if bytes.starts_with(b"\x89PNG") {
            "png"
        } else if bytes.starts_with(b"\xff\xd8\xff") {
            "jpeg"
        } else if bytes.starts_with(b"GIF8") {
            "gif"
        } else if bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP".as_slice()) {
            "webp"
        } else {
            return None;
        };
        Some(Self {
            media_type: format!("image/{format}"),
            base64: base64::engine::general_purpose::STANDARD.encode(bytes),
        })
    }

    /// The picture as a `data:` URL.
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// One complete model turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// What the model says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: String,
    /// The tools that it wants run, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    /// Its reasoning, if the provider wants that sent back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: Option<Reasoning>,
}

/// A model's reasoning, kept untouched because its provider wants it back in later requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// The model that produced it.
    pub model: String,
    /// Only the wire format that wrote it reads it.
    pub data: Value,
}

/// The model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Ties the call to its result.
    pub id: String,
    /// The tool's name as the model wrote it.
    pub name: String,
    /// JSON as the model wrote it, which may be invalid.
    pub arguments: String,
}

/// Token counts.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Usage {
    /// All tokens sent, `cached` and `cache_written` included.
    pub input: u64,
    /// Input tokens read from the provider's cache.
    pub cached: u64,
    /// Tokens that the model produced.
    pub output: u64,
    /// Input tokens written to the provider's cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_written: u64,
}

impl Usage {
    /// Input and output together.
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

/// A tool as it is offered to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSchema {
    /// The name by which the model calls it.
    pub name: String,
    /// Tells the model what it does.
    pub description: String,
    /// A JSON Schema of its arguments.
    pub parameters: Value,
}

/// The start of every request. It is stored, so that it stays byte-identical across upgrades.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prompt {
    /// The system prompt.
    pub system: String,
    /// The tools on offer.
    pub tools: Vec<ToolSchema>,
}

impl Prompt {
    /// Roughly how many bytes it adds to a request.
    pub(crate) fn bytes(&self) -> usize {
        const TOOL_FRAMING: usize = 60;
        let mut bytes = self.system.len();
        for tool in &self.tools {
            bytes += TOOL_FRAMING + tool.description.len() + tool.parameters.to_string().len();
        }
        bytes
    }

    pub(crate) fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|schema| schema.name == tool)
    }
}

/// How the history is shortened for requests. The journal always keeps the whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Compaction {
    /// The most drastic means that this compaction took.
    pub tier: Tier,
    /// Long tool output before the message with this index is replaced by a pointer to it.
    pub masked_before: usize,
    /// Turns before the message with this index are left out; people's words stay.
    pub dropped_before: usize,
    /// Stands for the turns that are left out.
    pub summary: String,
    /// What has to survive word for word, such as the plan.
    pub kept: String,
    /// Any other tool output or call argument is cut to this size.
    pub output_bytes_max: Option<usize>,
    /// Reasoning before the message with this index is not sent, as its history has changed.
    pub reasoning_from: usize,
}

/// The means of shortening the history, from the mildest to the most drastic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Tier {
    /// Old tool output is replaced by a pointer to it.
    #[default]
    Mask,
    /// Old turns are replaced by a summary.
    Summary,
    /// Recent tool output and arguments are cut short as well.
    Cut,
}
