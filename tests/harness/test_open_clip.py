"""The open_clip retriever against the library's plain call, on a tiny CLIP with random weights."""

import json
import subprocess
import sys

import numpy as np
import open_clip
import pytest
import safetensors.torch
import torch
from PIL import Image

from harness.cache import DiskStore, Store
from harness.errors import InputError
from harness.models.retrievers.open_clip import OpenClipRetriever
from harness.settings import RetrieverSettings
from harness.video.picture import Picture
from tests.support.random_models import TINY, save_clip

PICTURES = [Picture.of(Image.new("RGB", (90 + n, 60), (3 * n, 200 - n, 50))) for n in range(70)]
TEXTS = ["a red car", "", "Where does the dog go? " * 40, "汽车"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_clip(tmp_path_factory.mktemp("clip"))


def retriever_of(model, store=None):
    return OpenClipRetriever(RetrieverSettings(model=model), "cpu", store or Store())


@torch.inference_mode()
def plain(folder, quick_gelu):
    model, _, preprocess = open_clip.create_model_and_transforms(
        "vh-tiny", str(folder / "model.safetensors"), force_quick_gelu=quick_gelu
    )
    model.eval()
    rows = [model.encode_image(preprocess(picture.image())[None]) for picture in PICTURES]
    rows += [model.encode_text(open_clip.tokenize(text)) for text in TEXTS]
    return torch.nn.functional.normalize(torch.cat(rows)).numpy()


def vectors(retriever):
    return np.concatenate([retriever.embed_pictures(PICTURES), retriever.embed_texts(TEXTS)])


@pytest.mark.parametrize("name", ["{folder}", "vh-tiny:{folder}/model.safetensors"])
def test_local_weights_give_the_plain_vectors(folder, name):
    assert vectors(retriever_of(name.format(folder=folder))) == pytest.approx(plain(folder, False), abs=1e-5)


def test_a_bare_architecture_takes_openai_weights_with_quick_gelu(folder, monkeypatch):
    published = open_clip.get_pretrained_cfg("ViT-B-32", "openai") | {
        "file": str(folder / "model.safetensors")
    }
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "vh-tiny", {"openai": published})
    given = vectors(retriever_of("vh-tiny"))
    assert given == pytest.approx(plain(folder, True), abs=1e-5)
    assert given != pytest.approx(plain(folder, False), abs=1e-4)


def test_both_of_the_papers_models_are_published_with_quick_gelu():
    for name in (RetrieverSettings().model_name, "ViT-L-14-336"):
        assert open_clip.get_pretrained_cfg(name, "openai")["quick_gelu"]


def test_new_pictures_go_through_in_batches_and_only_once(folder, tmp_path, monkeypatch):
    batches, encode = [], open_clip.CLIP.encode_image

    def counting(self, batch, **options):
        batches.append(len(batch))
        return encode(self, batch, **options)

    monkeypatch.setattr(open_clip.CLIP, "encode_image", counting)
    retriever = retriever_of(str(folder), DiskStore(tmp_path, 1))
    first = retriever.embed_pictures([*PICTURES, PICTURES[0]])
    assert (first[0] == first[-1]).all()
    assert (retriever.embed_pictures(PICTURES[5:7]) == first[5:7]).all()
    assert batches == [64, 6]


def test_other_weights_have_another_identity(folder, tmp_path):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    identities = set()
    for scale in (1, 2):
        torch.save({name: scale * tensor for name, tensor in weights.items()}, tmp_path / "tuned.pt")
        identities.add(retriever_of(f"vh-tiny:{tmp_path}/tuned.pt").identity)
    assert len(identities) == 2


@pytest.mark.parametrize("name", ["ViT-X-9", "vh-tiny:nobody", "{tmp}", "vh-tiny:{tmp}/broken.ckpt"])
def test_weights_that_cannot_be_loaded_are_bad_input(folder, tmp_path, name):
    # Given a config alone, open_clip would by default go on with random weights.
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": TINY}))
    (tmp_path / "broken.ckpt").write_text("no weights")
    with pytest.raises(InputError, match=r"retriever\.model.*cannot be loaded"):
        retriever_of(name.format(tmp=tmp_path)).check()


def test_building_the_services_imports_no_model_library(tmp_path):
    code = """
import sys
from harness.runtime import Runtime
from harness.settings import RuntimeSettings

settings = RuntimeSettings(detector={"backend": "grounding_dino"}, cache={"dir": sys.argv[1]})
with Runtime(settings) as runtime:
    print(type(runtime.services.retriever).__name__, type(runtime.services.detector).__name__)
print(*{"torch", "transformers", "open_clip", "decord"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output.split() == ["OpenClipRetriever", "GroundingDinoDetector"]
