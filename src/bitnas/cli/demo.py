import time
from pathlib import Path

from bitnas.cli import options

_DIGITS = Path("mlruns", "demo-digits")


def demo(json: options.Json = False) -> None:
    """Run a whole search on built-in data, offline."""
    started = time.monotonic() - time.process_time()
    from bitnas.cli.live import live_progress

    with live_progress() as observer:
        from bitnas.cli.outcome import print_result
        from bitnas.coordinator.search import run_search
        from bitnas.data.catalogue.digits import write_digits
        from bitnas.settings import SearchSettings

        observer.say("Searching for a network that tells odd from even handwritten digits.")
        write_digits(_DIGITS)
        settings = SearchSettings(name="demo", positive="odd", time=45, epochs=5, pretrained="none")
        result = run_search(_DIGITS, settings, observer, started)
    print_result(result, as_json=json, example=str(_DIGITS))
