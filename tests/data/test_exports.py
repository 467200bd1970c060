"""What the field's own programs write. Each file holds the same six samples of two genes."""

import io
import sys
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.errors import InvalidInputError, LimitExceededError
from mklserve.learn.arrays import dense
from mklserve.model.evaluating.holdout import second_table
from mklserve.model.predicting.reading import with_view_files
from mklserve.model.training.prepare import prepare
from mklserve.options import FitOptions, PredictOptions
from mklserve.service.uploads import Uploads, uploaded_study
from tests.data.reading import NO_LIMITS, encoded, labels_of, prepared, read
from tests.data.test_readers import saved

VALUES = np.array([[1.5, 0], [2.5, 7], [0, 3], [4.5, 1], [0.5, 0], [3.5, 2]])
GENES, IDS = ["TP53", "MYC"], [f"S-{row}" for row in range(6)]
LABELS = ["tumour", "normal"] * 3


def lines(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


BY_GENE = [[gene, 7157 + number, *VALUES[:, number]] for number, gene in enumerate(GENES)]
GCT = lines(["#1.2"], [2, 6], ["Name", "Description", *IDS], *BY_GENE)
GCT_3 = lines(["#1.3"], [2, 6, 1, 1], ["id", "entrez", *IDS], ["state", "na", *LABELS], *BY_GENE)
CLS = "6 2 1\n# normal tumour\n1 0 1 0 1 0\n"
GEO = lines(
    ["!Series_title", '"A study"'],
    [],
    ["!Sample_title", *(f'"mouse {row}"' for row in range(6))],
    ["!Sample_characteristics_ch1", *(f'"state: {s}"' for s in LABELS[:5]), '"age: 3"'],
    ["!Sample_characteristics_ch1", *['"age: 2"'] * 4, '""', '"state: normal"'],
    ["!series_matrix_table_begin"],
    ['"ID_REF"', *(f'"{name}"' for name in IDS)],
    *([f'"{row[0]}"', *row[2:]] for row in BY_GENE),
    ["!series_matrix_table_end"],
)
CLINICAL = lines(
    ["#Patient", "Sample", "State"],
    ["#STRING", "STRING", "STRING"],
    ["PATIENT_ID", "SAMPLE_ID", "STATE"],
    *([f"P{row}", IDS[row], LABELS[row]] for row in range(6)),
)
EXPRESSION = lines(
    ["Hugo_Symbol", "Entrez_Gene_Id", *IDS[::-1]], *([*row[:2], *row[:1:-1]] for row in BY_GENE)
)


def zip_of(**files):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                archive.writestr(f"study/{name.replace('_', '.')}", content)

    return saved(write)


def study(file, *views, **options):
    def opened(content):
        return io.BytesIO(content.encode() if isinstance(content, str) else content)

    asked = FitOptions(**options)
    uploads = Uploads(opened(file), {f"view{n}": opened(view) for n, view in enumerate(views)})
    return prepare(uploaded_study(uploads, asked, asked.read, NO_LIMITS), asked, NO_LIMITS)


def h5ad(tmp_path, matrix=VALUES):
    obs = pd.DataFrame(
        {
            "donor": [1, 1, 2, 2, 3, 3],
            "state": pd.Categorical(LABELS, pd.Index(LABELS[:2], dtype=object)),
        }
    )
    obs["depth"] = pd.array([5, None, 7, 9, 4, 1], dtype="Int64")
    obs.index, genes = pd.Index(IDS, dtype=object), pd.Index(GENES, dtype=object)
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(matrix, obs, pd.DataFrame(index=genes)).write_h5ad(tmp_path / "a.h5ad")
    return (tmp_path / "a.h5ad").read_bytes()


def oldest_h5ad(buffer):
    with h5py.File(buffer, "w") as root:
        matrix = sparse.csr_array(VALUES)
        for part in ("data", "indices", "indptr"):
            root[f"X/{part}"] = getattr(matrix, part)
        root["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=VALUES.shape)
        root["obs"] = np.array(
            [*zip(IDS, [1, 0] * 3, strict=True)], [("index", "S3"), ("state", "i1")]
        )
        root["var"] = np.array([(gene,) for gene in GENES], [("index", "S4")])
        root["uns/state_categories"] = [b"normal", b"tumour"]


def assert_is_the_study(result):
    schema = result.schema
    assert [schema.names[position] for position in schema.used] == GENES
    np.testing.assert_array_equal(dense(result.samples.features), VALUES)
    assert (labels_of(result), list(result.ids)) == (LABELS, IDS)


@pytest.mark.parametrize(
    "files",
    [
        [GEO],
        [GCT_3],
        [GCT, CLS],
        [CLS, GCT],
        [GCT, CLS.replace("1 0 1 0 1 0", " ".join(LABELS))],
        [GCT, "6 2 1\n# tumour normal\nT N T N T N\n"],
        [CLINICAL, EXPRESSION],
        [CLINICAL, GCT],
        [CLINICAL, GEO],
        [saved(oldest_h5ad)],
        [zip_of(all_gct=GCT, all_cls=CLS)],
        [zip_of(rna_txt=EXPRESSION, clinical_txt=CLINICAL, README="About")],
    ],
    ids=range(12),
)
def test_the_same_study_from_any_program(files):
    target = {"target": "state"} if files == [GEO] else {}
    assert_is_the_study(study(*files, **target))


@pytest.mark.parametrize(("file", "view"), [(GCT, CLS), (CLS, GCT)], ids=range(2))
def test_a_cls_file_labels_test_rows_too(file, view):
    trained = study(file, view)
    table = with_view_files(trained.schema, read(file), {"view0": read(view)}, NO_LIMITS)
    tested, _ = second_table(table, trained.schema, None, trained.classes, PredictOptions(), [])
    assert tested.labels.tolist() == trained.samples.labels.tolist()


def test_a_sample_that_the_only_view_file_lacks_is_left_out():
    assert_is_the_study(study(CLINICAL + "P9\tS-9\ttumour\n", EXPRESSION))


def test_a_zip_of_view_files_gives_a_view_for_each():
    views = zip_of(rna_txt=EXPRESSION, protein_gct=GCT, README="About")
    assert list(study(CLINICAL, views).plan.views) == ["rna", "protein"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_annotations_are_roles_and_no_features_unless_kept(tmp_path, form):
    content = h5ad(tmp_path, form(VALUES))
    result = study(content, target="state", group_column="donor")
    assert_is_the_study(result)
    assert result.group_names == ["1", "2", "3"]
    kept = study(content, target="state", keep=["depth"])
    np.testing.assert_array_equal(dense(kept.samples.features)[:2, 2:], [[5, 0], [np.nan, 1]])
    np.testing.assert_array_equal(dense(encoded(result.schema, content)), VALUES)


def link(root, secret):
    root["X"] = h5py.ExternalLink(secret, "X")


def external_storage(root, secret):
    root.create_dataset("X", VALUES.shape, "f8", external=[(secret, 0, h5py.h5f.UNLIMITED)])


def virtual(root, secret):
    layout = h5py.VirtualLayout(VALUES.shape, "f8")
    layout[:] = h5py.VirtualSource(secret, "X", VALUES.shape)
    root.create_virtual_dataset("X", layout)


def rewritten(tmp_path, add_matrix):
    (tmp_path / "b.h5ad").write_bytes(h5ad(tmp_path))
    with h5py.File(tmp_path / "b.h5ad", "r+") as root:
        del root["X"]
        add_matrix(root, str(tmp_path / "a.h5ad"))
    return (tmp_path / "b.h5ad").read_bytes()


@pytest.mark.parametrize("add_matrix", [link, external_storage, virtual])
def test_hdf5_never_reads_another_file(tmp_path, add_matrix):
    with pytest.raises(InvalidInputError, match="links to another file"):
        read(rewritten(tmp_path, add_matrix))


def test_a_matrix_that_is_only_declared_keeps_the_limits(tmp_path):
    content = rewritten(tmp_path, lambda root, _: root.create_dataset("X", (10**6, 10**5), "f4"))
    with pytest.raises(LimitExceededError, match="MAX_CELLS"):
        read(content, Limits(max_cells=10**6))


def test_without_h5py_the_message_names_the_extra(monkeypatch):
    content = saved(oldest_h5ad)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InvalidInputError, match="extra `hdf5`"):
        read(content)


def cell_array(*matrices):
    cells = np.empty((1, len(matrices)), dtype=object)
    for place, matrix in enumerate(matrices):
        cells[0, place] = matrix
    return cells


OTHER, CODES = np.arange(18.0).reshape(6, 3) ** 2 % 7, np.array([[1, 2] * 3])


def matlab(**variables):
    return saved(lambda buffer: scipy.io.savemat(buffer, variables))


def matlab_hdf5(buffer):
    with h5py.File(buffer, "w", userblock_size=512) as root:
        views = [
            root.create_dataset(f"#refs#/{n}", data=v.T) for n, v in enumerate((VALUES, OTHER))
        ]
        root.create_dataset("X", data=[[view.ref for view in views]], dtype=h5py.ref_dtype)
        root["X"].attrs["MATLAB_class"], root["Y"] = np.bytes_("cell"), CODES
    buffer.seek(0)
    buffer.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize(
    "content",
    [
        matlab(X=cell_array(VALUES, OTHER), y=CODES.T),
        matlab(data=cell_array(VALUES.T, OTHER.T).T, truelabel=cell_array(CODES, CODES)),
        matlab(fea=cell_array(sparse.csc_array(VALUES), OTHER.T), gt=CODES, k=2),
        matlab(view1=VALUES, view2=OTHER, truth=CODES),
        saved(matlab_hdf5),
    ],
    ids=range(5),
)
def test_matlab_views_in_either_orientation(content):
    result = study(content)
    np.testing.assert_array_equal(dense(result.samples.features), np.hstack([VALUES, OTHER]))
    assert labels_of(result) == [1, 2] * 3
    assert result.options.views == {"view1": [0, 1], "view2": [2, 3, 4]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([CLS], "labels alone"),
        ([GCT], "has no labels"),
        ([GCT, "4 2 1\n# a b\n0 1 0 1\n"], "4 labels, but the data has 6"),
        ([GCT.rpartition("MYC")[0], CLS], "states 2 rows, but has 1"),
        ([GEO.partition('"TP53"')[0] + "!series_matrix_table_end\n"], "no table of values"),
        ([matlab(X=cell_array(VALUES, OTHER[:5]), y=CODES)], "view2 is 5 x 3"),
        ([matlab(X=VALUES, y=CODES)[:200]], "MATLAB file is damaged"),
        ([zip_of(a_txt=EXPRESSION, b_gct=GCT)], "zip archive of 'a', 'b'"),
        ([zip_of(train_csv="a,b\n1,x\n", test_csv="a\n1\n")], "test rows as holdout_file"),
        ([GEO.partition('"MYC"')[0]], "may be cut short"),
        ([GCT, "#numeric\n#dose\n1 2 3 4 5 6\n"], "continuous phenotype"),
        ([matlab(Xtrain=OTHER, ytrain=CODES, Xtest=OTHER[:4], ytest=CODES[:, :4])], "ytest has 4"),
        ([saved(lambda b: np.savez(b, X=VALUES, y=np.eye(2)[CODES[0] - 1]))], r"shape \(6, 2\)"),
        (['<html><table><tr><td class="a">1</td></tr></table>'], "web page"),
        (["A\t\tTP53\tMYC\tKRAS\nB\t\tEGFR\tMYC\n"], "gene sets"),
    ],
    ids=range(15),
)
def test_what_does_not_fit_says_why(files, message):
    with pytest.raises(InvalidInputError, match=message):
        study(*files)


def test_a_precomputed_libsvm_file_is_a_kernel_in_the_order_of_its_serial_numbers():
    gram = VALUES @ VALUES.T
    rows = [
        f"{row % 2} 0:{row + 1} " + " ".join(f"{j}:{v}" for j, v in enumerate(gram[row], 1)) + "\n"
        for row in range(6)
    ]
    result = prepared("".join(rows[::-1]))
    assert (list(result.schema.grams), labels_of(result)) == (["K0"], [0, 1] * 3)
    np.testing.assert_array_equal(result.samples.features, gram)
    np.testing.assert_array_equal(encoded(result.schema, rows[1].replace("0:2", "0:?")), gram[[1]])


def test_libsvm_pairs_may_come_in_any_order():
    assert dense(prepared("a 10:1 2:3\nb 1:2\n").samples.features).tolist() == [
        [0, 3, 1],
        [2, 0, 0],
    ]


def test_orange_roles_and_types_hold():
    result = prepared(
        lines(
            ["state", "note", "dose", "w", "site"],
            ["d", "s", "c", "c", "d"],
            ["class", "meta", "", "weight", ""],
            *([LABELS[row], row % 2, VALUES[row, 0], row + 1, row % 3] for row in range(6)),
        )
    )
    kinds = {c.name: c.kind for c in result.schema.columns if not c.left_out}
    assert (labels_of(result), kinds) == (LABELS, {"dose": "numeric", "site": "categorical"})
    assert result.samples.row_weights.tolist() == [1, 2, 3, 4, 5, 6]


def test_arff_dates_weights_and_na():
    result = prepared(
        "@relation r\n@attribute day date \"MM/dd/yy 'at' HH\"\n@attribute zone {EU,NA}\n@data\n"
        "'01/02/70 at 12',NA,{2.5}\n'02/01/70 at 00',EU\n{0 '01/01/70 at 06', 1 NA}, {3}\n"
    )
    assert result.samples.features.ravel().tolist() == [1.5, 31, 0.25]
    assert labels_of(result) == ["NA", "EU", "NA"]
    assert result.samples.row_weights.tolist() == [2.5, 1, 3]
    assert encoded(result.schema, "day\n01/03/1970\n19700105\n").tolist() == [[2], [4]]


def test_arff_dates_with_a_named_zone():
    result = prepared(
        "@relation r\n@attribute day date 'EEE MMM dd HH:mm zzz yyyy'\n@attribute c {a,b}\n@data\n"
        "'Fri Jan 02 01:00 CET 1970',a\n'Sat Jan 03 00:00 UTC 1970',b\n"
    )
    assert result.samples.features.ravel().tolist() == [1, 2]


def test_a_formats_own_marks_for_missing_hold():
    rows = zip(["NA", "EU", "~", "EU"], VALUES[:, 0], strict=False)
    orange = lines(["zone", "dose"], ["EU NA", "c"], ["class", ""], *rows)
    assert labels_of(prepared(orange)) == ["NA", "EU", "EU"]
    assert labels_of(study(GCT_3.replace("tumour", "-666", 1))) == LABELS[1:]


def test_a_cls_file_that_gsea_would_read_otherwise_says_so():
    def doubts(*files):
        return sum(warning.code == "cls_numbering" for warning in study(*files).warnings)

    assert doubts(GCT, CLS) == doubts(CLS, GCT) == 1
    assert doubts(GCT, "6 2 1\n# tumour normal\n0 1 0 1 0 1\n") == 0


def test_a_square_matlab_matrix_must_say_which_way_round_it_is():
    content = matlab(X=OTHER[:3].T)
    with pytest.raises(InvalidInputError, match=r"3 x 3.*read\.transpose"):
        read(content)
    np.testing.assert_array_equal(read(content, transpose=True).block, OTHER[:3])
    np.testing.assert_array_equal(read(content, transpose=False).block, OTHER[:3].T)


def test_lists_of_one_length_are_a_view_and_other_lists_can_be_dropped():
    columns = {
        "tags": [["a"], []] * 3,
        "vector": VALUES.tolist(),
        "age": OTHER[:, 1],
        "label": LABELS,
    }
    content = saved(lambda buffer: pyarrow.parquet.write_table(pa.table(columns), buffer))
    with pytest.raises(InvalidInputError, match=r"'tags' holds list.*in drop"):
        prepared(content)
    result = prepared(content, drop=["tags"])
    assert result.options.views == {"vector": [1, 2], "other columns": [0, 3]}
    expected = np.c_[VALUES, OTHER[:, 1]]
    np.testing.assert_array_equal(encoded(result.schema, content), expected)
    assert encoded(result.schema, '[{"age": 3, "vector": [1, 2]}]').tolist() == [[1, 2, 3]]
    with pytest.raises(InvalidInputError, match="3 numbers in each row, but the model was trained"):
        encoded(result.schema, '[{"age": 3, "vector": [1, 2, 4]}]')
    assert prepared(content, drop=["tags", "vector"]).samples.features.shape == (6, 1)
