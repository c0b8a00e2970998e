import gc
import os
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from tests.helpers import QUICK, build_encoder, reviews, write_csv
from unshortcut.cli import main, tune_memory
from unshortcut.config import TINY_MODEL

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# One thread is quickest for models this small, and child processes must round as this one does.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["TOKENIZERS_PARALLELISM"] = "false"
os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"  # its threads take longer to start than such models take to load
tune_memory()


def pytest_collection_finish():
    gc.freeze()  # what the libraries made on import stays, so no collection need walk it


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["UNSHORTCUT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """No test cuts the power."""
    with mock.patch("os.fsync"):
        yield


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Gives the folder of a small random encoder of any architecture."""
    folder = tmp_path_factory.mktemp("encoders")
    return lambda kind="bert", **config: build_encoder(folder, kind, **config)


@pytest.fixture(scope="session")
def quick(encoders):
    """Settings for a run of about a second, with any method."""
    return {**QUICK, "model": encoders()}


@pytest.fixture(scope="session")
def ci_snlu(quick):
    """The method with the most stages."""
    return quick | {"method": "ci-snlu"}


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("tables") / "reviews.csv", reviews(200))


@pytest.fixture(scope="session")
def run(tmp_path_factory, table, ci_snlu):
    """A finished ci-snlu run that tests only read."""
    import unshortcut

    out = tmp_path_factory.mktemp("runs") / "run"
    return unshortcut.train(
        table, out=out, challenge={"hard": reviews(60, 0.0, 1)}, keep_bias_model=True, baseline=True, **ci_snlu
    )


@pytest.fixture(scope="session")
def leaning(tmp_path_factory, encoders):
    """The folder of a run whose model has learned the sign-off."""
    import unshortcut

    out = tmp_path_factory.mktemp("leaning")
    settings = {"method": "plain", "lr": 3e-3, "epochs": 3, "precision": "fp32"}  # the same model on every CPU
    return unshortcut.train(reviews(1200, 0.95), out=out, model=encoders(), **settings).path


@pytest.fixture(scope="session")
def knowing(tmp_path_factory):
    """A run of a pretrained encoder, which has learned the task as well as the sign-off. Its table is on disk."""
    import unshortcut

    folder = tmp_path_factory.mktemp("knowing")
    table = write_csv(folder / "train.csv", reviews(1200, 0.95))
    return unshortcut.train(table, out=folder / "run", model=TINY_MODEL, method="plain", precision="fp32")


@pytest.fixture
def command(capsys):
    """Runs the command in this process. Gives its status, output and messages."""

    def call(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def public():
    """Gives a path among the public data sets, which are not part of the repository."""
    root = Path(os.environ.get("UNSHORTCUT_TEST_DATA", Path(__file__).parents[2] / "shared"))

    def find(name):
        if not (root / name).exists():
            pytest.skip(f"needs {name} under UNSHORTCUT_TEST_DATA")
        return root / name

    return find
