//! The change that the gate is to judge.

use std::collections::BTreeMap;

use crate::domain::{Survey, TreeId, Trees};

/// The part of a survey that the trees alone give; the engine adds the rest. `checked` is the tree
/// on which the checks have run already, if they have.
pub fn survey(
    trees: &dyn Trees,
    base: &TreeId,
    tree: &TreeId,
    checked: Option<&TreeId>,
) -> anyhow::Result<Survey> {
    let mut files = Vec::new();
    for change in trees.changes(base, tree)? {
        // A name that is not UTF-8 cannot be stored.
        files.push(change.path.to_string_lossy().into_owned().into());
    }
    let rewritten = trees.changes(checked.unwrap_or(tree), tree)?;
    Ok(Survey {
        base: base.clone(),
        tree: tree.clone(),
        files,
        only_prose: false,
        known_failures: Default::default(),
        strays: Vec::new(),
        durations_ms: BTreeMap::new(),
        rewritten: rewritten
            .iter()
            .map(|change| change.path.display().to_string())
            .collect(),
    })
}
