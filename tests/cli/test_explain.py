import json
import time

import pytest
from click.testing import CliRunner

from numweld.cli._group import commands
from numweld.tasks import TaskTimeout, Worker

DNNDK = """\
[DPU mode]
profile

[DPU timeout limitation (in seconds)]
5

[DPU Resource]
DPU Core    : 0
Start       : 77
End         : 12

[DPU Core 0 Register]
LOAD      : 0x00000102
LOAD START: 40
LOAD END  : 37
SAVE START: 9
SAVE END  : 9
CONV START: 21
CONV END  : 20
MISC START: 0
MISC END  : 0

[DPU Core 1 Register]
LOAD START: 6
LOAD END  : 6
SAVE START: 2
SAVE END  : 2
CONV START: 3
CONV END  : 3
MISC START: 1
MISC END  : 1

[DNNDK] DPU timeout while execute DPU Task:yolo-3
"""
VART = """\
W0101 10:00:00.1 77 xrt_cu.cpp:188] cu timeout! device_core_idx 1 ENV_PARAM(XLNX_DPU_TIMEOUT) 2500 state 1
F0101 10:00:00.2 77 dpu_control_xrt_edge.cpp:186] dpu timeout! core_idx = 1
 LSTART 30  LEND 30  CSTART 4  CEND 4  SSTART 8  SEND 7  MSTART 0  MEND 0  CYCLE_L 123  CYCLE_H 0
"""


def explain(tmp_path, content, *flags):
    (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
    return CliRunner().invoke(commands, ["explain", str(tmp_path / "input"), *flags])


@pytest.fixture(scope="module")
def report():
    with Worker("vision", gpus=0) as worker, pytest.raises(TaskTimeout) as caught:
        worker.call(lambda: time.sleep(600), timeout=0.2)
    return caught.value.report


def test_a_saved_report_reads_as_it_did_when_raised(tmp_path, report):
    assert explain(tmp_path, report.to_json()).output == f"{report}\n"
    assert explain(tmp_path, report.to_json(), "--json").output == report.to_json() + "\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "has version 2"),
        ({"elapsed": "long"}, "report.elapsed is damaged"),
        ({"elapsed": 10**400}, "report.elapsed is damaged"),
        ({"threads": [{"name": "main"}]}, "report.threads[0].frames is missing"),
        ({"format": None}, "not a numweld task report"),
    ],
)
def test_a_damaged_report_is_refused(tmp_path, report, change, message):
    result = explain(tmp_path, json.dumps(json.loads(report.to_json()) | change))
    assert result.exit_code == 1 and message in result.output


def test_other_files_are_refused(tmp_path, report):
    for content, message in [("", "empty"), (bytes(range(256)), "neither"), (report.to_json()[:200], "cut off")]:
        result = explain(tmp_path, content)
        assert result.exit_code == 1 and message in result.output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dnndk_dump_is_read_core_by_core(tmp_path, encoding):
    lines = explain(tmp_path, DNNDK.replace("\n", "\r\n").encode(encoding)).output.splitlines()
    assert lines[0] == 'DNNDK gave up waiting for the DPU task "yolo-3" after 5 s, in profile mode.'
    assert lines[1].startswith("Core 0 had 3 loads and 1 convolution outstanding")
    assert lines[2].startswith("Core 1 had nothing outstanding")


def test_a_vart_dump_is_read_from_standard_input():
    dump = json.loads(CliRunner().invoke(commands, ["explain", "--json", "-"], input=VART).output)
    assert (dump["runtime"], dump["limit"], dump["cores"][0]["number"]) == ("VART", 2.5, 1)
    assert dump["cores"][0]["outstanding"] == {"load": 0, "convolution": 0, "save": 1, "miscellaneous operation": 0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VART.splitlines()[0], "has no counters"),
        (VART.partition("SEND")[0], "saves, miscellaneous operations are missing"),
        (VART.replace("LEND 30", "LEND 31"), "more loads ended than started"),
        ("LSTART 0 LEND 0 CSTART 0 CEND 0 SSTART 0 SEND 0 MSTART 0 MEND 0", "every counter is 0"),
        (DNNDK.replace("yolo", "\x1b[2Jyolo"), r"\x1b[2Jyolo"),
    ],
)
def test_odd_dumps_are_described_and_not_guessed_at(tmp_path, text, message):
    assert message in explain(tmp_path, text).output
