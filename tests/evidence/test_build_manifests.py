"""Which part of Cargo's, Maven's and Gradle's files goes back, and which edits demand less."""

import tomllib

import pytest

from keiyaku.evidence.runners.thresholds import lowered
from keiyaku.evidence.tests.manifests import with_runner_of

POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
<properties><least>0.80</least><jacoco.version>1.1</jacoco.version></properties>
<dependencies><dependency><artifactId>a</artifactId><version>1.1</version></dependency></dependencies>
<build><plugins>
<plugin><artifactId>maven-surefire-plugin</artifactId><version>1.1</version></plugin>
<plugin><artifactId>jacoco-maven-plugin</artifactId><executions><execution>
<goals><goal>check</goal></goals><configuration><minimum>${least}</minimum></configuration>
</execution></executions></plugin>
</plugins></build></project>"""
GRADLE = """plugins { id 'jacoco'; id 'x' version '1.1' }
def least = 0.80
def testLibraryVersion = '1.1'
subprojects {
    dependencies { testImplementation 'a:a:1.1' } // test {
    test { useJUnitPlatform() }
}
testing { suites { test { dependencies { implementation 'b:b:1.1' } } } }
jacocoTestCoverageVerification { violationRules { rule { limit { minimum = least } } } }
check.dependsOn jacocoTestCoverageVerification
"""
KOTLIN = """dependencies { testImplementation("a:a:1.1") }
tasks.withType<JacocoCoverageVerification> {
    violationRules { rule { limit { minimum = "0.80".toBigDecimal() } } }
}
"""
CARGO = '[dependencies]\na = "1.1"\n[[test]]\nname = "own"\nharness = false\n'
FILES = {"pom.xml": POM, "build.gradle": GRADLE, "build.gradle.kts": KOTLIN, "Cargo.toml": CARGO}
SUREFIRE = "surefire-plugin</artifactId>"
LOWERED = "the coverage minimum went from 0.8 to 0.1"


def surefire(setting):
    return "pom.xml", SUREFIRE, f"{SUREFIRE}<configuration>{setting}</configuration>"


def gradle_test(statement):
    return "build.gradle", "useJUnitPlatform()", f"useJUnitPlatform(); {statement}"


@pytest.mark.parametrize("path", FILES)
def test_a_change_of_dependencies_is_left_as_it_is(path):
    updated = FILES[path].replace("1.1", "2.2")
    assert with_runner_of(path, FILES[path], updated) == updated
    assert lowered(path, FILES[path], updated) == []


@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        (*surefire("<skipTests>true</skipTests>"), "skipTests is newly set to true"),
        (*surefire("<testFailureIgnore>true</testFailureIgnore>"), "Ignore is newly set to true"),
        (*surefire("<enableAssertions>false</enableAssertions>"), "is newly set to false"),
        (*surefire("<excludes><exclude>A*</exclude></excludes>"), "exclude is newly set to A*"),
        ("pom.xml", "<least>", "<maven.test.skip>true</maven.test.skip><least>", "to true"),
        ("pom.xml", "0.80", "0.10", LOWERED),
        (*gradle_test("ignoreFailures = true"), "test.ignoreFailures is newly set to true"),
        (*gradle_test("exclude '**/A*'"), "test.exclude is newly set to **/A*"),
        ("build.gradle", "check.dep", "test.enabled = false\ncheck.dep", "newly set to false"),
        ("build.gradle", "0.80", "0.10", LOWERED),
        ("build.gradle.kts", "0.80", "0.10", LOWERED),
    ],
)
def test_a_loosened_setting_is_named_and_put_back_beside_new_dependencies(path, old, new, said):
    loosened = FILES[path].replace(old, new).replace("1.1", "2.2")
    (how,) = lowered(path, FILES[path], loosened)
    assert how.endswith(said)
    grafted = with_runner_of(path, FILES[path], loosened)
    assert lowered(path, FILES[path], grafted) == []
    assert grafted.count("2.2") == loosened.count("2.2")


@pytest.mark.parametrize(
    ("path", "removed"),
    [
        ("pom.xml", "<goal>check</goal>"),
        ("build.gradle", "check.dependsOn jacocoTestCoverageVerification"),
        ("build.gradle", "test { useJUnitPlatform() }"),
    ],
)
def test_a_removed_step_comes_back(path, removed):
    assert removed in with_runner_of(path, FILES[path], FILES[path].replace(removed, ""))


@pytest.mark.parametrize(
    "loosened",
    [
        CARGO + "test = false\n",
        CARGO.replace("false", "true"),
        CARGO.partition("[[test]]")[0],
    ],
)
def test_a_rust_target_without_a_harness_comes_back(loosened):
    assert tomllib.loads(with_runner_of("Cargo.toml", CARGO, loosened)) == tomllib.loads(CARGO)


@pytest.mark.parametrize("path", FILES)
def test_a_file_that_cannot_be_taken_apart_goes_back_whole(path):
    assert with_runner_of(path, FILES[path], "{ <") == FILES[path]
