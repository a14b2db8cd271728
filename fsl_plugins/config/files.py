"""Finding and reading config files."""

from pathlib import Path
from unittest.mock import patch

import mmengine

from ..errors import InputError, unknown
from ..registry import import_plugins, installed_plugins
from .schema import Config

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, beside it in a checkout.
_SHIPPED = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"


def shipped_configs() -> dict[str, Path]:
    """Name -> file, for ours and for those in each plug-in's ``configs`` folder."""
    plugins = [Path(module.__file__ or "") for module in installed_plugins().values()]
    return {
        file.relative_to(root).with_suffix("").as_posix(): file
        for root in [*(plugin.with_name("configs") for plugin in plugins), _SHIPPED]
        for file in sorted(root.rglob("*.py"))
        if file.name != "__init__.py"
    }


def find_config(name: str | Path, folder: Path = Path()) -> Path:
    """The file that a path, relative to `folder`, or a shipped name stands for."""
    if (folder / name).is_file():
        return folder / name
    shipped = shipped_configs()
    key = Path(name).as_posix().removeprefix("configs/").removesuffix(".py")
    if key not in shipped:
        raise unknown("config", str(name), (known for known in shipped if "_base_" not in known))
    return shipped[key]


def read_config(name: str | Path) -> Config:
    """Run a config file and its bases, and import its ``custom_imports``."""
    path = find_config(name)

    def find_base(base: str, child: str) -> tuple[str, None]:
        return str(find_config(base, Path(child).parent)), None

    try:
        # mmengine has no other way to let `_base_` name a shipped config.
        with patch.object(mmengine.Config, "_get_cfg_path", find_base):
            loaded = mmengine.Config.fromfile(path, import_custom_modules=False, lazy_import=False)
    except Exception as error:
        raise InputError(f"Cannot read the config {path}: {error}") from error
    config = {key: value for key, value in loaded.to_dict().items() if not key.startswith("_")}
    imports = config.pop("custom_imports", [])
    imports = imports.get("imports", []) if isinstance(imports, dict) else imports
    import_plugins([imports] if isinstance(imports, str) else imports, path.parent)
    return config
