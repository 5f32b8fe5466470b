import time as clock
from typing import Annotated, Any

from typer import Option

from bitnas.cli import options


@options.with_data_options
def search(
    data: options.Data,
    name: options.Name = None,
    test_fraction: options.TestFraction = None,
    time: Annotated[
        str | None,
        Option(metavar="10m", help="For the whole command. [default: 5m, unless --trials]"),
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Stop after so many.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="The most for any training.")] = None,
    image_size: options.ImageSize = None,
    max_params: Annotated[
        int | None, Option(metavar="N", help="The most in the shipped model.")
    ] = None,
    max_latency: Annotated[
        str | None, Option(metavar="5ms", help="The most for one image, on one thread.")
    ] = None,
    pretrained: Annotated[
        str | None,
        Option(
            metavar="auto|none|NAME",
            help="NAME is a timm model or a .safetensors file. [default: auto]",
        ),
    ] = None,
    min_recall: Annotated[
        float | None, Option(metavar="R", help="Set the threshold to find this share of positives.")
    ] = None,
    sampler: Annotated[
        str | None, Option(metavar="bumda|ga|sa|ils|random|tpe", help="[default: bumda]")
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="paper", help="Run the study as it was published.")
    ] = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    device: options.Device = None,
    scheduler: options.Scheduler = None,
    share_images: Annotated[
        bool, Option("--share-images", help="Send thumbnails and file names to a remote MLflow.")
    ] = False,
    json: options.Json = False,
    **reading: Any,
) -> None:
    """Search, train the winner, test it once, register it."""
    given = {option: value for option, value in locals().items() if option not in ("data", "json")}
    given |= given.pop("reading")
    started = clock.monotonic() - clock.process_time()
    from bitnas.cli.live import live_progress

    with live_progress() as observer:
        from bitnas.cli.outcome import print_result
        from bitnas.coordinator.search import run_search
        from bitnas.settings import SearchSettings

        result = run_search(data, SearchSettings.parse(**given), observer, started)
    print_result(result, as_json=json)
