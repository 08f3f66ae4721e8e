"""`dinsio bench accuracy`."""

from pathlib import Path

import click

from ..firmware_bridge.fetch import data_folder
from .progress import stages

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("accuracy")
@click.argument("suite", type=click.Choice(["nanobench", "idsia", "euroc", "labels"], case_sensitive=False))
@click.option("--data", type=FOLDER, default=data_folder, show_default="$DINSIO_DATA, or ./data")
@click.option(
    "--cache",
    type=FOLDER,
    default=lambda: Path.home() / ".cache" / "dinsio",
    show_default="~/.cache/dinsio",
    help="Where trained models are kept.",
)
@click.option("--model", metavar="FILE", help="Score this instead of the bundled model.")
@click.option("--retrain", is_flag=True, help="Train the bundled model's recipe afresh, and score that.")
@click.option("--split", type=click.Choice(["test", "val"]), default="test", help="Choose on val, report on test.")
@click.option("--steps", type=click.IntRange(1, 10**6), help="Shorten every training, for a quick trial.")
@click.option("--no-training", is_flag=True, help="Skip the trained baselines. With `labels`, show what is cached.")
@click.option("--row", "rows", multiple=True, metavar="NAME", help="With `labels`, train only these, such as lora-10.")
@click.option("--jobs", type=click.IntRange(1, 64), default=2, help="Processes at a time.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def bench_accuracy(
    suite: str,
    data: Path,
    cache: Path,
    model: str | None,
    retrain: bool,
    split: str,
    steps: int | None,
    no_training: bool,
    rows: tuple[str, ...],
    jobs: int,
    as_json: bool,
) -> None:
    """Reproduce the accuracy tables of the docs, as Markdown.

    `labels` compares training with no labels, a few and all. After an interruption, the same command resumes.
    """
    if suite == "labels" and (model or retrain):
        raise click.UsageError("`labels` trains its own models, so it takes no --model or --retrain")
    if suite != "labels" and rows:
        raise click.UsageError("--row is only for `labels`")
    if model and retrain:
        raise click.UsageError("give --model or --retrain, not both")

    import orjson

    from ..benchmarks.accuracy.cache import Cache
    from ..benchmarks.accuracy.labels import label_tables, plan
    from ..benchmarks.accuracy.report import Options, suite_tables
    from ..benchmarks.accuracy.suites import find_suite
    from ..benchmarks.accuracy.workers import workers

    options = Options(data, Cache(cache), split, steps, may_train=not no_training)
    with workers(jobs) as pool, stages() as on_progress:
        if suite == "labels":
            planned = plan(find_suite("nanobench", data), find_suite("idsia", data), split, steps)
            tables = label_tables(planned, rows, options, pool, on_progress)
        else:
            found = find_suite(suite, data)
            tables = suite_tables(found, None if retrain else model or found.bundled, options, pool, on_progress)
    click.echo(orjson.dumps({"tables": tables}) if as_json else "\n\n".join(table.markdown() for table in tables))
