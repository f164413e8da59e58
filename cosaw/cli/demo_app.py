"""`cosaw demo --app`: a real app, built and run with only the model scripted."""

from collections.abc import Callable
from functools import partial
from itertools import count

from cosaw import app
from cosaw.apps import deployment, proxy, record
from cosaw.cli.apps import show_work
from cosaw.cli.demo import narrator, scripted
from cosaw.config.load import load_settings
from cosaw.demo.clock import GOAL, team
from cosaw.demo.offline import local_nginx
from cosaw.errors import InputError, SandboxError
from cosaw.sandbox.stacks import mirrored


def run_app_demo(sandbox: str | None, as_json: bool) -> int:
    say = narrator(as_json)
    nginx = _nginx(say)
    names = (f"demo-clock-{number}".removesuffix("-1") for number in count(1))
    name = next(name for name in names if not record.folder_of(name).exists())
    say(
        "This builds and runs a real app, and only the model is scripted. No key is used, and the "
        f'dollars shown are what the tokens would cost.\n$ cosaw app new {name} "{GOAL}"\n'
    )
    with scripted(team(nginx), sandbox, say) as settings:
        work = partial(app.new, name, GOAL, proxy_image=nginx, **settings)
        return show_work(name, work, as_json, f"\nIt runs until you say: cosaw app remove {name}")


def _nginx(say: Callable[[str], None]) -> str:
    engine, settings = deployment.connect(), load_settings(None)
    image = settings.proxy_image or mirrored(proxy.IMAGE, settings.registry)
    try:
        engine.fetch(image, say, patience=20)
    except SandboxError as unpulled:
        try:
            image = local_nginx(engine)
        except SandboxError as error:
            raise InputError(
                f"The demo needs an nginx image, but Docker {unpulled}; and {error}. Set "
                "COSAW_REGISTRY to a mirror, set COSAW_PROXY_IMAGE to an image that you have, or "
                "on Linux install the package nginx."
            ) from error
        say(f"It cannot be pulled, so the demo uses {image}, made from this machine's nginx.")
    return image
