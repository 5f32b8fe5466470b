"""The five datasets of the paper."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bitnas.data.catalogue.marmot_equations import import_marmot_equations
from bitnas.data.catalogue.marmot_tables import import_marmot_tables
from bitnas.data.catalogue.medical import import_antczak, import_pneumonia, import_stenosis608
from bitnas.data.catalogue.writing import Imported
from bitnas.data.sources.files import ImageFile


@dataclass(frozen=True)
class Entry:
    url: str
    sha256: str | None
    terms: str
    credit: str
    grouping: str
    layout: str
    importer: Callable[[list[ImageFile]], Iterator[Imported]]


_MARMOT_CREDIT = (
    "Institute of Computer Science and Technology of Peking University, and "
    "Institute of Digital Publishing of Founder R&D Center"
)
_MARMOT_TERMS = "research use only; commercial use needs the publisher's permission"

CATALOGUE = {
    "marmot_tables": Entry(
        url="https://www.icst.pku.edu.cn/cpdp/docs/20190424190300041510.zip",
        sha256=None,
        terms=_MARMOT_TERMS,
        credit=_MARMOT_CREDIT,
        grouping="document",
        layout="{English,Chinese}/{Positive,Negative}/{Raw/*.bmp,Labeled/*.xml}",
        importer=import_marmot_tables,
    ),
    "marmot_equations": Entry(
        url="http://www.icst.pku.edu.cn/cpdp/docs/20190424192347869700.zip",
        sha256=None,
        terms=f"assume those of the same publisher's table dataset: {_MARMOT_TERMS}",
        credit=_MARMOT_CREDIT,
        grouping="document",
        layout="{ground truth/*.xml,image/*.tif}",
        importer=import_marmot_equations,
    ),
    "stenosis_antczak": Entry(
        url="https://github.com/eovallemagallanes/Transfer-Learning-Stenosis-Detection"
        "/archive/d6b9113746150e6e2e20005d5a6e1d1c93118a1d.zip",
        sha256=None,
        terms="MIT, by the README of this copy; the authors' own copy states no licence",
        credit="Antczak and Liberadzki, 2018",
        grouping="none known",
        layout="stenosis_data/{train,validation,test}/{positive,negative}/*.png",
        importer=import_antczak,
    ),
    "stenosis608": Entry(
        url="http://personal.cimat.mx:8181/~ivan.cruz/Databases/Stenosis608.zip",
        sha256=None,
        terms="none known; ask the authors before any use beyond research",
        credit="Gil-Rios, Cruz-Aceves et al., CIMAT",
        grouping="none known",
        layout="NNN_{Positive,Negative}.pgm",
        importer=import_stenosis608,
    ),
    "pneumonia": Entry(
        url="https://data.mendeley.com/public-files/datasets/rscbjbr9sj/files"
        "/f12eaf6d-6023-432f-acc9-80c9d7393433/file_downloaded",
        sha256="13efc055629733dbab07877f8b3c9f81097840dbcdaa326a8542322c2281ce36",
        terms="CC BY 4.0",
        credit="Kermany, Zhang and Goldbaum, doi:10.17632/rscbjbr9sj.2",
        grouping="patient",
        layout="{train,test}/{NORMAL,PNEUMONIA}/*.jpeg",
        importer=import_pneumonia,
    ),
}
