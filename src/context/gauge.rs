//! Estimates the tokens of a request from its bytes.

/// Turns bytes into tokens, at the rate that the provider's own counts have shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenGauge {
    /// The size of the system prompt and the tools, which every request carries.
    pub prompt_bytes: usize,
    tokens_per_byte: f64,
}

impl Default for TokenGauge {
    fn default() -> Self {
        Self {
            prompt_bytes: 0,
            tokens_per_byte: 0.3,
        }
    }
}

impl TokenGauge {
    /// The tokens of a request with this much history.
    pub fn tokens(&self, view_bytes: usize) -> u64 {
        ((self.prompt_bytes + view_bytes) as f64 * self.tokens_per_byte) as u64
    }

    /// Takes the rate from the provider's count for a request with this much history.
    pub fn learn(&mut self, view_bytes: usize, input_tokens: u64) {
        if input_tokens > 0 {
            self.tokens_per_byte =
                (input_tokens as f64 / (self.prompt_bytes + view_bytes) as f64).clamp(0.15, 1.5);
        }
    }

    /// How much history fits in `tokens`, with slack for text that is denser than the rest.
    pub fn room_bytes(&self, tokens: u64) -> usize {
        ((tokens as f64 * 0.88 / self.tokens_per_byte) as usize).saturating_sub(self.prompt_bytes)
    }
}
