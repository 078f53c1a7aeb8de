"""ObjectNav's six categories, and the free-text labels that mean them."""

import re
from collections.abc import Sequence

CATEGORIES = {"chair": 0, "bed": 1, "plant": 2, "toilet": 3, "tv_monitor": 4, "sofa": 5}
"""HM3D's task ids."""

# Whole labels, since "bed table", "toilet paper" and "tv stand" are other things.
_LABELS = {
    "chair": "chair, armchair, arm chair, dining chair, office chair, desk chair, computer chair, kitchen chair, "
    "folding chair, rocking chair, lounge chair, patio chair, sofa chair, recliner",
    "bed": "bed, bed small, bunk bed, double bed, single bed",
    "plant": "plant, potted plant, pot plant, houseplant, house plant, indoor plant, decorative plant, "
    "ornamental plant, flowerpot, flower pot",
    "toilet": "toilet, toilet bowl, toilet seat",
    "tv_monitor": "tv monitor, tv, television, led tv, wall tv, monitor, computer monitor",
    "sofa": "sofa, couch, sofa seat, sofa set, l shaped sofa, circular sofa, loveseat",
}
_CATEGORY_OF = {label: category for category, labels in _LABELS.items() for label in labels.split(", ")}


def category_of(label: str) -> str | None:
    return _CATEGORY_OF.get(_plain(label))


def class_of(label: str, categories: Sequence[str]) -> int:
    """The label's place among `categories`, counted from 1; 0 is the background. Its own name beats a synonym."""
    names = [_plain(category) for category in categories]
    meanings = (_plain(label), _plain(category_of(label) or ""))
    return next((names.index(meaning) + 1 for meaning in meanings if meaning in names), 0)


def _plain(label: str) -> str:
    return re.sub(r"[\s_-]+", " ", label).strip().lower()
