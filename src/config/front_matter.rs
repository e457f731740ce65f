//! Parses the Markdown files that define skills and roles.

/// A Markdown file with `key: value` lines between two `---` at its top.
pub struct FrontMatterFile {
    /// The keys are in lower case.
    fields: Vec<(String, String)>,
    /// All that follows the fields.
    pub body: String,
}

impl FrontMatterFile {
    pub fn parse(text: &str) -> Self {
        let parts = text
            .trim_start()
            .strip_prefix("---")
            .and_then(|rest| rest.split_once("\n---"));
        let (head, body) = parts.unwrap_or(("", text));
        // Real files bend YAML, with unquoted colons above all, so a YAML parser would refuse them.
        let mut fields: Vec<(String, String)> = Vec::new();
        for line in head.lines() {
            if !line.starts_with([' ', '\t', '-'])
                && let Some((key, value)) = line.split_once(':')
            {
                let value = value.trim().trim_start_matches(['>', '|', '-']);
                fields.push((key.trim().to_lowercase(), value.to_owned()));
            } else if let Some((_, value)) = fields.last_mut() {
                // The line continues the value above it.
                value.push(' ');
                value.push_str(line.trim());
            }
        }
        Self {
            fields,
            body: body.trim().to_owned(),
        }
    }

    /// The value without its quotes. An empty one counts as missing.
    pub fn field(&self, name: &str) -> Option<String> {
        let (_, value) = self.fields.iter().find(|(key, _)| key == name)?;
        let value = value.trim().trim_matches(['"', '\'']);
        if value.is_empty() {
            None
        } else {
            Some(value.to_owned())
        }
    }
}
