//! Reads the settings of made-up users. All secrets are fakes, and start with `FAKE`.

use std::fs;
use std::path::{Path, PathBuf};

use url::Url;

use super::registry::basic;
use super::{
    ALL, ProjectCopy, Registry, SettingsCopy, UserSetup, cache_folders, credentials,
    harmless_git_settings, harmless_variables, loopback_registry_ports, registry_queries,
    settings_copies, toolchain_paths,
};

type TextPairs<'a> = &'a [(&'a str, &'a str)];

/// Calls `ask` for a user with these files and variables. In a variable, `HOME` is the home folder.
fn with_user<T>(files: TextPairs, variables: TextPairs, ask: impl Fn(&UserSetup) -> T) -> T {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let names: Vec<String> = variables.iter().map(|pair| pair.0.to_owned()).collect();
    let variable = |name: &str| {
        let pair = variables.iter().find(|pair| pair.0 == name)?;
        Some(pair.1.replace("HOME", home.path().to_str().unwrap()))
    };
    ask(&UserSetup {
        home: home.path(),
        variable: &variable,
        variable_names: &names,
    })
}

fn copy_of(setup: &UserSetup, name: &str) -> SettingsCopy {
    let mut copies = settings_copies(setup).into_iter();
    copies
        .find(|copy| copy.path == setup.home.join(name))
        .unwrap()
}

#[test]
fn only_the_harmless_part_of_settings_is_shown() {
    let cases = [
        (
            ".config/pip/pip.conf",
            "[global]\nproxy = http://p.test\nextra-index-url =\n  https://me:FAKE-secret@a.test/s\n  https://b.test\n",
            "[global]\nextra-index-url=https://a.test/s https://b.test\n",
        ),
        (
            ".npmrc",
            "# FAKE-old\n@a:registry=https://a.test/\n//a.test/:_authToken=FAKE-secret\ncafile=/a\n",
            "@a:registry=https://a.test/\n",
        ),
        (
            ".cargo/credentials.toml",
            "[registries.work]\ntoken = 'FAKE-secret'\n",
            "[registries.work]\ntoken = \"added-by-the-proxy\"\n",
        ),
        (
            ".cargo/config.toml",
            "[build]\njobs = 2\n[env]\nAPI_TOKEN = 'FAKE-secret'\n",
            "[build]\njobs = 2\n",
        ),
        (
            ".config/go/env",
            "GOPROXY=https://a.test,https://me:FAKE-secret@b.test|direct\n",
            "GOPROXY=https://a.test,https://b.test|direct\n",
        ),
        (
            ".bundle/config",
            "---\nBUNDLE_JOBS: \"4\"\nBUNDLE_A__TEST: \"FAKE-secret\"\n",
            "BUNDLE_JOBS: \"4\"\n",
        ),
        (
            ".condarc",
            "channels:\n  - https://a.test/t/FAKE-secret/main\nssl_verify: /a\n",
            "channels: [\"https://a.test/main\"]\n",
        ),
        (
            ".m2/settings.xml",
            "<settings><offline>true</offline><x><password>FAKE-secret</password></x></settings>",
            "<settings>\n<offline>true</offline>\n</settings>\n",
        ),
        (
            ".gradle/gradle.properties",
            "org.gradle.jvmargs=-Xmx2g -Dhttp.proxyHost=p\nrepoPassword=FAKE-secret\n",
            "org.gradle.jvmargs=-Xmx2g\n",
        ),
        (
            ".gitconfig",
            "[user]\nname = A B # c\n[commit]\ngpgsign\n[http]\nextraHeader = X: Bearer FAKE-secret\n",
            "[user]\n\tname = \"A B\"\n",
        ),
        (".config/uv/uv.toml", "[[ https://me:FAKE-secret@a.test", ""),
    ];
    for (name, text, harmless) in cases {
        let copy = with_user(&[(name, text)], &[], |setup| copy_of(setup, name));
        assert_eq!(copy.harmless.as_deref(), Some(harmless), "{name}");
        assert!(
            copy.secrets.iter().any(|secret| secret == "FAKE-secret"),
            "{name}"
        );
    }
}

#[test]
fn the_files_that_git_settings_name_are_shown_too() {
    let files = [
        (
            ".gitconfig",
            "[include]\npath = git/more\n[core]\nexcludesFile = ~/ignored\n",
        ),
        (
            "git/more",
            "[user]\nname = A\n[include]\npath = ../.gitconfig\n[github]\ntoken = FAKE\n",
        ),
        ("ignored", "*.o\n"),
    ];
    with_user(&files, &[], |setup| {
        let harmless = "[user]\n\tname = A\n[include]\n\tpath = ../.gitconfig\n";
        assert_eq!(
            copy_of(setup, "git/more").harmless.as_deref(),
            Some(harmless)
        );
        assert_eq!(copy_of(setup, "ignored").harmless, None);
    });
}

#[test]
fn a_repository_loses_only_its_secrets() {
    let plain = "[core]\n\tbare = false\n[remote \"a\"]\n\turl = ssh://git@a.test/a\n";
    assert_eq!(harmless_git_settings(plain), None);
    let text = format!("{plain}[url \"https://FAKE-0123456789abcdef@a.test/\"]\ninsteadOf = a:\n");
    let (harmless, secrets) = harmless_git_settings(&text).unwrap();
    assert_eq!(
        harmless,
        format!("{plain}[url \"https://a.test/\"]\n\tinsteadOf = a:\n")
    );
    assert_eq!(secrets, ["FAKE-0123456789abcdef"]);
}

#[test]
fn variables_lose_their_secrets() {
    let variables = [
        ("PIP_INDEX_URL", "https://me:FAKE@a.test/s"),
        ("CARGO_REGISTRIES_WORK_TOKEN", "FAKE"),
        ("GIT_CONFIG_KEY_0", "http.extraHeader"),
        ("GIT_CONFIG_VALUE_0", "X: FAKE"),
        ("DATABASE_URL", "postgres://me:FAKE@a.test"),
    ];
    let harmless = with_user(&[], &variables, harmless_variables);
    let values: Vec<&str> = harmless.iter().map(|pair| pair.1.as_str()).collect();
    assert_eq!(
        values,
        [
            "https://a.test/s",
            "added-by-the-proxy",
            "codeagent.withheld",
            "true"
        ]
    );
}

#[test]
fn logins_are_found_for_registries_and_for_no_other_server() {
    let files = [
        (
            ".npmrc",
            "//npm.test/a/:_authToken=${NPM}\n//other.test/:_authToken=FAKE-other\n",
        ),
        (
            ".cargo/config.toml",
            "[registries.my-work]\nindex = 'sparse+https://cargo.test/i/'\n",
        ),
        (
            ".netrc",
            "machine go.test login me password FAKE-go\ndefault login a password FAKE\n",
        ),
    ];
    let variables = [
        ("NPM", "FAKE-npm"),
        ("CARGO_REGISTRIES_MY_WORK_TOKEN", "FAKE-cargo"),
        ("PIP_INDEX_URL", "https://me:FAKE%40pip@pip.test/"),
    ];
    let cases = [
        ("https://npm.test/a/", Some("Bearer FAKE-npm".to_owned())),
        ("https://npm.test:8443/a/", None),
        ("https://cargo.test/i/", Some("FAKE-cargo".to_owned())),
        ("https://go.test:8443/", Some(basic("me", "FAKE-go"))),
        ("https://pip.test/", Some(basic("me", "FAKE@pip"))),
        ("https://public.test/", None),
    ];
    for (address, expected) in cases {
        let registries = [Url::parse(address).unwrap()];
        let found = with_user(&files, &variables, |setup| credentials(setup, &registries));
        assert_eq!(
            found.first().map(|one| one.authorization.clone()),
            expected,
            "{address}"
        );
        assert!(found.iter().take(1).all(|one| one.prefix == registries[0]));
    }
}

#[test]
fn only_a_registry_opens_a_loopback_port() {
    let files = [(
        ".npmrc",
        "registry=http://localhost:4873\nproxy=http://localhost:3128\n",
    )];
    let variables = [
        ("GOPROXY", "https://127.0.0.1:7001,direct"),
        ("SEARCH_INDEX_URL", "http://127.0.0.1:9200"),
    ];
    let ports = with_user(&files, &variables, loopback_registry_ports);
    assert!(ports.contains(&4873) && ports.contains(&7001));
    assert!(!ports.contains(&3128) && !ports.contains(&9200));
}

fn answer(program: &str, output: &str) -> Vec<Registry> {
    let query = registry_queries().find(|query| query.program == program);
    (query.unwrap().read)(output)
}

#[test]
fn the_managers_answers_are_read() {
    let cases = [
        (
            "pip",
            "global.index-url='https://old.test'\n:env:.index-url='https://me:FAKE@a.test/s'\n\
             -i, --index-url <url>  Base URL (default https://me:****@a.test/s). This",
            "https://me:FAKE@a.test/s/",
        ),
        ("uv", "--index-url https://a.test/s\n", "https://a.test/s/"),
        (
            "npm",
            "{\n \"@a:registry\": \"https://a.test/\",\n \"proxy\": \"http://p.test\"\n}",
            "https://a.test/",
        ),
        (
            "cargo",
            "from `https://a.test/config.json`\n#settings\n[registries.b]\nindex='sparse+https://b.test/'",
            "https://a.test/ https://b.test/",
        ),
        (
            "go",
            "https://a.test,direct\nb.test+key\n",
            "https://a.test/ https://b.test/",
        ),
        ("go", "off\noff\n", ""),
    ];
    for (program, output, expected) in cases {
        let registries = answer(program, output);
        let urls: Vec<&str> = registries.iter().map(|one| one.url.as_str()).collect();
        assert_eq!(urls.join(" "), expected);
    }
}

#[test]
fn a_packages_author_cannot_name_a_file_host() {
    let cases = [
        (
            "uv",
            r#"<a data-yanked="> href='https://b.test'" href="https://a.test/">https://b.test</a>"#,
        ),
        (
            "uv",
            r#"{"files": [{"url": "https://a.test/", "yanked": "https://b.test"}]}"#,
        ),
        (
            "cargo",
            r#"{"dl": "https://a.test/{crate}", "api": "https://b.test"}"#,
        ),
    ];
    for (program, page) in cases {
        let hosts = answer(program, "https://index.test/")[0]
            .file_hosts
            .unwrap();
        assert_eq!((hosts.read)(page), [Url::parse("https://a.test/").unwrap()]);
    }
}

#[test]
fn no_variable_opens_the_home_folder_or_all_caches() {
    let variables = [
        ("LD_LIBRARY_PATH", "HOME:HOME/lib:."),
        ("PIP_CACHE_DIR", "HOME/.cache"),
        ("GRADLE_USER_HOME", "HOME/gradle"),
    ];
    with_user(&[("lib/a.so", "")], &variables, |setup| {
        let mut shown = toolchain_paths(setup);
        shown.retain(|path| path.starts_with(setup.home));
        assert_eq!(shown, [setup.home.join("lib")]);
        let caches = cache_folders(setup);
        assert!(caches.contains(&setup.home.join("gradle")));
        assert!(caches.contains(&setup.home.join(".cache/pre-commit")));
        assert!(!caches.contains(&setup.home.join(".cache")));
    });
}

#[test]
fn mise_trusts_a_copy_only_if_it_trusts_the_checkout() {
    let settings = "[settings]\ntrusted_config_paths = ['/work']\n";
    with_user(
        &[(".config/mise/config.toml", settings)],
        &[("HOME", "HOME")],
        |setup| {
            for (origin, expected) in [("/work/a", Some("/copy:/work")), ("/other", None)] {
                let copy = ProjectCopy {
                    origin: Path::new(origin),
                    root: Path::new("/copy"),
                    packages: &[PathBuf::from("/copy")],
                    inherited: setup.variable,
                };
                let mut variables = ALL.iter().flat_map(|one| (one.copy_variables)(&copy));
                let found = variables.find(|pair| pair.0 == "MISE_TRUSTED_CONFIG_PATHS");
                assert_eq!(found.map(|pair| pair.1).as_deref(), expected);
            }
        },
    );
}
