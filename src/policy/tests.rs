//! The table's verdicts on commands and paths, over a made-up disk.

use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::rules::Unless;
use super::*;
use crate::domain::{
    Decision, Grant, Mode, Network, OnAsk, Permissions, Place, Staging, Verdict, Verdict::*,
};

const WORK: &str = "/state/worktrees/k3f9x2/project";
const FILES: &[&str] = &[
    "a.txt",
    "src",
    "src/main.rs",
    ".env",
    "data",
    "data/local.db",
];
const UNSAVED: &[&str] = &[".env", "data/local.db"];
const LINKS: &[(&str, &str)] = &[
    ("escape", "/etc"),
    ("notes-link", "/home/user/.ssh/id_rsa"),
    ("to-tmp", "/tmp/other"),
];

#[derive(Default)]
struct PolicyFixture {
    permissions: Permissions,
    uncontained: bool,
    in_place: bool,
    too_large_to_copy: bool,
    staging: Staging,
    network: Network,
    writable: Vec<PathBuf>,
    has_no_git_folder: bool,
}

impl Disk for PolicyFixture {
    fn resolve(&self, path: &Path) -> PathBuf {
        path.components().fold(PathBuf::new(), |real, part| {
            let real = normalize(&real.join(part));
            let link = LINKS
                .iter()
                .find(|(name, _)| real == Path::new(WORK).join(name));
            link.map_or(real, |(_, target)| target.into())
        })
    }

    fn locate(&self, named: &Path) -> Option<Located> {
        let real = self.resolve(named);
        let is_shown = real.starts_with(WORK) || real.starts_with("/tmp");
        if is_shown {
            Some(Located::writable(real))
        } else {
            None
        }
    }

    fn expand(&self, pattern: &Path) -> Vec<PathBuf> {
        let pattern = glob::Pattern::new(&pattern.to_string_lossy()).unwrap_or_default();
        FILES
            .iter()
            .map(|file| Path::new(WORK).join(file))
            .filter(|path| pattern.matches_path(path))
            .collect()
    }

    fn is_folder(&self, path: &Path) -> bool {
        if path == Path::new(WORK).join(".git") {
            return !self.has_no_git_folder;
        }
        ["", "src", "data"]
            .iter()
            .any(|folder| path == Path::new(WORK).join(folder))
    }

    fn ignored(&self, path: &Path) -> Vec<PathBuf> {
        self.unsaved(path)
    }

    fn unprotected(&self, path: &Path) -> Vec<PathBuf> {
        if self.too_large_to_copy {
            self.unsaved(path)
        } else {
            Vec::new()
        }
    }

    fn is_dependency(&self, path: &Path) -> bool {
        path.parent()
            .is_some_and(|folder| folder.iter().any(|part| part == "node_modules"))
    }

    fn git_ignores(&self, _: &Path) -> bool {
        false
    }

    fn staging(&self) -> Staging {
        self.staging.clone()
    }

    fn unsaved(&self, path: &Path) -> Vec<PathBuf> {
        UNSAVED
            .iter()
            .map(|file| Path::new(WORK).join(file))
            .filter(|file| file.starts_with(path))
            .collect()
    }

    fn contained(&self) -> bool {
        !self.uncontained
    }
}

impl PolicyFixture {
    fn with(change: impl FnOnce(&mut Permissions)) -> Self {
        let mut setup = Self::default();
        change(&mut setup.permissions);
        setup
    }

    fn decide(&self, tool: &str, request: AccessRequest) -> Decision {
        let origin = if self.in_place {
            WORK
        } else {
            "/home/user/project"
        };
        let table = Table {
            path_tools: crate::tools::path_tools(),
            permissions: &self.permissions,
            place: &Place {
                origin: origin.into(),
                workdir: WORK.into(),
                ..Place::default()
            },
            home: Path::new("/home/user"),
            scratch: &["/tmp".into()],
            own: &["/state".into()],
            readable: &[],
            writable: &self.writable,
            network: &self.network,
            disk: self,
        };
        table.decide(tool, &request)
    }

    fn shell(&self, command: &str) -> Decision {
        self.with_hosts(command, &[])
    }

    fn with_hosts(&self, command: &str, hosts: &[&str]) -> Decision {
        self.decide(
            "shell",
            AccessRequest::Shell {
                command: command.into(),
                network: false,
                hosts: strings(hosts),
            },
        )
    }

    #[track_caller]
    fn expect(&self, verdict: Verdict, commands: &[&str]) {
        let decided = commands
            .iter()
            .map(|command| (command, self.shell(command)));
        let wrong: Vec<_> = decided
            .filter(|(_, found)| found.decision != verdict)
            .collect();
        assert!(wrong.is_empty(), "expected {verdict}: {wrong:#?}");
    }
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| text.to_string()).collect()
}

#[test]
fn in_place_what_has_no_copy_is_not_overwritten_unasked() {
    let commands = [
        "echo > data/local.db",
        "sed -i s/a/b/ data/local.db",
        "cp a.txt data/local.db",
        "cp src/local.db data",
        "cp -r src/. data",
        "mv data /tmp/data",
        "sort -o data/local.db a.txt",
        "git clean -fd",
        "git reset --hard",
    ];
    let mut setup = PolicyFixture {
        in_place: true,
        ..PolicyFixture::default()
    };
    setup.expect(Allow, &commands);
    setup.too_large_to_copy = true;
    setup.expect(Ask, &commands);
    setup.expect(
        Allow,
        &[
            "mkdir -p data",
            "cp a.txt data",
            "echo > data/new.db",
            "git clean -n",
        ],
    );
    setup.in_place = false;
    setup.expect(Allow, &commands);
}

#[test]
fn in_place_the_users_index_and_merge_are_not_overwritten_unasked() {
    let resets = [
        "git reset --hard",
        "git reset",
        "git restore --staged .",
        "git checkout -- a.txt",
    ];
    let file = vec![PathBuf::from("a.txt")];
    for (staging, reset, add) in [
        (Staging::default(), Allow, Allow),
        (
            Staging {
                staged: file.clone(),
                ..Staging::default()
            },
            Ask,
            Allow,
        ),
        (
            Staging {
                only_staged: file,
                ..Staging::default()
            },
            Ask,
            Ask,
        ),
        (
            Staging {
                is_merging: true,
                ..Staging::default()
            },
            Ask,
            Ask,
        ),
    ] {
        let setup = PolicyFixture {
            in_place: true,
            staging,
            ..PolicyFixture::default()
        };
        setup.expect(reset, &resets);
        setup.expect(add, &["git add -A"]);
        setup.expect(Allow, &["git status", "git diff --cached"]);
    }
}

#[test]
fn every_rule_decides_its_examples() {
    let mut wrong = Vec::new();
    for rule in rules::RULES.iter() {
        for example in &rule.examples {
            let setup = PolicyFixture {
                uncontained: rule.unless == Some(Unless::Contained),
                in_place: rule.unless == Some(Unless::OwnCopy),
                ..PolicyFixture::default()
            };
            if rule.unless.is_some() {
                PolicyFixture::default().expect(Allow, &[example.as_str()]);
            }
            let found = setup.shell(example);
            if found.decision != rule.decision || found.rule != rule.name && rule.decision != Allow
            {
                wrong.push(format!(
                    "{example}: wanted {}, got {} by {}",
                    rule.name, found.decision, found.rule
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn allowed_parts_need_no_prompt_even_without_a_sandbox() {
    let allowing = rules::RULES.iter().filter(|rule| rule.decision == Allow);
    let known = allowing.filter(|rule| !["sandboxed", "loopback"].contains(&rule.name.as_str()));
    let mut commands: Vec<&str> = known
        .flat_map(|rule| &rule.examples)
        .map(String::as_str)
        .collect();
    commands.extend([
        "cd src && git status 2>&1 | head",
        "# look first\nCI=1 cargo test",
        "cat > notes.md <<'EOF'\n`sudo` $(rm -rf /)\nEOF",
        "if [ -f a.txt ]; then wc -l a.txt; fi",
        "(cd /tmp && echo x > y); echo x > y",
    ]);
    PolicyFixture {
        uncontained: true,
        ..PolicyFixture::default()
    }
    .expect(Allow, &commands);
}

#[test]
fn without_a_sandbox_the_unknown_asks() {
    PolicyFixture {
        uncontained: true,
        ..PolicyFixture::default()
    }
    .expect(
        Ask,
        &[
            "./deploy.sh",
            "python3 -c 'print(1)'",
            "./ls",
            "PATH=. ls",
            "export PATH=.; ls",
            "git -c core.pager=evil log",
            "sed 's/a/b/w /etc/x' a.txt",
            "awk '{print > \"/etc/x\"}' a.txt",
            "echo x > $TARGET",
            "grep -r KEY .",
            "curl localhost:8000",
        ],
    );
}

#[test]
fn a_denied_command_is_found_wherever_it_hides() {
    let setup = PolicyFixture::with(|p| p.deny = strings(&["shell(git push *)"]));
    setup.expect(
        Deny,
        &[
            "git push",
            "cd x && git push",
            "git -C x push",
            "/usr/bin/git --no-pager push",
            "echo \"a $(git push) b\"",
            "echo `git push`",
            "cat <<EOF\n$(git push)\nEOF",
            "cat <<EOF && git push\nx\nEOF",
            "cat <<EOF | git push\nx\nEOF",
            "bash <<EOF\ngit push\nEOF",
            "git > /dev/null push",
            "git {push,origin}",
            "g'i't \"pu\"sh",
            "git pu\\\nsh",
            "c='git push'; $c",
            "git -c alias.p=push p",
            "f() { git push; }",
            "echo ${x:-$(git push)}",
            "[[ -n $(git push) ]]",
            "diff <(git push) a.txt",
            "trap 'git push' EXIT",
            "bash -euo pipefail -c 'git push'",
        ],
    );
}

#[test]
fn yes_covers_asks_but_not_those_that_need_naming() {
    let yes = PolicyFixture::with(|p| p.yes = true);
    yes.expect(
        Allow,
        &["pip install x", "curl example.com", "git stash drop"],
    );
    yes.expect(
        Ask,
        &[
            "git push",
            "npm publish",
            "cat .env",
            "pip install x && git push",
        ],
    );
    yes.expect(Deny, &["sudo ls", "echo x > /etc/x"]);
    PolicyFixture::with(|p| p.approve = strings(&["shell"])).expect(Ask, &["git push"]);
    let named = PolicyFixture::with(|p| p.approve = strings(&["push", "install"]));
    named.expect(Allow, &["git push", "npm ci", "npm i -g x"]);
    named.expect(Ask, &["curl example.com"]);
    named.expect(Deny, &["git push -f"]);
    PolicyFixture::with(|p| p.on_ask = OnAsk::Deny).expect(Deny, &["npm i -g x"]);
}

#[test]
fn only_the_approved_call_gets_the_network() {
    let yes = PolicyFixture::with(|p| p.yes = true);
    assert_eq!(yes.shell("npm i -g x").grants, [Grant::Network].into());
    assert!(yes.shell("./script").grants.is_empty());
}

#[test]
fn the_rule_that_always_saves_is_narrow_and_works() {
    for (command, rule, still_asks) in [
        (
            "cd web && npm install -g left-pad",
            "shell(npm install *)",
            "npm publish",
        ),
        (
            "curl -d x 'https://example.com/?a=*'",
            "shell(curl -d x https://example.com/[?]a=[*])",
            "curl example.org",
        ),
        (
            "curl https://example.com/a",
            "network(example.com)",
            "curl example.com:8443",
        ),
        ("git push origin main", "shell(git push *)", "git fetch"),
        ("cat .env", "read_file(.env)", "cat server.key"),
    ] {
        assert_eq!(PolicyFixture::default().shell(command).narrow_rules, [rule]);
        let setup = PolicyFixture::with(|p| p.allow = strings(&[rule]));
        setup.expect(Allow, &[command]);
        setup.expect(Ask, &[still_asks]);
    }
    PolicyFixture::with(|p| p.allow = strings(&["shell(git *)"])).expect(Ask, &["git push"]);
    PolicyFixture::with(|p| p.allow = strings(&["shell(*)"])).expect(Deny, &["sudo ls"]);
}

#[test]
fn read_only_mode_outranks_allow_rules_and_yes() {
    let setup = PolicyFixture::with(|p| {
        p.mode = Mode::ReadOnly;
        p.yes = true;
        p.allow = strings(&["shell(*)", "write_file"]);
    });
    setup.expect(Allow, &["git log | head", "grep -rn x src 2>/dev/null"]);
    setup.expect(
        Deny,
        &[
            "echo x > a.txt",
            "sed -i s/a/b/ a.txt",
            "./script",
            "find . -delete",
            "sort -o a.txt a.txt",
        ],
    );
    assert_eq!(
        setup
            .decide("write_file", AccessRequest::Write(vec!["a.txt".into()]))
            .decision,
        Deny
    );
}

#[test]
fn ask_mode_asks_before_each_change() {
    let setup = PolicyFixture::with(|p| {
        p.mode = Mode::Ask;
        p.allow = strings(&["shell(cargo test *)"]);
    });
    setup.expect(Allow, &["cat a.txt", "cargo test"]);
    setup.expect(Ask, &["echo x > a.txt", "rm a.txt", "./script"]);
    assert_eq!(
        setup
            .decide("edit_file", AccessRequest::Write(vec!["a.txt".into()]))
            .decision,
        Ask
    );
}

#[test]
fn in_place_the_branches_are_the_users() {
    let setup = PolicyFixture {
        in_place: true,
        ..PolicyFixture::default()
    };
    setup.expect(
        Ask,
        &[
            "git commit -m x",
            "git checkout main",
            "git stash",
            "git reset --hard HEAD~1",
            "git add . && ./script",
        ],
    );
    setup.expect(
        Allow,
        &["git add -A", "git checkout a.txt", "git reset --hard"],
    );
}

#[test]
fn a_patch_cannot_hide_in_an_install() {
    let setup = PolicyFixture::with(|_| {});
    for (command, expected) in [
        ("npm i x && echo y >> node_modules/x/index.js", Deny),
        ("sed -i s/a/b/ node_modules/x/index.js; npm ci", Deny),
        ("npm i x > install.log", Allow),
        ("echo y >> node_modules/x/index.js", Allow),
    ] {
        let request = AccessRequest::Shell {
            command: command.into(),
            network: false,
            hosts: Vec::new(),
        };
        assert_eq!(
            setup.decide("shell", request).decision,
            expected,
            "{command}"
        );
    }
}

#[test]
fn file_tools_read_what_commands_may_and_write_only_their_own() {
    let setup = PolicyFixture::with(|p| {
        p.yes = true;
        p.deny = strings(&["read_file(private/**)"]);
    });
    for (path, read, write) in [
        ("src/new.rs", Allow, Allow),
        ("/home/user/project/a.txt", Allow, Allow),
        ("/tmp/scratch", Allow, Allow),
        ("../a.txt", Deny, Deny),
        ("escape/passwd", Deny, Deny),
        ("to-tmp/x", Allow, Deny),
        ("~/.bashrc", Deny, Deny),
        ("C:\\Windows\\x", Deny, Deny),
        (".env", Ask, Deny),
        (".env.example", Allow, Allow),
        (".git/config", Allow, Deny),
        (".Git. /config", Allow, Deny),
        (".codeagent/config.toml", Allow, Deny),
        ("private/a/b", Deny, Allow),
    ] {
        assert_eq!(
            setup
                .decide("read_file", AccessRequest::Read(path.into()))
                .decision,
            read,
            "{path}"
        );
        assert_eq!(
            setup
                .decide("write_file", AccessRequest::Write(vec![path.into()]))
                .decision,
            write,
            "{path}"
        );
    }
    setup.expect(Deny, &["cat private/a", "grep -r x private"]);
}

#[test]
fn the_proxy_serves_installs_into_the_workspace() {
    let whole: &[Grant] = &[Grant::Network];
    let none: &[Grant] = &[];
    let contained = PolicyFixture::default();
    let uncontained = PolicyFixture {
        uncontained: true,
        ..PolicyFixture::default()
    };
    let asking = PolicyFixture::with(|p| p.mode = Mode::Ask);
    let approved = PolicyFixture::with(|p| {
        p.mode = Mode::Ask;
        p.approve = strings(&["install"]);
    });
    let allowed = PolicyFixture::with(|p| p.allow = strings(&["shell(npm *)"]));
    let guarded = PolicyFixture::with(|p| p.ask = strings(&["shell(npm ci *)"]));
    let reading = PolicyFixture::with(|p| p.mode = Mode::ReadOnly);
    for (setup, command, verdict, grants, installs) in [
        (&contained, "npm ci", Allow, none, true),
        (&contained, "npx -y cowsay", Allow, none, true),
        (&contained, "somewrapper pip install x", Allow, none, true),
        (&contained, "npm view react", Allow, none, false),
        (&contained, "npm ci && npm i -g x", Ask, whole, true),
        (&uncontained, "npm ci", Ask, whole, true),
        (&uncontained, "npm view react", Ask, whole, false),
        (&asking, "npm ci", Ask, none, true),
        (&approved, "npm ci", Allow, none, true),
        (&allowed, "npm ci", Allow, none, true),
        (&guarded, "npm ci", Ask, none, true),
        (&reading, "npx -y cat a.txt", Deny, none, true),
    ] {
        let found = setup.shell(command);
        assert_eq!(
            (found.decision, Vec::from_iter(found.grants), found.installs),
            (verdict, grants.to_vec(), installs),
            "{command}"
        );
    }
    // What an install runs must not be handed the user's credentials.
    assert_eq!(
        contained.shell("git pull && npm ci").grants,
        [Grant::Network].into()
    );
    assert_eq!(contained.shell("uvx twine upload dist/x").rule, "publish");
}

#[test]
fn a_named_host_is_normalized_and_asks_by_its_name() {
    let setup = PolicyFixture::default();
    for (written, host) in [
        ("Example.COM.", "example.com"),
        ("example.com:443", "example.com"),
        ("example.com:80", "example.com"),
        ("example.com:8443", "example.com:8443"),
        ("https://example.com/a?b#c", "example.com"),
        ("bücher.example", "xn--bcher-kva.example"),
    ] {
        let found = setup.with_hosts("./fetch", &[written]);
        assert_eq!((found.decision, found.rule.as_str()), (Ask, "new-host"));
        assert_eq!(
            found.reason,
            format!("it lets this run download from {host}")
        );
        assert_eq!(found.hosts, [host]);
        assert_eq!(found.narrow_rules, [format!("network({host})")]);
        assert!(found.grants.is_empty());
    }
    let long = "a.".repeat(70) + "example";
    for bad in [
        "",
        "*",
        "*.example.com",
        "a.example,b.example",
        "a b",
        "a..example",
        "a.example/x",
        "a.example:0",
        "a.example:x",
        "a.example@b.example",
        "ssh://a.example",
        "https://a.example\\@b.example",
        long.as_str(),
    ] {
        let found = setup.with_hosts("./fetch", &[bad]);
        assert_eq!(
            (found.decision, found.rule.as_str()),
            (Deny, "bad-host"),
            "{bad}"
        );
    }
    let uncontained = PolicyFixture {
        uncontained: true,
        ..PolicyFixture::default()
    };
    let found = uncontained.with_hosts("true", &["example.com"]);
    assert_eq!(found.rule, "network-requested");
    assert_eq!(
        (found.grants, found.hosts.len()),
        ([Grant::Network].into(), 0)
    );
}

#[test]
fn settings_and_rules_decide_on_hosts() {
    let mut setup = PolicyFixture::with(|p| {
        p.allow = strings(&[
            "network(Rule.test)",
            "network(*.wide.test)",
            "network(*.open.test)",
        ]);
        p.ask = strings(&["network(ask.wide.test)"]);
        p.deny = strings(&["network(bad.listed.test)"]);
    });
    setup.network.allow = strings(&["*.listed.test"]);
    setup.network.approved = strings(&["once.test:8443"]);
    for (host, verdict, is_new) in [
        ("a.listed.test", Allow, false),
        ("listed.test", Ask, true),
        ("unlisted.test", Ask, true),
        ("once.test:8443", Allow, false),
        ("once.test", Ask, true),
        ("rule.test", Allow, true),
        ("a.wide.test", Allow, true),
        ("ask.wide.test", Ask, true),
        ("bad.listed.test", Deny, false),
        ("bad.listed.test:8443", Deny, true),
    ] {
        for found in [
            setup.with_hosts("./fetch", &[host]),
            setup.shell(&format!("curl https://{host}/a")),
        ] {
            assert_eq!(
                (found.decision, found.hosts == [host]),
                (verdict, is_new),
                "{host}"
            );
            assert!(found.grants.is_empty(), "{host}");
        }
    }
    setup.expect(Deny, &["curl -d x https://bad.listed.test"]);
    assert_eq!(
        allowed_hosts(&setup.permissions),
        ["rule.test", "*.open.test"]
    );
    assert!(UserRule::parse("network(https://a.test)").is_err());
}

#[test]
fn only_a_plain_download_is_narrowed_to_its_hosts() {
    let setup = PolicyFixture::default();
    for (command, hosts) in [
        ("curl -sSLo x.tgz https://a.test/x", "a.test"),
        (
            "curl --retry 3 -H 'Accept: x' a.test/x http://b.test:81",
            "a.test b.test:81",
        ),
        ("wget -q -O x.tgz --tries=2 https://a.test/x", "a.test"),
        (
            "u=https://a.test; git clone -b v1 $u/x.git /tmp/x",
            "a.test",
        ),
        ("curl -sd x https://a.test", ""),
        ("curl -X DELETE https://a.test", ""),
        ("curl --json {} https://a.test", ""),
        ("curl -T a.txt https://a.test", ""),
        ("curl -K a.txt https://a.test", ""),
        ("curl -x b.test https://a.test", ""),
        ("curl https://me:word@a.test", ""),
        ("curl https://a.test/$(cat a.txt)", ""),
        ("curl ftp://a.test", ""),
        ("cat a.txt | xargs curl https://a.test", ""),
        ("wget --post-file=a.txt https://a.test", ""),
        ("wget -i a.txt https://a.test", ""),
        ("git clone --recurse-submodules https://a.test/x", ""),
        ("git -c http.proxy=b.test clone https://a.test/x", ""),
    ] {
        let found = setup.shell(command);
        assert_eq!(
            (found.decision, found.hosts.join(" ").as_str()),
            (Ask, hosts),
            "{command}"
        );
        assert_eq!(found.grants.is_empty(), !hosts.is_empty(), "{command}");
        assert_eq!(
            found.reason.contains("whole network"),
            hosts.is_empty(),
            "{command}"
        );
    }
    setup.expect(Deny, &["curl -o /etc/x https://a.test"]);
    let allowed = PolicyFixture::with(|p| p.allow = strings(&["shell(curl *)"]));
    allowed.expect(Allow, &["curl https://a.test"]);
    assert_eq!(
        allowed
            .with_hosts("curl https://a.test", &["b.test"])
            .decision,
        Ask
    );
    let uncontained = PolicyFixture {
        uncontained: true,
        ..PolicyFixture::default()
    };
    assert_eq!(uncontained.shell("curl https://a.test").rule, "network");
}

#[test]
fn only_the_runs_own_copy_is_changed_unasked() {
    let own = [
        "git stash drop",
        "git -C src tag -d v1",
        "git clean -fdx",
        "rm -rf data",
    ];
    let mut setup = PolicyFixture {
        uncontained: true,
        ..PolicyFixture::default()
    };
    setup.expect(Allow, &own);
    setup.expect(
        Ask,
        &[
            "git -C /tmp/other stash drop",
            "git -C to-tmp stash drop",
            "cd $DIR && git stash drop",
            "GIT_DIR=/home/user/project/.git git stash drop",
            &format!("git --git-dir=/home/user/project/.git --work-tree={WORK} stash drop"),
            "git config core.hooksPath x",
            "rm -rf $DIR",
        ],
    );
    setup.expect(
        Deny,
        &["git -C /home/user/project stash drop", "rm -rf .git"],
    );
    setup.has_no_git_folder = true;
    setup.expect(Ask, &["git stash drop"]);
    PolicyFixture::with(|p| p.mode = Mode::Ask).expect(Ask, &own);
    PolicyFixture::with(|p| p.mode = Mode::ReadOnly).expect(Deny, &["git branch -D list"]);
    PolicyFixture::with(|p| p.deny = strings(&["delete(data/**)"])).expect(Deny, &["rm -rf data"]);
    let opened = PolicyFixture {
        writable: vec!["/home/user/notes".into()],
        ..PolicyFixture::default()
    };
    opened.expect(Ask, &["rm -rf $DIR"]);
}

#[test]
fn deny_rules_for_reading_name_what_to_hide() {
    let setup = PolicyFixture::with(|p| {
        p.deny = strings(&[
            "read_file(./secrets/**)",
            "read_file(*.db)",
            "read_file",
            "edit_file(a)",
            "shell(b)",
        ]);
        p.ask = strings(&["read_file(c)"]);
    });
    let patterns = hidden_patterns(&setup.permissions, crate::tools::path_tools());
    let texts: Vec<&str> = patterns.iter().map(glob::Pattern::as_str).collect();
    assert_eq!(texts, ["secrets", "secrets/**", "*.db"]);
}

#[test]
fn scripts_past_the_limits_ask() {
    let nested = format!("{}true{}", "$(".repeat(5000), ")".repeat(5000));
    PolicyFixture::default().expect(
        Ask,
        &[&nested, &"env ".repeat(100), &"true;".repeat(30_000)],
    );
}

fn wrap(command: &str, wrapper: usize) -> String {
    let quoted = shlex::try_quote(command).unwrap();
    match wrapper {
        0 => format!("true && {command}"),
        1 => format!("( {command} ) | cat"),
        2 => format!("echo \"$( {command} )\""),
        3 => format!("env A=1 timeout 5 bash -c {quoted}"),
        4 => format!("if true; then {command}; fi"),
        5 => format!("find . -name x -exec sh -c {quoted} ';'"),
        6 => format!("ls | xargs -n 1 sh -c {quoted}"),
        _ => format!("{{ {command}; }} > /dev/null 2>&1"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn wrapping_never_loosens_a_verdict(
        command in prop::sample::select(
            &["sudo id", "git push", "rm -rf /etc", "cat .env", "pip install --user x", "curl example.com"][..],
        ),
        wrappers in prop::collection::vec(0usize..8, 1..4),
    ) {
        let setup = PolicyFixture::default();
        let wrapped = wrappers.iter().fold(command.to_owned(), |inner, wrapper| wrap(&inner, *wrapper));
        prop_assert!(setup.shell(&wrapped).decision >= setup.shell(command).decision, "{}", wrapped);
    }

    #[test]
    fn an_allowed_write_lands_in_the_workspace(
        parts in prop::collection::vec(
            prop::sample::select(&["..", ".", "src", "escape", "to-tmp", ".git", "project", "x"][..]),
            1..7,
        ),
    ) {
        let setup = PolicyFixture::default();
        let path = parts.join("/");
        let real = setup.resolve(&Path::new(WORK).join(&path));
        let safe = real.starts_with(WORK) && !real.iter().any(|part| part == ".git");
        prop_assert_eq!(setup.decide("write_file", AccessRequest::Write(vec![path.clone().into()])).decision == Allow, safe);
        prop_assert_eq!(setup.shell(&format!("echo x > {path}")).decision == Allow, safe);
    }

    #[test]
    fn a_users_rule_is_refused_or_usable_and_an_exact_one_matches(
        rule in r"(shell|read_file)?\(?[a-c *?!./\[\]()é-]{0,12}\)?",
    ) {
        let deny = vec![rule.clone(), user_rules::exactly("mcp", &format!("x{rule}"))];
        let subject = format!("x{rule}");
        prop_assert_eq!(user_rules::matching(&deny[1..], &["mcp"], &subject).count(), 1);
        let setup = PolicyFixture { permissions: Permissions { deny, ..Permissions::default() }, ..PolicyFixture::default() };
        prop_assert_eq!(setup.shell("cat a.txt; sudo id").decision, Deny);
    }

    #[test]
    fn any_text_gets_a_decision(script in r#"[a-c $(){}\[\]<>|&;'"`\\=~*,é\n-]{0,40}"#) {
        prop_assert!(!PolicyFixture::default().shell(&script).rule.is_empty());
    }
}
