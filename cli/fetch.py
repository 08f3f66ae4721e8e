"""`dinsio fetch`."""

from collections import Counter
from pathlib import Path

import click

from ..firmware_bridge.fetch import DATASETS, data_folder, flights


@click.command()
@click.argument("dataset", type=click.Choice(list(DATASETS), case_sensitive=False))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=data_folder,
    show_default="$DINSIO_DATA, or ./data",
    help="The folder that holds every data set.",
)
@click.option("--mirror", metavar="URL", help="Another address of the source's folder of flights.")
def fetch(dataset: str, out: Path, mirror: str | None) -> None:
    """Download the public flights that the models are trained and scored on.

    Each file is checked against its checksum. Run it again to resume, or to verify what is there.
    """
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    from ..firmware_bridge.fetch.download import download

    source, wanted = DATASETS[dataset], flights(dataset)
    click.echo(f"{source.credit}\n{source.terms}")
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(dataset, total=sum(flight.size for flight in wanted))
        downloaded = download(wanted, mirror or source.url, out, lambda flight: progress.advance(task, flight.size))
    (out / dataset / "CREDIT.txt").write_text(f"{source.credit}\n{source.terms}\n")
    splits = ", ".join(f"{count} {split}" for split, count in Counter(flight.split for flight in wanted).items())
    click.echo(f"{out / dataset} holds {len(wanted)} verified flights ({splits}), {downloaded} of them new.")
    if out != data_folder():
        click.echo(f"For the benchmarks and tests, set DINSIO_DATA={out.resolve()}")
