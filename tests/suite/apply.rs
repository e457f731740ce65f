//! Taking a run's changes into a checkout that has moved on.

use crate::support::*;

fn finished() -> (Rig, String) {
    let rig = Rig::new(&[
        ("a.txt", "1\n2\n3\n4\n5\n6\n7\n"),
        ("b.txt", "b\n"),
        (".gitignore", ""),
    ]);
    let id = rig
        .run(
            [edit("a.txt", "1", "one"), write("new.txt", "new\n"), done()],
            &["--check", "true"],
        )
        .finishes()
        .id();
    (rig, id)
}

#[test]
fn it_merges_with_later_commits_and_edits_and_says_that_the_result_differs() {
    let (rig, id) = finished();
    rig.sh("sed -i s/7/seven/ a.txt; git commit -qam later; sed -i s/4/four/ a.txt");
    has(
        rig.text(&["apply", &id]).exits(0).stdout,
        "differs from the tree that passed",
    );
    assert_eq!(
        rig.sh("cat a.txt; git status --short"),
        "one\n2\n3\nfour\n5\n6\nseven\n M a.txt\n?? new.txt"
    );
    has(rig.text(&["apply", &id]).exits(1).stderr, "applied already");
}

#[test]
fn a_conflict_changes_nothing_and_names_the_files() {
    for (change, file) in [
        ("sed -i s/1/uno/ a.txt", "a.txt"),
        ("echo mine > new.txt", "new.txt"),
        ("echo new.txt > .gitignore; echo mine > new.txt", "new.txt"),
    ] {
        let (rig, id) = finished();
        rig.sh(change);
        let before = rig.users_things() + &rig.get("new.txt");
        has(
            rig.text(&["apply", &id, "--force"]).exits(1).stderr,
            &format!("conflicting changes in {file}"),
        );
        assert_eq!(rig.users_things() + &rig.get("new.txt"), before);
        rig.sh("git checkout -q .; rm -f new.txt");
        rig.text(&["apply", &id]).exits(0);
    }
}

#[test]
fn a_commit_goes_through_the_users_hooks_and_signing_and_takes_none_of_their_work() {
    let (rig, id) = finished();
    rig.put("../sign", "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signed-by-test\n");
    rig.put(
        ".git/hooks/pre-commit",
        "#!/bin/sh\necho refused by hook; test -e ../allow\n",
    );
    rig.sh(
        "chmod +x ../sign .git/hooks/pre-commit; git config commit.gpgsign true; \
         git config gpg.program $HOME/sign; echo staged >> b.txt; git add b.txt; \
         sed -i s/7/seven/ a.txt",
    );
    let before = rig.users_things();
    has(
        rig.text(&["apply", &id, "--commit"]).exits(1).stderr,
        "refused by hook",
    );
    assert_eq!(rig.users_things(), before);
    rig.put("../allow", "");
    rig.text(&["apply", &id, "--commit"]).exits(0);
    for part in ["author Test", "signed-by-test", "Fix the bug."] {
        has(rig.sh("git cat-file commit HEAD"), part);
    }
    assert_eq!(
        rig.sh("git show --format= --numstat; git status --short"),
        "1\t1\ta.txt\n1\t0\tnew.txt\n M a.txt\nM  b.txt"
    );
}
