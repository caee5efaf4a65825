"""What every Retriever does. To test your own, add it to the parameters of `settings`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from harness.models import Picture
from harness.settings import ROLES
from tests.support.backends import EXAMPLES, SCRIPTED, opened
from tests.support.random_models import save_clip, save_text_encoder

PICTURES = [
    Picture.of(Image.new("RGB", (64 + n, 48), name)) for n, name in enumerate(["red", "blue", "grey"])
]
TEXTS = ["a red car", "", "汽车", "the blue dog " * 200]
WEIGHTS = {"open_clip": save_clip, "caption": save_text_encoder}


@pytest.fixture(
    scope="module",
    params=[*ROLES["retriever"].backends, SCRIPTED, f"{EXAMPLES}/my_retriever:Colours"],
    ids=lambda name: name.rpartition(":")[2],
)
def settings(request, tmp_path_factory):
    save = WEIGHTS.get(request.param)
    return {"backend": request.param, "model": save and str(save(tmp_path_factory.mktemp("weights")))}


@pytest.fixture
def retriever(settings, tmp_path):
    with opened("retriever", settings, tmp_path) as retriever:
        yield retriever


def test_pictures_and_texts_get_rows_of_one_length(retriever):
    pictures, texts = retriever.embed_pictures(PICTURES), retriever.embed_texts(TEXTS)
    assert (pictures.dtype, texts.dtype) == (np.float32, np.float32)
    assert (pictures @ texts.T).shape == (len(PICTURES), len(TEXTS))
    assert np.isfinite(pictures @ texts.T).all()


def test_the_identity_stands_for_the_vectors_whatever_the_batch_or_thread(retriever, settings, tmp_path):
    with opened("retriever", settings, tmp_path / "other") as again, ThreadPoolExecutor(4) as pool:
        assert isinstance(retriever.identity, str)
        assert again.identity == retriever.identity
        for method, items in {"embed_pictures": PICTURES, "embed_texts": TEXTS}.items():
            alone = np.concatenate(list(pool.map(getattr(again, method), [[item] for item in items])))
            assert getattr(retriever, method)(items) == pytest.approx(alone, abs=1e-5)
