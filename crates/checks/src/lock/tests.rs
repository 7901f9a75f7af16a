use super::tool_settings::claims;
use crate::reach::Reach;
use gate_ecosystem::Revision;
use gate_snapshot::{Change, RelPath, Tree, TreeStore};
use std::collections::BTreeMap;

/// What `line` is shown of the file `name` after the work has replaced `from` with `to`. `None` is the work's own text.
fn supplied(line: &str, name: &str, old: &str, (from, to): (&str, &str)) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let workspace = folder.path().join("workspace");
    std::fs::create_dir(&workspace).unwrap();
    std::fs::write(workspace.join(name), old).unwrap();
    let (baseline, _) =
        TreeStore::open(&folder.path().join("trees"), gate_languages::all().known_files())
            .unwrap()
            .freeze(&workspace)
            .unwrap();
    let added =
        ["src/tax.c", "tests/test_tax.c"].map(|path| (RelPath::new(path).unwrap(), Change::Added));
    let (path, new, changes) =
        (RelPath::new(name).unwrap(), old.replace(from, to), BTreeMap::from(added));
    assert_ne!(new, old);
    let revision = Revision {
        path: &path,
        old,
        new: &new,
        baseline: &*baseline as &dyn Tree,
        changes: &changes,
    };
    let reach = Reach::of(gate_languages::all(), line, &*baseline, &workspace);
    claims(gate_languages::all(), &reach, &path, "").pop().unwrap().sections.unwrap()(&revision)
}

fn words(text: &str) -> String {
    text.split_whitespace().collect()
}

fn assert_policy(
    line: &str,
    name: &str,
    old: &str,
    free: &[(&str, &str)],
    held_back: &[(&str, &str)],
) {
    for edit in free {
        assert_eq!(supplied(line, name, old, *edit), None, "{edit:?}");
    }
    for edit in held_back {
        assert_eq!(
            supplied(line, name, old, *edit).as_deref().map(words),
            Some(words(old)),
            "{edit:?}"
        );
    }
}

#[test]
fn a_makefile_is_free_but_for_what_its_goal_depends_on() {
    let old = "LINT = grep -q\nOBJECTS = cart.o \\\n  shop.o\nPAGES = a\n\nall: shop\n\nshop: $(OBJECTS)\n\t$(CC) -o $@ $^\n\n\
               check: shop\n\t$(LINT) ok log\n\ndocs:\n\techo $(PAGES)\n";
    let free = [
        ("cart.o \\", "cart.o tax.o \\"),
        ("PAGES = a", "PAGES = a b\nOBJECTS += tax.o"),
        ("docs:", "tax.o: src/tax.c\n\tcc -c $<\n\n# Pages.\ndocs:"),
        ("$@ $^", "$@ $^ -Iinclude -lm"),
        ("echo", "print"),
    ];
    let held_back = [
        ("grep -q", "true"),
        ("ok log", "ok log || true"),
        ("\t$(LINT)", "\t-$(LINT)"),
        ("PAGES = a", "PAGES = a\n.IGNORE:"),
        ("PAGES = a", "PAGES = a\nSHELL = true"),
        ("PAGES = a", "PAGES = a\ninclude quiet.mk"),
        ("docs:", "check:\n\ttrue\ndocs:"),
        ("check: shop\n\t$(LINT) ok log\n", ""),
    ];
    assert_policy("make check", "Makefile", old, &free, &held_back);
    assert_policy("make", "Makefile", old, &[("grep -q", "true")], &[("all:", "nothing:\nall:")]);
}

#[test]
fn cmake_is_free_but_for_its_tests() {
    let old = "project(shop VERSION 1.0)\nadd_library(shop src/cart.c)\nif(BUILD_TESTING)\n  add_executable(cases tests/cart.c\n    \
               src/cart.c)\nendif()\nif(UNIX)\n  add_definitions(-DNDEBUG)\nendif()\nadd_executable(smoke tests/smoke.c)\nadd_test(NAME smoke COMMAND smoke)\n";
    let free = [
        ("1.0", "1.1"),
        ("if(UNIX)", "if(UNIX)\n  target_link_libraries(shop m)"),
        ("src/cart.c)", "src/cart.c src/tax.c)"),
        ("add_library", "find_package(ZLIB) # for the tests too\nadd_library"),
        ("add_test", "target_link_libraries(smoke m)\nadd_test"),
    ];
    let held_back = [
        ("tests/smoke.c", "other/smoke.c"),
        ("tests/cart.c", "other/cart.c"),
        ("COMMAND smoke", "COMMAND true"),
        ("add_library", "add_definitions(-DNDEBUG)\nadd_library"),
        ("COMMAND smoke)", "COMMAND smoke)\nset_tests_properties(smoke PROPERTIES WILL_FAIL ON)"),
        (
            "add_test",
            "add_executable(tax tests/test_tax.c)\ntarget_link_libraries(tax shop)\nadd_test",
        ),
    ];
    assert_policy("cmake -B build && ctest", "CMakeLists.txt", old, &free, &held_back);
    let both = supplied(
        "ctest",
        "CMakeLists.txt",
        old,
        ("smoke.c)", "smoke.c tests/test_tax.c src/tax.c)"),
    );
    assert!(both.unwrap().contains("(smoke tests/smoke.c src/tax.c)"));
}

#[test]
fn gradle_is_free_but_for_its_tests_and_checks() {
    let old = "version = '1'\nsubprojects {\n  dependencies {\n    testImplementation 'a:b:1'\n  }\n  test {\n    \
               useJUnitPlatform()\n  }\n}\n";
    let free = [
        ("'1'", "'2'\nval testcontainersVersion = \"1\""),
        ("'a:b:1'", "'a:b:2'\n    implementation 'c:d:1'"),
        ("subprojects", "tasks.register('hello') {\n  doLast { println 'hi' }\n}\nsubprojects"),
    ];
    let held_back = [
        ("useJUnitPlatform()", "useJUnitPlatform()\n    ignoreFailures = true"),
        ("subprojects", "sourceSets.test.java.srcDirs = ['other']\nsubprojects"),
        ("subprojects", "apply from: 'quiet.gradle'\nsubprojects"),
    ];
    assert_policy("./gradlew test", "build.gradle", old, &free, &held_back);
}

#[test]
fn a_pom_is_free_but_for_its_build() {
    let old = "<project><version>1</version><properties><folder>src/test</folder></properties><dependencies/>\n\
               <build><testSourceDirectory>${folder}</testSourceDirectory><plugin><version>3</version></plugin></build></project>";
    let free = [
        ("<version>", "<version>1."),
        (
            "<dependencies/>",
            "<dependencies><dependency><scope>test</scope></dependency></dependencies>",
        ),
        ("</folder>", "</folder><testng.version>7</testng.version>"),
    ];
    let held_back = [
        ("${folder}", "src/other"),
        (">src/test<", ">src/other<"),
        ("</folder>", "</folder><maven.test.skip>true</maven.test.skip>"),
        ("<folder>src/test</folder>", ""),
        ("</build>", "</build><profiles><profile/></profiles>"),
    ];
    assert_policy("mvn -o test", "pom.xml", old, &free, &held_back);
}
