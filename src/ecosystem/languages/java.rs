//! Java and other JVM languages, with Maven or Gradle. Their results come in JUnit reports.

use crate::domain::Use;
use crate::ecosystem::description::{BLANK, Ecosystem};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::formats::{sift_assignments, sift_xml};
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::sieve::{NO_SETTINGS, Sieve, ToolSettings, fits_any};
use crate::ecosystem::variables::{VariableList, variable};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "Java",
    manifests: &["pom.xml", "build.gradle", "build.gradle.kts"],
    checks,
    report_folders: &["target/surefire-reports", "build/test-results/test"],
    sources: &["java", "kt", "scala", "groovy"],
    // A build opens a source file in order to compile it.
    use_of: |_| Use::Compiled,
    build_files: &["pom.xml", "build.gradle", "build.gradle.kts"],
    fixed_caches: &[
        ".m2/repository",
        ".gradle/caches",
        ".gradle/daemon",
        ".gradle/native",
        ".gradle/.tmp",
        ".gradle/workers",
        ".gradle/notifications",
        ".gradle/wrapper",
    ],
    toolchain_places: &[
        "$JAVA_HOME",
        "$SDKMAN_DIR|~/.sdkman",
        "~/.jdks",
        "~/.jenv",
        "$MAVEN_HOME",
        "$M2_HOME",
        "$GRADLE_HOME",
        "$CLASSPATH",
        "$ANDROID_HOME|$ANDROID_SDK_ROOT|~/Android/Sdk",
        "$ANDROID_NDK_HOME",
    ],
    // Gradle writes lock files all over its home.
    layered_caches: &[
        "$GRADLE_USER_HOME|~/.gradle",
        "~/.m2/wrapper",
        "~/.ivy2/cache",
        "~/.sbt/boot",
        "~/.konan",
        "$COURSIER_CACHE|$XDG_CACHE_HOME/coursier",
    ],
    // A daemon's log holds the variables of each build.
    private_caches: &["$GRADLE_USER_HOME/daemon|~/.gradle/daemon"],
    settings_files: &[MAVEN_SETTINGS, GRADLE_SETTINGS, GRADLE_SECRETS],
    registry_keys: &["mirrors.mirror.url", "profiles.*repository.url"],
    cache_keys: &["localrepository"],
    proxy_variables,
    ..BLANK
};

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    let command = if folder.has("pom.xml") && folder.has("mvnw") {
        "./mvnw -B test"
    } else if folder.has("pom.xml") {
        "mvn -B test"
    } else if folder.has("gradlew") {
        "./gradlew --console=plain test"
    } else if folder.has_any(&["build.gradle", "build.gradle.kts"]) {
        "gradle --console=plain test"
    } else {
        return Vec::new();
    };
    // The command also tests the modules in the folders below, so they need no checks of their own.
    vec![FoundCheck::test(command).with_members()]
}

const MAVEN_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "~/.m2/settings.xml",
        "~/.m2/toolchains.xml",
        "$MAVEN_HOME/conf/settings.xml",
        "$M2_HOME/conf/settings.xml",
        "$SDKMAN_DIR/candidates/maven/current/conf/settings.xml",
        "/etc/maven/settings.xml",
    ],
    sift: sift_xml,
    kept: &[
        "localrepository",
        "offline",
        "interactivemode",
        "plugingroups.*",
        "mirrors.*",
        "activeprofiles.*",
        "profiles.profile.id",
        "profiles.profile.activation.*",
        "profiles.profile.*repositories.*",
        "toolchain.type",
        "toolchain.provides.*",
        "toolchain.configuration.jdkhome",
    ],
    ..NO_SETTINGS
};

const GRADLE_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$GRADLE_USER_HOME/gradle.properties*|~/.gradle/gradle.properties*",
        "$GRADLE_HOME/gradle.properties",
    ],
    sift: sift_gradle,
    kept: &[
        "org.gradle.*",
        "kotlin.*",
        "android.useandroidx",
        "android.enablejetifier",
    ],
    ..NO_SETTINGS
};

/// Scripts and keys in Gradle's home, which cannot be sifted.
const GRADLE_SECRETS: ToolSettings = ToolSettings {
    places: &[
        "$GRADLE_USER_HOME/init.gradle*|~/.gradle/init.gradle*",
        "$GRADLE_USER_HOME/init.d/*|~/.gradle/init.d/*",
        "$GRADLE_USER_HOME/gradle.encrypted*|~/.gradle/gradle.encrypted*",
        "$GRADLE_USER_HOME/develocity/*|~/.gradle/develocity/*",
        "$GRADLE_USER_HOME/enterprise/*|~/.gradle/enterprise/*",
    ],
    ..NO_SETTINGS
};

/// The options of a JVM can set any property, such as a proxy and its password, so those go.
fn sift_gradle(text: &str, sieve: &mut Sieve) -> Option<String> {
    let mut lines = Vec::new();
    for line in text.replace("\\\n", "").lines() {
        match line.split_once('=') {
            Some((key, options)) if key.contains("jvm") => {
                let mut words: Vec<&str> = options.split_whitespace().collect();
                words.retain(|word| fits_any(word, &["-X*", "--add-*=*", "-Dfile.encoding=*"]));
                lines.push(format!("{key}={}", words.join(" ")));
            }
            _ => lines.push(line.to_owned()),
        }
    }
    sift_assignments(&lines.join("\n"), sieve)
}

/// No variable can make a JVM trust a PEM file, so this is enough only for plain HTTP.
fn proxy_variables(port: u16) -> VariableList {
    let mut options = String::from("-Daether.connector.http.useSystemProperties=true");
    for scheme in ["http", "https"] {
        options.push_str(&format!(
            " -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
        ));
    }
    vec![
        variable("MAVEN_ARGS", &options),
        variable("GRADLE_OPTS", &options),
    ]
}
