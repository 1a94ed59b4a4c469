"""Formats that are not read, so that none is taken for a table of text."""

from functools import partial
from typing import NoReturn

from harmonium._io.compression import STREAMS
from harmonium._io.formats import USUAL, Format, Source, register

_TABLE = f"Save a table with one row for each case, as {USUAL}."
_ALIGN = "Save aligned sequences as FASTA, A2M, A3M or Stockholm."
_UNPACK = "Unpack it, and give the table itself."
_COMPRESSED = b"|".join(magic for magic, _ in STREAMS.values())
_COMMENTS = rb"(?:[#%][^\n]*\n|\r?\n)*+"

# For each remedy: what the file is, its extensions, and its first bytes.
_REFUSED: dict[str, list[tuple[str, str, bytes | None]]] = {
    _TABLE: [
        ("a VCF file", ".vcf .bcf .gvcf", rb"##fileformat=VCF|BCF\x02|(##.*\n)*#CHROM\tPOS\tID\t"),
        ("a PLINK or BED file", ".bed .pgen .bgen", rb"l\x1b[\x01\x10]|track name="),
        (
            "a GFF or GTF file",
            ".gff .gff3 .gtf",
            rb"##gff-version|"
            + _COMMENTS
            + rb"(.[^\t\n]*\t){3}\d+\t\d+\t\S+\t[-+.]\t[012.]\t\w+[= ]",
        ),
        (
            "a SAM, BAM or CRAM file",
            ".sam .bam .cram",
            rb"@(HD|SQ|RG|PG)\t\w\w:|BAM\x01|CRAM[\x02-\x04]"
            rb"|\S+\t\d+\t\S+\t\d+\t\d+\t(\d+[MIDNSHP=X])+\t\S+\t\d+\t-?\d+\t[ACGTN*]",
        ),
        (
            "a PDB or mmCIF structure",
            ".pdb .ent .cif .mmcif",
            rb"HEADER {4}.{40}\d\d-|HEADER {4,}[A-Z].*\n(TITLE|COMPND|REMARK|ATOM) "
            rb"|([A-Z].*\n)*?(ATOM  |HETATM)[ \d]{5} .{18}([ \d-]{4}\.\d{3}){3}"
            rb"|REMARK [ \d]{2}\d\s|" + _COMMENTS + rb"data_\S+\s+(#|loop_|_\w)",
        ),
        (
            "a JSON file",
            ".json .jsonl .ndjson .geojson .ipynb",
            rb'\s*(\[\s*)*\{\s*("[^"\n]*"\s*:|\})|\s*\[\s*[\["]|\s*\[\s*-?[\d.]+\s*,[\s\d.,eE+-]*(\]\s|\]?\Z)',
        ),
        ("an XML or HTML file", ".xml .html .htm .svg", rb"(?i)\s*<(\?xml|!doctype|html|table)\b"),
        ("a YAML file", ".yaml .yml", rb"%YAML"),
        ("an ARFF file", ".arff", rb"(?i)" + _COMMENTS + rb"@relation\s"),
        ("a LIBSVM file", ".svm .libsvm .svmlight", rb"[+-]?\d+( \d+:[-+.\de]+)*? \d+:-?\d*\.\d"),
        ("an old or protected Office file", ".xls .doc", rb"\xd0\xcf\x11\xe0"),
        ("another program's spreadsheet", ".xlsb .ods .numbers", rb"(?s)PK.{28}mimetype"),
        ("a document", ".pdf .docx .pptx .rtf", rb"%PDF-|\{\\rtf"),
        ("a picture", ".png .jpg .jpeg .gif .tif .tiff", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a"),
        ("an Arrow file", ".feather .arrow", rb"ARROW1\0|FEA1\0"),
        ("an HDF5 or NetCDF file", ".h5 .hdf5 .h5ad .nc", rb"\x89HDF|CDF[\x01\x02]"),
        ("a MATLAB file", ".mat", rb"MATLAB \d\.\d MAT"),
        ("an SQLite database", ".sqlite .db", rb"SQLite format 3"),
        ("an SPSS, Stata or SAS file", ".sav .dta .sas7bdat .xpt", rb"\$FL[23]@|<stata_dta>"),
        ("an R data file", ".rds .rda .rdata", rb"RDX[23]\n|X\n\0\0\0"),
        ("a pickle", ".pkl .pickle .pt .pth .joblib", rb"\x80[\x02-\x05]"),
        ("a model or other tensors", ".safetensors", rb'(?s).{4}\0{4}\{"'),
    ],
    _ALIGN: [
        ("a FASTQ file", ".fastq .fq", rb"@.*\n[A-Za-z.]+\r?\n\+"),
        ("a Clustal alignment", ".clustal .clw", rb"CLUSTAL[ W]|MUSCLE \("),
        ("a PHYLIP or NEXUS file", ".phy .phylip .nex .nexus", rb"#NEXUS"),
        ("a GenBank or EMBL file", ".gb .gbk .embl", rb"LOCUS {7}\S+ +\d+ |ID {3}\S+.*; .*\.\s"),
        ("a profile HMM", ".hmm .hhm", rb"HMMER\d[/.]|HHsearch \d"),
    ],
    _UNPACK: [
        (
            "an archive",
            ".tar .tgz .7z .rar .lz4",
            rb"(?s)PK\x03\x04(?!.{26}mimetype)|.{257}ustar[\0 ]|7z\xbc\xaf|Rar!|\x04\x22M\x18|"
            + _COMPRESSED,
        )
    ],
}


def _refuse(name: str, remedy: str, _source: Source) -> NoReturn:
    raise ValueError(f"this is {name}, which is not read. {remedy}")


for _remedy, _kinds in _REFUSED.items():
    for _name, _suffixes, _signature in _kinds:
        _read = partial(_refuse, _name, _remedy)
        register(Format(_name, tuple(_suffixes.split()), _signature, _read, refused=True))
