"""What is built is the tree that was named, and the user's repository is only read."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from repositories import clone, commit, files_in, git, new_repository, state_of, toy_framework, toy_runner, write
from samestep import paths
from samestep.errors import UserError
from samestep.plan.sides import parse_version
from samestep.prepare.builds import install
from samestep.sources.revisions import Checkout
from support import cells_of

NAMES = st.sampled_from(["a.py", "pkg/b.py", "pkg/deep/c d.py", "pkg/é.txt", "build/tracked.py", "-dash"])
STEPS = st.one_of(
    st.tuples(st.sampled_from(["write", "write", "delete", "program", "link", "merge"]), NAMES),
    st.tuples(st.sampled_from(["submodule", "submodule", "ignored"]), st.sampled_from(["ext", "pkg/vendor"])),
)
CLONES = st.sampled_from([None, "--filter=blob:none", "--filter=tree:0", "--bare", "--recurse-submodules"])


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path / "cache"))


def built(text):
    return files_in(parse_version(str(text)).source.path)


def take_step(repository, library, kind, name, text):
    (path := repository / name).parent.mkdir(parents=True, exist_ok=True)
    if kind not in ("ignored", "submodule"):
        path.unlink(missing_ok=True)
    match kind:
        case "write":
            path.write_text(text)
        case "program":
            path.write_text(text)
            path.chmod(0o755)
        case "link":
            path.symlink_to(os.path.relpath(repository / "README", path.parent))
        case "ignored":
            write(repository, {f"{name}.tmp": text})
        case "submodule":
            commit(library, "Change the library", {"lib.py": text})
            if path.exists():
                git(path, "pull", "-q", "origin", "main")
            else:
                git(repository, "submodule", "add", "-q", f"../{library.name}", name)
        case "merge":
            git(repository, "checkout", "-qb", f"side-{text}")
            commit(repository, "On the side", {name: text})
            git(repository, "checkout", "-q", "main")
            commit(repository, "Meanwhile", {"README": text})
            git(repository, "merge", "-q", "--no-ff", f"side-{text}", "-m", "Merge")


def tracked_files(repository):
    return {name: facts for name, facts in files_in(repository).items() if not name.endswith(".tmp")}


@settings(max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, min_size=3, max_size=6), CLONES)
def test_in_any_history_the_tree_that_is_built_is_the_one_named(monkeypatch, steps, option):
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch)
        monkeypatch.setenv("SAMESTEP_CACHE", str(place / "cache"))
        library = new_repository(place / "library", {"lib.py": ""})
        origin = new_repository(place / "origin", {"README": "", ".gitignore": "*.tmp\n"})
        trees = {}
        for number, (kind, name) in enumerate(steps):
            take_step(origin, library, kind, name, str(number))
            trees[commit(origin, kind)] = tracked_files(origin)
        repository = clone(origin, place / "clone", option) if option else origin
        before = [state_of(folder) for folder in (repository, origin, library)]
        for name, tree in trees.items():
            assert built(f"{repository}#{name}") == tree
        assert built(repository) == tracked_files(origin)
        assert [state_of(folder) for folder in (repository, origin, library)] == before


@pytest.mark.usefixtures("own_cache")
class TestWhatIsCopied:
    def test_a_checkout_is_known_by_its_content_and_labelled_by_its_commit(self):
        folder = new_repository(Path("fw"), {"kernel.py": "fast", "setup.py": ""})
        clean = parse_version("fw").source
        assert clean.label == f"commit {git(folder, 'rev-parse', 'HEAD')[:12]}"
        left_behind = ("toy.egg-info/PKG-INFO", "build/lib/old.py", "env/pyvenv.cfg", "__pycache__/kernel.pyc")
        write(folder, dict.fromkeys(left_behind, ""))
        assert parse_version("fw").source == clean
        digests = {clean.digest}
        for name, text in (("kernel.py", "slow"), ("kernel.py", "slower"), ("new.py", "")):
            write(folder, {name: text})
            digests.add(parse_version("fw").source.digest)
        assert len(digests) == 4 and "uncommitted" in parse_version("fw").source.label

    def test_results_inside_a_checkout_do_not_change_it(self, monkeypatch):
        monkeypatch.chdir(folder := new_repository(Path("fw"), {"kernel.py": ""}))
        before = parse_version(".").source
        write(folder, dict.fromkeys((paths.LOGS / "a.log", paths.RECORDS / "a.jsonl", paths.REPORT), "new"))
        assert parse_version(".").source == before

    def test_an_edit_that_git_was_told_to_overlook_is_built(self):
        folder = new_repository(Path("fw"), {"kernel.py": "fast"})
        git(folder, "update-index", "--assume-unchanged", "kernel.py")
        write(folder, {"kernel.py": "slow"})
        assert built(folder) == files_in(folder)

    def test_an_edit_in_a_submodule_or_behind_a_link_changes_the_key(self):
        library, folder = new_repository(Path("library"), {"lib.py": ""}), new_repository(Path("fw"), {"a": ""})
        git(folder, "submodule", "add", "-q", library, "ext")
        (folder / "shared").symlink_to(library)
        digests = {parse_version("fw").source.digest}
        for edited in (folder / "ext", library):
            write(edited, {"lib.py": "edited"})
            digests.add(parse_version("fw").source.digest)
        assert len(digests) == 3

    def test_attributes_for_archives_and_replaced_commits_do_not_change_a_revision(self):
        folder = new_repository(Path("fw"), {".gitattributes": "kernel.py export-ignore\n", "kernel.py": "fast"})
        tree, first = files_in(folder), git(folder, "rev-parse", "HEAD")
        git(folder, "replace", first, commit(folder, "Other", {"kernel.py": "slow"}))
        assert built(f"fw#{first}") == tree

    def test_a_linked_worktree_and_a_hooks_variables_lead_to_the_named_tree(self, monkeypatch):
        folder, other = toy_framework(Path("fw")), new_repository(Path("other"), {"a": ""})
        git(folder, "worktree", "add", "-q", "../tree", "v2")
        monkeypatch.setenv("GIT_DIR", str(other / ".git"))
        assert built("tree") == built("tree#HEAD") == files_in(Path("tree"))

    def test_a_sparse_checkout_is_named_and_its_revisions_are_whole(self):
        tree = files_in(folder := toy_framework(Path("fw")))
        git(folder, "sparse-checkout", "set", "docs")
        with pytest.raises(UserError, match="sparse checkout"):
            built("fw")
        assert built("fw#HEAD") == tree

    def test_a_partial_clone_that_cannot_fetch_is_refused_and_poisons_no_other(self):
        origin = toy_framework(Path("fw"))
        clone(origin, Path("partial"), "--filter=blob:none")
        origin.rename("moved")
        with pytest.raises(UserError, match="cannot be copied whole"):
            built("partial#v2")
        assert "toyfw/fast.py" in built("moved#v2")

    def test_a_submodule_that_cannot_be_had_is_named(self):
        library, origin = new_repository(Path("library"), {"lib.py": ""}), new_repository(Path("fw"), {"a": ""})
        git(origin, "submodule", "add", "-q", library, "ext")
        commit(origin, "Add the library")
        clone(origin, Path("clone"))
        shutil.rmtree(library)
        with pytest.raises(UserError, match="submodule ext cannot be fetched"):
            built("clone#HEAD")

    def test_a_shallow_clone_says_what_it_lacks_and_works_once_that_is_fetched(self):
        origin = toy_framework(Path("fw"))
        shallow, wanted = clone(origin, Path("shallow"), "--depth=1"), git(origin, "rev-parse", "v2")
        with pytest.raises(UserError, match="shallow clone"):
            built(f"shallow#{wanted}")
        git(shallow, "fetch", "-q", "--depth=1", "origin", wanted)
        assert "toyfw/fast.py" in built(f"shallow#{wanted}")

    def test_a_folder_may_start_with_a_digit_and_a_branch_may_be_only_the_remotes(self):
        tree = files_in(origin := toy_framework(Path("2fw")))
        git(clone(origin, Path("detached")), "checkout", "-q", "v2")
        git("detached", "branch", "-D", "main")
        assert built("2fw") == built("detached#main") == tree and parse_version("2.1").source.version == "2.1"

    def test_only_descendants_of_the_old_revision_are_tried(self):
        checkout = Checkout(toy_framework(Path("fw")))
        subjects = list(map(checkout.subject, checkout.between("v1.0.1", "main")))
        assert subjects == ["Fix the old bug", "Merge the fix", "Add fast.py", "The culprit"]


def verdict(project, side):
    done = project.samestep("check", side, runner_dirs="runners", hidden=8)
    assert ": " in done.stdout, done.stderr
    return done.stdout.split(": ")[1]


def test_an_earlier_build_leaves_nothing_in_the_checkout_or_in_the_next_build(project):
    toy_runner(project.folder / "runners")
    folder = toy_framework(project.folder / "fw")
    write(folder, {"build/lib/toyfw/fast.py": "SCALE = 1\n"})  # as the user's own `pip install .` leaves it
    for revision, due in (("v2", "ok"), ("main", "wrong")):
        git(folder, "checkout", "-q", revision)
        before = state_of(folder)
        assert verdict(project, "toy@fw") == due and state_of(folder) == before


@pytest.mark.slow
def test_a_partial_clone_and_a_submodule_are_built_whole(project):
    toy_runner(project.folder / "runners")
    folder = toy_framework(project.folder / "fw")
    clone(folder, project.folder / "partial", "--filter=blob:none")
    assert verdict(project, "toy@partial#v2") == "ok"
    library = new_repository(project.folder / "fast", {"__init__.py": "SCALE = 1\n"})
    git(folder, "submodule", "add", "-q", library, "toyfw/fast")
    packaging = (folder / "pyproject.toml").read_text().replace('["toyfw"]', '["toyfw", "toyfw.fast"]')
    commit(folder, "Take it from a submodule", {"pyproject.toml": packaging})
    assert verdict(project, "toy@fw#HEAD") == "ok"


def test_edits_to_a_python_checkout_share_one_environment_and_leave_nothing_stale(project, log):
    runners = toy_runner(project.folder / "runners")
    folder = toy_framework(project.folder / "fw")
    git(folder, "checkout", "-q", "v2")

    def places():
        (cell,) = cells_of(runners=f"toy@{folder}", runner_dirs=[runners], models="mlp")
        return install(cell.program, log).places

    first = places()
    write(folder, {"README": "Only words."})
    assert places() == first
    (folder / "toyfw" / "fast.py").unlink()
    edited = places()
    assert edited["env"] == first["env"] and edited["python"] != first["python"]
    assert subprocess.check_output([edited["python"], "-c", "import toyfw, numpy; print(toyfw.SCALE)"]) == b"3\n"
