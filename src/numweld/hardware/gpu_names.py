"""The compute capability of NVIDIA GPUs by name, for machines that are described rather than present."""

import re

# A name must match a pattern in full, once reduced to its model words by `capability_of`.
_MODELS = {
    (3, 7): r"k80",
    (5, 2): r"m[46]0|gtx9[5-8]0(ti)?",
    (5, 3): r"jetson(nano|tx1)",
    (6, 0): r"g?p100",
    (6, 1): r"p40?|p[2456]000|gtx10[5-8]0(ti)?|titanxp",
    (6, 2): r"jetsontx2",
    (7, 0): r"g?v100s?|titanv",
    (7, 2): r"(jetson)?(agx)?xavier(nx)?",
    (7, 5): r"t4g?|t[12]000|gtx16[356]0(ti)?|rtx20[678]0(ti)?|titanrtx|quadrortx[3-8]000",
    (8, 0): r"a100|a800|a30",
    (8, 6): r"a2|a10g?|a16|a40|rtx30[5-9]0(ti)?|(rtx)?a[2-6][05]00",
    (8, 7): r"(jetson)?(agx)?orin(nx|nano)?",
    (8, 9): r"l4|l20|l40s?|rtx40[5-9]0(ti|d)?|rtx\d{4}ada",
    (9, 0): r"h100|h200|h800|h20|gh200",
    (10, 0): r"b100|g?b200",
    (10, 3): r"g?b300",
    (11, 0): r"(jetson)?(agx)?thor",
    (12, 0): r"rtx50[5-9]0(ti|d)?|rtxpro\d{4}",
    (12, 1): r"gb10|dgxspark",
}
_PACKAGING = re.compile(
    r"nvidia|tesla|geforce|super|laptop|gpu|generation|blackwell|server|workstation|edition"
    r"|sxm\d?|pcie|nvl|hbm\de?|\d+gb"
)


def capability_of(name: str) -> tuple[int, int] | None:
    """The capability of "T4", "rtx 4090" or "NVIDIA A100-SXM4-40GB"; None for a name that is not listed."""
    model = "".join(word for word in re.findall(r"[a-z0-9]+", name.lower()) if not _PACKAGING.fullmatch(word))
    for capability, pattern in _MODELS.items():
        if re.fullmatch(f"(quadro)?({pattern})", model):
            return capability
    return None
