import random

import pytest

from dme_plugin import BadPatch, InputError, Tree
from dme_plugin.trees.patterns import compile_patterns

from .support import git, state, write

LINES = [
    "a\n",
    "a\n",
    "a\n",
    "b\r\n",
    "\n",
    "-- x\n",
    "++ é\n",
    "\\ x\n",
    "diff --git a/x b/x\n",
    "\x0c\u2028\r\n",
    "@@ \n",
]


@pytest.mark.parametrize("inside", ["", "pkg"])
def test_git_and_the_tree_make_the_same_files_of_any_patch(tmp_path, inside):
    rng = random.Random(0)

    def text(like=None):
        lines = like.splitlines(keepends=True) if like else rng.choices(LINES, k=rng.choice([0, 1, 30]))
        for _ in range(rng.randrange(4)):
            at = rng.randint(0, len(lines))
            lines[at : at + rng.randrange(3)] = rng.choices(LINES, k=rng.randrange(3))
        return "".join(lines) + rng.choice(["", "", "end"])

    names = [f"pkg/{rng.choice(['a', 'a b', 'é'])}{number}.txt" for number in range(400)]
    before = {name: text() for name in names[:350]}
    after = {name: None if rng.random() < 0.1 else text(before.get(name)) for name in names}
    folder = write(tmp_path / inside, before)
    for name in names[:100]:
        (folder / name).chmod(0o755)
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    tree = Tree(folder, ["pkg"])
    patch, changes = tree.patch(after), {name: new for name, new in after.items() if new != before.get(name)}
    exported = tree.for_git(patch)
    assert tree.changes(patch) == tree.changes(exported) == changes
    git(folder, "apply", stdin=exported)
    found = state(folder)
    assert {name: data.decode() for name, (data, _) in found.items()} == {
        n: t for n, t in after.items() if t is not None
    }
    assert all(found[name][1] & 0o100 for name in names[:100] if name in found)
    git(tmp_path, "add", "--intent-to-add", "--ignore-removal", ".")
    by_git = git(folder, "diff", "--relative", "--no-renames")
    write(folder, before)
    assert tree.changes(by_git) == changes


@pytest.mark.parametrize(
    ("patterns", "covered", "others"),
    [
        (["*.py"], ["a.py", "a b.py"], ["p/a.py", ".a.py", "a.py\n", "a.pyc", "/a.py"]),
        (["p/**/*.[ch]"], ["p/a.c", "p/q/r/a.h"], ["p/../a.c", "p/.git/a.c", "p//a.c", "p/a.o"]),
        (["./p/", "!p/tests"], ["p/a", "p/q/a"], ["p/tests/a", "pq/a"]),
        (["p/*"], ["p/a"], ["p/q/a"]),
        (["**"], ["a", "p/a"], ["../a", "/etc/a", "p/./a", "p\\..\\a", ""]),
    ],
)
def test_patterns(patterns, covered, others):
    assert list(filter(compile_patterns(patterns).fullmatch, covered + others)) == covered


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ("def f(): pass", "not a patch"),
        ("diff --git a/a.txt b/b.txt\n", "two files"),
        ("diff --git a/a.txt b/a.txt\nold mode 100644\n", "not modes"),
        ("diff --git a/n.txt b/n.txt\nnew file mode 120000\n", "links"),
        ("diff --git a/a.txt b/a.txt\n@@ -1,2 +1 @@\n-a\n", "number of lines"),
        ("diff --git a/a.txt b/a.txt\n@@ -1 +1 @@\n-b\n+c\n", "does not have the lines"),
        ("diff --git a/a.txt b/a.txt\nnew file mode 100644\n", "already exists"),
        ("diff --git a/../n.txt b/../n.txt\nnew file mode 100644\n", "not among"),
    ],
)
def test_a_bad_patch_is_refused(tmp_path, patch, cause):
    with pytest.raises(BadPatch, match=cause):
        Tree(write(tmp_path, {"a.txt": "a\n"}), ["**/*.txt"]).changes(patch)


def test_no_patch_is_made_to_a_file_that_has_changed(tmp_path):
    tree = Tree(write(tmp_path, {"a.txt": "a\n"}), ["a.txt"])
    write(tmp_path, {"a.txt": "b\n"})
    with pytest.raises(InputError, match="has changed"):
        tree.patch({"a.txt": "c\n"})
