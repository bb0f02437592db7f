"""Generated puzzles are streamed from easy to hard, among the source's, and never with a held-out template."""

import gc
import json
import os
import tracemalloc
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from jobs import record

from vcog_train.config import load_recipe
from vcog_train.data_prep.curriculum import Curriculum
from vcog_train.data_prep.prepare import prepare_cached
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.selection import select
from vcog_train.errors import UserError
from vcog_train.suites.exposure import NOTES
from vcog_train.suites.mars import mars_rules
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.scenes import Symbols
from vcog_train.symbolic.templates import labelled_name, template_name
from vcog_train.training.stream import Stream

NARROW = {"data.generator.layouts": "single,double", "data.generator.kinds": "cycles"}


def opened(source, generation=0, **settings):
    few = {"data.source": str(source), "data.generator.validation_count": 2, "data.generator.test_count": 2}
    recipe = load_recipe("vcog_curriculum", few | settings)
    prepared = prepare_cached(select(recipe.data))
    curriculum = Curriculum.of(recipe, prepared, generation)
    return Stream.of(recipe, prepared.puzzles("train"), curriculum.puzzle), curriculum, prepared


def drawn(stream, numbers):
    return [stream.sample(number).puzzle for number in numbers]


def test_levels_come_in_one_by_one_over_the_ramp():
    stream, _, _ = opened("generated", **{"data.generator.count": 2000, "data.curriculum.ramp": 0.4})
    reached = [{puzzle.level for puzzle in drawn(stream, range(start, start + 200))} for start in range(0, 1200, 200)]
    assert reached == [{*range(1, most + 1)} for most in (1, 2, 3, 4, 5, 5)]


def test_the_source_has_its_share_and_no_generated_puzzle_comes_twice(source):
    stream, _, prepared = opened(source, **{"data.generator.count": 300, "data.curriculum.source_share": 0.25})
    stored = {id(puzzle) for puzzle in stream.puzzles}
    puzzles = [sample.puzzle for step in range(stream.steps) for sample in stream.update(step)]
    assert set(Counter(id(puzzle) for puzzle in puzzles if id(puzzle) in stored).values()) == {10}
    assert len({puzzle.id for puzzle in puzzles if id(puzzle) not in stored}) == 300 == len(puzzles) - 100
    assert all(sum(id(sample.puzzle) in stored for sample in stream.update(step)) == 4 for step in range(25))
    assert len(stream.first_epoch()) == prepared.manifest.counts["train"]


def test_each_seed_and_each_later_run_gets_other_puzzles():
    streams = (opened("generated"), opened("generated", seed=1), opened("generated", generation=1))
    matrices = [puzzle.matrix.digest for stream, _, _ in streams for puzzle in drawn(stream, range(20))]
    assert len(set(matrices)) == 60


def test_a_limit_also_shortens_the_stream():
    assert opened("generated", **{"data.limit": 5})[0].total == 5


def test_a_limit_lets_no_test_template_in(real_data):
    whole, limited = (opened(real_data / "vcog-bench", **{"data.limit": limit})[1] for limit in (None, 2))
    assert limited.mars_templates == whole.mars_templates


def test_mars_templates_are_drawn_unless_they_are_avoided():
    for avoid, is_drawn in (("tested", True), ("mars", False)):
        stream, curriculum, _ = opened("generated", **NARROW, **{"data.curriculum.avoid": avoid})
        met = {puzzle.template for puzzle in drawn(stream, range(0, stream.total, stream.total // 400))}
        shared = {template for template, rules in mars_rules().items() if rules in met}
        assert bool(shared) == bool(curriculum.mars_templates) == is_drawn and shared <= {*curriculum.mars_templates}


def test_no_generated_puzzle_has_the_rules_of_a_real_test_puzzle(real_data):
    stream, curriculum, prepared = opened(real_data / "vcog-bench", **NARROW, **{"data.curriculum.source_share": 0})

    def read(split):
        puzzles = {puzzle.id: (puzzle.template, Symbols.from_json(puzzle.scenes)) for puzzle in prepared.stream(split)}
        return {(template, template_name(symbols.layout, symbols.rules)) for template, symbols in puzzles.values()}

    trained, held_out = read("train"), read("validation") | read("test")
    assert trained | held_out == set(mars_rules().items())  # the table is what the solver reads
    met = {puzzle.template for puzzle in drawn(stream, range(0, stream.total, stream.total // 1500))}
    assert met & {rules for _, rules in trained} and not met & {rules for _, rules in held_out}
    assert set(curriculum.mars_templates) == {template for template, _ in trained}


def test_a_million_puzzles_take_the_memory_of_a_thousand():
    def peak(count):
        stream, _, _ = opened("generated", **{"data.generator.count": count})
        steps = range(0, stream.steps, stream.steps // 10)
        [stream.update(step) for step in steps]  # the generator's own tables
        gc.collect()
        tracemalloc.start()
        for step in steps:
            stream.update(step + 1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(1_000_000) < 2 * peak(1000)


def test_a_space_that_is_all_held_out_is_an_error():
    _, curriculum, _ = opened("generated", **NARROW, **{"data.generator.levels": 1})
    everything = {curriculum.puzzle(number, 1).template for number in range(1500)}
    with pytest.raises(UserError, match="is held out"):
        replace(curriculum, avoided=curriculum.avoided | everything).puzzle(0, 1)


def test_a_run_caches_nothing_and_its_scores_say_what_it_met(train_words, real_data, vcog, tmp_path):
    features, run = Path(os.environ["VCOG_CACHE"], "features"), tmp_path / "run"
    before = set(features.rglob("*.safetensors"))
    quick = ["train.max_steps=2", "image_size=56", "eval.max_new_tokens=2", "data.curriculum.source_share=0.25"]
    assert NOTES["raven_kinds"] in vcog("train", "recipe=vcog_curriculum", *train_words(run, *quick))
    assert set(features.rglob("*.safetensors")) == before and record(run)["puzzles_seen"] == 8

    def scored(name, *words):
        printed = vcog("eval", f"model={run}", *words, "data.limit=3", f"output={tmp_path / name}")
        rows = map(json.loads, (tmp_path / name / "predictions.jsonl").read_text().splitlines())
        return printed, {(row["benchmark"], row.get("seen")) for row in rows}

    printed, seen = scored("real", f"data.source={real_data / 'vcog-bench'}")
    assert NOTES["raven_kinds"] in printed and seen == {("mars", False), ("raven", False)}
    assert ("mars", True) in scored("trained", f"data.source={real_data / 'vcog-bench'}", "eval.split=train")[1]
    printed, seen = scored("own")
    assert NOTES["raven_kinds"] not in printed and seen == {("generated", False)}
    assert scored("others", "data.source=generated")[1] == {("generated", False)}
    assert ("generated", True) in scored("drawable", "data.source=generated", "eval.split=train")[1]
    vcog("export", run, f"output={tmp_path / 'export'}")
    assert NOTES["raven_kinds"] in (tmp_path / "export" / "README.md").read_text()


def test_a_real_template_counts_as_seen_under_the_generators_name(real_data):
    puzzles = select(load_recipe("vcog", {"data.source": str(real_data / "vcog-bench")}).data).splits["test"]
    seen = Seen(frozenset({mars_rules()[puzzles[0].template]})).among(puzzles)
    assert {puzzle.template for puzzle, mark in zip(puzzles, seen, strict=True) if mark} == {puzzles[0].template}


def test_other_reasoning_is_refused(vcog, tmp_path):
    words = ["recipe=vcog_curriculum", "data.reasoning=descriptions", f"output={tmp_path / 'run'}"]
    assert "choose solver or none" in vcog("train", *words, fails=True)


def test_no_look_has_the_rules_of_a_mars_template(source):
    looks = {"data.generator.kinds": "looks", "data.curriculum.avoid": "mars", "data.generator.cell_size": 32}
    stream, curriculum, _ = opened(source, **looks, **{"data.generator.levels": "1,2"})
    mars = set(map(labelled_name, mars_rules().values()))
    unfiltered = {generate(curriculum.stages[-1], "train", index).template for index in range(400)}
    assert mars & unfiltered and mars <= curriculum.avoided
    assert mars.isdisjoint(puzzle.template for puzzle in drawn(stream, range(60)))


def test_a_model_that_trained_on_raven_says_so(vcog, train_words, real_data, tmp_path):
    folder = tmp_path / "I-RAVEN" / "center_single"
    folder.mkdir(parents=True)
    for number, split in enumerate(("train", "train", "test")):
        for suffix in (".npz", ".xml"):
            original = real_data / "i-raven" / folder.name / f"RAVEN_{number}_train{suffix}"
            (folder / f"RAVEN_{number}_{split}{suffix}").write_bytes(original.read_bytes())
    words = [word for word in train_words(tmp_path / "run", "image_size=56") if not word.startswith("data.source")]
    assert "unless data.split=official" in vcog("train", *words, f"data.source={folder.parent}", fails=True)
    printed = vcog("train", *words, f"data.source={folder.parent}", "data.split=official")
    assert NOTES["raven_puzzles"] in printed and "Shades: " in printed
    printed = vcog("eval", f"model={tmp_path / 'run'}", "eval.max_new_tokens=4", f"output={tmp_path / 'scores'}")
    assert NOTES["raven_puzzles"] in printed
    (prediction,) = map(json.loads, (tmp_path / "scores" / "predictions.jsonl").read_text().splitlines())
    assert (prediction["id"], prediction["seen"]) == ("center_single_RAVEN_2_test", False)
