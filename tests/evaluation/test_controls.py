from itertools import permutations

import pytest
from api_server import serve
from exams import Oracle, metrics, rows, scores, served
from PIL import Image

from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.sources import read_source
from vcog_train.evaluation.responders.controls import most_typical
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle


def typical_colours(colours):
    options = tuple(Picture.from_image("", Image.new("RGB", (8, 8), colour)) for colour in colours)
    unseen = Picture("matrix", lambda: pytest.fail("the control looked at the matrix"))
    return {colours[option] for option in most_typical(Puzzle("p", "custom", "t", unseen, options, 0))}


def test_options_only_takes_the_option_that_the_others_vary():
    assert typical_colours([(90, 0, 0), (0, 90, 0), (0, 0, 0), (0, 0, 90)]) == {(0, 0, 0)}


def test_a_tie_does_not_go_by_the_order_of_the_files():
    square = [(0, 0, 0), (90, 0, 0), (0, 90, 0), (90, 90, 0)]
    assert len(set().union(*map(typical_colours, permutations(square)))) == 1


@pytest.mark.parametrize(("folder", "least"), [("vcog-bench/marsvqa", 0.544), ("raven-paper560", 0.767)])
def test_options_only_reaches_the_pixel_rule(folder, least, real_data):
    puzzles = read_source(str(real_data / folder)).puzzles
    assert sum(most_typical(puzzle) == [puzzle.key] for puzzle in puzzles) / len(puzzles) >= least


def test_the_control_beside_a_score_is_the_responder(source, vcog, tmp_path):
    for name in ("random", "options-only", "solver"):
        vcog("eval", f"model={name}", f"data.source={source}", f"output={tmp_path / name}")
    assert [row["options_only"] for row in rows(tmp_path / "random")] == [
        row["predicted"] for row in rows(tmp_path / "options-only")
    ]
    assert scores(tmp_path / "solver")["correct"] == 7 and metrics(tmp_path / "solver")["protocol"] == "default"


def test_a_blank_matrix_is_white_and_the_options_are_whole(source, vcog, tmp_path):
    with serve(lambda request: "<answer>A</answer>") as server:
        vcog(*served(server, source, tmp_path, "eval.blank_matrix=true"))
    kept = Prepared.open(tmp_path / "puzzles").puzzles("test")
    assert len(server.requests) == 7 and metrics(tmp_path)["protocol"] == "blank matrix"
    for matrix, *options in (request.images for request in server.requests):
        assert matrix.size == kept[0].matrix.size and matrix.getcolors()[0][1:] == ((255, 255, 255),)
        assert len(matrix.getcolors()) == 1 and len({option.tobytes() for option in options}) == 4
    assert {puzzle.matrix.digest for puzzle in kept} <= Oracle(source).puzzles.keys()


def test_the_solver_abstains_without_the_matrix(source, vcog, tmp_path):
    vcog("eval", "model=solver", f"data.source={source}", "eval.blank_matrix=true", f"output={tmp_path}")
    assert scores(tmp_path)["statuses"]["unparsed"] == 7


def test_rotations_tell_knowledge_from_a_favourite_letter(source, vcog, tmp_path):
    oracle = Oracle(source)

    def knows_three(request):
        return oracle.right(request) if int(oracle.puzzle(request).id.rpartition("/")[2]) < 3 else "<answer>A</answer>"

    with serve(knows_three) as server:
        printed = vcog(*served(server, source, tmp_path, "eval.rotations=true"))
    result = scores(tmp_path)
    assert (result["correct"], result["total"], result["puzzles"]) == (3 * 4 + 4, 28, 7)
    assert result["letters"]["chosen"] == {"A": 19, "B": 3, "C": 3, "D": 3} and result["letters"]["bias"] == 12 / 28
    assert "right in every rotation: 42.9% (3/7" in printed and "28 replies to 7 puzzles" in printed
    assert len({(row["id"], row["answer"]) for row in rows(tmp_path)}) == 28
    assert len({(row["id"], row["order"]["ABCD".index(row["options_only"])]) for row in rows(tmp_path)}) == 7
