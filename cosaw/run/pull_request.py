"""`--pr`: start from the remote, and end with one pushed branch and one pull request."""

import json
import re
import shutil

from cosaw.errors import InputError, Stopped
from cosaw.git.branches import TRAILER
from cosaw.git.repository import Git, GitError
from cosaw.github.client import gh, repository_at, thread_at
from cosaw.report.result import report
from cosaw.report.summary import markdown
from cosaw.run.run import Run
from cosaw.store.records import Ending, Proposal
from cosaw.store.runs import is_followed
from cosaw.text import clip, closing_nothing, digest, one_line

REMOTE = "origin"
BODY_TOKENS = 20_000  # GitHub takes 65,536 characters


class BranchMoved(Stopped):
    """Somebody pushed to the pull request during the build, and the merged tree is unchecked."""

    news = "Somebody has pushed to the pull request, and their commits are merged in."


def local_branch(run: str) -> str:
    """The run's target. No branch of the user's moves."""
    return f"cosaw/{run}/proposal"


def prepare(git: Git, into: str | None, goal: str) -> tuple[Proposal, str]:
    """Where the work will go, and its base. Proves the right to push and to use `gh`."""
    if not shutil.which("gh"):
        raise InputError("--pr needs the GitHub CLI. Install gh and run `gh auth login`.")
    words = "-".join(re.findall(r"[a-z0-9]+", goal.lower())[:6])[:40]
    branch = f"cosaw/{words or 'build'}-{digest(goal, into)[:6]}"
    try:
        listing = git("ls-remote", "--symref", REMOTE, "HEAD", f"refs/heads/{branch}")
        default = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listing, re.MULTILINE)
        against = into or (default[1] if default else "")
        base = _fetch(git, against)
        seen = _fetch(git, branch) if f"\trefs/heads/{branch}" in listing else ""
        git("push", "--dry-run", "--force", REMOTE, f"{base}:refs/heads/{branch}")
    except GitError as error:
        raise InputError(
            f"--pr needs to fetch from and push to the remote `{REMOTE}` without a prompt. {error}"
        ) from error
    if seen:
        marks = f"--format=%h%(trailers:key={TRAILER},valueonly,separator=)"
        log = git("rev-list", "--no-commit-header", marks, seen, f"^{base}", "--").split()
        if theirs := [line for line in log if "/" not in line]:
            raise InputError(
                f"{REMOTE}/{branch} has a commit that cosaw did not make ({theirs[0]}), and a new "
                "build would replace it. Merge that pull request or delete the branch first."
            )
    proposal = Proposal(remote=REMOTE, base=against, branch=branch, seen=seen)
    try:
        _open_request(git, proposal)
    except Stopped as error:
        raise InputError(str(error)) from error
    return proposal, base


def publish(run: Run, tip: str, ending: Ending, reason: str) -> None:
    """A draft if only part has landed. With no change, only an open pull request is updated."""
    store, git, proposal = run.store, run.git, run.store.run.proposal
    if proposal is None:
        return
    unchanged = run.changes.tree(tip) == run.changes.tree(run.base)
    if unchanged and not (store.run.pull_request and _open_request(git, proposal)):
        return
    if is_followed(store) and not _open_request(git, proposal):
        raise Stopped(f"The pull request is no longer open. The new work is on {run.target.name}.")
    if take_in(run):
        raise BranchMoved(f"{BranchMoved.news} Resume to check the result and push it.")
    ref, first = f"refs/heads/{proposal.branch}", not store.run.pull_request
    # Only a run's first push may replace anything, and only an earlier build of the same goal.
    lease = [f"--force-with-lease={ref}:{proposal.seen}"] * first
    try:
        if (git.common_dir() / "lfs" / "objects").is_dir():
            git("lfs", "push", proposal.remote, tip)
        git("push", *lease, proposal.remote, f"{tip}:{ref}")
    except GitError as error:
        raise Stopped(f"Cannot push {proposal.branch}. Mend that, then resume. {error}") from error
    store.update_run(proposal=proposal.model_copy(update={"seen": tip}))

    result = report(store).model_copy(update={"state": ending, "reason": reason})
    # A squash merge makes the title a commit's subject.
    title = one_line(closing_nothing(result.goal or result.phases[0].title), 120)
    body, draft = clip(markdown(result), BODY_TOKENS), ending != "landed"
    if existing := _open_request(git, proposal):
        url, was_draft = existing
        # `gh pr edit` fails in the gh of Debian and Ubuntu, which asks for a retired field.
        if thread := thread_at(url):
            text = {"title": title, "body": body} if first else {"body": body}
            thread.repository.send("PATCH", f"pulls/{thread.number}", **text)
        if draft != was_draft:
            gh("pr", "ready", url, *["--undo"] * draft)
    else:
        where = (f"--head={proposal.branch}", f"--base={proposal.base}", *["--draft"] * draft)
        said = _pr(git, "create", *where, f"--title={title}", "--body-file=-", input=body)
        url = said.split()[-1]
    store.update_run(pull_request=url)


def take_in(run: Run) -> bool:
    """Bring the target up to date with what others have pushed. True if they have."""
    git, record, at = run.git, run.store.run, run.target.position()
    proposal, ours = record.proposal, at.commit
    if not (proposal and record.pull_request and ours):
        return False
    try:
        there = git("ls-remote", REMOTE, f"refs/heads/{proposal.branch}")
        theirs = _fetch(git, proposal.branch) if there else ours
    except GitError as error:
        raise Stopped(f"Cannot fetch {proposal.branch}. Mend that, then go on. {error}") from error
    rewound = theirs != proposal.seen and git.contains(proposal.seen, theirs)
    if git.contains(ours, theirs) and not rewound:
        return False
    if not git.contains(theirs, proposal.seen):  # rebased, or the like
        lost = run.refs.landed(run.base, ours).keys() - run.refs.landed(run.base, theirs).keys()
        merged = None if lost else theirs
    elif git.contains(theirs, ours):
        merged = theirs
    else:
        merged = run.changes.merge(ours, theirs, "Merge the pull request's new commits\n")
    if merged is None:
        raise Stopped(
            f"{REMOTE}/{proposal.branch} has changed in a way that cosaw cannot merge. Merge it "
            f"into {run.target.name} yourself, then go on."
        )
    run.refs.keep(ours)
    if obstacle := run.target.advance(at, merged):
        raise Stopped(f"{run.target.name} could not follow the pull request: {obstacle}")
    seen = proposal.model_copy(update={"seen": theirs})
    run.store.update_run(proposal=seen, tip=merged, followed=merged)
    return True


def _fetch(git: Git, branch: str) -> str:
    tracking = f"refs/remotes/{REMOTE}/{branch}"
    refspec = f"+refs/heads/{branch}:{tracking}"
    git("fetch", "-q", "--no-tags", "--no-write-fetch-head", REMOTE, refspec)
    return git("rev-parse", tracking)


def _open_request(git: Git, proposal: Proposal) -> tuple[str, bool] | None:
    """The URL of the branch's open pull request, and whether it is a draft."""
    fields = "--json=url,isDraft,isCrossRepository"
    found = json.loads(_pr(git, "list", f"--head={proposal.branch}", "--state=open", fields))
    own = [each for each in found if not each.get("isCrossRepository")]
    return (own[0]["url"], own[0].get("isDraft", False)) if own else None


def _pr(git: Git, *args: str, input: str = "") -> str:
    """A `gh pr` command for the remote's own repository. In a fork, gh would look upstream."""
    urls = (git("remote", "get-url", REMOTE), git.config(f"remote.{REMOTE}.url") or "")
    found = next(filter(None, map(repository_at, urls)), None)
    where = [f"--repo={found.host}/{found.name}"] if found else []
    return gh("pr", *args, *where, input=input, folder=str(git.root))
