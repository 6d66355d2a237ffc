"""COMBINE archives (.omex): selection and extraction of the SBML model and its submodel files."""

import lzma
import posixpath
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import libsbml as sb

from ..errors import InputError
from ..limits import MODEL_BYTES, check_limit, decode_text
from .guards import check_characters, check_xml
from .validation import raise_logged_errors

_SNIFF_BYTES = 10_000
# RuntimeError stands for an encrypted member or an unknown compression method.
_ZIP_ERRORS = BadZipFile, EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error


def is_archive(path: Path) -> bool:
    try:
        if not path.is_file():  # reading would consume the start of a pipe
            return False
        with path.open("rb") as file:
            return file.read(4) == b"PK\x03\x04"
    except OSError:
        return False


@contextmanager
def extract_model(path: Path) -> Iterator[Path]:
    """Yield the path of the archive's model in a temporary directory, next to its submodel files.

    The extracted files have generated names, so no member name or reference selects a path.
    """
    with TemporaryDirectory() as directory:
        try:
            with ZipFile(path) as zip_file:
                archive = _Archive(zip_file, path)
                model_path = archive.extract_member(archive.select_model(), Path(directory))
        except _ZIP_ERRORS as error:
            raise InputError(f"Cannot read the archive {path}: {error}.") from None
        yield model_path


class _Archive:
    def __init__(self, zip_file: ZipFile, path: Path) -> None:
        self._zip_file, self._path = zip_file, path
        self._members = {_normalize_name(info.filename): info for info in zip_file.infolist()}
        self._texts: dict[str, str] = {}
        self._byte_count = 0

    def select_model(self) -> str:
        """Return the master SBML member, or else the only one that is not a submodel file."""
        if "manifest.xml" not in self._members:
            raise InputError(
                f"{self._path} is a ZIP file without manifest.xml, so it is not a COMBINE archive. "
                "Unpack it and give the path of the model file."
            )
        models, masters = set[str](), set[str]()
        for entry in self._find_elements("manifest.xml", "content"):
            name = self._resolve_reference(entry.get("location", ""), "")
            entry_format = entry.get("format", "").lower()
            is_master = entry.get("master", "").strip().lower() in ("true", "1")
            if "sbml" in entry_format or self._has_sbml_root(name):
                models.add(name)
                masters |= {name} if is_master else set()
            elif is_master and re.search("sed-?ml", entry_format):
                masters |= self._find_sources(name, "model")
        candidates = masters & models or models
        if len(candidates) > 1:
            sources = [self._find_sources(name, "externalModelDefinition") for name in candidates]
            candidates = candidates.difference(*sources) or candidates
        if not candidates:
            raise InputError(f"The manifest of {self._path} lists no SBML model.")
        if len(candidates) > 1:
            raise InputError(
                f"{self._path} has {len(candidates)} SBML models and no single master: "
                f"{', '.join(sorted(candidates))}. Unpack it and give the path of one."
            )
        return candidates.pop()

    def extract_member(self, name: str, directory: Path) -> Path:
        """Write the member and, transitively, the members that its submodels refer to."""
        # libSBML tries the working directory first, so the file names must not exist there.
        filenames, queue = {name: f"{directory.name}_0.xml"}, [name]
        for member in queue:
            text = self._read_text(member)
            if not text.startswith("<"):
                raise InputError(f"{member} in {self._path} is not SBML.")
            if "externalModelDefinition" in text:
                document = sb.readSBMLFromString(text)
                plugin = document.getPlugin("comp")
                for external in plugin.getListOfExternalModelDefinitions() if plugin else ():
                    source = self._resolve_reference(external.getSource(), member)
                    if source not in filenames:
                        filenames[source] = f"{directory.name}_{len(filenames)}.xml"
                        queue.append(source)
                    external.setSource(filenames[source])
                raise_logged_errors(document, f"{member} in {self._path} is not valid SBML")
                text = sb.writeSBMLToString(document)
            (directory / filenames[member]).write_text(text, encoding="utf-8", newline="")
        return directory / filenames[name]

    def _resolve_reference(self, reference: str, referrer: str) -> str:
        relative = reference.removeprefix("file:")
        name = _normalize_name(posixpath.join(posixpath.dirname(referrer), relative))
        return name if name in self._members else unquote(name)

    def _has_sbml_root(self, name: str) -> bool:
        """Some exporters give an SBML file the generic XML media type."""
        if name not in self._members or not name.lower().endswith((".xml", ".sbml")):
            return False
        with self._zip_file.open(self._members[name]) as file:
            return re.search(rb"<sbml\s", file.read(_SNIFF_BYTES)) is not None

    def _find_sources(self, name: str, tag: str) -> set[str]:
        elements = self._find_elements(name, tag) if name in self._members else []
        return {
            self._resolve_reference(value, name)
            for element in elements
            for attribute, value in element.attrib.items()
            if attribute.rpartition("}")[2] == "source"
        }

    def _find_elements(self, name: str, tag: str) -> list[ElementTree.Element]:
        try:
            return ElementTree.fromstring(self._read_text(name)).findall(f".//{{*}}{tag}")
        except ElementTree.ParseError as error:
            raise InputError(f"{name} in {self._path} is not valid XML: {error}.") from None

    def _read_text(self, name: str) -> str:
        if name in self._texts:
            return self._texts[name]
        if name not in self._members:
            raise InputError(
                f"{self._path} refers to {name!r}, which is not in the archive. Add that file to "
                "it; no file outside an archive is read."
            )
        info = self._members[name]
        self._byte_count += info.file_size
        check_limit(f"The unpacked bytes of {self._path}", self._byte_count, MODEL_BYTES)
        with self._zip_file.open(info) as file:
            text = decode_text(file.read(info.file_size + 1), f"{name} in {self._path}").lstrip()
        check_characters(f"{name} in {self._path}", text)
        check_xml(text)
        self._texts[name] = text
        return text


def _normalize_name(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/")
