"""The modules that a source file imports. An imported constant does not know where it came from."""

import re
from importlib.util import resolve_name

_STATEMENT = r"(?:from +([\w.]+) +)?import +(\([^)]*|[\w ,.*]+)"
_AT_THE_TOP = re.compile(rf"\n{_STATEMENT}")
_ANYWHERE = re.compile(rf"""[\n:;]\s*{_STATEMENT}|import_module\(["']([\w.]+)""")


def imported_names(source: str, package: str, at_the_top: bool = False) -> set[str]:
    """Return the dotted names that a source text imports, with their parent packages. Some may name
    a module's member, and not a module.

    Relative imports start from `package`. With `at_the_top`, only unindented import statements
    count.
    """
    names = set()
    text = "\n" + re.sub(r"#.*|\\\n", "", source)
    for origin, *listed in (_AT_THE_TOP if at_the_top else _ANYWHERE).findall(text):
        members = "".join(listed)
        if origin.startswith("."):
            origin = resolve_name(origin, package) if package else ""
        for member in re.findall(r"([\w.]+)(?: +as +\w+)?", members) or [""]:
            parts = [*filter(None, f"{origin}.{member}".split("."))]
            names |= {".".join(parts[: n + 1]) for n in range(len(parts))}
    return names
