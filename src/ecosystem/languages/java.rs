//! Java and other JVM languages, with Maven or Gradle. Their results come in JUnit reports.

use crate::domain::Use;
use crate::ecosystem::description::{BLANK, Ecosystem};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::found::FoundCheck;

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
