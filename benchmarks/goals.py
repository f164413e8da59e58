"""The goals of `outcomes.py`. Their code and tests are source releases, downloaded on use."""

import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import platformdirs

from benchmarks import stubs


@dataclass(frozen=True)
class Goal:
    text: str  # model-written, from the release's notes and documentation
    base: str  # the release that the repository starts from
    graded_by: str  # the release whose tests are the outside tests
    keep: tuple[str, ...] = ("*",)  # the files of `base` that the repository has
    packages: str = "pytest"
    source: str = "."  # the folder that holds the package
    tests: tuple[str, ...] = ("tests",)  # pytest's arguments
    unasked: tuple[str, ...] = ()  # files of `graded_by`: a test that needs one does not count
    described: tuple[str, ...] = ()  # modules of `base` that give way to their API reference

    @property
    def setup(self):
        return f"python3 -m venv .venv && .venv/bin/pip install -q {self.packages}"

    @property
    def verify(self):
        return f"PYTHONPATH={self.source} .venv/bin/python -m pytest -q"


ALGORITHMS = (
    *("approximation", "assortativity", "bipartite", "centrality", "coloring", "community"),
    *("connectivity", "flow", "tree"),
)
GOALS = {
    "fix": Goal(
        "TTLCache.expire() and TLRUCache.expire() return nothing, so a subclass cannot tell which "
        "items have expired. Make both return an iterable of the expired (key, value) pairs, in "
        "the order in which they expired, and say so in the documentation.",
        "cachetools==5.4.0",
        "cachetools==5.5.0",
        source="src",
    ),
    "features": Goal(
        """Add these to more-itertools, each exported, with type stubs and documentation:

- `powerset_of_sets(iterable)`: like `powerset`, in the same order, but it yields sets, and hashes
  each input item at most twice however many subsets there are.
- `join_mappings(**field_to_map)`: joins mappings on their keys into a dict that maps each key to a
  dict of field name to value.
- `dft(xarr)` and `idft(Xarr)`: the discrete Fourier transform of a sequence of complex numbers and
  its inverse, as iterators. An empty sequence gives nothing.
- `doublestarmap(func, iterable)`: like `itertools.starmap`, for mappings of keyword arguments.
- The recipe `unique(iterable, key=None, reverse=False)`: the distinct items, in sorted order. Items
  need not be hashable.
- `all_equal` takes an optional `key` function.

Also, `windowed` of an empty iterable must yield nothing.""",
        "more-itertools==10.2.0",
        "more-itertools==10.3.0",
        tests=("tests", "-k", "not test_coverage and not Ichunked and not PrimeFunction"),
    ),
    "library": Goal(
        "Write the Python module parse.py that README.rst describes, with everything that it "
        "documents, on the standard library alone.",
        "parse==1.20.2",
        "parse==1.20.2",
        keep=("README.rst",),
    ),
    "jinja": Goal(
        "Write the package src/jinja2, the template engine that docs/ describes, as a drop-in "
        "replacement for Jinja 3.1: the whole template language with every built-in filter, test "
        "and global, the Python API with all loaders, undefined types and bytecode caches, the "
        "low-level and meta APIs, extensions (i18n, do, loop controls, debug, and writing one's "
        "own), the sandbox, native types, and async rendering. Keep Jinja's public module names. "
        "It may depend on markupsafe and on nothing else.",
        "jinja2==3.1.4",
        "jinja2==3.1.4",
        keep=("docs/*.rst",),
        packages="pytest markupsafe",
        source="src",
    ),
    "docutils": Goal(
        "Write the package docutils, as a drop-in replacement for the library Docutils 0.21 that "
        "docs/ describes: the document tree, settings and configuration files, input and output, "
        "the publisher, the standalone reader, the reStructuredText parser with every directive "
        "and role, the standard transforms, and the writers html5, html4css1, latex, manpage, xml, "
        "pseudoxml and null. Keep its module names. English is the only language, and formulas are "
        "not converted to MathML or HTML. Use the standard library alone, and Pygments where it is "
        "installed.",
        "docutils==0.21.2",
        "docutils==0.21.2",
        keep=(
            *("docs/ref/rst/[dr]*.txt", "docs/ref/doctree.txt", "docs/api/*.txt"),
            *(f"docs/user/{name}.txt" for name in ("config", "html", "latex", "manpage")),
        ),
        tests=("test", "-k", "not test_language.py and not test_CLI.py and not test_math"),
        unasked=(
            *("*/languages/[!e_]*.py", "*/languages/e[!n].py", "*/peps.py", "*/readers/pep.py"),
            *(f"*/writers/{name}/*" for name in ("odf_odt", "pep_html", "s5_html", "xetex")),
        ),
    ),
    "networkx": Goal(
        f"In networkx/algorithms, the modules of these packages are stubs: {', '.join(ALGORITHMS)}."
        " Implement every one as its file in reference/ describes it, in place of the stub. The "
        "documentation stays in reference/, so do not copy it into the code.",
        "networkx==3.3",
        "networkx==3.3",
        keep=("networkx/*",),
        packages="pytest numpy scipy",
        tests=(
            *(f"networkx/algorithms/{name}" for name in ALGORITHMS),
            # These files import private names, which the reference does not give.
            *(f"--ignore-glob=*_{name}.py" for name in ("kcomponents", "kcutsets", "augmentation")),
        ),
        described=tuple(f"networkx/algorithms/{name}/[!_]*.py" for name in ALGORITHMS),
    ),
    "whenever": Goal(
        "Write the package pysrc/whenever in pure Python, as a drop-in replacement for the date "
        "and time library whenever 0.11. pysrc/whenever/__init__.pyi gives its whole public API, "
        "and reference/, README.md and CHANGELOG.md say how it behaves. Lay out its private "
        "modules as you see fit, and do not copy the documentation into the code. Use the "
        "standard library alone, and tzdata where the system has no time zones.",
        "whenever==0.11.1",
        "whenever==0.11.1",
        keep=("README.md", "CHANGELOG.md", "pysrc/whenever/__init__.pyi"),
        packages="pytest hypothesis typing-extensions tzdata",
        source="pysrc",
        tests=(
            *("tests", "-p", "any_wording"),
            # These files import private names, or test the private format of a pickle.
            *(f"--ignore-glob=*/test_{name}*" for name in ("tz_", "math", "format_", "deprec")),
            "--ignore=tests/test_pickle_compatibility.py",
        ),
        described=tuple(
            f"pysrc/whenever/_{name}.py"
            for name in ("pywhenever", "ideltas", "shared", "utils", "common")
        ),
    ),
}


def release(requirement):
    """The files of a source release, by path. The archive is kept in the user's cache."""
    folder = Path(CACHE, requirement)
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary"]
        draft = tempfile.mkdtemp(dir=CACHE)
        subprocess.run([*pip, requirement.partition("=")[0], "-d", draft, requirement], check=True)
        Path(draft).rename(folder)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        files = filter(tarfile.TarInfo.isfile, archive)
        return {each.name.partition("/")[2]: archive.extractfile(each).read() for each in files}


def reference_files(goal):
    """The release that the tests were written for, without what the goal does not ask for."""
    files = release(goal.graded_by).items()
    return {path: data for path, data in files if not any(fnmatch(path, p) for p in goal.unasked)}


def is_test(path):
    return bool({"test", "tests"} & set(Path(path).parts[:-1]))


def base_files(goal):
    """The kept files. Of a described module there is its reference and, if it is kept, a stub."""
    files = {".gitignore": b".venv/\n__pycache__/\n"}
    for path, data in release(goal.base).items():
        if ".egg-info" in path or (goal.described and is_test(path)):
            continue
        if any(fnmatch(path, p) for p in goal.described):
            page = Path("reference", *Path(path).parts[-2:]).with_suffix(".txt")
            files[str(page)] = stubs.reference(data).encode()
            data = stubs.stub(data).encode()
        if any(fnmatch(path, p) for p in goal.keep):
            files[path] = data
    return files


CACHE = platformdirs.user_cache_path("cosaw-benchmarks")
