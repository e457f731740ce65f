//! Works out a run's settings from the user's configuration and the task's options.

use anyhow::Result;

use super::agent::real_folder;
use super::{Agent, Task};
use crate::config::Config;
use crate::domain::*;
use crate::store::Store;

impl Agent {
    /// The settings, and what a person should know about the choice of model. Without a store, no
    /// model is chosen.
    pub(super) fn settings_for(
        &self,
        task: &Task,
        config: &Config,
        store: Option<&Store>,
    ) -> Result<(Settings, Vec<String>)> {
        let mut settings = config.settings();
        if let Some(evaluation) = &task.evaluation {
            let sandbox = Sandbox {
                hidden: evaluation.hidden.clone(),
                ..settings.sandbox
            };
            settings = Settings {
                sandbox,
                limits: settings.limits,
                ..Settings::default()
            };
        }
        let dir = real_folder(&task.dir)?;
        let subdir = dir.strip_prefix(&config.root)?;
        task.options
            .apply(&mut settings, subdir, &self.tool_names())?;
        if task.dry_run {
            settings.dry_run = true;
            settings.permissions.mode = Mode::ReadOnly;
        }
        let named = task.options.model.as_deref();
        let notes = match store {
            Some(store) => self.choose_models(config, store, named, &mut settings)?,
            None => Vec::new(),
        };
        if let Some(evaluation) = &task.evaluation
            && let Some(model) = settings.models.first_mut()
        {
            model.context_window = evaluation.window.or(model.context_window);
            settings.models.truncate(1);
            settings.cheap_model = None;
        }
        Ok((settings, notes))
    }

    /// The model that `task` would use.
    pub(crate) fn model_for(&self, task: &Task) -> Result<Model> {
        let config = self.config(&task.dir)?;
        let store = self.store()?;
        let (mut settings, _) = self.settings_for(task, &config, Some(&store))?;
        Ok(settings.models.swap_remove(0))
    }
}
