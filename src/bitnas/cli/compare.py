import os
import sys
from typing import Annotated, Any

from typer import Option

from bitnas.cli import options


@options.with_data_options
def compare(
    data: options.Data,
    runs: Annotated[int, Option(metavar="N", min=1, help="For each sampler.")] = 30,
    samplers: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Of bumda, ga, sa, ils, random and tpe. [default: all]"),
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="A run. [default: 200]")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="A trial. [default: 20]")] = None,
    image_size: options.ImageSize = None,
    name: options.Name = None,
    test_fraction: options.TestFraction = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    device: options.Device = None,
    scheduler: options.Scheduler = None,
    **reading: Any,
) -> None:
    """Compare the samplers as the paper does, with random search and TPE as controls."""
    given = dict(locals()) | reading
    del given["data"], given["runs"], given["samplers"], given["reading"]
    from bitnas.cli.live import live_progress

    with live_progress() as observer:
        from bitnas.coordinator import comparison
        from bitnas.settings import SearchSettings

        chosen = comparison.parse_samplers(samplers or comparison.SAMPLERS)
        outcome = comparison.compare(data, SearchSettings.parse(**given), runs, observer, chosen)
    print(outcome.markdown)
    print(f"Tables and figure: {os.path.relpath(outcome.files[0].parent)}", file=sys.stderr)
