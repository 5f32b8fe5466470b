"""The look that all figures share."""

from contextlib import AbstractContextManager

import matplotlib.style

INK = "#1c2430"
MUTED = "#5d6878"
FAINT = "#b4bdca"
BLUE = "#2563c9"
GREEN = "#12917e"
ORANGE = "#d9620f"


def house_style() -> AbstractContextManager[None]:
    """Ignores the user's own Matplotlib settings, and puts them back afterwards."""
    return matplotlib.style.context(
        [
            "default",
            {
                "font.size": 9.5,
                "font.sans-serif": ["DejaVu Sans", "Helvetica Neue", "Segoe UI", "Arial"],
                "text.color": INK,
                "text.parse_math": False,
                "axes.edgecolor": FAINT,
                "axes.labelcolor": MUTED,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.grid": True,
                "axes.axisbelow": True,
                "axes.formatter.useoffset": False,
                "grid.color": "#eceff3",
                "xtick.color": MUTED,
                "ytick.color": MUTED,
                "xtick.major.size": 0,
                "ytick.major.size": 0,
                "legend.frameon": False,
                "lines.linewidth": 1.8,
                "svg.fonttype": "none",  # text stays text: smaller and faster than outlines
                "svg.hashsalt": "bitnas",  # the same search gives the same bytes
            },
        ]
    )
