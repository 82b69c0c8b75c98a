"""Builds tiny crates against a toy framework, which a folder of vendored releases publishes."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from samestep.errors import CellError
from samestep.files import tree_digest
from samestep.plan.cells import Program
from samestep.plan.manifests import Build, Cargo, Setup
from samestep.prepare import cargo, commands
from samestep.sources.local import local_source
from samestep.sources.source import Source

pytestmark = pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")


def write_crate(folder: Path, name: str, version: str, rest: str, file: str, code: str) -> Path:
    (folder / "src").mkdir(parents=True)
    (folder / "Cargo.toml").write_text(f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n{rest}')
    (folder / "src" / file).write_text(code)
    return folder


def write_toy(folder: Path, version: str, label: str, core: str) -> list[Path]:
    """The crates `toy` and `toy-core`, which each say `label`."""
    word = f'pub const WORD: &str = "{label}";'
    fast = 'if cfg!(feature = "fast") { "fast " } else { "" }'
    words = f'pub fn words() -> String {{ format!("{{}}{label} {{}}", {fast}, toy_core::WORD) }}'
    rest = f"[dependencies]\ntoy-core = {core}\n[features]\nfast = []\n"
    return [
        write_crate(folder / f"core-{version}", "toy-core", version, "", "lib.rs", word),
        write_crate(folder / f"toy-{version}", "toy", version, rest, "lib.rs", words),
    ]


class Workshop:
    def __init__(self, root: Path):
        self.root = root
        for version in ("1.0.0", "1.1.0"):
            for crate in write_toy(root / "vendor", version, version, f'"{version}"'):
                (crate / ".cargo-checksum.json").write_text(json.dumps({"files": {}, "package": None}))
        (root / "home").mkdir()
        config = f'source.crates-io.replace-with = "toys"\nsource.toys.directory = "{root / "vendor"}"\n'
        (root / "home" / "config.toml").write_text(config)
        self.env = os.environ | {"CARGO_HOME": str(root / "home")}

    def crate(self, place: str, greeting: str = "") -> Path:
        rest = '[dependencies]\ntoy = "=1.1.0"\n[features]\nloud = []\n'
        code = f"""fn main() {{
            print!("{greeting}{{}}{{}}", toy::words(), if cfg!(feature = "loud") {{ "!" }} else {{ "" }})
        }}"""
        folder = write_crate(self.root / place, "toy-runner", "0.1.0", rest, "main.rs", code)
        subprocess.run(["cargo", "generate-lockfile", "--quiet"], cwd=folder, env=self.env, check=True)
        return folder

    def checkout(self) -> Path:
        folder = self.root / "my checkout"
        write_toy(folder, "2.0.0-dev", "local", '"2.0.0-dev"')
        (folder / "Cargo.toml").write_text('[workspace]\nresolver = "2"\nmembers = ["*-dev"]\n')
        return folder

    def run(self, folder: Path, source: Source | None = None, features: tuple[str, ...] = ()) -> tuple[str, set[str]]:
        """What the built binary prints, and which crates were compiled for it."""
        setup = Setup(build=Build(cargo=Cargo(binary="toy-runner", features=features)), packages=("toy", "toy-*"))
        program = Program(folder=folder, setup=setup, environment=None, source=source, variables={}, code="")
        out = self.root / "out" / folder.relative_to(self.root)
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        cargo.build(program, out, self.env, out / "log")
        compiled = {line.split()[1] for line in (out / "log").read_text().splitlines() if "Compiling" in line}
        return subprocess.check_output([out / "toy-runner"], text=True), compiled


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path / "user cache"))
    return Workshop(tmp_path)


def test_a_crate_at_another_path_reuses_the_dependencies_and_is_left_alone(shop):
    first, second = shop.crate("one/runner"), shop.crate("two/runner")
    assert shop.run(first) == ("1.1.0 1.1.0", {"toy-core", "toy", "toy-runner"})
    assert shop.run(second, features=("loud",)) == ("1.1.0 1.1.0!", {"toy-runner"})
    assert sorted(path.name for path in first.iterdir()) == ["Cargo.lock", "Cargo.toml", "src"]


def test_crates_of_one_name_built_at_once_each_get_their_own_binary(shop):
    crates = [shop.crate("a", "a "), shop.crate("b", "b ")]
    for _ in range(2):
        with ThreadPoolExecutor() as pool:
            assert [said for said, _ in pool.map(shop.run, crates)] == ["a 1.1.0 1.1.0", "b 1.1.0 1.1.0"]


def test_a_project_that_holds_the_cache_does_not_reach_the_build(shop, tmp_path_factory, monkeypatch):
    crate, project = shop.crate("runner"), tmp_path_factory.mktemp("project")
    monkeypatch.setenv("SAMESTEP_CACHE", str(project / "cache"))
    (project / "Cargo.toml").write_text("[workspace]\n")
    (project / "rust-toolchain.toml").write_text('[toolchain]\npath = "/no/such/toolchain"\n')
    (project / ".cargo").mkdir()
    (project / ".cargo" / "config.toml").write_text('[build]\nrustc = "false"\n')
    assert shop.run(crate)[0] == "1.1.0 1.1.0"


def test_a_stale_lock_is_refused(shop):
    crate = shop.crate("runner")
    manifest = crate / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace("=1.1.0", "=1.0.0"))
    with pytest.raises(CellError, match="--locked"):
        shop.run(crate)


def test_the_callers_flags_do_not_reach_the_build():
    caller = {"RUSTFLAGS": "-C opt-level=0", "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0", "CARGO_TARGET_DIR": "mine"}
    env = cargo.variables(caller, {})
    assert env["RUSTFLAGS"] == "-C target-cpu=native"
    assert "CARGO_PROFILE_RELEASE_OPT_LEVEL" not in env
    assert env["CARGO_TARGET_DIR"] != "mine"


def test_a_checkout_replaces_every_sub_crate_and_follows_edits(shop):
    crate, checkout = shop.crate("runner"), shop.checkout()
    before = tree_digest(crate), tree_digest(checkout)
    assert shop.run(crate, local_source(checkout))[0] == "local local"

    code, backup = checkout / "toy-2.0.0-dev" / "src" / "lib.rs", shop.root / "backup"
    shutil.copy2(code, backup)
    code.write_text(code.read_text().replace("local", "edited"))
    assert shop.run(crate, local_source(checkout)) == ("edited local", {"toy", "toy-runner"})

    backup.replace(code)  # keeps the backup's old time
    assert shop.run(crate, local_source(checkout)) == ("local local", {"toy", "toy-runner"})
    assert (tree_digest(crate), tree_digest(checkout)) == before
    assert shop.run(crate)[0] == "1.1.0 1.1.0"


def test_a_checkout_of_something_else_is_refused(shop):
    crate = shop.crate("runner")
    with pytest.raises(CellError, match="no crate named toy"):
        shop.run(crate, local_source(crate))
    with pytest.raises(CellError, match=r"no Cargo\.toml"):
        shop.run(crate, local_source(crate / "src"))


def test_a_release_moves_the_sub_crates_too(shop):
    crate = shop.crate("runner")
    before = tree_digest(crate)
    assert shop.run(crate, Source(version="1.0.0", label="1.0.0"))[0] == "1.0.0 1.0.0"
    assert tree_digest(crate) == before
    with pytest.raises(CellError, match=r"toy = \"=9\.9\.9\""):
        shop.run(crate, Source(version="9.9.9", label="9.9.9"))


def test_a_feature_may_be_the_frameworks_and_an_unknown_one_lists_them_all(shop):
    crate = shop.crate("runner")
    assert shop.run(crate, features=("fast", "loud"))[0] == "fast 1.1.0 1.1.0!"
    with pytest.raises(CellError, match="unknown Cargo feature 'quick'; there are fast, loud"):
        shop.run(crate, features=("quick",))


def test_an_edit_that_changes_nothing_that_is_built_compiles_nothing(shop):
    crate, checkout = shop.crate("runner"), shop.checkout()
    assert shop.run(crate, local_source(checkout))[1] == {"toy-core", "toy", "toy-runner"}
    (checkout / "README.md").write_text("Only words.")
    assert shop.run(crate, local_source(checkout)) == ("local local", set())


def test_a_long_build_says_where_it_is_and_keeps_secrets(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(commands, "PROGRESS_S", 0.05)
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    commands.run_logged("building", ["sh", "-c", "echo Compiling toy $MY_TOKEN; sleep 1"], tmp_path / "log")
    said = capsys.readouterr().err
    assert "Still building after" in said and "Compiling toy ***" in said and "hunter2" not in said
