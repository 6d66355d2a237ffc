from zipfile import ZIP_DEFLATED, ZipFile

import pytest

import sbmlabc as abc
from sbmlabc.model import archive

SPECIFICATIONS = "http://identifiers.org/combine.specifications"
FORMATS = {
    "xml": f"{SPECIFICATIONS}/sbml.level-3.version-2",
    "sbml": "https://purl.org/NET/mediatypes/application/xml",
    "sedml": f"{SPECIFICATIONS}/sed-ml",
    "cps": "application/x-copasi",
}
SEDML = (
    '<sedML xmlns="http://sed-ml.org/"><listOfModels><model source="b.xml"/></listOfModels></sedML>'
)


def build_sbml(parameter_id, source=None):
    """Return a model with one parameter, and a submodel from the file `source` if given."""
    submodels = source and (
        '<comp:listOfSubmodels><comp:submodel comp:id="part" comp:modelRef="external"/>'
        "</comp:listOfSubmodels>"
    )
    externals = source and (
        '<comp:listOfExternalModelDefinitions><comp:externalModelDefinition comp:id="external" '
        f'comp:source="{source}" comp:modelRef="m"/></comp:listOfExternalModelDefinitions>'
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1" '
        'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true">'
        f'<model id="m"><listOfParameters><parameter id="{parameter_id}" value="1" constant="true"'
        f"/></listOfParameters>{submodels or ''}</model>{externals or ''}</sbml>"
    )


@pytest.fixture
def write_archive(tmp_path):
    def write_archive(members, master=None):
        entries = "".join(
            f'<content location="./{name}" format="{FORMATS[name.rpartition(".")[2]]}" '
            f'master="{str(name == master).lower()}"/>'
            for name in members
        )
        manifest = (
            f'<omexManifest xmlns="{SPECIFICATIONS}/omex-manifest">'
            f'<content location="." format="{SPECIFICATIONS}/omex"/>{entries}</omexManifest>'
        )
        with ZipFile(path := tmp_path / "model.omex", "w", ZIP_DEFLATED) as zip_file:
            for name, text in (members | {"manifest.xml": manifest}).items():
                if text is not None:
                    zip_file.writestr(name, text)
        return path

    return write_archive


@pytest.mark.parametrize(
    ("members", "master"),
    [
        ({"a.xml": build_sbml("a"), "b.xml": build_sbml("b")}, "b.xml"),
        ({"a.xml": build_sbml("a"), "b.xml": build_sbml("b"), "run.sedml": SEDML}, "run.sedml"),
        ({"copasi/model.cps": "<COPASI/>", "sbml/model.xml": build_sbml("b")}, "copasi/model.cps"),
        ({"generic format.sbml": "\ufeff" + build_sbml("b")}, None),
    ],
)
def test_manifest_selects_model(write_archive, members, master):
    assert abc.load_model(write_archive(members, master)).parameters == ["b"]


def test_submodels_come_from_archive_not_working_directory(write_archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "leaf.xml").write_text(build_sbml("outside"))
    members = {
        "models/top.xml": build_sbml("a", "../parts/middle%20part.xml"),
        "parts/middle part.xml": build_sbml("b", "leaf.xml"),
        "parts/leaf.xml": build_sbml("c"),
    }
    model = abc.load_model(write_archive(members))
    assert set(model.parameters) == {"a", "part__b", "part__part__c"}


@pytest.mark.parametrize("source", ["outside.xml", "../outside.xml", "{path}", "file:{path}"])
def test_reference_outside_archive_is_rejected(write_archive, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "outside.xml").write_text(build_sbml("outside"))
    with pytest.raises(abc.InputError, match="not in the archive"):
        abc.load_model(write_archive({"a.xml": build_sbml("a", source.format(path=path))}))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.xml": build_sbml("a"), "b.xml": build_sbml("b")}, "no single master: a.xml, b.xml"),
        ({"model.cps": "<COPASI/>"}, "lists no SBML model"),
        ({"a.xml": None}, "'a.xml', which is not in the archive"),
        ({"a.xml": 'import "other.ant"'}, r"a\.xml in .* is not SBML"),
        ({"a.xml": "<sbml><model>"}, r"model\.omex is not valid SBML"),
        ({"a.xml": build_sbml("a", "a.xml")}, "levels of submodels"),
    ],
)
def test_invalid_archive_is_rejected(write_archive, members, message):
    with pytest.raises(abc.InputError, match=message):
        abc.load_model(write_archive(members))


def test_truncated_archive_is_rejected(write_archive):
    path = write_archive({"a.xml": build_sbml("a")})
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(abc.InputError, match="Cannot read the archive"):
        abc.load_model(path)


def test_size_limit_applies_to_unpacked_model_files_only(write_archive, monkeypatch):
    monkeypatch.setattr(archive, "MODEL_BYTES", 5000)
    abc.load_model(write_archive({"a.xml": build_sbml("a"), "model.cps": " " * 5000}))
    with pytest.raises(abc.InputError, match="unpacked bytes"):
        abc.load_model(write_archive({"a.xml": build_sbml("a") + " " * 5000}))
