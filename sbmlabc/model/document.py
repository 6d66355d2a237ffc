"""Reading SBML and Antimony into one flat form: Level 3 Version 2, with global parameters only."""

import itertools
import os
import re
from pathlib import Path
from typing import Any

import libsbml as sb

from ..errors import InputError, UnsupportedError
from ..limits import MODEL_BYTES, check_limit, read_text_file
from .antimony_text import parse_antimony
from .archive import extract_model, is_archive
from .edits import math_nodes, widen_instants
from .guards import check_characters, check_submodels, check_xml
from .mathml import all_elements, nodes
from .validation import (
    check_kinetic_laws,
    check_misspelt_species,
    check_unit_overrides,
    raise_logged_errors,
    set_missing_attributes,
)

# The name of the unit definition for Level 2's default, the mole, if the model did not declare it.
UNDECLARED_SUBSTANCE_UNIT = "undeclared Level 2 default"
# Packages that change what a model means, and that no engine implements.
_REFUSED_PACKAGES = ("fbc", "qual", "multi", "spatial", "arrays", "dyn")


def read_document(source: Any) -> Any:
    """Return a new, flat libSBML document from a path, a text or another document."""
    if isinstance(source, sb.SBMLDocument):
        document, origin = source.clone(), "The SBML document"
        document.getErrorLog().clearLog()
    elif isinstance(source, str) and not _is_path(source):
        document, origin = _parse_text(source), "The model text"
    elif isinstance(source, str | os.PathLike):
        if is_archive(path := Path(source).expanduser()):
            with extract_model(path) as model_path:
                return _normalize_document(_read_file(model_path), f"The model in {source}")
        document, origin = _read_file(path), str(source)
    else:
        raise InputError(
            "A model is a path, SBML or Antimony text, a libSBML document, or a RoadRunner or "
            f"Tellurium instance, not {type(source).__name__}."
        )
    return _normalize_document(document, origin)


def _normalize_document(document: Any, origin: str) -> Any:
    raise_logged_errors(document, f"{origin} is not valid SBML")
    if document.getModel() is None:
        raise InputError(f"{origin} holds no model.")
    _flatten(document)
    model = document.getModel()
    check_kinetic_laws(model)
    set_missing_attributes(model)
    _promote_local_parameters(model)
    _resolve_annotated_functions(model)
    widen_instants(model)
    return document


def _is_path(text: str) -> bool:
    return os.path.isfile(text) or not re.search(r"[<=;\n]|^\s*$", text)  # noqa: PTH113


def _parse_text(text: str, folder: Path | None = None) -> Any:
    text = text.lstrip("\ufeff \t\r\n")
    check_limit("The characters in the model", len(text), MODEL_BYTES)
    check_characters("The model", text)
    if text.startswith("<"):
        text = re.sub(r"""^(<\?xml[^>]*?encoding *= *["'])[^"']*""", r"\1UTF-8", text)  # decoded
        check_xml(text)
        return sb.readSBMLFromString(text)
    document = parse_antimony(text, folder)
    if document.getModel() is not None:
        check_misspelt_species(document.getModel())
    return document


def _read_file(path: Path) -> Any:
    text = read_text_file(path, MODEL_BYTES, "model file")
    if not text.strip():
        raise InputError(f"The model file {path} is empty.")
    document = _parse_text(text, path.resolve().parent)
    document.setLocationURI(f"file:{path.resolve()}")  # external submodels are found from here
    return document


def _read_external(document: Any, source: str) -> Any:
    """Return the document that a submodel comes from, or None if libSBML will not find it."""
    uri = sb.SBMLResolverRegistry.getInstance().resolveUri(source, document.getLocationURI())
    if uri is None:
        return None
    path = Path(uri.getPath())
    return _read_file(path if path.exists() else Path("/", path))


def _flatten(document: Any) -> None:
    for package in _REFUSED_PACKAGES:
        needed = document.getPackageRequired(package) if package != "fbc" else _is_fbc(document)
        if document.isPackageEnabled(package) and needed:
            raise UnsupportedError(
                f"The model needs the SBML package {package!r}, which no engine can simulate. "
                "Give a model with kinetic laws or rate rules."
            )
    if document.isPackageEnabled("comp"):
        check_submodels(document, _read_external)
        _convert(document, "flatten comp", "The submodels cannot be joined")
    for reaction in document.getModel().getListOfReactions():
        if reaction.getFast():
            raise UnsupportedError(
                f"{reaction.getId()!r} is a fast reaction, which no engine can simulate. "
                "Give it large rate constants and set fast to false."
            )
    check_unit_overrides(document.getModel())
    has_default_unit = (
        document.getLevel() < 3 and document.getModel().getUnitDefinition("substance") is None
    )
    if not document.setLevelAndVersion(3, 2, False):
        raise InputError("The model cannot be converted to SBML Level 3. Check it in a validator.")
    if has_default_unit and (definition := document.getModel().getUnitDefinition("substance")):
        definition.setName(UNDECLARED_SUBSTANCE_UNIT)


def _promote_local_parameters(model: Any) -> None:
    """Replace each local parameter with the global `<reaction>_<id>`, numbered if that id exists.

    libSBML's converter renames one id at a time, so a new id can capture another local parameter.
    """
    reactions = [
        reaction
        for reaction in model.getListOfReactions()
        if reaction.isSetKineticLaw() and reaction.getKineticLaw().getNumLocalParameters()
    ]
    elements = all_elements(model) if reactions else []
    used_ids = {e.getIdAttribute() for e in elements if e.getElementName() != "localParameter"}
    for reaction in reactions:
        law, global_ids = reaction.getKineticLaw(), {}
        while count := law.getNumLocalParameters():
            local = law.removeLocalParameter(count - 1)
            global_id = base_id = f"{reaction.getId()}_{local.getId()}"
            suffixes = itertools.count(1)
            while global_id in used_ids:
                global_id = f"{base_id}_{next(suffixes)}"
            used_ids.add(global_id)
            global_ids[local.getId()] = global_id
            parameter = sb.Parameter(local)
            parameter.setId(global_id)
            parameter.setConstant(True)
            model.getListOfParameters().append(parameter)
        for node in nodes(law.getMath()) if law.isSetMath() else ():
            if node.getType() == sb.AST_NAME and node.getName() in global_ids:
                node.setName(global_ids[node.getName()])


def _resolve_annotated_functions(model: Any) -> None:
    """Apply the annotations with which COPASI and others give a placeholder body its meaning."""
    annotations = {
        definition.getId(): annotation
        for definition in model.getListOfFunctionDefinitions()
        if "sbml.org/annotations/" in (annotation := definition.getAnnotationString())
    }
    for node in math_nodes(model) if annotations else ():
        name = node.getName() if node.getType() == sb.AST_FUNCTION else None
        annotation = annotations.get(name, "")
        if "sbml.org/annotations/distribution" in annotation:
            raise UnsupportedError(
                f"The function {name!r} is annotated as a random draw, which no engine can "
                "simulate. Replace its calls with a parameter."
            )
        if "sbml.org/annotations/symbols" in annotation and "wiki/Derivative" in annotation:
            node.setType(sb.AST_FUNCTION_RATE_OF)
            node.setName("rateOf")


def _is_fbc(document: Any) -> bool:
    """Tell a flux-balance model from a kinetic one that only notes its species' formulas."""
    reactions = document.getModel().getListOfReactions()
    return not all(reaction.isSetKineticLaw() for reaction in reactions)


def _convert(document: Any, converter: str, context: str) -> None:
    options = sb.ConversionProperties()
    options.addOption(converter, True)
    options.addOption("performValidation", False)
    document.getErrorLog().clearLog()
    if document.convert(options) != sb.LIBSBML_OPERATION_SUCCESS:
        raise_logged_errors(document, context)
        raise InputError(f"{context}. Check the model in an SBML validator.")
