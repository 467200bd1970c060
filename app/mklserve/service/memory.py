"""How much memory a worker may count on."""

from pathlib import Path

import psutil

from mklserve.settings import Settings


def memory_limit(settings: Settings, on_computer: int = 1, in_container: int = 1) -> int:
    """The setting; or else its share of the computer's memory and of a container's limit, among
    this many workers."""
    if settings.memory_limit_mb:
        return int(settings.memory_limit_mb * 2**20)
    shares = [limit // in_container for limit in cgroup_limits()]
    return min([int(psutil.virtual_memory().total) // on_computer, *shares])


def cgroup_limits(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> list[int]:
    """The limits of this process's control group and of its ancestors, in version 1 or 2."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = [
        Path(line.split(":", 2)[2].lstrip("/"))
        for line in lines
        if "::" in line or "memory" in line
    ]
    folders = {folder for group in [Path(), *groups] for folder in (group, *group.parents)}
    files = [
        p
        for f in folders
        for p in (root / f / "memory.max", root / "memory" / f / "memory.limit_in_bytes")
    ]
    texts = [file.read_text().strip() for file in files if file.is_file()]
    return [int(text) for text in texts if text.isdigit()]
