"""`dinsio bench score`."""

import click


@click.command("score")
@click.option("--minutes", type=click.FloatRange(0.01, 180), default=60.0, help="Length of the simulated trajectory.")
def bench_score(minutes: float) -> None:
    """Time `dinsio score` against evo on a long 200 Hz trajectory."""
    from rich.console import Console

    from ..benchmarks.score_speed import race

    with Console(stderr=True).status("Scoring with dinsio, then with evo, which takes minutes for an hour's poses"):
        result = race(60 * minutes)
    click.echo(
        f"{result.poses:,} poses: dinsio score {result.dinsio_s:.2f} s, evo_ape {result.evo_ape_s:.2f} s, "
        f"evo_rpe {result.evo_rpe_s:.2f} s.\n"
        f"dinsio is {result.speedup:.1f}x as fast as the two, and differs from them by {result.difference_m:.1e} m."
    )
