"""What each step of a search may spend. Nothing here reads a clock."""

from bitnas.engine.plan.features import FeaturePlanner
from bitnas.engine.plan.trainings import Budget, Planner, finishing_seconds, line_up

__all__ = ["Budget", "FeaturePlanner", "Planner", "finishing_seconds", "line_up"]
