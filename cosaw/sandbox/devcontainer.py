"""The image of a commit's dev container. Its mounts, options and commands are never used."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from cosaw.errors import SandboxError
from cosaw.git.repository import Git
from cosaw.sandbox.build_context import build_context
from cosaw.sandbox.engine import Engine
from cosaw.text import one_line

PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json")
_DOCKERFILE = ".cosaw.Dockerfile"
_STRING = r'("(?:\\.|[^"\\])*+"?)'
_COMMENTS = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMAS = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.DOTALL)


class DevContainer(BaseModel, defer_build=True):
    """The parts of a `devcontainer.json` that choose its image."""

    image: str | None = None
    dockerfile: str | None = Field(
        None, validation_alias=AliasChoices(AliasPath("build", "dockerfile"), "dockerFile")
    )
    context: str = Field(
        ".", validation_alias=AliasChoices(AliasPath("build", "context"), "context")
    )
    args: dict[str, str] = Field({}, validation_alias=AliasPath("build", "args"))
    target: str | None = Field(None, validation_alias=AliasPath("build", "target"))
    features: dict[str, object] = {}


def dev_image(engine: Engine, git: Git, commit: str, notify: Callable[[str], None]) -> str | None:
    """The image that the dev container names, or one built from its Dockerfile."""
    place = next((path for path in PLACES if git.resolve(f"{commit}:{path}")), None)
    if place is None:
        return None
    text = (git.read(f"{commit}:{place}") or b"").decode("utf-8-sig", "replace")
    try:
        config = DevContainer.model_validate_json(
            _LAST_COMMAS.sub(r"\1", _COMMENTS.sub(r"\1", text))
        )
    except ValidationError as error:
        fault = error.errors()[0]
        detail = one_line(" ".join([*map(str, fault["loc"]), fault["msg"]]))
        raise SandboxError(f"cannot read {place} ({detail}); mend it, or pass --image") from error
    if not (config.image or config.dockerfile):
        notify(f"{place} names no image or Dockerfile, so a standard image is used.")
        return None
    if config.features:
        notify(f"The features in {place} are not installed.")
    return config.image or _build(engine, git, commit, place, config, notify)


def _build(
    engine: Engine,
    git: Git,
    commit: str,
    place: str,
    config: DevContainer,
    notify: Callable[[str], None],
) -> str:
    def find(relative: str, kind: str) -> str:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(place), relative))
        inside = "\0" not in path and path.split("/")[0] not in ("", "..")
        found = inside and git.find(f"{commit}:{'' if path == '.' else path}")
        if not found or found.kind != kind:
            raise SandboxError(f"{place} names {one_line(path)}, which is not in the commit")
        return found.name

    dockerfile, context = find(config.dockerfile or "", "blob"), find(config.context, "tree")
    recipe = json.dumps([dockerfile, context, config.args, config.target])
    tag = f"cosaw-devcontainer:{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"
    if engine.image(tag) is not None:
        return tag
    notify(f"Building the image of {place}")
    with build_context(git, context, _DOCKERFILE, git.read(dockerfile) or b"") as archive:
        engine.build(
            f"the image of {place}",
            fileobj=archive,
            custom_context=True,
            dockerfile=_DOCKERFILE,
            tag=tag,
            buildargs=config.args,
            target=config.target,
        )
    return tag
