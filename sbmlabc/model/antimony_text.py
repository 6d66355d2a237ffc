"""Conversion of Antimony to SBML, with the checks that must precede it.

Antimony flattens and validates every model definition while it parses. That never terminates for
a recursive submodel, and takes time of the fifth power in the depth of function calls.
"""

import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import libsbml as sb

from ..errors import InputError
from ..limits import MAX_CALL_DEPTH, MODEL_BYTES, TERMS, check_limit, decode_text, read_bytes
from .guards import blank_comments, check_infix, check_xml
from .mathml import adopt, parenthesize_fractions

_MAX_SUBMODEL_DEPTH, _MAX_SUBMODEL_COUNT = (
    20,
    1000,
)  # Antimony's time is cubic and quadratic in these
_MAX_DIRECT_CALL_DEPTH = 20  # deeper calls are loaded through stubs
_IMPORT = re.compile(r'(?m)^\s*import\s*"([^"\n]+)"')
_DEFINITION = re.compile(
    r"(?<![\w.])(?P<keyword>function|model|module)\s+\*?\s*(?P<name>[A-Za-z_]\w*)"
    r"(?P<arguments>\s*\([^()]*\))?(?P<body>[\s\S]*?)(?:(?<![\w.])end\b|\Z)"
)
_LABELLED_STATEMENT = re.compile(r"\s*([\w.]+)(?:\s+in\s+[\w.]+)?\s*:(?!=)\s*(.*)")
_CALL = re.compile(r"\b([A-Za-z_]\w*)\s*\(")


class _ModelSize(NamedTuple):
    depth: int
    submodel_count: int
    token_count: int


def parse_antimony(text: str, directory: Path | None) -> Any:
    """Return the flat libSBML document. Imported files are also searched for in `directory`."""
    text, scanner = parenthesize_fractions(text), _Scanner()
    scanner.scan_text(text, directory, is_imported=False)
    suffix = "_body"
    while suffix in text:
        suffix += "_"
    needs_stubs = max(scanner.call_depths.values(), default=0) > _MAX_DIRECT_CALL_DEPTH
    document = _load_text(_insert_stubs(text, suffix) if needs_stubs else text, directory)
    if needs_stubs:
        _replace_stubs(document.getModel(), suffix)
    return document


def _load_text(text: str, directory: Path | None) -> Any:
    import antimony

    antimony.clearPreviousLoads()
    if directory:
        antimony.addDirectory(str(directory))
    has_failed = antimony.loadAntimonyString(text) < 0
    if directory:
        antimony.clearDirectories()
    if has_failed:
        reason = " ".join(antimony.getLastError().split())
        raise InputError(f"The model is neither SBML nor valid Antimony. {reason}")
    sbml = antimony.getSBMLString(antimony.getMainModuleName()) or ""
    check_xml(sbml)
    return sb.readSBMLFromString(sbml)


class _Scanner:
    """Checks the definitions of a text and of its imports. Syntax errors are left to Antimony."""

    def __init__(self) -> None:
        self.call_depths: dict[str, int] = {}
        self._model_sizes: dict[str, _ModelSize] = {}
        self._scanned_paths: set[Path] = set()
        self._submodel_count = self._token_count = 0

    def scan_text(self, text: str, directory: Path | None, is_imported: bool) -> None:
        check_infix(text)
        for name in _IMPORT.findall(text):
            for path in {Path(name).resolve(), ((directory or Path()) / name).resolve()}:
                self._scan_import(path)
        code = blank_comments(text)
        for match in _DEFINITION.finditer(code):
            if match["keyword"] == "function":
                self._scan_function(match["name"], match["body"], is_imported)
            else:
                self._scan_model(match["name"], match["body"])
        self._scan_model("", _DEFINITION.sub("\n", code))

    def _scan_import(self, path: Path) -> None:
        if path in self._scanned_paths or not path.is_file():
            return
        self._scanned_paths.add(path)
        contents = read_bytes(path, MODEL_BYTES, "model file")
        text = decode_text(contents, path).lstrip()
        if contents != contents.decode(errors="ignore").encode():
            raise InputError(f"Antimony imports only UTF-8 files. Save {path} as UTF-8.")
        if not text.startswith("<"):
            self.scan_text(text, path.parent, is_imported=True)
            return
        check_xml(text)
        for name in re.findall(r'<model\s[^<>]*?\bid="(\w+)"', text):
            self._model_sizes[name] = _ModelSize(0, 0, text.count("<"))

    def _scan_function(self, name: str, body: str, is_imported: bool) -> None:
        depth = 1 + max((self.call_depths.get(call, 0) for call in _CALL.findall(body)), default=0)
        location = " in an imported file" if is_imported else ""
        max_depth = _MAX_DIRECT_CALL_DEPTH if is_imported else MAX_CALL_DEPTH
        check_limit(f"The levels of calls between functions{location}", depth, max_depth)
        self.call_depths[name] = depth

    def _scan_model(self, name: str, body: str) -> None:
        submodels, label_counts = [], Counter[str]()
        for statement in re.split(r"[;\n]", body):
            if not (match := _LABELLED_STATEMENT.match(statement)):
                continue
            label, definition = match.groups()
            if re.search(r"[-=]>|^at\b", definition):
                label_counts[label] += 1
            elif call := _CALL.match(definition):
                if call[1] == name:
                    raise InputError(f"The model {name!r} contains itself as submodel {label!r}.")
                submodels.append(self._model_sizes.get(call[1]))
        for label, count in label_counts.items():
            if count > 1:
                raise InputError(
                    f"{count} reactions or events have the id {label!r}, and Antimony would keep "
                    "only the last. Give each a unique id."
                )
        sizes = [size for size in submodels if size is not None]
        depth = max((size.depth + 1 for size in sizes), default=0)
        submodel_count = sum(size.submodel_count + 1 for size in sizes)
        token_count = sum(size.token_count for size in sizes)
        self._submodel_count += submodel_count
        self._token_count += token_count
        check_limit("The levels of submodels in Antimony", depth, _MAX_SUBMODEL_DEPTH)
        check_limit(
            "The copies that submodels expand to", self._submodel_count, _MAX_SUBMODEL_COUNT
        )
        check_limit("The tokens that the submodels expand to", self._token_count, TERMS)
        token_count += len(re.findall(r"\w+", body))
        self._model_sizes[name] = _ModelSize(depth, submodel_count, token_count)


def _insert_stubs(text: str, suffix: str) -> str:
    """Move each function's body to `name + suffix`, so that Antimony sees only calls of stubs."""
    parts, position = [], 0
    for match in _DEFINITION.finditer(blank_comments(text)):
        if match["keyword"] == "function" and match["arguments"]:
            arguments = " ".join(match["arguments"].split())
            stub = f"{arguments} 0 end; function {match['name']}{suffix}"
            parts += [text[position : match.end("name")], stub]
            position = match.end("name")
    return "".join([*parts, text[position:]])


def _replace_stubs(model: Any, suffix: str) -> None:
    for name in [definition.getId() for definition in model.getListOfFunctionDefinitions()]:
        if (body := model.removeFunctionDefinition(name + suffix)) is not None:
            model.getFunctionDefinition(name).setMath(adopt(body.getMath()))
