import json
from urllib.parse import urlsplit

import pytest

from vcog_train.config import Api, load_recipe
from vcog_train.remote.client import ApiModel
from vcog_train.remote.public import Secrets, served_name, stored_recipe


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/alice/model", "model"),
        ("/home/alice/tuned/", "tuned"),
        ("/home/alice", "model"),
        ("/Users/alice/checkpoint-5", "checkpoint-5"),
        ("/scratch/alice/run/checkpoint-5", "run/checkpoint-5"),
        ("~/alice/tuned", "tuned"),
        ("../alice/tuned", "tuned"),
        (r"C:\Users\alice\tuned", "tuned"),
        ("D:/alice/tuned.gguf", "tuned.gguf"),
        (r"\\nas\alice\tuned", "tuned"),
        ("hosted_vllm//data/alice/tuned", "tuned"),
        ("/home/alice/.cache/hub/models--org--model/snapshots/0a1b2c", "org/model"),
        *((name, name) for name in ("gpt-4o", "org/model:tag", "accounts/fireworks/models/vl", "ft:gpt-4o:org::id")),
    ],
)
def test_a_served_model_goes_by_its_folders_name(path, name):
    assert served_name(f"openai:{path}") == served_name(f"openai:{name}") == f"openai:{name}"


def test_what_is_hidden_still_tells_models_and_servers_apart():
    identities = [
        ApiModel(f"openai:/home/{user}/tuned", Api(base_url=f"http://127.0.0.1/{token}/v1")).identity
        for user in ("alice", "bob")
        for token in ("abc", "sesame")
    ]
    assert len({identity["endpoint"] for identity in identities}) == 4
    assert {(each["model"], each["base_url"]) for each in identities} == {("openai:tuned", "http://127.0.0.1/***/v1")}


def test_an_error_loses_more_than_a_reply_which_keeps_its_plain_words():
    secrets = Secrets("openai:/srv/alice/tuned", urlsplit("http://127.0.0.1/triangle/v1"), "")
    assert secrets.hidden("A triangle, says /srv/alice/tuned") == "A triangle, says tuned"
    assert secrets.brief("triangle has /srv/alice/other, in /home/bob/x.py") == "*** has other, in ~/x.py"


def test_a_stored_recipe_has_no_address_and_no_teachers_path():
    private = {"api.base_url": "http://127.0.0.1/alice", "data.teacher.base_url": "http://127.0.0.1/alice"}
    stored = stored_recipe(load_recipe("vcog", private | {"data.teacher.model": "openai:/home/alice/big"}))
    assert stored["data"]["teacher"]["model"] == "openai:big" and "alice" not in json.dumps(stored)
