from harness.cache import Store
from harness.video.clip import VideoLibrary
from toolkit.config.loading import load_config
from toolkit.data.dataset import load_dataset, read_questions


def test_the_quickstart_s_videos_are_few_pictures_and_hold_their_colours(tmp_path):
    library = VideoLibrary(Store())
    dataset = load_dataset(*read_questions(load_config("quickstart", {"cache.dir": tmp_path})), library, ())
    assert len(dataset.side("validation")) == len(dataset.side("held-out")) == 24
    clips = {question.path: library.clip(question.path) for question in dataset.questions}
    pools = {path: clip.pictures(clip.pool(0.5, 32), 96 * 96) for path, clip in clips.items()}
    assert len({picture.digest for pool in pools.values() for picture in pool}) <= 27

    def shape_and_colour(picture):
        image = picture.image()
        painted = sum(min(pixel) < 128 for pixel in image.get_flattened_data()) / 96**2
        red, green, blue = image.getpixel((48, 48))
        colour = "yellow" if min(red, green) > 150 else max((red, "red"), (green, "green"), (blue, "blue"))[1]
        return "circle" if painted > 0.3 else "square" if painted > 0.19 else "triangle", colour

    for question in (question for question in dataset.questions if question.category == "colour"):
        shown = dict(
            shape_and_colour(p) for p in pools[question.path] if min(p.image().getpixel((2, 2))) > 250
        )
        assert shown[question.text.split()[-1].rstrip("?")] == question.options["ABCD".index(question.answer)]
