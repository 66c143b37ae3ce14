"""Defines the command `specdec app`."""

import contextlib
import functools
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..redaction import hide_secrets, redact_output
from . import servers
from .flags import Flags, Host, Port, with_flags
from .servers import AtOnce, BaselineUrl, ServerModel, ServerTimeout, ServerUrl


@with_flags
def app(
    flags: Flags,
    host: Host = "127.0.0.1",
    port: Port = 7860,
    share: Annotated[
        bool, typer.Option("--share", envvar="GRADIO_SHARE", help="Open a public Gradio link.")
    ] = False,
    public: Annotated[
        bool, typer.Option("--public", help="Public mode on loopback too, as behind a proxy.")
    ] = False,
    auth: Annotated[
        str | None,
        typer.Option(envvar="SPECDEC_AUTH", metavar="[NAME:]PASSWORD", help="Ask for a login."),
    ] = None,
    presets: Annotated[Path | None, typer.Option(help="Another file of scenes.")] = None,
    server: ServerUrl = None,
    baseline_server: BaselineUrl = None,
    server_model: ServerModel = None,
    server_timeout: ServerTimeout = None,
    at_once: AtOnce = False,
) -> None:
    """Serve the race in the browser. Settings given here are the page's first values."""
    from ..ui import ports
    from ..ui.access import Access, Login, on_zero_gpu
    from ..ui.importing import import_gradio
    from ..ui.jobs.worker import EngineProcess
    from ..ui.page.scenes import read_scenes

    login = None if auth is None else Login.parse(auth)
    passwords = (login.password,) if login else ()
    pair = servers.chosen(flags, (server, baseline_server), server_model, server_timeout, at_once)
    redact = hide_secrets(*passwords, *(pair.secrets if pair else ()))
    redact_output(redact, sys.stdout, sys.stderr)
    # The shipped scenes may name a pair that the user's pairs file lacks.
    scenes = read_scenes(presets, flags.offered() if presets else None)
    ports.listen(host, port).close()  # A bad address is refused before any import or download.
    access = Access(host, port, share, public, login)
    if pair:
        import_gradio()
        from ..ui.server.serve import serve_servers

        # The shipped scenes are about methods and gammas, which only a server's own flags set.
        return serve_servers(pair, flags.settings, access, redact, scenes if presets else {})
    rest = flags.settings, access, redact, scenes
    if on_zero_gpu():  # `spaces` forks its own workers, and has to be imported before torch.
        from ..ui.jobs.zero_gpu import ZeroGpuEngine  # isort: skip
        from ..ui.server.serve import serve

        catalogue, first = flags.catalogue()
        return serve(ZeroGpuEngine(), catalogue, first, *rest)
    with contextlib.closing(EngineProcess(access.public, passwords)) as worker:
        import_gradio()
        from ..ui.server.serve import serve

        catalogue, name = flags.named()
        choose = functools.partial(worker.choose, catalogue, flags.changes)
        serve(worker, catalogue, name or choose, *rest)
