use super::*;

/// Waits until that many issues have come as far.
fn meeting(count: usize) -> String {
    format!(
        "touch $scripts/$id.here; until [ $(ls $scripts/*.here | wc -l) -ge {count} ]; do sleep 0.05; done"
    )
}

#[test]
fn six_issues_run_at_once_and_two_that_break_together_do_not_both_land() {
    let shop = Shop::new();
    shop.scripts.write("coding", &format!("{}; {CODING}", meeting(6)));
    shop.scripts.write(
        "uses.coding",
        &format!(
            "{}; printf 'from shared import limit\\nvalue = limit - 1\\n' > uses.py",
            meeting(6)
        ),
    );
    shop.scripts.write(
        "moves.coding",
        &format!(
            "{}; printf 'from shared import limit\\nvalue = limit - 2\\n' > moves.py; echo 'limit = 3' > shared.py",
            meeting(6)
        ),
    );
    shop.start("a b c d uses moves", "--mode trust --production main").exits(4);

    let [uses, moves] =
        ["uses", "moves"].map(|id| shop.status(id)["stage"].as_str().unwrap().to_owned());
    let (landed, held) = if uses == "completed" { ("uses", "moves") } else { ("moves", "uses") };
    assert!(
        [&uses, &moves].contains(&&"escalated".to_owned())
            && [&uses, &moves].contains(&&"completed".to_owned())
    );
    assert!(
        shop.events(held, "verdict")[1].starts_with("verified")
            && shop.events(held, "verdict")[2].contains("test_uses.py::test_value")
    );
    let mut merges = shop.merges("main");
    merges.sort();
    assert_eq!(merges, ["a", "b", "c", "d", landed].map(|id| format!("Merge gate/{id}: Add {id}")));
    shop.scripts
        .shell("git clone -qb main ../shop result; cd result; python -m pytest -q")
        .says("6 passed");
    shop.assert_is_tidy();
}

#[test]
fn a_conflict_goes_back_to_coding_and_only_verified_trees_are_pushed_and_deployed() {
    let shop = Shop::new();
    shop.git("clone -q --bare . ../origin; git remote add origin ../origin; git clone -qb main ../origin ../colleague");
    let colleague =
        "cd ../colleague; echo theirs > notes.txt; git add -A; git commit -qm theirs; git push -q";
    shop.scripts.write(
        "one.coding.1",
        &format!("test -f installed.log; {CODING}; echo ours > notes.txt; touch .venv/package"),
    );
    shop.scripts
        .write("one.coding.2", "grep -q '^<<<<<<<' notes.txt")
        .write("one.coding.3", "echo both > notes.txt");
    let setup = "python -m venv --without-pip .venv; cp $GATE_CHECKOUT/shared.py installed.log; python -c \"import site; print(site.getsitepackages()[0])\" > $(echo .venv/lib/*/site-packages)/tools.pth";
    let deploy = "test -e $SCRIPTS/ready && echo $GATE_BRANCH $GATE_COMMIT $(cat notes.txt) >> $SCRIPTS/deployed";
    shop.scripts.write(
        "settings.toml",
        &format!("remote = 'origin'\nsetup = '{setup}'\n[production]\nbranch = 'main'\ncommand = '{deploy}'\n"),
    );
    shop.git("config core.hooksPath ../scripts; echo '*.log' >> .git/info/exclude");
    shop.start("one", "--config ../scripts/settings.toml").exits(4);
    shop.checkout.shell(colleague);
    shop.pipeline("approve one").exits(4).says("the command that deploys main ended with");
    assert!(
        ["conflicts: notes.txt", "still has the markers"]
            .iter()
            .all(|part| shop.script("one.coding.prompt").contains(part))
    );

    shop.scripts.write("ready", "");
    shop.pipeline("resume one").exits(0).says("merged into origin/main");
    let origin = |line: &str| shop.git(&format!("-C ../origin {line}"));
    assert_eq!(
        origin("log --first-parent --format=%s main"),
        "Merge gate/one: Add one\ntheirs\nchange"
    );
    assert_eq!(origin("diff --name-only main^ main"), "notes.txt\none.py\ntests/test_one.py");
    assert_eq!(shop.script("deployed"), format!("main {} both\n", origin("rev-parse main")));
    assert_eq!(shop.git("rev-parse main"), shop.git("rev-parse mine"));
    shop.assert_is_tidy();
}

#[test]
fn work_that_is_only_in_staging_never_reaches_production_with_another_issue() {
    let shop = Shop::new();
    shop.scripts
        .write("coding", &format!("{CODING}; echo $id > notes.txt"))
        .write("apart.coding", CODING);
    let options = "--staging staging --production main";
    shop.start("held", &format!("--mode manual {options}")).exits(4);
    (0..2).for_each(|_| drop(shop.pipeline("approve held").exits(4)));
    shop.start("apart clashing", &format!("--mode trust {options}"))
        .exits(4)
        .says("would bring along work that main doesn't have");
    assert_eq!(shop.git("diff --name-only mine main"), "apart.py\ntests/test_apart.py");
    assert_eq!(shop.merges("staging").len(), 2);
    shop.assert_is_tidy();
}

#[test]
fn issues_that_all_change_one_file_each_go_back_once_and_all_land() {
    let shop = Shop::new();
    shop.scripts.write(
        "coding",
        &format!(
            "{}; {CODING}; echo $id >> notes.txt; sed -i '/^[<=>]/d' notes.txt; sort -uo notes.txt notes.txt",
            meeting(4)
        ),
    );
    shop.start("a b c d", "--mode trust --production main").exits(0);
    assert_eq!(shop.git("show main:notes.txt"), "a\nb\nc\nd");
    assert_eq!(
        ["a", "b", "c", "d"]
            .map(|id| shop.script(&format!("{id}.coding.turns")).len())
            .iter()
            .sum::<usize>(),
        7
    );
}

#[test]
fn what_the_base_branch_or_the_designer_has_changed_is_not_held_against_the_coder() {
    let shop = Shop::new();
    shop.git("worktree add -q ../other main; cd ../other; echo '# more' | tee -a gate.toml >> tests/test_old.py; git add -A; git commit -qm ahead; git worktree remove .");
    shop.scripts.write(
        "design",
        &DESIGN.replace("\\\"artifacts", "\\\"forbid\\\": [\\\"tests/**\\\"], \\\"artifacts"),
    );
    shop.start("one", "--mode trust --staging staging --production main").exits(0);
    assert_eq!(shop.status("one")["design"]["forbid"], json!(["tests/**"]));
    assert_eq!(shop.git("diff main staging"), "");
}

#[test]
fn a_pull_request_is_verified_against_a_base_that_has_moved() {
    let shop = Shop::new();
    shop.scripts
        .write("one.coding.1", "echo 'from shared import limit; value = limit - 1' > one.py");
    let pipeline = |line: &str| shop.with_github(&mut shop.command(line));
    pipeline(&shop.starting("one", "--base main --pr")).exits(4);
    shop.git("clone -qb main ../origin ../colleague; cd ../colleague; echo 'limit = 3' > shared.py; git commit -qam theirs; git push -q");
    pipeline("approve one").exits(0).says("it does not work with the latest main");
    assert_eq!(shop.git("-C ../origin show gate/one:one.py"), "value = 1");
}

#[test]
fn a_target_that_is_being_rebased_is_left_alone() {
    let shop = Shop::new();
    shop.git(
        "worktree add -q ../other main; cd ../other; git -c sequence.editor='sed -i s/^pick/edit/' rebase -qi --root",
    );
    shop.start("one", "--production main").exits(2).says("`main` is being rebased");
}
