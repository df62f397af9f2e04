"""What the cache trusts. The real compiler builds a one-line library, which takes no time."""

import ctypes
import grp
import os
import random
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from _torch_npu_go import shim_build
from _torch_npu_go.shim_build.sources import Unit
from _torch_npu_go.shim_build.toolchain import Toolchain

OTHER = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def home(monkeypatch):
    """Holds the cache and TMPDIR. Unlike tmp_path, other users can enter it."""
    tiny = Unit("tiny", 'extern "C" [[gnu::visibility("default")]] int seven() { return 7; }', "")
    monkeypatch.setattr(shim_build, "units", lambda: [tiny])
    monkeypatch.setattr(Toolchain, "_libraries", lambda _: [])
    monkeypatch.delenv("CXX", raising=False)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        folder.chmod(0o755)
        (folder / "tmp").mkdir()
        (folder / "tmp").chmod(0o1777)
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        monkeypatch.setattr(tempfile, "tempdir", str(folder / "tmp"))
        umask = os.umask(0o022)
        yield folder
        os.umask(umask)


def works(library):
    # A copy, since the loader keeps what it has once loaded under a name.
    return ctypes.CDLL(shutil.copy(library, tempfile.mkdtemp())).seven() == 7


def flip(content):
    place = random.Random(len(content)).randrange(len(content))
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


@pytest.mark.parametrize(
    "harm", [flip, lambda c: c[: len(c) // 2], lambda c: c[:-1], lambda _: b""]
)
@pytest.mark.usefixtures("home")
def test_damaged_files_are_rebuilt(harm, capsys):
    library = shim_build.build()
    [compiled] = library.parent.glob("*.o")
    for path in library, compiled:
        path.write_bytes(harm(path.read_bytes()))
    assert works(shim_build.build())
    said = capsys.readouterr().err
    assert f"{library} is damaged" in said and f"{compiled} is damaged" in said
    assert (shim_build.build(), capsys.readouterr().err) == (library, "")


def test_no_umask_lets_others_write(home):
    os.umask(0)
    shim_build.build()
    made = [home / "cache", *(home / "cache").rglob("*")]
    assert len(made) == 6
    assert [path for path in made if path.stat().st_mode & 0o022] == []


def give_away(path):
    os.chown(path, OTHER, OTHER)


def share_with_a_group(path):
    os.chown(path, 0, OTHER)
    path.chmod(0o775)


EXPOSURES = [
    pytest.param(lambda path: path.chmod(0o757), id="anyone writes"),
    pytest.param(give_away, marks=as_root),
    pytest.param(share_with_a_group, marks=as_root),
]


@pytest.mark.parametrize("expose", EXPOSURES)
@pytest.mark.usefixtures("home")
def test_a_file_that_others_can_change_is_replaced(expose, capsys):
    library = shim_build.build()
    expose(library)
    exposed = library.stat().st_ino
    assert shim_build.build().stat().st_ino != exposed
    assert "has to be compiled again" in capsys.readouterr().err


@pytest.mark.parametrize("expose", EXPOSURES)
def test_a_cache_under_a_folder_that_others_can_change_is_not_used(home, expose, capsys):
    shim_build.build()
    expose(home / "cache")
    spare = shim_build.build()
    assert spare.is_relative_to(home / "tmp") and works(spare)
    said = capsys.readouterr().err
    assert "cache is not used" in said and str(home / "cache") in said and "XDG_CACHE_HOME" in said
    (home / "tmp").chmod(0o777)
    with pytest.raises(ImportError, match=r"no safe place.*others can write to .*/tmp\."):
        shim_build.build()


@pytest.mark.usefixtures("home")
def test_the_open_folders_of_an_earlier_release_are_closed():
    library = shim_build.build()
    for folder in library.parents[:2]:
        folder.chmod(0o777)
    assert shim_build.build() == library
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in library.parents[:2]] == [0o755] * 2


@pytest.mark.parametrize("mode", [0o1777, 0o775], ids=["sticky", "private group"])
def test_ordinary_homes_are_used_through_a_link(home, mode, capsys):
    real = home / "real"
    real.mkdir()
    real.chmod(mode)
    if mode == 0o775 and (real.group() != real.owner() or grp.getgrnam(real.group()).gr_mem):
        pytest.skip("this user has no private group")
    (home / "cache").symlink_to(real)
    library = shim_build.build()
    capsys.readouterr()
    assert library.is_relative_to(real)
    assert (shim_build.build(), capsys.readouterr().err) == (library, "")


@as_root
@pytest.mark.usefixtures("home")
def test_roots_read_only_cache_serves_a_user_with_no_compiler(monkeypatch):
    library = shim_build.build()
    monkeypatch.setenv("PATH", "")

    def build_as_another_user():
        os.seteuid(OTHER)
        try:
            return shim_build.build()
        finally:
            os.seteuid(0)

    assert build_as_another_user() == library
    os.truncate(library, 100)
    with pytest.raises(ImportError, match=r"cannot write.*Set XDG_CACHE_HOME"):
        build_as_another_user()
