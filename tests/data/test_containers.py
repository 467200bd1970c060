"""AnnData, MuData, MATLAB, Parquet, ARFF and Orange, as their own sources define them."""

import importlib
import struct
import uuid
import zipfile
from importlib.metadata import version
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from scipy import sparse

from mklserve import Client, ConvMKL
from mklserve.data.limits import Limits
from mklserve.data.tables.annotated import annotated_file
from mklserve.data.tables.inline import from_frame
from mklserve.errors import InvalidInputError, LimitExceededError
from mklserve.learn.arrays import dense
from tests.data.reading import labels_of, prepared, read
from tests.data.test_exports import CODES, OTHER, VALUES, cell_array, lines, matlab, study
from tests.data.test_readers import saved
from tests.model.studies import QUICK, layers

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore:The inplace keyword", "ignore:View file"
)

Y, VIEWS = layers(45)
PLAIN = {"kernels": QUICK["kernels"], "alpha": 0.01}


def annotated(view, rows=slice(None), **more):
    frame = VIEWS[view][rows]
    obs, var = (pd.DataFrame(index=axis.astype(object)) for axis in frame.axes)
    return anndata.AnnData(frame.to_numpy(), obs, var, **more)


@pytest.fixture
def mudata():
    try:
        return importlib.import_module("mudata")
    except TypeError:
        if version("anndata") in Path(__file__).parents[2].joinpath("constraints.txt").read_text():
            raise
        pytest.skip("mudata cannot be imported beside this version of anndata")


def multiomics(mudata):
    rna = annotated("rna")
    rna.obs["state"] = pd.Categorical(Y, pd.Index(["a", "b", "c"], dtype=object))
    with mudata.set_options(pull_on_update=False):
        return mudata.MuData({"rna": rna, "noise": annotated("noise", slice(None, 4, -1))})


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")
def test_mudata_has_a_view_for_each_modality(tmp_path, mudata):
    with pd.option_context("future.infer_string", False):
        multiomics(mudata).write(tmp_path / "study.h5mu")
    content = (tmp_path / "study.h5mu").read_bytes()
    result = study(content, target="state")
    assert (list(result.plan.views), labels_of(result)) == (["rna", "noise"], list(Y))
    assert result.samples.absent["noise"].sum() == 5
    assert np.array_equal(result.samples.features[5:, :12], VIEWS["rna"].join(VIEWS["noise"])[5:])
    with pytest.raises(LimitExceededError, match="cells"):
        read(content, Limits(max_cells=400))


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")
def test_mudata_of_cohorts_or_of_mudata_is_refused_and_its_own_obsm_is_read(mudata):
    joint, whole = VIEWS["rna"].to_numpy()[:, :3], multiomics(mudata)
    whole.obsm["X_mofa"] = joint
    assert np.array_equal(read(annotated_file(whole).read(), layer="X_mofa").block, joint)
    with mudata.set_options(pull_on_update=False):
        halves = {"a": annotated("rna", slice(20)), "b": annotated("rna", slice(20, None))}
        refused = {
            "several cohorts": mudata.MuData(halves, axis=1),
            "'inner' is a MuData itself": mudata.MuData({"inner": multiomics(mudata)}),
        }
    for why, data in refused.items():
        with pytest.raises(InvalidInputError, match=why):
            read(annotated_file(data).read())


def test_a_layer_is_chosen_and_remembered():
    rna = VIEWS["rna"].to_numpy()
    data = annotated("noise", layers={"counts": sparse.csr_matrix(rna)}, obsm={"X_pca": rna[:, :3]})
    data.raw = annotated("protein")
    content = annotated_file(data).read()
    for layer, values in {"X_pca": rna[:, :3], "raw": VIEWS["protein"]}.items():
        assert np.array_equal(read(content, layer=layer).block, values)
    with pytest.raises(
        InvalidInputError, match=r"no 'count'\. It has 'X', 'X_pca', 'counts', 'raw'"
    ):
        read(content, layer="count")
    model = ConvMKL(read={"layer": "counts"}, **PLAIN).fit(data, Y)
    expected = ConvMKL(**PLAIN).fit(rna, Y).class_scores(rna)
    assert model.class_scores(data) == pytest.approx(expected, abs=1e-6)


def test_the_objects_give_one_model_by_the_estimators_and_the_client(mudata, server):
    data = multiomics(mudata)
    model = ConvMKL(**PLAIN).fit(data, data["rna"].obs["state"])
    assert [view.name for view in model.kernel_weights().views] == ["rna", "noise"]
    with Client(server.url) as client:
        served = client.train(data, target="state", params={"alpha": 0.01}, **QUICK)
        found = client.predict(served, data, scores=True)
    assert (found.ids, found.absent_views[0]) == (list(Y.index), ["noise"])
    assert np.array(found.scores) == pytest.approx(model.class_scores(data))


def biom(buffer):
    with h5py.File(buffer, "w") as root:
        root["observation/ids"] = root["sample/ids"] = [1]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (saved(biom), "biom convert"),
        ('{"id": null, "format": "Biological Observation Matrix 1.0.0"}', "biom convert"),
        (b"X\n\0\0\0\3\0\4", "readRDS"),
        (b"RDX3\nX\n", "load"),
    ],
    ids=range(4),
)
def test_what_is_not_read_is_named_with_the_line_that_converts_it(content, line):
    with pytest.raises(InvalidInputError, match=line):
        study(content)


def test_a_qiime_artifact_is_named():
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in ("VERSION", "metadata.yaml", "data/feature-table.biom"):
                archive.writestr(f"{uuid.UUID(int=7)}/{name}", "a,b")

    with pytest.raises(InvalidInputError, match="qiime tools export"):
        study(saved(write))


def opaque(name):
    """A variable of the class `string`, as version 7 stores it."""

    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    handle = matlab(h=np.array([[0xDD000000, 2, 1, 1, 1, 1]], np.uint32).T)[128:]
    texts = b"".join(element(1, text) for text in (name.encode(), b"MCOS", b"string"))
    return element(14, element(6, struct.pack("<II", 17, 0)) + texts + handle)


def matlab_hdf5(with_labels):
    def write(buffer):
        with h5py.File(buffer, "w", userblock_size=512) as root:
            root["X"], root["y"] = (
                np.arange(240.0).reshape(6, 40),
                np.arange(6, dtype="u4")[:, None],
            )
            root["y"].attrs.update(MATLAB_class=np.bytes_("categorical"), MATLAB_object_decode=3)
            root["note"] = np.zeros(2, "u8")
            root["note"].attrs.update(MATLAB_class=np.bytes_("char"), MATLAB_empty=1)
            if with_labels:
                root["labels"], root["zeros/jc"] = [np.arange(40) % 2], np.zeros(4, "u8")
                root["zeros"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=40)
        buffer.seek(0)
        buffer.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")

    return saved(write)


def test_matlab_objects_are_named_and_never_read_as_data():
    views = cell_array(VALUES, OTHER, sparse.csc_array((6, 2)))
    result = study(matlab(X=views, y=CODES, none=np.zeros((0, 0)), note="") + opaque("title"))
    assert np.array_equal(dense(result.samples.features), np.hstack([VALUES, OTHER]))
    assert result.warnings[0].fields == {"variables": ["title"]}
    assert study(matlab_hdf5(with_labels=True)).samples.features.shape == (40, 6)
    for content in (matlab(X=VALUES) + opaque("y"), matlab_hdf5(with_labels=False)):
        with pytest.raises(InvalidInputError, match="Only MATLAB can read the objects 'y'"):
            study(content)


def test_a_parquet_index_is_no_feature_and_categories_stay_categories(tmp_path):
    frame = pd.DataFrame(
        {"site": pd.Categorical([3, 1, 2] * 2), "a": VALUES[:, 0], "y": list("uvuvuv")},
        pd.Index([70, 31, 55, 12, 98, 44], name="animal"),
    )
    result = prepared(saved(frame.to_parquet), target="y")
    assert (list(result.ids), result.schema.used) == (list(frame.index), [0, 1])
    data = anndata.AnnData(VALUES, frame.reset_index(drop=True).rename(index=str))
    for table in (saved(frame.to_parquet), from_frame(frame), annotated_file(data).read()):
        schema = prepared(table, target="y", keep=["site"]).schema
        assert schema.columns[schema.names.index("site")].kind == "categorical"


def test_uuids_are_text():
    ids = [uuid.UUID(int=7**row) for row in range(6)]
    table = pa.table({"id": pa.array(ids, pa.uuid()), "a": VALUES[:, 0], "y": CODES[0]})
    result = prepared(saved(lambda buffer: pyarrow.parquet.write_table(table, buffer)), target="y")
    assert list(result.ids) == [*map(str, ids)]


def test_arff_escapes_and_a_quoted_question_mark():
    rows = "1,'a\\tb\\n\\r\\\\z'\n2,'?'\n3,?\n"
    result = prepared("@relation r\n@attribute x real\n@attribute y string\n@data\n" + rows)
    assert labels_of(result) == ["a\tb\n\r\\z", "?"]


def test_oranges_dots_blank_types_short_rows_and_prefixes():
    rows = [["u", 1.5, "red"], ["v", 2.5, "."], ["u", 0.5], ["v", 3.5, "blue"]]
    result = prepared(lines(["kind", "a", "colour"], ["", "", ""], ["class", "", ""], *rows))
    assert (labels_of(result), result.schema.columns[1].words) == (
        list("uvuv"),
        ["blue", "red", None],
    )
    schema = prepared("D#site,a,y\n1,2,u\n2,1,v\n1,5,u\n").schema
    assert (schema.names[0], schema.columns[0].kind) == ("site", "categorical")
