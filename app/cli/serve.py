"""`taskonomy dashboard`"""

import socket
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from threading import Thread

import click
lazy from streamlit.web.cli import main as streamlit

lazy from taskonomy_core import load_study
lazy from taskonomy_core.loading import find_study
lazy from taskonomy_core.tables import AmbiguousTableError

HOME_SCRIPT = Path(__file__).resolve().parents[1] / "Home.py"
DASHBOARD_MODULE = "cognitive_taskonomy.app.dashboard"
LOOPBACK = "127.0.0.1"


@click.command()
@click.argument("studies", metavar="[STUDY]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--port", type=click.IntRange(1, 65535), default=8501, help="The port, on this machine only.")
def dashboard(studies: tuple[Path, ...], port: int) -> None:
    """Serve the dashboard on your own studies and the shipped ones.

    A STUDY is a study directory, or a table with the columns target, sources and distance.
    """
    paths = [find_study(study) for study in studies]
    for path in paths:
        with suppress(AmbiguousTableError):  # the page asks
            load_study(path)
    with socket.socket() as probe:
        if probe.connect_ex((LOOPBACK, port)) == 0:
            raise click.ClickException(f"Port {port} is in use. Choose another with --port.")
    # Flags, unlike the config file beside Home.py, also win over environment variables.
    flags = [f"--server.port={port}", f"--server.address={LOOPBACK}", "--browser.gatherUsageStats=false"]
    run_streamlit = streamlit  # resolves the lazy import, before the thread imports streamlit as well
    # The pages' imports take seconds, and overlap with the browser's start.
    Thread(target=import_module, args=(DASHBOARD_MODULE,), daemon=True).start()
    run_streamlit(["run", str(HOME_SCRIPT), *flags, "--", *map(str, paths)], prog_name="streamlit")
