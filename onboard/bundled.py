"""The models that come with the package."""

from pathlib import Path

from .errors import DinsioError

MODELS_FOLDER = Path(__file__).with_name("models")
BUNDLED = tuple(sorted(path.stem for path in MODELS_FOLDER.glob("*.onnx")))


def model_path(model: str | Path, suffix: str = ".onnx") -> Path:
    """Resolve a bundled name, a file, or the folder that training wrote."""
    path = MODELS_FOLDER / f"{model}{suffix}" if model in BUNDLED else Path(model)
    if path.is_dir():
        path /= f"model{suffix}"
    if not path.is_file():
        raise DinsioError(f"no model {str(path)!r}: give a {suffix} file or one of {', '.join(BUNDLED)}")
    return path
