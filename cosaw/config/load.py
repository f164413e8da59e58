"""Where settings come from. Strongest first: flags, variables, blocks, repository, user."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cosaw.config.endpoints import endpoints
from cosaw.config.layers import Layer, from_file, from_mapping, from_variables
from cosaw.config.settings import Settings
from cosaw.config.trust import check_models, check_repository
from cosaw.paths import config_dir

FILE = "cosaw.toml"

# Layers add to these, entry by entry. Any other setting is replaced whole.
MERGED = ("env", "services", "personas", "prices")


def load_settings(
    repo: Path | None,
    flags: Mapping[str, object] = {},
    *,
    blocks: Mapping[str, object] = {},
    folder: str = "",
) -> Settings:
    """The settings for work on `repo`, started in its `folder`. None or empty is unset."""
    own_file = config_dir() / FILE
    stronger = [
        from_mapping(flags, "the options"),
        from_variables(os.environ),
        from_mapping(blocks, "a Prefect block"),
    ]
    user = from_file(own_file)
    own = _settings([*stronger, user])
    if repo is None:
        return own
    places = [Path(folder), *Path(folder).parents]  # the nearest file is the strongest
    projects = [_project_layer(repo, place, own) for place in places]
    overridden = {key for layer in stronger for key in layer.values} - set(MERGED)
    for project in projects:
        check_repository(project, own, overridden, own_file)
    settings = _settings([*stronger, *projects, user])
    check_models(projects, own, settings, own_file)
    return settings


def _project_layer(repo: Path, folder: Path, own: Settings) -> Layer:
    """The file in one folder of the repository. Its commands run in that folder."""
    layer = from_file(repo / folder / FILE)
    # Naming the default branch must not count as the user's word that a diverged one is fine.
    if layer.values.get("into") == "dev" and own.into is None:
        del layer.values["into"]
    for name in ("setup", "verify"):
        if folder.parts and layer.values.get(name):
            layer.values[name] = f"cd {shlex.quote(f'./{folder}')} && {layer.values[name]}"
    return layer


def _settings(layers: Sequence[Layer]) -> Settings:
    values = _values(layers)
    return Settings(**values, models=endpoints(layers, values.get("own_login", False)))


def _values(layers: Sequence[Layer]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for layer in reversed(layers):
        for key, value in layer.values.items():
            values[key] = _merge(key, values[key], value) if key in values else value
    return values


def _merge(key: str, weak: Any, strong: Any) -> Any:
    if key == "prices":
        return list({(price.model, price.base_url): price for price in weak + strong}.values())
    if key == "personas":
        return {
            checkpoint: list(dict.fromkeys(weak.get(checkpoint, []) + strong.get(checkpoint, [])))
            for checkpoint in weak | strong
        }
    return weak | strong if key in MERGED else strong
