"""`cosaw doctor`."""

from cosaw.cli.options import Options, flags
from cosaw.cli.output import print_json
from cosaw.text import plain


def doctor(*, repo: str = ".", options: Options | None = None, json: bool = False) -> int:
    """Try everything that a build needs, each role's model included.

    Args:
        repo: The repository's folder (default: here).
        json: Print the findings as JSON.
    """
    from cosaw.run.doctor import examine

    findings = []
    for each in examine(repo, flags(options)):
        findings.append(each)
        if not json:
            print(f"{'ok  ' if each.ok else 'FAIL'} {each.subject}: {plain(each.text)}", flush=True)
    if json:
        print_json(findings)
    return 0 if all(each.ok for each in findings) else 2
