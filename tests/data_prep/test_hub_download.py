"""What is fetched from a data set in the layout of VCog-Bench's authors, and how."""

import io
import json
import os
import random
import shutil
import subprocess
import sys
import threading

import pytest
from hub_server import RateLimit, Refused, serve
from huggingface_hub import constants, snapshot_download
from PIL import Image

from vcog_train.config import Data
from vcog_train.data_prep.hub import client
from vcog_train.data_prep.selection import select
from vcog_train.data_prep.splits import SPLITS, TESTED
from vcog_train.errors import UserError

COMMIT = "0123456789" * 4
SOURCE = f"hf:me/bench@{COMMIT}"
TRAINING = [name for name in SPLITS if name != "raven"]


def image(seed):
    file = io.BytesIO()
    Image.frombytes("L", (48, 48), random.Random(seed).randbytes(48 * 48)).save(file, "PNG")
    return file.getvalue()


def write_puzzle(folder, matrix, options, key):
    """`matrix` is a name and its bytes, and `options` maps names to bytes."""
    files = {
        f"question/image/{matrix[0]}": matrix[1],
        **{f"choice/image/{name}": data for name, data in options.items()},
        f"answer/image/{key}": options[key],
        "choice/text/annotation.json": json.dumps(dict.fromkeys(options, f"Shape of {folder.name}")).encode(),
        f"choiceX/image/{key}": image(f"{folder} X"),
        "result/reply.json": json.dumps(str(folder)).encode(),
    }
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """24 MaRs puzzles, of which each two share a matrix and a key, and 6 of RAVEN."""
    root = tmp_path_factory.mktemp("authors") / "bench"
    for number in range(24):
        item, kind = 1 + number // 2, ("md", "pd")[number % 2]
        options = {f"tf1_{item}_T{n}_ss1_{kind}.jpeg": image(f"{item} {n} {n > 1 and kind}") for n in (1, 2, 3, 4)}
        write_puzzle(root / f"marsvqa/{number}", (f"tf1_{item}_M_ss1.jpeg", image(item)), options, min(options))
    for number in range(6):
        options = {f"{n}.jpeg": image(f"raven {number} {n}") for n in range(8)}
        write_puzzle(root / f"raven/{number}", ("question.jpeg", image(f"raven {number}")), options, "3.jpeg")
    (root / "cvr/0/choice/image").mkdir(parents=True)
    (root / "cvr/0/choice/image/0.png").write_bytes(image("cvr"))
    shutil.make_archive(root / "cvr", "zip", root / "cvr")
    (root / "README.md").write_text("# Puzzles")
    (root / "teaser.png").write_bytes(image("teaser"))
    return root


@pytest.fixture
def hub(monkeypatch, tmp_path, bench):
    monkeypatch.setattr(client, "RETRY_SECONDS", (0, 0))
    with serve(monkeypatch, tmp_path) as server:
        server.page_size = 100
        server.repo = server.add("datasets/me/bench", bench)
        server.repo.pinned = COMMIT
        yield server


def facts(selection, splits=SPLITS):
    return {
        name: [(p.id, p.benchmark, p.template, p.layout, p.descriptions, p.content) for p in selection.splits[name]]
        for name in splits
    }


def local(folder, splits=SPLITS, **settings):
    return facts(select(Data(source=str(folder), **settings)), splits)


def blobs_read(folder, splits, **settings):
    """The distinct contents of the files that make up these splits' puzzles."""
    selection = select(Data(source=str(folder), **settings))
    puzzles = {puzzle.matrix.path.parents[2] for name in splits for puzzle in selection.splits[name]}
    parts = [puzzle / part for puzzle in puzzles for part in ("question", "choice", "answer")]
    return sorted({path.read_bytes() for part in parts for path in part.rglob("*.*")})


def blobs_sent(hub):
    return sorted(hub.repo.files[name] for name in hub.downloads)


@pytest.mark.parametrize(
    ("splits", "settings"),
    [
        (SPLITS, {}),
        (TRAINING, {}),
        (TESTED, {}),
        (TESTED, {"limit": 3, "split_seed": 5}),
        (["train"], {"limit": 4, "split": "recoloured_test"}),
        (["train"], {"split": "recoloured_train"}),
        ([], {}),
    ],
)
def test_a_job_fetches_each_blob_that_it_reads_once_and_no_other(hub, bench, splits, settings):
    selection = select(Data(source=SOURCE, **settings), splits=splits)
    whole = local(bench, **settings)
    assert facts(selection) == {name: whole[name] if name in splits else [] for name in SPLITS}
    assert selection.left_on_hub == {name: len(whole[name]) for name in SPLITS if name not in splits and whole[name]}
    assert blobs_sent(hub) == blobs_read(bench, splits, **settings)
    assert len([request for request in hub.requests if "/tree/" not in request]) == len(hub.downloads)


def test_a_whole_download_has_the_fingerprint_of_a_local_copy(hub, bench):
    assert select(Data(source=SOURCE)).fingerprint == select(Data(source=str(bench))).fingerprint


def test_ids_that_repeat_are_told_apart_as_in_a_whole_copy(hub, bench, tmp_path):
    for name in ("set1", "set2"):
        shutil.copytree(bench / "marsvqa", tmp_path / "sets" / name)
    hub.add("datasets/me/sets", tmp_path / "sets")
    selection = select(Data(source="hf:me/sets", limit=1), splits=["test"])
    assert facts(selection, ["test"]) == local(tmp_path / "sets", ["test"], limit=1)
    assert selection.splits["test"][0].id.startswith("set") and len(hub.downloads) == 6


def test_earlier_jobs_change_nothing_but_the_number_of_requests(hub, bench):
    first = select(Data(source=SOURCE, limit=2), splits=["test"])
    assert facts(select(Data(source=SOURCE))) == local(bench)
    assert blobs_sent(hub) == blobs_read(bench, SPLITS)
    hub.requests.clear()
    again = select(Data(source=SOURCE, limit=2), splits=["test"])
    assert (facts(again), again.fingerprint, again.left_on_hub) == (facts(first), first.fingerprint, first.left_on_hub)
    assert not hub.requests


def test_annotations_may_name_puzzles_that_were_left_on_the_hub(hub, bench, vcog, tmp_path):
    records = [{"id": puzzle.id, "reasoning": "It fits."} for puzzle in select(Data(source=str(bench))).all()]
    (tmp_path / "notes.json").write_text(json.dumps(records))
    settings = ["data.limit=2", "data.reasoning=file", f"data.annotations={tmp_path / 'notes.json'}"]
    vcog("prepare", f"data.source={SOURCE}", *settings, f"output={tmp_path / 'out'}")
    assert json.loads((tmp_path / "out/manifest.json").read_text())["counts"]["train"] == 2


def test_a_users_own_puzzles_are_dealt_as_in_their_folder(hub, bench, tmp_path):
    shutil.copytree(bench, tmp_path / "own")
    for number in range(9):
        options = {f"{name}.png": image(f"own {number} {name}") for name in "abc"}
        write_puzzle(tmp_path / f"own/result/p{number}", ("question.png", image(f"own {number}")), options, "b.png")
    hub.add("datasets/me/own", tmp_path / "own")
    assert facts(select(Data(source="hf:me/own"))) == local(tmp_path / "own")
    assert not [name for name in hub.downloads if "choiceX" in name or "reply" in name or "cvr" in name]


def test_flat_mars_files_are_all_fetched(hub, bench, tmp_path):
    (tmp_path / "flat").mkdir()
    for pattern in ("marsvqa/*/question/image/*", "marsvqa/*/choice/image/*"):
        for path in bench.glob(pattern):
            shutil.copy(path, tmp_path / "flat")
    (tmp_path / "flat/model.safetensors").write_bytes(b"weights")
    hub.add("datasets/me/flat", tmp_path / "flat")
    assert facts(select(Data(source="hf:me/flat"), splits=["test"])) == local(tmp_path / "flat")
    assert "model.safetensors" not in hub.downloads


def test_a_puzzle_that_lacks_an_option_on_the_hub_is_refused(hub):
    del hub.repo.files["marsvqa/3/choice/image/tf1_2_T3_ss1_pd.jpeg"]
    with pytest.raises(UserError, match=r"marsvqa/3/choice/image: .*tf1_2_T3_ss1_pd is missing"):
        select(Data(source=SOURCE))


def test_a_prepared_folder_on_the_hub_opens(hub, bench, vcog, tmp_path):
    vcog("prepare", f"data.source={bench}", "data.reasoning=none", "data.limit=2", f"output={tmp_path / 'out'}")
    hub.add("datasets/me/prepared", tmp_path / "out")
    selection = select(Data(source="hf:me/prepared", reasoning="none"))
    assert selection.origin and facts(selection) == local(tmp_path / "out", reasoning="none")


@pytest.mark.parametrize("source", [SOURCE, "hf:me/bench"])
def test_offline_what_is_here_is_read_and_the_rest_is_refused(hub, bench, monkeypatch, source):
    select(Data(source=source), splits=["test"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert facts(select(Data(source=source), splits=["test"]), ["test"]) == local(bench, ["test"])
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        select(Data(source=source))
    assert not hub.requests


@pytest.mark.parametrize("source", [SOURCE, "hf:me/bench"])
def test_what_the_hubs_own_client_downloaded_is_read_offline(hub, bench, monkeypatch, source):
    snapshot_download("me/bench", repo_type="dataset", allow_patterns="raven/*")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert facts(select(Data(source=source), splits=["raven"]), ["raven"]) == local(bench, ["raven"])


def test_a_branch_is_followed_when_it_moves(hub):
    hub.repo.pinned = None
    assert len(select(Data(source="hf:me/bench"), splits=["raven"]).splits["raven"]) == 6
    hub.repo.files = {name: data for name, data in hub.repo.files.items() if not name.startswith("raven/5/")}
    assert len(select(Data(source="hf:me/bench"), splits=["raven"]).splits["raven"]) == 5


@pytest.mark.parametrize("header", ["RateLimit", "Retry-After", None])
def test_the_rate_limit_is_waited_for(hub, bench, capsys, header):
    hub.rate_limit = RateLimit(requests=30, seconds=2, header=header, used=30)
    assert facts(select(Data(source=SOURCE, limit=2), splits=["raven"]), ["raven"]) == local(bench, ["raven"], limit=2)
    assert "s for the Hugging Face Hub's rate limit" in capsys.readouterr().err
    assert blobs_sent(hub) == blobs_read(bench, ["raven"], limit=2)
    if header:
        assert 0 < hub.rate_limit.refused <= client.WORKERS


def test_the_limit_is_heeded_on_a_redirect_before_any_refusal(hub, bench):
    hub.redirects, hub.rate_limit = True, RateLimit(requests=15, seconds=2)
    assert facts(select(Data(source=SOURCE, limit=2), splits=["raven"]), ["raven"]) == local(bench, ["raven"], limit=2)
    assert len(hub.downloads) == 20 and not hub.rate_limit.refused


def test_a_failed_download_is_continued(hub, bench):
    def fail_midway(name):
        if len(hub.downloads) >= 40:
            raise Refused(503)

    hub.before_download = fail_midway
    with pytest.raises(UserError, match=r"cannot download the data set me/bench .*503"):
        select(Data(source=SOURCE))
    hub.before_download = lambda name: None
    assert facts(select(Data(source=SOURCE))) == local(bench)
    assert blobs_sent(hub) == blobs_read(bench, SPLITS)


def test_a_transfer_that_breaks_off_goes_on_from_there(hub, bench):
    hub.cut_once = {"raven/0/question/image/question.jpeg"}
    assert facts(select(Data(source=SOURCE), splits=["raven"]), ["raven"]) == local(bench, ["raven"])
    assert hub.ranges == ["raven/0/question/image/question.jpeg"]


def test_a_damaged_or_deleted_file_is_fetched_again(hub, bench):
    first, second, *_ = select(Data(source=SOURCE), splits=["raven"]).splits["raven"]
    first.matrix.path.write_bytes(b"")
    second.options[0].path.unlink()
    hub.downloads.clear()
    assert facts(select(Data(source=SOURCE), splits=["raven"]), ["raven"]) == local(bench, ["raven"])
    assert len(hub.downloads) == 2


def start_job(hub, tmp_path):
    code = (
        "from vcog_train.config import Data; from vcog_train.data_prep.selection import select; import sys;"
        f"print(select(Data(source='{SOURCE}')).fingerprint); assert 'torch' not in sys.modules"
    )
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | settings, stdout=subprocess.PIPE, text=True)


def test_ranks_share_one_download(hub, bench, tmp_path):
    jobs = [start_job(hub, tmp_path) for _ in range(2)]
    assert {job.communicate()[0].strip() for job in jobs} == {select(Data(source=str(bench))).fingerprint}
    assert [job.returncode for job in jobs] == [0, 0]
    assert blobs_sent(hub) == blobs_read(bench, SPLITS)
    assert len(hub.requests) == len(hub.downloads) + len(range(0, len(hub.repo.files), hub.page_size))


def test_a_killed_download_is_continued(hub, bench, tmp_path):
    midway, killed = threading.Event(), threading.Event()

    def stall_midway(name):
        if len(hub.downloads) >= 60 and not killed.is_set():
            midway.set()
            killed.wait()
            raise Refused(503)

    hub.before_download = stall_midway
    with start_job(hub, tmp_path) as job:
        reached = midway.wait(120)
        job.kill()
    killed.set()
    assert reached and facts(select(Data(source=SOURCE))) == local(bench)
    assert len(hub.downloads) <= len(blobs_read(bench, SPLITS)) + client.WORKERS  # those under way come again


@pytest.mark.parametrize("name", ["../../../../../out.png", "{tmp}/out.png", "a/../../out.png", "..\\..\\out.png"])
def test_a_listed_path_may_not_lead_out_of_the_cache(hub, tmp_path, name):
    hub.repo.files[name.format(tmp=tmp_path)] = image("out")
    with pytest.raises(UserError, match="lists a path that leads out of its folder"):
        select(Data(source=SOURCE))
    assert not hub.downloads and not list(tmp_path.rglob("*out.png"))
