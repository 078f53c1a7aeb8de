import io
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import webdataset
from PIL import Image, ImageFilter
from scipy.stats import ks_2samp
from torchvision.transforms import RandomResizedCrop

from ovrl.errors import OvrlError
from ovrl.shards import index
from ovrl.shards.images import decode_image
from ovrl.shards.index import open_dataset
from ovrl_pretrain import loader as loader_module
from ovrl_pretrain.crops import BOX_DRAWS, choose_boxes, crop_each, crop_together
from ovrl_pretrain.draws import Draws
from ovrl_pretrain.loader import Chunks, Inputs, Loader
from ovrl_pretrain.views import View, blur, recolour

CPU = torch.device("cpu")
ONE_VIEW = Inputs({"image": View(32, (0.2, 1.0))})
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def batches(images, inputs=ONE_VIEW, batch_size=12, share=None, steps=range(2), device=CPU, **options):
    share = share or range(batch_size)
    return list(
        Loader(images, inputs, seed=1, batch_size=batch_size, share=share, steps=steps, device=device, **options)
    )


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def as_tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


@pytest.fixture
def frame(house):
    return Image.open(house / "03-rgb.png").convert("RGB")


def test_the_index_finds_what_the_stock_reader_finds(shards):
    dataset = open_dataset(shards)
    stock = list(webdataset.WebDataset([str(path) for path in sorted(shards.glob("*.tar"))], shardshuffle=False))
    assert [dataset.train.read(n) for n in range(len(dataset.train))] == [sample["jpg"] for sample in stock]
    assert (dataset.train.label(51)["step"], len(dataset.held_out)) == (1, 40)
    assert dataset.scenes == ["scene0", "scene1", "scene2"]


def test_many_shards_are_indexed_in_parallel_to_the_same_rows(shards, tmp_path, monkeypatch):
    rows = open_dataset(shards).train.rows
    monkeypatch.setenv("OVRL_CACHE", str(tmp_path))
    monkeypatch.setattr(index, "PARALLEL_ABOVE_BYTES", sum(path.stat().st_size for path in shards.glob("*.tar")) - 1)
    assert np.array_equal(open_dataset(shards).train.rows, rows)


def test_readers_that_arrive_together_index_each_shard_once(shards, tmp_path, monkeypatch):
    monkeypatch.setenv("OVRL_CACHE", str(tmp_path))
    read, members = [], index._members
    monkeypatch.setattr(index, "_members", lambda path: read.append(path) or members(path))
    with ThreadPoolExecutor(4) as readers:
        assert [len(dataset.train) for dataset in readers.map(open_dataset, [shards] * 4)] == [100] * 4
    assert sorted(read) == sorted(shards.rglob("*.tar"))


def test_anyones_shards_are_read_without_their_annotations(tmp_path, frame):
    jpeg, png = encoded(frame), encoded(frame, "PNG")
    with webdataset.TarWriter(str(tmp_path / "a.tar"), encoder=False) as tar:
        tar.write({"__key__": "long/" * 40 + "0", "depth.png": png, "jpg": jpeg, "cls": b"3"})
        tar.write({"__key__": "1", "rgb.PNG": png})
    (tmp_path / "manifest.json").write_text('{"made_by": "another tool"}')
    for source in (tmp_path, tmp_path / "a.tar"):
        images = open_dataset(source).train
        assert [images.read(n) for n in range(len(images))] == [jpeg, png]


@pytest.mark.parametrize("cut", ["in a member", "at a header", "header overwritten", "empty"])
def test_a_truncated_shard_is_named(shards, tmp_path, cut):
    data = (shards / "0.tar").read_bytes()
    with tarfile.open(shards / "0.tar") as tar:
        member = tar.getmembers()[20]
    damaged = {
        "in a member": data[: member.offset_data + 9],
        "at a header": data[: member.offset],
        "header overwritten": data[: member.offset] + bytes(512) + data[member.offset + 512 :],
        "empty": b"",
    }
    (tmp_path / "cut.tar").write_bytes(damaged[cut])
    with pytest.raises(OvrlError, match=r"cut\.tar is truncated or damaged"):
        open_dataset(tmp_path)


def test_a_shard_that_changes_after_it_was_indexed_is_named(shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "copy")
    open_dataset(copy)
    data = bytearray((copy / "1.tar").read_bytes())
    data[2500] ^= 1
    (copy / "1.tar").write_bytes(data)
    with pytest.raises(OvrlError, match=r"1\.tar has changed"):
        open_dataset(copy)
    (copy / "1.tar").unlink()
    with pytest.raises(OvrlError, match=r"1\.tar is missing"):
        open_dataset(copy)


@pytest.mark.parametrize("options", [{}, {"ahead": True}, {"ahead": True, "workers": 1}])
@pytest.mark.parametrize("damage", [lambda jpeg: jpeg[: len(jpeg) // 2], lambda jpeg: b"\xff\xd8 text \xff\xd9"])
def test_a_corrupt_image_is_named_in_one_line(tmp_path, frame, options, damage):
    with webdataset.TarWriter(str(tmp_path / "a.tar"), encoder=False) as tar:
        for n in range(4):
            tar.write({"__key__": f"frame{n}", "jpg": damage(encoded(frame)) if n == 2 else encoded(frame)})
    with pytest.raises(OvrlError, match=r"^frame2\.jpg in .*a\.tar cannot be decoded.*$"):
        batches(open_dataset(tmp_path).train, batch_size=4, **options)


def test_a_folder_of_images_as_people_save_them(tmp_path, frame):
    frame, exif = frame.resize((60, 40)), Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "trip" / "held-out").mkdir(parents=True)
    (tmp_path / "trip" / "loop").symlink_to(tmp_path)
    frame.save(tmp_path / "a.JPG", quality=98, subsampling=0)
    frame.convert("RGBA").save(tmp_path / "b.png")
    frame.convert("CMYK").save(tmp_path / "c.jpeg", quality=98)
    frame.rotate(90, expand=True).save(tmp_path / "d.jpg", exif=exif, quality=98, subsampling=0)
    frame.quantize().save(tmp_path / "e.png")
    frame.convert("L").save(tmp_path / "trip" / "f.jpg", quality=98)
    Image.fromarray(np.asarray(frame.convert("L")).astype(np.uint16) * 257).save(
        tmp_path / "trip" / "held-out" / "g.png"
    )
    (tmp_path / "._a.JPG").write_bytes(b"macOS's notes")
    (tmp_path / "notes.txt").write_text("not an image")

    images = open_dataset(tmp_path).train
    expected = [frame] * 5 + [frame.convert("L").convert("RGB")] * 2
    assert len(images) == len(expected)
    for n, picture in enumerate(expected):
        assert (decode_image(images, n).float() - as_tensor(picture)).abs().mean() < 3, images.name(n)
    assert batches(images, batch_size=7, ahead=True)[0]["image"].shape == (7, 3, 32, 32)


@pytest.mark.parametrize(
    ("name", "message"),
    [("notes.txt", "has no images"), ("a.tar.gz", "is compressed"), (".progress/x", "unfinished collection")],
)
def test_a_folder_that_cannot_be_trained_on_says_why(tmp_path, name, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    with pytest.raises(OvrlError, match=message):
        open_dataset(tmp_path)


def test_each_epoch_shows_each_image_once_in_a_new_order(shards):
    chunks = Chunks(open_dataset(shards).train, ONE_VIEW, 0, 20, [range(7), range(7, 20)], leave_encoded=False)
    first, second = (
        [n for item in items for n in chunks.indices(chunks.draws(item))] for items in (range(10), range(10, 20))
    )
    assert sorted(first) == sorted(second) == list(range(100))
    assert np.mean(np.equal(first, second)) < 0.1
    assert np.mean(np.abs(np.diff(first)) == 1) < 0.1


@pytest.mark.parametrize("name", ["mae", "data2vec", "dino"])
def test_batches_do_not_depend_on_ranks_chunks_workers_or_the_first_step(shards, build, name, monkeypatch):
    images, inputs = open_dataset(shards).train, build(name, "--image_size=32", "--dino.local_crops=2").inputs
    whole = batches(images, inputs, steps=range(7, 10))[1:]
    monkeypatch.setattr(loader_module, "DEVICE_CHUNK", 4)
    monkeypatch.setattr(loader_module, "HOST_PIXELS", 3 * 48 * 48)
    left = batches(images, inputs, share=range(5), steps=range(8, 10))
    right = batches(images, inputs, share=range(5, 12), steps=range(8, 10), workers=1)
    for batch, *parts in zip(whole, left, right, strict=True):
        for key, value in batch.items():
            assert torch.equal(value, torch.cat([part[key] for part in parts]))


@pytest.mark.parametrize("device", DEVICES)
def test_the_gpus_way_of_loading_gives_the_same_views(shards, build, device):
    images, inputs = open_dataset(shards).train, build("dino", "--dino.local_crops=2").inputs
    ahead = batches(images, inputs, device=torch.device(device, 0), ahead=True, workers=1)
    for batch, other in zip(batches(images, inputs), ahead, strict=True):
        for key, value in batch.items():
            # nvJPEG does not smooth the chroma planes as libjpeg does.
            assert (value.float() - other[key].cpu()).abs().mean() < (0.5 if device == "cpu" else 2.5)


def test_jpegs_that_the_device_refuses_are_decoded_by_pillow_with_one_warning(shards, monkeypatch, caplog):
    def refuse(jpegs, device):
        raise RuntimeError("torchvision not compiled with nvJPEG support")

    monkeypatch.setattr(loader_module, "decode_jpegs", refuse)
    images = open_dataset(shards).train
    torch.testing.assert_close(batches(images, ONE_VIEW, ahead=True), batches(images, ONE_VIEW), rtol=0, atol=0)
    assert caplog.text.count("nvJPEG support") == 1


@pytest.mark.parametrize("size", [24, 200])
def test_both_crop_kernels_match_pillow(size):
    rng = np.random.default_rng(0)
    noise = Image.fromarray(rng.integers(0, 256, (120, 160, 3), np.uint8))  # where aliasing would show most
    boxes, flips = choose_boxes(np.array([[120, 160]] * 8), (0.08, 1), rng.random((8, BOX_DRAWS))), np.arange(8) % 2 > 0
    expected = []
    for (top, left, height, width), flip in zip(boxes, flips, strict=True):
        crop = as_tensor(noise.crop((left, top, left + width, top + height)).resize((size, size), Image.BICUBIC))
        expected.append(crop.flip(2) if flip else crop)
    images = [as_tensor(noise)] * 8
    for crops in (
        crop_each(images, boxes, flips, size),
        crop_together(torch.stack(images).float(), boxes, flips, size),
    ):
        assert (crops.int() - torch.stack(expected)).abs().max() <= 2


@pytest.mark.parametrize("sides", [(512, 512), (480, 640), (40, 400)])
def test_boxes_have_torchvisions_distribution(sides):
    torch.manual_seed(0)
    image = torch.empty(3, *sides)
    theirs = np.array([RandomResizedCrop.get_params(image, (0.2, 1), (3 / 4, 4 / 3)) for _ in range(1500)])
    ours = choose_boxes(np.array([sides] * 5000), (0.2, 1), Draws(0, 0, range(5000)).uniform("box", BOX_DRAWS))
    assert (ours[:, :2] >= 0).all() and (ours[:, :2] + ours[:, 2:] <= sides).all()
    for measure in (*(lambda boxes, n=n: boxes[:, n] for n in range(4)), lambda boxes: boxes[:, 2] / boxes[:, 3]):
        assert ks_2samp(measure(ours), measure(theirs)).pvalue > 0.005


def test_blur_is_pillows(frame):
    ours = blur(as_tensor(frame)[None, :, :96, :96].float(), torch.tensor([1.5]))[0]
    assert (ours - as_tensor(frame.crop((0, 0, 96, 96)).filter(ImageFilter.GaussianBlur(1.5)))).abs().mean() < 0.6


def test_recolouring_steps_come_at_their_rates():
    crops = torch.tensor([200, 100, 20], dtype=torch.uint8)[:, None, None].expand(2000, 3, 2, 2)
    red, green, blue = recolour(crops, "x", View(2, (1, 1), grey=0.2, solarise=0.5), Draws(0, 0, range(2000)))[
        ..., 0, 0
    ].T
    assert (green == blue).float().mean().item() == pytest.approx(0.2, abs=0.03)
    assert (red == 55).float().mean().item() == pytest.approx(0.8 * 0.5, abs=0.03)
