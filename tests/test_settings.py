import pytest

from unshortcut import InputError
from unshortcut.commands.arguments import given_settings
from unshortcut.config import ScoringConfig
from unshortcut.methods.settings import RunSettings
from unshortcut.settings import ReadSettings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"tau": 1.5}, r"`tau` must lie in \[0, 1\]"),
        ({"lr": 0}, r"\(0, 1\]"),
        ({"alpha": float("nan")}, "`alpha` must lie"),
        ({"alpha": float("inf")}, "`alpha` must lie"),
        ({"epochs": 2.5}, "whole number"),
        ({"epochs": True}, "whole number"),
        ({"class_weight": "balance"}, "Did you mean 'balanced'"),
        ({"encoding": "klingon"}, "not a text encoding"),
        ({"label_map": ["oops"]}, "THEIRS=OURS"),
        ({"avoid": [" "]}, "none empty"),
    ],
)
def test_bad_settings_say_what_is_allowed(values, message):
    with pytest.raises(InputError, match=message):
        given_settings(RunSettings, None, values)


def test_a_label_map_has_one_meaning_in_both_forms():
    expected = {"1": ["a", "b"], "0": ["c"]}
    assert (
        ScoringConfig(label_map=["1=a+b", "0=c"]).label_map
        == ScoringConfig(label_map={1: ["a", "b"], 0: "c"}).label_map
        == expected
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_keywords_win_over_the_config_file(tmp_path, encoding):
    (path := tmp_path / "c.toml").write_bytes('Batch-Size = 8\r\nepochs = 5\r\ntext = "résumé"\r\n'.encode(encoding))
    settings = given_settings(RunSettings, path, {"epochs": 3})
    assert settings == {"batch_size": 8, "epochs": 3, "text": "résumé"}
    assert given_settings(ReadSettings, path, {}) == {"text": "résumé"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("epocs = 1", "Did you mean 'epochs'"), ("a = b", "line 1"), ("[train]\nepochs = 1", "top level")],
)
def test_a_bad_config_file_is_named(tmp_path, text, message):
    (path := tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=f"c.toml.*{message}"):
        given_settings(RunSettings, path, {})
