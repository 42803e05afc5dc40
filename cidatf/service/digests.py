"""The digests of an export's files, by which a damaged version is known."""

from pathlib import Path

from cidatf.errors import InputError, some
from cidatf.service.folder import RECORD, Version, asset
from cidatf.storage.atomic import file_digest, read_record, write_json

_DIGESTS = "sha256.json"


def write_digests(export: Path) -> None:
    """Of all but its record, to which a rollback adds."""
    files = (file for file in sorted(export.rglob("*")) if file.is_file() and file.name != RECORD)
    digests = {file.relative_to(export).as_posix(): file_digest(file) for file in files}
    write_json(asset(export, _DIGESTS), digests)


def own_files(export: Path) -> list[str]:
    """Their paths within it. An earlier release listed none."""
    digests = read_record(asset(export, _DIGESTS))
    more = (asset(export, name).relative_to(export).as_posix() for name in (_DIGESTS, RECORD))
    return [*digests, *more] if digests else []


def require_whole(version: Version) -> None:
    if digests := read_record(asset(version.path, _DIGESTS)):
        files = {version.path / name: digest for name, digest in digests.items()}
        damaged = [f.name for f in files if not f.is_file() or file_digest(f) != files[f]]
        damaged += [] if version.record else [RECORD]
        fault = f"{some(damaged)} is missing or has changed" if damaged else None
    else:
        fault = _fault_on_loading(version)
    if fault:
        raise InputError(
            f"{str(version.path)!r} is damaged: {fault}. Nothing was changed. To export that model "
            "anew, give this version to `cidatf export --force` as --model"
        )


def _fault_on_loading(version: Version) -> str | None:
    """An earlier release stored no digests."""
    from cidatf.service.formats.runtimes import FILES, runner

    kind = next((kind for kind, file in FILES.items() if (version.path / file).exists()), None)
    try:
        runner(kind or "savedmodel", version.path)
    except ImportError:  # Its runtime is an extra.
        return None
    except Exception:  # The runtimes' errors have no common base.
        return "it cannot be loaded"
    return None
