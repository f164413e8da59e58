from benchmarks import goals

MODULE = b'''def cut(graph):
    """Gives the least cut."""
    return SECRET(graph)
'''


def test_a_described_goal_shows_neither_the_code_nor_anything_of_the_tests(monkeypatch):
    folder = "networkx/algorithms/flow"
    files = {f"{folder}/cuts.py": MODULE, f"{folder}/tests/test_cuts.py": b"def test_SECRET(): ..."}
    monkeypatch.setattr(goals, "release", lambda requirement: files)
    base = goals.base_files(goals.GOALS["networkx"])
    assert set(base) == {".gitignore", f"{folder}/cuts.py", "reference/flow/cuts.txt"}
    assert base["reference/flow/cuts.txt"] == b"def cut(graph)\nGives the least cut.\n"
    assert b"SECRET" not in b"".join(base.values())
