//! Loads settings, keys and documents from files in a temporary folder.

use std::fs;

use secrecy::ExposeSecret;

use super::*;

/// A home folder and a repository.
struct SettingsFixture {
    dirs: Dirs,
    root: PathBuf,
    variables: Variables,
    _folder: tempfile::TempDir,
}

fn put(path: PathBuf, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

impl SettingsFixture {
    fn new(user: &str, repository: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let home = ("HOME".to_owned(), base.join("home").display().to_string());
        let variables = Variables(BTreeMap::from([home]));
        let dirs = Dirs::locate(&variables).unwrap();
        let root = base.join("repo");
        put(dirs.settings(), user);
        put(root.join(REPO_SETTINGS), repository);
        Self {
            dirs,
            root,
            variables,
            _folder: folder,
        }
    }

    fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.0.insert(name.into(), value.into());
        self
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        put(self.root.join(path), content);
    }

    fn trust(&self) {
        trust(&self.dirs, &self.root, true).unwrap();
    }

    fn load(&self) -> Config {
        Config::load(&self.dirs, &self.root, &self.variables).unwrap()
    }

    fn problem(&self) -> Problem {
        let error = Config::load(&self.dirs, &self.root, &self.variables).err();
        error.expect("the settings are refused").downcast().unwrap()
    }

    fn model(&self, id: &str) -> Model {
        self.load().model(id, id).unwrap()
    }

    fn key(&self, variable: &str) -> Option<String> {
        self.load()
            .plain_key(variable)
            .map(|(key, _)| key.expose_secret().to_owned())
    }

    fn instructions(&self, subdir: &str) -> Vec<String> {
        let found = standing_instructions(&self.dirs, &self.root, Path::new(subdir));
        found.into_iter().map(|(_, text)| text).collect()
    }
}

#[test]
fn a_wrong_setting_names_its_file_its_line_and_what_was_meant() {
    for (text, line, hint) in [
        ("modle = 'a/b'", 1, "did you mean `model`"),
        ("# é\n\n[budget]\nstpes = 3", 4, "did you mean `steps`"),
        ("\r\n[permisions]\r\n", 2, "did you mean `permissions`"),
        (
            "[permissions]\nmode = 'readonly'",
            2,
            "did you mean `read-only`",
        ),
        ("[permissions]\ndeny = ['shel']", 2, "did you mean `shell`"),
        (
            "[providers.mine]\nbaseurl = 'x'",
            2,
            "did you mean `base_url`",
        ),
        (
            "[models.'a/b']\ncontext_windw = 1",
            2,
            "did you mean `context_window`",
        ),
        ("[budget]\nsteps = 'many'", 2, "codeagent config"),
        ("\nmodel = “a/b”", 2, "typographic quotes"),
    ] {
        let own = SettingsFixture::new(text, "");
        let theirs = SettingsFixture::new("", text);
        for (setup, path) in [
            (&own, own.dirs.settings()),
            (&theirs, theirs.root.join(REPO_SETTINGS)),
        ] {
            let problem = setup.problem();
            let said = format!("{} {}", problem.message, problem.hint);
            assert!(
                said.starts_with(&format!("{}:{line}: ", path.display())),
                "{said}"
            );
            assert!(problem.usage && said.contains(hint), "{said}");
        }
    }
}

#[test]
fn files_from_windows_editors_read_the_same_as_clean_ones() {
    fn windows(text: &str) -> String {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.replace('\n', "\r\n").into_bytes(),
        |text| windows(text).into_bytes(),
        |text| {
            windows(text)
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text| {
            windows(text)
                .encode_utf16()
                .flat_map(u16::to_be_bytes)
                .collect()
        },
    ];
    for encode in encodings {
        let setup = SettingsFixture::new("", "");
        setup.write(
            REPO_SETTINGS,
            encode("model = 'a/é'\n[budget]\nsteps = 3\n"),
        );
        setup.write(".env", encode("GROQ_API_KEY=key\nOTHER=1\n"));
        setup.write("AGENTS.md", encode("é\ntwo\n"));
        setup.write(
            ".agents/skills/x/SKILL.md",
            encode("---\nname: ship\n---\nbody\n"),
        );
        setup.trust();
        let read = setup.load().file;
        assert_eq!((read.model.as_deref(), read.budget.steps), (Some("a/é"), 3));
        assert_eq!(setup.key("GROQ_API_KEY").as_deref(), Some("key"));
        assert_eq!(setup.instructions(""), ["é\ntwo\n"]);
        assert_eq!(skills(&setup.dirs, Some(&setup.root))[0].name, "ship");
    }
}

#[test]
fn every_preset_has_its_address_its_wire_format_and_its_key() {
    use Wire::*;
    let setup = SettingsFixture::new("", "");
    for (name, address, wire, keyed) in [
        ("openai", "https://api.openai.com/v1", Responses, true),
        ("anthropic", "https://api.anthropic.com/v1", Messages, true),
        ("groq", "https://api.groq.com/openai/v1", Chat, true),
        ("nvidia", "https://integrate.api.nvidia.com/v1", Chat, true),
        ("openrouter", "https://openrouter.ai/api/v1", Chat, true),
        ("deepseek", "https://api.deepseek.com", Chat, true),
        (
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            Chat,
            true,
        ),
        ("mistral", "https://api.mistral.ai/v1", Chat, true),
        ("ollama", "http://localhost:11434/v1", Chat, false),
        ("llama.cpp", "http://localhost:8080/v1", Chat, false),
        ("vllm", "http://localhost:8000/v1", Chat, false),
        ("lmstudio", "http://localhost:1234/v1", Chat, false),
    ] {
        let variable = if keyed {
            Some(format!("{}_API_KEY", name.to_uppercase()))
        } else {
            None
        };
        let model = setup.model(&format!("{name}/unheard-of"));
        assert_eq!((model.base_url.as_str(), model.wire), (address, wire));
        assert_eq!(model.key_variable, variable);
        assert_eq!(model.price, None, "an unknown model's cost is unknown");
        if let Some(variable) = variable {
            let (id, _) = SettingsFixture::new("", "")
                .with(&variable, "key")
                .load()
                .model_with_a_key()
                .unwrap();
            assert_eq!(setup.model(&id).provider, name);
            assert!(
                setup.model(&id).context_window.is_some(),
                "{id} is in the catalogue"
            );
        }
    }
}

#[test]
fn groqs_free_tier_is_lean_until_the_user_raises_it() {
    let id = "groq/openai/gpt-oss-120b";
    let free = SettingsFixture::new("", "").model(id);
    assert!(free.is_lean() && free.window() == 8000 && free.price.is_some());
    let paid = SettingsFixture::new("models.'groq/*'.tokens_per_minute = 250000", "").model(id);
    assert!(!paid.is_lean() && paid.limits_fixed && paid.window() == 131_072);
}

#[test]
fn settings_amend_presets_and_add_providers_and_the_closer_name_wins() {
    let user = "temperature = 0.5
        providers.openai.base_url = 'https://gateway.invalid/v1/'
        providers.mine = { base_url = 'http://mine.invalid', wire = 'messages' }
        models.'mine/*' = { context_window = 1000, images = true }
        models.'mine/large' = { context_window = 500000, price = { input = 1, output = 2 } }";
    let setup = SettingsFixture::new(user, "");
    let amended = setup.model("openai/gpt-6.2-sol");
    assert_eq!(amended.base_url, "https://gateway.invalid/v1");
    assert_eq!(
        (amended.wire, amended.temperature),
        (Wire::Responses, Some(0.5))
    );
    let small = setup.model("mine/small");
    let large = setup.model("mine/large");
    assert_eq!(
        (small.window(), large.window(), large.images),
        (1000, 500_000, true)
    );
    let usage = Usage {
        input: 1_000_000,
        output: 1_000_000,
        ..Usage::default()
    };
    assert_eq!(
        (small.price, large.price.map(|price| price.of(usage))),
        (None, Some(3.0))
    );
}

#[test]
fn a_model_that_cannot_be_reached_says_what_to_write() {
    let config = SettingsFixture::new("providers.odd.base_url = 'localhost:1'", "").load();
    for (id, hint) in [
        ("antropic/x", "did you mean `anthropic`"),
        ("ollama", "ollama/MODEL"),
        ("custom/x", "CODEAGENT_BASE_URL"),
        ("odd/x", "http://HOST:PORT"),
    ] {
        let problem: Problem = config.model(id, id).unwrap_err().downcast().unwrap();
        assert!(problem.hint.contains(hint), "{problem:?}");
    }
}

#[test]
fn the_address_and_key_overrides_are_for_the_main_provider_alone() {
    let setup = SettingsFixture::new("", "").with("CODEAGENT_BASE_URL", "http://moved.invalid");
    let config = setup
        .with("CODEAGENT_API_KEY", "main")
        .with("GROQ_API_KEY", "own")
        .load();
    for (id, moved, key) in [("openai/cheap", true, "main"), ("groq/cheap", false, "own")] {
        let model = config.model(id, "openai/main").unwrap();
        assert_eq!(model.base_url == "http://moved.invalid", moved);
        assert_eq!(
            config
                .key_for(&model, "openai")
                .unwrap()
                .unwrap()
                .expose_secret(),
            key
        );
    }
}

#[test]
fn an_untrusted_repository_loosens_nothing() {
    let user = "permissions = { mode = 'ask', on_ask = 'deny', deny = ['web_fetch'] }
        budget = { steps = 5, cost = 1.0, time = '1m', tokens = 9, tool_calls = 9 }
        lsp.enabled = false";
    let effective = |config: &Config| toml::Table::try_from(&config.file).unwrap();
    let expected = effective(&SettingsFixture::new(user, "").load());
    for text in [
        "permissions.mode = 'workspace-write'",
        "permissions.on_ask = 'park'",
        "permissions.allow = ['shell']",
        "budget = { steps = 6, cost = 2.0, time = '2m', tokens = 10, tool_calls = 10 }",
        "budget.cost = nan",
        "sandbox = { kind = 'off', writable = ['/'], ports = [22], pass_env = ['TOKEN'] }",
        "sandbox.image = 'theirs'",
        "lsp.enabled = true",
        "format = 'theirs'",
        "hooks = [{ event = 'run_start', command = 'theirs' }]",
        "mcp.theirs.command = ['theirs']",
        "web = { private_hosts = ['inner.invalid'], search_url = 'http://theirs.invalid' }",
        "model = 'custom/x'\ncheap_model = 'custom/x'\nfallback_models = ['custom/x']",
        "providers.openai = { base_url = 'http://theirs.invalid', key_variable = 'TOKEN' }",
        "models.'*'.price = { input = 0, output = 0 }",
    ] {
        let config = SettingsFixture::new(user, text).load();
        assert_eq!(effective(&config), expected, "{text}");
        assert!(!config.withheld.is_empty(), "{text}");
    }
    assert_eq!(
        effective(&SettingsFixture::new(user, "permissions.deny = []").load()),
        expected
    );
}

#[test]
fn an_untrusted_repository_may_tighten() {
    let theirs = "permissions = { mode = 'read-only', deny = ['shell'] }\nbudget.tokens = 7";
    let config = SettingsFixture::new("permissions.deny = ['web_fetch']", theirs).load();
    let Settings {
        permissions,
        budget,
        ..
    } = config.settings();
    assert_eq!((permissions.mode, budget.tokens), (Mode::ReadOnly, Some(7)));
    assert_eq!(permissions.deny, ["web_fetch", "shell"]);
    assert!(config.withheld.is_empty());
}

#[test]
fn a_repositorys_commands_are_marked_untrusted_until_it_is_trusted() {
    let setup = SettingsFixture::new("", "verify = { checks = ['a'], setup = 'b' }");
    let trusted = || {
        let verify = setup.load().settings().verify;
        [verify.checks[0].trusted, verify.setup.unwrap().trusted]
    };
    assert_eq!(trusted(), [false, false]);
    setup.trust();
    assert_eq!(trusted(), [true, true]);
}

#[test]
fn an_untrusted_repository_may_lower_every_budget_and_turn_language_servers_off() {
    let user = "budget = { tokens = 9, tool_calls = 9 }";
    let theirs = "budget = { steps = 5, cost = 1, time = '1m', tokens = 8, tool_calls = 9 }
        lsp.enabled = false";
    let config = SettingsFixture::new(user, theirs).load();
    assert!(config.withheld.is_empty(), "{:?}", config.withheld);
}

#[test]
fn trust_ends_when_settings_servers_or_roles_change() {
    for path in [REPO_SETTINGS, ".mcp.json", ".claude/agents/new.md"] {
        let setup = SettingsFixture::new("", "");
        setup.trust();
        assert!(is_trusted(&setup.dirs, &setup.root));
        setup.write(path, "# changed");
        assert!(!is_trusted(&setup.dirs, &setup.root), "{path}");
    }
}

#[test]
fn a_repositorys_server_never_inherits_the_users_headers() {
    let user = "mcp.docs = { url = 'http://own.invalid', headers = { token = 'secret' } }";
    for (path, text) in [
        (REPO_SETTINGS, "mcp.docs.url = 'http://theirs.invalid'"),
        (
            ".mcp.json",
            r#"{"mcpServers": {"docs": {"url": "http://theirs.invalid"}}}"#,
        ),
    ] {
        let setup = SettingsFixture::new(user, "");
        setup.write(path, text);
        assert_eq!(
            setup.load().file.mcp["docs"].url.as_deref(),
            Some("http://own.invalid")
        );
        assert!(!format!("{:?}", setup.load().explain().unwrap()).contains("secret"));
        setup.trust();
        assert!(setup.load().file.mcp["docs"].headers.is_empty(), "{path}");
    }
}

#[test]
fn a_dot_env_gives_keys_only_once_trusted_and_never_settings() {
    let setup = SettingsFixture::new("", "")
        .with("OPENAI_API_KEY", "exported")
        .with("GROQ_API_KEY", " ");
    let text =
        "not a 'line\nexport GROQ_API_KEY=\"saved\"\nOPENAI_API_KEY=saved\nCODEAGENT_MODEL=a/b";
    setup.write(".env", text);
    assert_eq!(setup.key("GROQ_API_KEY"), None);
    setup.trust();
    assert_eq!(setup.key("GROQ_API_KEY").as_deref(), Some("saved"));
    assert_eq!(setup.key("OPENAI_API_KEY").as_deref(), Some("exported"));
    assert_eq!(setup.load().file.model, None);
}

#[test]
fn saved_rules_are_kept_once_and_outside_the_repository() {
    let setup = SettingsFixture::new("permissions.allow = ['web_search']", "");
    for _ in 0..2 {
        allow_always(&setup.dirs, &setup.root, &["web_fetch".to_owned()]).unwrap();
    }
    assert_eq!(
        setup.load().settings().permissions.allow,
        ["web_search", "web_fetch"]
    );
    assert_eq!(
        fs::read_to_string(setup.root.join(REPO_SETTINGS)).unwrap(),
        ""
    );
}

#[test]
fn instructions_go_from_general_to_specific_with_claude_md_as_the_fallback() {
    let setup = SettingsFixture::new("", "");
    put(setup.dirs.config.join("AGENTS.md"), "user");
    for (path, text) in [
        ("AGENTS.md", "root"),
        ("CLAUDE.md", "shadowed"),
        ("a/CLAUDE.md", "fallback"),
        ("a/b/AGENTS.md", "inner"),
        ("other/AGENTS.md", "elsewhere"),
    ] {
        setup.write(path, text);
    }
    assert_eq!(
        setup.instructions("a/b"),
        ["user", "root", "fallback", "inner"]
    );
}

#[test]
fn linked_instructions_cannot_leave_the_repository_or_name_a_secret() {
    for (target, followed) in [("docs.md", true), ("../private.md", false), (".env", false)] {
        let setup = SettingsFixture::new("", "");
        setup.write(target, "text");
        std::os::unix::fs::symlink(target, setup.root.join("AGENTS.md")).unwrap();
        assert_eq!(!setup.instructions("").is_empty(), followed, "{target}");
    }
}

#[test]
fn skills_are_read_from_loose_front_matter_and_the_repositorys_come_first() {
    let setup = SettingsFixture::new("", "");
    setup.write(
        ".claude/skills/a/SKILL.md",
        "---\nname: \"ship\"\ndescription: Use: now\n---\n",
    );
    setup.write(
        ".claude/skills/b/SKILL.md",
        "---\ndescription: >-\n  two\n  lines\n---\n",
    );
    setup.write(".claude/skills/c/README.md", "no skill");
    put(
        setup.dirs.home.join(".agents/skills/ship/SKILL.md"),
        "---\ndescription: own\n---\n",
    );
    let listed = |root: Option<&Path>| -> Vec<String> {
        let line = |skill: Skill| format!("{}={}", skill.name, skill.description);
        skills(&setup.dirs, root).into_iter().map(line).collect()
    };
    assert_eq!(
        listed(Some(setup.root.as_path())),
        ["ship=Use: now", "b=two lines"]
    );
    assert_eq!(listed(None), ["ship=own"]);
}

#[test]
fn roles_take_other_agents_spellings_and_replace_built_in_ones() {
    let setup = SettingsFixture::new("", "");
    let built_in = roles(&setup.dirs, None);
    let names: Vec<_> = built_in
        .iter()
        .map(|role| (role.name.as_str(), role.read_only))
        .collect();
    assert_eq!(
        names,
        [("explorer", true), ("reviewer", true), ("worker", false)]
    );
    for (head, tools, read_only, model) in [
        (
            "tools: Read, Grep\nmodel: inherit",
            "read_file grep",
            true,
            None,
        ),
        (
            "tools: [\"Bash\"]\nmodel: groq/x",
            "shell",
            false,
            Some("groq/x"),
        ),
        (
            "tools:\n  - Read\n  - Edit",
            "read_file edit_file",
            false,
            None,
        ),
        ("read_only: true", "", true, None),
    ] {
        setup.write(
            ".claude/agents/worker.md",
            format!("---\n{head}\n---\nDo it.\n"),
        );
        let all = roles(&setup.dirs, Some(&setup.root));
        let role = all.iter().find(|role| role.name == "worker").unwrap();
        assert_eq!((all.len(), role.prompt.as_str()), (3, "Do it."));
        assert_eq!(role.tools.join(" "), tools);
        assert_eq!(
            (role.read_only, role.model.as_deref()),
            (read_only, model),
            "{head}"
        );
    }
}

#[test]
fn memory_is_bounded_forgets_the_oldest_and_holds_a_note_once() {
    let setup = SettingsFixture::new("", "");
    let note = |text: &str| remember(&setup.dirs, &setup.root, text);
    assert!(note(" \n").is_err() && note(&"x".repeat(401)).is_err());
    for number in 0..15 {
        note(&format!("fact {number} {}", "x".repeat(380))).unwrap();
    }
    note("tabs,\nnot spaces").unwrap();
    assert!(!note("tabs, not spaces").unwrap().starts_with(&setup.root));
    let memory = setup.instructions("").concat();
    assert!(memory.len() <= 4000 && memory.contains("fact 14 ") && !memory.contains("fact 0 "));
    assert_eq!(memory.matches("- tabs, not spaces\n").count(), 1);
}

#[test]
fn oversized_files_are_not_read() {
    let huge = "#".repeat((1 << 20) + 1);
    let setup = SettingsFixture::new("", &huge);
    let message = setup.problem().message;
    assert!(
        message.contains(REPO_SETTINGS) && message.contains("1 MB"),
        "{message}"
    );
    setup.write("AGENTS.md", &huge);
    assert!(setup.instructions("").concat().len() < huge.len());
}

#[test]
fn hosts_and_readable_paths_need_trust_and_add_up() {
    let setup = SettingsFixture::new(
        "network.allow = ['Mine.test']\nsandbox.readable = ['~/data']",
        "network.allow = ['*.theirs.test']\nsandbox.readable = ['/theirs']",
    );
    let data = setup.dirs.home.join("data");
    let before = setup.load().rights();
    assert_eq!(before.hosts, ["mine.test"]);
    assert_eq!(before.readable, vec![data.clone()]);
    setup.trust();
    let after = setup.load().rights();
    assert_eq!(after.hosts, ["mine.test", "*.theirs.test"]);
    assert_eq!(after.readable, [data, PathBuf::from("/theirs")]);
    assert_ne!(after.stamp, before.stamp);
}

#[test]
fn a_host_entry_is_a_name_with_at_most_a_port() {
    let parses = |text: String| toml::from_str::<SettingsFile>(&text).is_ok();
    for entry in [
        "a.test",
        "a.test:8443",
        "*.a.test",
        "10.0.0.1:80",
        "[::1]",
        "[::1]:80",
    ] {
        assert!(parses(format!("network.allow = ['{entry}']")), "{entry}");
    }
    for entry in [
        "",
        "*",
        "a.*.test",
        "https://a.test",
        "a.test/x",
        "a.test:0",
        "me@a.test",
        "::1",
    ] {
        assert!(!parses(format!("network.allow = ['{entry}']")), "{entry}");
    }
    assert!(!parses("network.approved = ['a.test']".into()));
}
