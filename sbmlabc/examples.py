"""The example problems that come with the package."""

from pathlib import Path

from .errors import check_choice

_PACKAGE = Path(__file__).parent


def example(name: str) -> Path:
    """Return the folder of an example, which holds `model.xml` and its data."""
    installed, checkout = _PACKAGE / "example_models", _PACKAGE.parent / "models"
    root = installed if installed.is_dir() else checkout
    check_choice("example", name, sorted(path.parent.name for path in root.glob("*/model.xml")))
    return root / name
